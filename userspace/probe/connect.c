// SPDX-License-Identifier: GPL-2.0
/*
 * Opening the device and connecting the QP. InfiniBand and RoCE are connected with modify_qp,
 * which needs neither IPoIB nor a subnet administrator. iWARP can be connected only by the RDMA CM.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#include "probe.h"

#define QUEUE_DEPTH 8
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define FIRST_PSN 0x1000
#define RNR_TIMER_10MS 20
#define HOP_LIMIT 64
#define PKEY_FULL_MEMBER 0x8000
#define RESOLVE_MS 10000

/* Each end sends this to the other, in network byte order. */
struct endpoint {
	struct rf_addr gid;
	u64 addr;
	u32 rkey;
	u32 qpn;
	u16 lid;
	u16 tcp_port;
	u32 mtu;
};

static struct rdma_cm_id *cm_id;
static struct ibv_port_attr port_attr;

static void name_file_of(const void *function, char name[PROBE_NAME_MAX])
{
	Dl_info info;
	char *path = dladdr(function, &info) ? realpath(info.dli_fname, NULL) : NULL;

	snprintf(name, PROBE_NAME_MAX, "%s", path ? basename(path) : "");
	free(path);
}

static struct ibv_context *open_device(void)
{
	struct ibv_device **device = CREATE(ibv_get_device_list, NULL);

	while (*device && strcmp(ibv_get_device_name(*device), job->port.device) != 0)
		device++;
	if (!*device)
		give_up(ENODEV);
	return CREATE(ibv_open_device, *device);
}

static struct sockaddr *socket_address(struct sockaddr_storage *storage, const struct rf_addr *ip,
				       u16 port)
{
	struct sockaddr_in6 *v6 = (void *)storage;
	struct sockaddr_in *v4 = (void *)storage;

	if (rf_addr_is_v4(ip)) {
		*v4 = (struct sockaddr_in){ AF_INET, port, { ip->words[3] } };
	} else {
		*v6 = (struct sockaddr_in6){ AF_INET6, port };
		memcpy(&v6->sin6_addr, ip, sizeof(*ip));
	}
	return (struct sockaddr *)storage;
}

/* The CM chooses the device by the address, and another device may be on the same netdev. */
static struct ibv_context *bind_to_device(void)
{
	struct rdma_event_channel *channel;
	struct sockaddr_storage local;

	/* Where the device cannot be opened, this gives a better error than the CM does. */
	ibv_close_device(open_device());
	channel = CREATE(rdma_create_event_channel);
	CALL(rdma_create_id, channel, &cm_id, NULL, RDMA_PS_TCP);
	CALL(rdma_bind_addr, cm_id, socket_address(&local, &job->port.gid, 0));
	if (!cm_id->verbs || strcmp(ibv_get_device_name(cm_id->verbs->device), job->port.device))
		give_up(EADDRNOTAVAIL);
	return cm_id->verbs;
}

struct ibv_qp_init_attr qp_init_attr(void)
{
	return (struct ibv_qp_init_attr){
		.send_cq = end.cq, .recv_cq = end.cq, .qp_type = IBV_QPT_RC,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1 },
	};
}

/* Two limited members of a partition cannot talk, and the default partition is often limited. */
static u16 choose_pkey_index(void)
{
	__be16 pkey;
	int i;

	for (i = 0; i < port_attr.pkey_tbl_len; i++)
		if (!ibv_query_pkey(end.context, job->port.port, i, &pkey) &&
		    be16toh(pkey) > PKEY_FULL_MEMBER)
			return i;
	return 0;
}

int move_to_init(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .pkey_index = choose_pkey_index(),
		.port_num = job->port.port, .qp_access_flags = ACCESS,
	};

	return ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS |
					(job->port.iwarp ? 0 : IBV_QP_PKEY_INDEX));
}

void open_end(void)
{
	struct ibv_qp_init_attr attr;

	name_file_of(ibv_get_device_name, job->result.libibverbs);
	end.context = job->port.iwarp ? bind_to_device() : open_device();
	name_file_of(end.context->ops.poll_cq, job->result.provider);
	fcntl(end.context->async_fd, F_SETFL, O_NONBLOCK);
	CALL(ibv_query_port, end.context, job->port.port, &port_attr);

	/* The scratch buffer has its page to itself, so no other data is ever pinned or exposed. */
	enter("mmap");
	end.scratch = mmap(NULL, sizeof(*end.scratch), PROT_READ | PROT_WRITE,
			   /* cppcheck-suppress invalidFunctionArg */
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (end.scratch == MAP_FAILED)
		give_up(errno);
	end.pd = CREATE(ibv_alloc_pd, end.context);
	end.cq = CREATE(ibv_create_cq, end.context, 4 * QUEUE_DEPTH, NULL, NULL, 0);
	attr = qp_init_attr();
	if (!job->port.iwarp)
		end.qp = CREATE(ibv_create_qp, end.pd, &attr);
	/* This is last, because a device that has no RC QPs may refuse remote access too. */
	end.mr = CREATE(ibv_reg_mr, end.pd, end.scratch, sizeof(*end.scratch), ACCESS);
	job->result.has_resources = true;
}

static struct endpoint exchange_endpoints(void)
{
	struct endpoint other, ours = {
		.gid = job->port.gid,
		.addr = htobe64((uintptr_t)end.scratch),
		.rkey = htobe32(end.mr->rkey),
		.qpn = htobe32(end.qp ? end.qp->qp_num : 0),
		.lid = htobe16(port_attr.lid),
		.tcp_port = cm_id ? rdma_get_src_port(cm_id) : 0,
		.mtu = htobe32(port_attr.active_mtu),
	};

	send_to_other(&ours, sizeof(ours));
	receive_from_other(&other, sizeof(other));
	end.remote_addr = be64toh(other.addr);
	end.remote_key = be32toh(other.rkey);
	return other;
}

static void move_to_rtr(const struct endpoint *other)
{
	/* The GRH also carries the address of a virtual function that shares its port's LID. */
	bool global = port_attr.link_layer == IBV_LINK_LAYER_ETHERNET ||
		      port_attr.flags & IBV_QPF_GRH_REQUIRED;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = min((u32)port_attr.active_mtu, be32toh(other->mtu)),
		.dest_qp_num = be32toh(other->qpn),
		.rq_psn = FIRST_PSN,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = RNR_TIMER_10MS,
		.ah_attr = {
			.grh = { .sgid_index = job->port.gid_index, .hop_limit = HOP_LIMIT },
			.dlid = be16toh(other->lid), .is_global = global,
			.port_num = job->port.port,
		},
	};

	memcpy(&attr.ah_attr.grh.dgid, &other->gid, sizeof(other->gid));
	CALL(ibv_modify_qp, end.qp, &attr,
	     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

static void connect_by_modify(void)
{
	struct endpoint other = exchange_endpoints();
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS, .sq_psn = FIRST_PSN, .max_rd_atomic = 1,
		.timeout = job->plan.timeout, .retry_cnt = job->plan.retry_cnt,
		.rnr_retry = job->plan.rnr_retry,
	};

	enter("ibv_modify_qp");
	check_status(move_to_init(end.qp));
	move_to_rtr(&other);
	CALL(ibv_modify_qp, end.qp, &attr,
	     IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
	     IBV_QP_MAX_QP_RD_ATOMIC);
}

/* A failure counts as one of the call that was entered last. Return: the event's ID. */
static struct rdma_cm_id *await_cm_event(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	check_status(rdma_get_cm_event(cm_id->channel, &event));
	if (event->event != type)
		give_up(event->status < 0 ? -event->status : ECONNREFUSED);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void connect_by_cm(void)
{
	struct rdma_conn_param param = { .responder_resources = 1, .initiator_depth = 1 };
	struct ibv_qp_init_attr attr = qp_init_attr();
	struct sockaddr_storage remote;
	struct endpoint other;

	if (job->is_far)
		CALL(rdma_listen, cm_id, 1);
	other = exchange_endpoints();
	if (job->is_far) {
		cm_id = await_cm_event(RDMA_CM_EVENT_CONNECT_REQUEST);
	} else {
		CALL(rdma_resolve_addr, cm_id, NULL,
		     socket_address(&remote, &other.gid, other.tcp_port), RESOLVE_MS);
		await_cm_event(RDMA_CM_EVENT_ADDR_RESOLVED);
		CALL(rdma_resolve_route, cm_id, RESOLVE_MS);
		await_cm_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
	}
	CALL(rdma_create_qp, cm_id, end.pd, &attr);
	end.qp = cm_id->qp;
	if (job->is_far)
		CALL(rdma_accept, cm_id, &param);
	else
		CALL(rdma_connect, cm_id, &param);
	await_cm_event(RDMA_CM_EVENT_ESTABLISHED);
}

void connect_ends(void)
{
	if (job->port.iwarp)
		connect_by_cm();
	else
		connect_by_modify();
}
