// SPDX-License-Identifier: GPL-2.0
/* Making and freeing a session's two ends. RC goes through the CM, so that iWARP works too. */
#include <linux/delay.h>
#include <linux/inet.h>
#include <rdma/ib_cache.h>

#include "consumer.h"

#define MEMORY_SIZE (2 * SLOTS * SLOT_SIZE)
#define STEP_TIMEOUT (60 * HZ)
#define GID_INDEX 1
#define ACCESS (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ | \
		IB_ACCESS_REMOTE_ATOMIC)

static void on_event(struct ib_event *event, void *context)
{
	struct end *end = context;
	unsigned long flags;

	spin_lock_irqsave(&end->session->lock, flags);
	text_add(&end->session->events, "event %td %d\n", end - end->session->ends, event->event);
	if (end->session->polls_on_event && end->cq)
		session_poll(end, &end->session->events);
	spin_unlock_irqrestore(&end->session->lock, flags);
	/* The device gets time to execute what it has, before whoever raised the event goes on. */
	if (end->session->polls_on_event && in_task() && !irqs_disabled())
		msleep(200);
}

static void on_completion(struct ib_cq *cq, void *context)
{
	struct end *end = context;

	atomic_inc(&end->notifications);
}

static void on_link_event(struct ib_event_handler *handler, struct ib_event *event)
{
	on_event(event, container_of(handler, struct end, link_events));
}

/* An event that is no step of a connect, such as ADDR_CHANGE, fails all the steps that remain. */
static int on_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct end *end = id->context;
	int status = event->status;

	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		if (end->id)
			return -EBUSY;
		end->id = id;
		break;
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
	case RDMA_CM_EVENT_ESTABLISHED:
		break;
	default:
		status = -ECONNRESET;
	}
	end->step_status = end->step_status ?: status;
	complete(&end->stepped);
	return 0;
}

static int wait_for_step(struct end *end)
{
	return wait_for_completion_timeout(&end->stepped, STEP_TIMEOUT) && !end->step_status ?
	       0 : -ECONNREFUSED;
}

/* Stores a verb's result only if it is an object. */
#define MAKE(field, call) ({ \
	typeof(field) __made = (call); \
	if (!IS_ERR(__made)) \
		(field) = __made; \
	PTR_ERR_OR_ZERO(__made); \
})

static struct ib_cq *make_cq(struct end *end)
{
	struct ib_cq_init_attr attr = { .cqe = 8 * DEPTH };

	if (end->session->has_callbacks)
		return ib_alloc_cq(end->id->device, end, attr.cqe, 0, IB_POLL_SOFTIRQ);
	return ib_create_cq(end->id->device, on_completion, on_event, end, &attr);
}

static void free_cq(const struct end *end, struct ib_cq *cq)
{
	if (cq && end->session->has_callbacks)
		ib_free_cq(cq);
	else if (cq)
		ib_destroy_cq(cq);
}

static int make_queues(struct end *end)
{
	struct ib_srq_init_attr srq = { on_event, end, { DEPTH, 1 } };
	struct end *client = &end->session->ends[CLIENT];
	struct ib_device *device = end->id->device;
	struct ib_qp_init_attr qp = {
		.event_handler = on_event, .qp_context = end, .qp_type = end->session->type,
		.cap = { DEPTH, DEPTH, 2, 1, MESSAGE_SIZE },
		.sq_sig_type = end->session->signals_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
	};
	int err = MAKE(end->pd, ib_alloc_pd(device, 0));

	if (!err && (end == client || device != client->id->device))
		err = MAKE(end->cq, make_cq(end));
	if (!err && end->cq && end->session->split_cqs)
		err = MAKE(end->recv_cq, make_cq(end));
	if (!err && end != client && end->session->with_srq)
		err = MAKE(end->srq, ib_create_srq(end->pd, &srq));
	if (err)
		return err;
	qp.send_cq = end->cq ?: client->cq;
	qp.recv_cq = (end->cq ? end : client)->recv_cq ?: qp.send_cq;
	qp.srq = end->srq;
	if (qp.qp_type != IB_QPT_RC)
		return MAKE(end->qp, ib_create_qp(end->pd, &qp));
	err = rdma_create_qp(end->id, end->pd, &qp);
	end->qp = end->id->qp;
	return err;
}

static int make_end(struct end *end)
{
	end->memory = (u8 *)__get_free_pages(GFP_KERNEL | __GFP_ZERO, get_order(MEMORY_SIZE));
	if (!end->memory)
		return -ENOMEM;
	/* The software devices need no unmapping. */
	sg_init_one(&end->sg, end->memory, MEMORY_SIZE);
	ib_dma_map_sg(end->id->device, &end->sg, 1, DMA_BIDIRECTIONAL);
	INIT_IB_EVENT_HANDLER(&end->link_events, end->id->device, on_link_event);
	ib_register_event_handler(&end->link_events);
	return make_queues(end) ?: MAKE(end->mr, ib_alloc_mr(end->pd, IB_MR_TYPE_MEM_REG, 2)) ?:
	       min(ib_map_mr_sg(end->mr, &end->sg, 1, NULL, PAGE_SIZE), 0);
}

static int path_to(struct rdma_ah_attr *path, const struct end *peer)
{
	const struct ib_gid_attr *gid = rdma_get_gid_attr(peer->id->device, 1, GID_INDEX);
	int err;

	if (IS_ERR(gid))
		return PTR_ERR(gid);
	*path = (struct rdma_ah_attr){ .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = 1 };
	rdma_ah_set_grh(path, (union ib_gid *)&gid->gid, 0, GID_INDEX, 64, 0);
	err = rdma_read_gid_l2_fields(gid, NULL, path->roce.dmac);
	rdma_put_gid_attr(gid);
	return err;
}

static struct ib_ah *session_create_ah(struct session *session)
{
	struct rdma_ah_attr path;
	int err = path_to(&path, &session->ends[SERVER]);

	return err ? ERR_PTR(err) : rdma_create_ah(session->ends[CLIENT].pd, &path, 0);
}

static int modify(struct end *end, struct ib_qp_attr *attr, enum ib_qp_state state, int mask)
{
	attr->qp_state = state;
	return ib_modify_qp(end->qp, attr, IB_QP_STATE | mask);
}

static int connect_unreliable(struct end *end, const struct end *peer)
{
	bool ud = end->session->type == IB_QPT_UD;
	struct ib_qp_attr attr = {
		.port_num = 1, .qkey = QKEY, .qp_access_flags = ACCESS, .path_mtu = IB_MTU_1024,
		.dest_qp_num = peer->qp->qp_num,
	};

	return path_to(&attr.ah_attr, peer) ?:
	       modify(end, &attr, IB_QPS_INIT,
		      IB_QP_PKEY_INDEX | IB_QP_PORT | (ud ? IB_QP_QKEY : IB_QP_ACCESS_FLAGS)) ?:
	       modify(end, &attr, IB_QPS_RTR,
		      ud ? 0 : IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN) ?:
	       modify(end, &attr, IB_QPS_RTS, IB_QP_SQ_PSN);
}

static int open_unreliable(struct session *session, struct sockaddr *addresses[2])
{
	struct end *client = &session->ends[CLIENT], *server = &session->ends[SERVER];

	swap(server->id, session->listener);
	return rdma_bind_addr(client->id, addresses[CLIENT]) ?: make_end(client) ?:
	       make_end(server) ?: connect_unreliable(client, server) ?:
	       connect_unreliable(server, client) ?: MAKE(session->ah, session_create_ah(session));
}

static int accept(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	int err;

	rdma_lock_handler(id);
	err = rdma_accept(id, param);
	rdma_unlock_handler(id);
	return err;
}

static int open_reliable(struct session *session, struct sockaddr *addresses[2])
{
	struct end *client = &session->ends[CLIENT], *server = &session->ends[SERVER];
	struct rdma_conn_param param = {
		.responder_resources = 4, .initiator_depth = 4, .retry_count = 7,
		.rnr_retry_count = 7,
	};

	return rdma_listen(session->listener, 1) ?:
	       rdma_resolve_addr(client->id, addresses[CLIENT],
				 (struct sockaddr *)&session->listener->route.addr.src_addr,
				 5000) ?:
	       wait_for_step(client) ?: rdma_resolve_route(client->id, 5000) ?:
	       wait_for_step(client) ?: make_end(client) ?: rdma_connect(client->id, &param) ?:
	       wait_for_step(server) ?: make_end(server) ?: accept(server->id, &param) ?:
	       wait_for_step(client) ?: wait_for_step(server);
}

static void on_exposed(struct ib_cq *cq, struct ib_wc *wc)
{
	struct end *end = wc->qp->qp_context;

	end->step_status = wc->status;
	complete(&end->stepped);
}

static int expose_memory(struct end *end)
{
	struct ib_reg_wr reg = {
		.wr = { .opcode = IB_WR_REG_MR, .send_flags = IB_SEND_SIGNALED },
		.mr = end->mr, .key = end->mr->rkey, .access = ACCESS,
	};
	unsigned long deadline = jiffies + STEP_TIMEOUT;
	static struct ib_cqe exposed = { .done = on_exposed };
	struct ib_wc wc;
	int err;

	reg.wr.wr_cqe = &exposed;
	err = ib_post_send(end->qp, &reg.wr, NULL);
	if (end->session->has_callbacks)
		return err ?: wait_for_step(end);
	while (!err && !ib_poll_cq(end->qp->send_cq, 1, &wc)) {
		if (time_after(jiffies, deadline))
			return -ETIMEDOUT;
		usleep_range(500, 1000);
	}
	return err ?: wc.status ? -EIO : 0;
}

int session_open(struct session *session, const char *client_ip, const char *server_ip)
{
	struct sockaddr_in ips[2] = {
		{ .sin_family = AF_INET, .sin_addr.s_addr = in_aton(client_ip) },
		{ .sin_family = AF_INET, .sin_addr.s_addr = in_aton(server_ip) },
	};
	struct sockaddr *addresses[2] = { (struct sockaddr *)ips, (struct sockaddr *)(ips + 1) };
	struct end *ends = session->ends;
	int side, err;

	for (side = CLIENT; side <= SERVER; side++) {
		ends[side].session = session;
		init_completion(&ends[side].stepped);
	}
	err = MAKE(ends[CLIENT].id, rdma_create_id(&init_net, on_cm_event, &ends[CLIENT],
						   RDMA_PS_TCP, IB_QPT_RC)) ?:
	      MAKE(session->listener, rdma_create_id(&init_net, on_cm_event, &ends[SERVER],
						     RDMA_PS_TCP, IB_QPT_RC)) ?:
	      rdma_bind_addr(session->listener, addresses[SERVER]) ?:
	      (session->type == IB_QPT_RC ? open_reliable : open_unreliable)(session, addresses);
	return err ?: session->type != IB_QPT_RC ? 0 : expose_memory(&ends[SERVER]);
}

static void free_end(struct end *end)
{
	if (end->mr)
		ib_dereg_mr(end->mr);
	if (end->srq)
		ib_destroy_srq(end->srq);
	free_cq(end, end->recv_cq);
	free_cq(end, end->cq);
	if (end->pd)
		ib_dealloc_pd(end->pd);
	if (end->memory) {
		ib_unregister_event_handler(&end->link_events);
		free_pages((unsigned long)end->memory, get_order(MEMORY_SIZE));
	}
	if (end->id)
		rdma_destroy_id(end->id);
}

/* Without a drain, so that whatever is held is still held when its QP is destroyed. */
void session_close(struct session *session)
{
	struct end *end;

	if (session->listener)
		rdma_destroy_id(session->listener);
	for (end = session->ends; end <= &session->ends[SERVER]; end++) {
		if (end->qp && session->type != IB_QPT_RC) {
			ib_destroy_qp(end->qp);
		} else if (end->qp) {
			if (rdma_protocol_iwarp(end->id->device, 1))
				rdma_disconnect(end->id);
			rdma_destroy_qp(end->id);
		}
	}
	if (session->ah)
		rdma_destroy_ah(session->ah, RDMA_DESTROY_AH_SLEEPABLE);
	free_end(&session->ends[SERVER]);
	free_end(&session->ends[CLIENT]);
}
