// SPDX-License-Identifier: GPL-2.0
/*
 * A libibverbs with one device that does nothing, for post_rate.c. It needs no kernel, and shares
 * nothing between QPs. Each signalled send completes at once, and a receive never does.
 */
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

/* No two objects share a cache line, or the pair of lines that a CPU fetches together. */
#define NEW(type, ...) ({ \
	type *object = aligned_alloc(128, (sizeof(type) + 127) / 128 * 128); \
	if (!object) \
		abort(); \
	*object = (type){ __VA_ARGS__ }; \
	object; \
})

struct cq {
	struct ibv_cq ibv;
	uint32_t qp_num;
	int ready;
};

static void send_one(struct ibv_qp *qp, unsigned int flags)
{
	((struct cq *)qp->send_cq)->ready += !!(flags & IBV_SEND_SIGNALED);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	for (; wr; wr = wr->next)
		send_one(qp, wr->send_flags);
	return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return 0;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return 0;
}

static int poll_cq(struct ibv_cq *ibv, int room, struct ibv_wc *wc)
{
	struct cq *cq = (struct cq *)ibv;
	int count;

	for (count = 0; count < room && cq->ready; count++, cq->ready--)
		wc[count] = (struct ibv_wc){ .opcode = IBV_WC_RDMA_WRITE, .qp_num = cq->qp_num };
	return count;
}

static void wr_nothing(struct ibv_qp_ex *qp)
{
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	send_one(&qp->qp_base, qp->wr_flags);
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t length)
{
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t length)
{
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	return 0;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	static const struct ibv_qp_ex builders = {
		.wr_start = wr_nothing, .wr_rdma_write = wr_rdma_write, .wr_set_sge = wr_set_sge,
		.wr_set_inline_data = wr_set_inline_data, .wr_complete = wr_complete,
		.wr_abort = wr_nothing,
	};
	struct ibv_qp_ex *qp = NEW(struct ibv_qp_ex);
	static uint32_t last_qpn;

	*qp = builders;
	qp->qp_base = (struct ibv_qp){
		context, .send_cq = attr->send_cq, .recv_cq = attr->recv_cq, .qp_num = ++last_qpn,
		.qp_type = attr->qp_type,
	};
	((struct cq *)attr->send_cq)->qp_num = last_qpn;
	return &qp->qp_base;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return (struct ibv_qp_ex *)qp;
}

/* verbs.h refers to this, for a QP that needs no extended attribute. */
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = {};

	memcpy(&extended, attr, sizeof(*attr));
	return create_qp_ex(pd->context, &extended);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	qp->state = attr->qp_state;
	return 0;
}

static int query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		    struct ibv_qp_init_attr *init)
{
	return EOPNOTSUPP;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *cq_context,
			     struct ibv_comp_channel *channel, int vector)
{
	return (struct ibv_cq *)NEW(struct cq, .ibv = { context, .cqe = size });
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	return NEW(struct ibv_srq, pd->context);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	return NEW(struct ibv_pd, context);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	static struct verbs_context opened = {
		.create_qp_ex = create_qp_ex,
		.sz = sizeof(opened),
		.context.ops = {
			.post_send = post_send, .post_recv = post_recv, .poll_cq = poll_cq,
			.post_srq_recv = post_srq_recv, ._compat_query_qp = (void *)query_qp,
		},
		.context.async_fd = -1,
		.context.abi_compat = __VERBS_ABI_IS_EXTENDED,
	};

	opened.context.device = device;
	return &opened.context;
}

struct ibv_device **ibv_get_device_list(int *count)
{
	/* As in rdma-core, a pointer into the provider follows the public part. */
	static struct {
		struct ibv_device ibv;
		const void *ops;
	} device = { { .name = "null0" }, &device };
	static struct ibv_device *list[] = { &device.ibv, NULL };

	if (count)
		*count = 1;
	return list;
}
