// SPDX-License-Identifier: GPL-2.0
/* Making and freeing a session's two ends. RC goes through librdmacm, so that iWARP works too. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "consumer.h"

#define GID_INDEX 1
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
		IBV_ACCESS_REMOTE_ATOMIC)

#define MAKE(field, call) (((field) = (call)) ? 0 : errno)
#define CM(call) ((call) ? errno : 0)

static struct ibv_cq *make_cq(const struct session *session, struct end *end)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 8 * DEPTH, .channel = end->channel,
					    .wc_flags = IBV_WC_EX_WITH_QP_NUM };

	if (session->direct)
		return ibv_cq_ex_to_cq(direct_create_cq(session, end->context, &attr));
	if (session->extended)
		return ibv_cq_ex_to_cq(ibv_create_cq_ex(end->context, &attr));
	return ibv_create_cq(end->context, 8 * DEPTH, NULL, end->channel, 0);
}

static uint64_t send_ops(enum ibv_qp_type type)
{
	uint64_t ops = IBV_QP_EX_WITH_SEND;

	if (type != IBV_QPT_UD)
		ops |= IBV_QP_EX_WITH_RDMA_WRITE;
	if (type == IBV_QPT_RC)
		ops |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
		       IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV;
	return ops;
}

static int make_qp(const struct session *session, struct end *end)
{
	const struct end *owner = end->cq ? end : &session->ends[CLIENT];
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = owner->cq, .recv_cq = owner->recv_cq ?: owner->cq,
		.srq = end->srq, .qp_type = session->type,
		.cap = { DEPTH, DEPTH, 2, 1, MESSAGE_SIZE }, .pd = end->pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (session->extended ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.send_ops_flags = send_ops(session->type), .sq_sig_all = session->signals_all,
	};
	int err;

	if (session->direct)
		return direct_create_qp(session, end, &attr);
	if (!end->id)
		return MAKE(end->qp, ibv_create_qp_ex(end->context, &attr));
	err = CM(rdma_create_qp_ex(end->id, &attr));
	end->qp = end->id->qp;
	return err;
}

static int make_end(struct session *session, struct end *end)
{
	struct ibv_srq_init_attr srq = { .attr = { DEPTH, 1 } };
	struct end *client = &session->ends[CLIENT];
	bool windows;
	int err;

	end->context = end->context ?: end->id->verbs;
	windows = end->context->device->transport_type == IBV_TRANSPORT_IB;
	fcntl(end->context->async_fd, F_SETFL, O_NONBLOCK);
	err = MAKE(end->pd, ibv_alloc_pd(end->context));
	if (!err && (end == client || end->context != client->context))
		err = MAKE(end->channel, ibv_create_comp_channel(end->context)) ?:
		      MAKE(end->cq, make_cq(session, end));
	if (!err && end->cq && session->split_cqs)
		err = MAKE(end->recv_cq, make_cq(session, end));
	if (!err && end != client && session->with_srq)
		err = MAKE(end->srq, ibv_create_srq(end->pd, &srq));
	err = err ?: make_qp(session, end) ?:
	      MAKE(end->mr, ibv_reg_mr(end->pd, end->memory, sizeof(end->memory),
				       ACCESS | (windows ? IBV_ACCESS_MW_BIND : 0)));
	if (err || !windows)
		return err;
	/* The rxe of Linux 5.10 has no memory windows. */
	err = MAKE(end->mw, ibv_alloc_mw(end->pd, IBV_MW_TYPE_2));
	return err == EOPNOTSUPP ? 0 : err;
}

static struct ibv_ah_attr path_to(const struct end *peer)
{
	struct ibv_ah_attr path = {
		.grh = { .sgid_index = GID_INDEX, .hop_limit = 64 }, .is_global = 1, .port_num = 1
	};

	ibv_query_gid(peer->context, 1, GID_INDEX, &path.grh.dgid);
	return path;
}

static int modify(struct end *end, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	return ibv_modify_qp(end->qp, attr, IBV_QP_STATE | mask);
}

static int connect_unreliable(struct end *end, const struct end *peer)
{
	bool ud = end->qp->qp_type == IBV_QPT_UD;
	struct ibv_qp_attr attr = {
		.port_num = 1, .qkey = QKEY, .qp_access_flags = ACCESS, .path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp->qp_num, .ah_attr = path_to(peer),
	};

	return modify(end, &attr, IBV_QPS_INIT,
		      IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)) ?:
	       modify(end, &attr, IBV_QPS_RTR,
		      ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) ?:
	       modify(end, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

/* The lab's 192.0.2.1 is rxe0, and 192.0.2.2 is rxe1. */
static int open_device(struct end *end, const char *ip)
{
	struct ibv_device **list = ibv_get_device_list(NULL), **device;

	for (device = list; list && *device; device++)
		if (!strcmp((*device)->name, strcmp(ip, "192.0.2.1") ? "rxe1" : "rxe0"))
			end->context = ibv_open_device(*device);
	ibv_free_device_list(list);
	return end->context ? 0 : ENODEV;
}

static int open_unreliable(struct session *session, const char *client_ip, const char *server_ip)
{
	struct end *client = &session->ends[CLIENT], *server = &session->ends[SERVER];
	struct ibv_ah_attr path;
	int err = open_device(client, client_ip);

	if (!strcmp(client_ip, server_ip))
		server->context = client->context;
	else
		err = err ?: open_device(server, server_ip);
	if (err)
		return err;
	path = path_to(server);
	return make_end(session, client) ?: make_end(session, server) ?:
	       connect_unreliable(client, server) ?: connect_unreliable(server, client) ?:
	       MAKE(session->ah, ibv_create_ah(client->pd, &path));
}

static int next_step(struct session *session)
{
	struct rdma_cm_event *event;
	int err = CM(rdma_get_cm_event(session->cm, &event));

	if (err)
		return err;
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		session->ends[SERVER].id = event->id;
	err = event->status ? ECONNREFUSED : 0;
	rdma_ack_cm_event(event);
	return err;
}

static int open_reliable(struct session *session, const char *client_ip, const char *server_ip)
{
	struct end *client = &session->ends[CLIENT], *server = &session->ends[SERVER];
	struct sockaddr_in from = { AF_INET, 0, { inet_addr(client_ip) } };
	struct sockaddr_in to = { AF_INET, 0, { inet_addr(server_ip) } };
	struct rdma_conn_param param = {
		.responder_resources = 4, .initiator_depth = 4, .retry_count = 7,
		.rnr_retry_count = 7,
	};

	return MAKE(session->cm, rdma_create_event_channel()) ?:
	       CM(rdma_create_id(session->cm, &session->listener, NULL, RDMA_PS_TCP) ||
		  rdma_create_id(session->cm, &client->id, NULL, RDMA_PS_TCP) ||
		  rdma_bind_addr(session->listener, (struct sockaddr *)&to) ||
		  rdma_listen(session->listener, 1) ||
		  rdma_resolve_addr(client->id, (struct sockaddr *)&from,
				    rdma_get_local_addr(session->listener), 5000)) ?:
	       next_step(session) ?: CM(rdma_resolve_route(client->id, 5000)) ?:
	       next_step(session) ?: make_end(session, client) ?:
	       CM(rdma_connect(client->id, &param)) ?: next_step(session) ?:
	       make_end(session, server) ?: CM(rdma_accept(server->id, &param)) ?:
	       next_step(session) ?: next_step(session);
}

int session_open(struct session *session, const char *client_ip, const char *server_ip)
{
	return (session->type == IBV_QPT_RC ? open_reliable : open_unreliable)(session, client_ip,
									       server_ip);
}

static void free_end(struct end *end, bool owns_context)
{
	if (end->mw)
		ibv_dealloc_mw(end->mw);
	if (end->mr)
		ibv_dereg_mr(end->mr);
	if (end->srq)
		ibv_destroy_srq(end->srq);
	if (end->recv_cq)
		ibv_destroy_cq(end->recv_cq);
	if (end->cq)
		ibv_destroy_cq(end->cq);
	if (end->channel)
		ibv_destroy_comp_channel(end->channel);
	if (end->pd)
		ibv_dealloc_pd(end->pd);
	if (end->id)
		rdma_destroy_id(end->id);
	else if (end->context && owns_context)
		ibv_close_device(end->context);
}

/* Without a drain, so that whatever is held is still held when its QP is destroyed. */
void session_close(struct session *session)
{
	struct end *ends = session->ends, *end;

	if (session->listener)
		rdma_destroy_id(session->listener);
	for (end = ends; end <= &ends[SERVER]; end++)
		if (end->qp && end->id)
			rdma_destroy_qp(end->id);
		else if (end->qp)
			ibv_destroy_qp(end->qp);
	if (session->ah)
		ibv_destroy_ah(session->ah);
	free_end(&ends[SERVER], ends[SERVER].context != ends[CLIENT].context);
	free_end(&ends[CLIENT], true);
	if (session->cm)
		rdma_destroy_event_channel(session->cm);
}
