// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "traffic.h"

#define RD_ATOMIC 16

/*
 * An ACK timeout of 17 s. rxe lets the timer run on when all is acknowledged, and
 * resends whatever is in flight when it expires. Tests that need a timeout ask for one.
 */
struct settings settings = {
	.client = "rxe0", .server = "rxe1", .type = IBV_QPT_RC,
	.ops = { IBV_WR_RDMA_WRITE }, .op_count = 1,
	.qps = 1, .size = 64, .depth = 1, .psn = 1000, .gid = 1, .mtu = 1024,
	.timeout = 22, .retry_cnt = 7, .rnr_retry = 7, .min_rnr_timer = 20, .idle_us = 500,
};

struct host client, server;

static void parse_ops(char *list)
{
	static const char *const names[] = {
		[IBV_WR_RDMA_WRITE] = "write", [IBV_WR_RDMA_WRITE_WITH_IMM] = "write_imm",
		[IBV_WR_SEND] = "send", [IBV_WR_RDMA_READ] = "read",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "atomic",
	};
	const char *name;

	for (settings.op_count = 0; (name = strsep(&list, ",")); settings.op_count++) {
		int op = IBV_WR_ATOMIC_FETCH_AND_ADD;

		while (op >= 0 && (!names[op] || strcmp(name, names[op]) != 0))
			op--;
		if (op < 0 || settings.op_count == OPS_MAX)
			errx(1, "bad operation %s", name);
		settings.ops[settings.op_count] = op;
	}
}

static long *number_named(const char *name)
{
#define NUMBER(field) { #field, &settings.field }
	static const struct {
		const char *name;
		long *value;
	} numbers[] = {
		NUMBER(qps), NUMBER(idle_qps), NUMBER(size), NUMBER(depth), NUMBER(psn),
		NUMBER(gid), NUMBER(traffic_class), NUMBER(timeout), NUMBER(retry_cnt),
		NUMBER(rnr_retry), NUMBER(min_rnr_timer), NUMBER(recv_delay_ms), NUMBER(mtu),
		NUMBER(idle_us), {}
	};
	int i;

	for (i = 0; numbers[i].name; i++)
		if (!strcmp(name, numbers[i].name))
			return numbers[i].value;
	errx(1, "no setting %s", name);
}

void parse_settings(int argc, char **argv)
{
	int i;

	for (i = 1; i < argc; i++) {
		char *value = argv[i];
		const char *name = strsep(&value, "=");

		if (!value)
			errx(1, "%s is not NAME=VALUE", name);
		if (!strcmp(name, "ops"))
			parse_ops(value);
		else if (!strcmp(name, "client"))
			settings.client = value;
		else if (!strcmp(name, "server"))
			settings.server = value;
		else if (!strcmp(name, "type"))
			settings.type = !strcmp(value, "uc") ? IBV_QPT_UC :
					!strcmp(value, "ud") ? IBV_QPT_UD : IBV_QPT_RC;
		else
			*number_named(name) = strtol(value, NULL, 0);
	}
}

void *need(void *object, const char *what)
{
	if (!object)
		err(1, "%s", what);
	return object;
}

struct ibv_qp *create_qp(const struct host *host, long depth)
{
	struct ibv_qp_init_attr init = {
		.send_cq = host->cq, .recv_cq = host->cq, .qp_type = settings.type,
		.cap = { depth, depth, 1, 1 },
	};

	return need(ibv_create_qp(host->pd, &init), "ibv_create_qp");
}

static void open_host(struct host *host, struct ibv_device **devices, const char *name)
{
	while (*devices && strcmp(ibv_get_device_name(*devices), name) != 0)
		devices++;
	host->context = need(ibv_open_device(need(*devices, name)), "ibv_open_device");
	host->pd = need(ibv_alloc_pd(host->context), "ibv_alloc_pd");
	host->cq = need(ibv_create_cq(host->context, (int)(2 * settings.qps * settings.depth + 1),
				      NULL, NULL, 0), "ibv_create_cq");
	if (ibv_query_gid(host->context, 1, (int)settings.gid, &host->gid))
		err(1, "ibv_query_gid");
}

void open_hosts(void)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL), "ibv_get_device_list");
	long i;

	open_host(&client, devices, settings.client);
	open_host(&server, devices, settings.server);
	ibv_free_device_list(devices);
	for (i = 0; i < settings.idle_qps; i++)
		create_qp(&client, 1);
}

static void modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	if (ibv_modify_qp(qp, attr, IBV_QP_STATE | mask))
		err(1, "ibv_modify_qp to state %d", state);
}

static void make_end(struct end *end, const struct host *host)
{
	size_t len = 2 * settings.depth * slot_size() + sizeof(uint64_t);

	end->memory = need(calloc(1, len), "calloc");
	end->mr = need(ibv_reg_mr(host->pd, end->memory, len, ACCESS), "ibv_reg_mr");
	end->qp = create_qp(host, settings.depth);
}

static struct ibv_ah_attr path_to(const union ibv_gid *gid)
{
	return (struct ibv_ah_attr){
		.is_global = 1, .port_num = 1,
		.grh = { .dgid = *gid, .sgid_index = settings.gid, .hop_limit = 64,
			 .traffic_class = settings.traffic_class },
	};
}

void connect_end(struct ibv_qp *qp, const union ibv_gid *peer, uint32_t peer_qpn)
{
	bool ud = settings.type == IBV_QPT_UD, rc = settings.type == IBV_QPT_RC;
	struct ibv_qp_attr attr = {
		.port_num = 1, .qkey = QKEY, .qp_access_flags = ACCESS,
		.path_mtu = __builtin_ctzl(settings.mtu) - 7,
		.dest_qp_num = peer_qpn, .ah_attr = path_to(peer),
		.rq_psn = settings.psn, .sq_psn = settings.psn,
		.max_rd_atomic = RD_ATOMIC, .max_dest_rd_atomic = RD_ATOMIC,
		.timeout = settings.timeout, .retry_cnt = settings.retry_cnt,
		.rnr_retry = settings.rnr_retry, .min_rnr_timer = settings.min_rnr_timer,
	};

	modify(qp, &attr, IBV_QPS_INIT,
	       IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
	modify(qp, &attr, IBV_QPS_RTR,
	       (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
	       (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
	modify(qp, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN |
	       (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		IBV_QP_MAX_QP_RD_ATOMIC : 0));
}

void connect_pair(struct connection *connection)
{
	struct ibv_ah_attr path = path_to(&server.gid);

	make_end(&connection->client, &client);
	make_end(&connection->server, &server);
	connect_end(connection->client.qp, &server.gid, connection->server.qp->qp_num);
	connect_end(connection->server.qp, &client.gid, connection->client.qp->qp_num);
	if (settings.type == IBV_QPT_UD)
		connection->ah = need(ibv_create_ah(client.pd, &path), "ibv_create_ah");
	connection->last_received = -1;
}
