// SPDX-License-Identifier: GPL-2.0
/* Opening and closing devices, and the verbs whose objects the library does not track. */
#include "library.h"

struct map objects;
struct context_list contexts = TAILQ_HEAD_INITIALIZER(contexts);

static int dealloc_mw(struct ibv_mw *mw)
{
	const struct context *context = find(mw->context);

	qps_release_object(mw);
	return context->real.context.ops.dealloc_mw(mw);
}

/* The data path verbs are inline in applications, and call through these pointers. */
static void wrap_ops(struct context *context)
{
	struct ibv_context *ibv = context->ibv;

	context->real.context.ops = ibv->ops;
	ibv->ops.post_send = post_send;
	ibv->ops.post_recv = post_recv;
	ibv->ops.post_srq_recv = post_srq_recv;
	ibv->ops.poll_cq = poll_cq;
	ibv->ops.dealloc_mw = dealloc_mw;

#define WRAP(op) do { \
	struct verbs_context *extended = verbs_get_ctx_op(ibv, op); \
	if (extended) { \
		context->real.op = extended->op; \
		extended->op = op; \
	} \
} while (0)
	WRAP(create_cq_ex);
	WRAP(create_qp_ex);
	WRAP(create_srq_ex);
}

static struct context *track(struct ibv_context *ibv, bool just_opened)
{
	struct context *context = calloc(1, sizeof(*context));
	static u32 count;

	if (!context || !map_put(&objects, (uintptr_t)ibv, context)) {
		free(context);
		return NULL;
	}
	context->ibv = ibv;
	context->number = ++count;
	/* Rules only need to tell iWARP from the other transports. */
	context->transport = ibv->device->transport_type == IBV_TRANSPORT_IWARP ?
			     RDMAFAULT_TRANSPORT_IWARP : RDMAFAULT_TRANSPORT_IB;
	snprintf(context->link, sizeof(context->link), "%s", ibv_get_device_name(ibv->device));
	context->timer.expire = link_timer_expired;
	context->device_fd = -1;
	context->injected_fd = -1;
	/* On a context that was opened earlier, the application may already poll async_fd. */
	if (just_opened)
		events_open(context);
	wrap_ops(context);
	TAILQ_INSERT_TAIL(&contexts, context, node);
	timer_arm(&context->timer, 0);
	return context;
}

static struct context *find_or_track(struct ibv_context *ibv, bool just_opened)
{
	struct context *context = NULL;
	int saved = errno;

	pthread_mutex_lock(&control_lock);
	if (job_join())
		context = find(ibv) ?: track(ibv, just_opened);
	pthread_mutex_unlock(&control_lock);
	errno = saved;
	return context;
}

/*
 * A device that a provider's own call has opened is tracked from here on. Return: NULL if the
 * library is inactive in this process.
 */
struct context *context_of(struct ibv_context *ibv)
{
	return find_or_track(ibv, false);
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *ibv = REAL(ibv_open_device)(device);

	if (ibv)
		find_or_track(ibv, true);
	return ibv;
}

/* An application need not destroy its QPs and SRQs before it closes the device. */
static void close_remaining_objects(const struct context *context)
{
	for (;;) {
		struct srq *srq;
		struct qp *qp;

		pthread_mutex_lock(&control_lock);
		TAILQ_FOREACH(qp, &qps, node)
			if (qp->context == context)
				break;
		TAILQ_FOREACH(srq, &srqs, node)
			if (srq->context == context)
				break;
		pthread_mutex_unlock(&control_lock);
		if (qp)
			qp_close(qp);
		else if (srq)
			srq_close(srq);
		else
			return;
	}
}

EXPORT int ibv_close_device(struct ibv_context *ibv)
{
	struct context *context = find(ibv);

	if (context) {
		close_remaining_objects(context);
		pthread_mutex_lock(&control_lock);
		TAILQ_REMOVE(&contexts, context, node);
		cqs_forget(context);
		map_remove(&objects, (uintptr_t)ibv, context);
		pthread_mutex_unlock(&control_lock);
		timer_cancel(&context->timer);
		events_close(context);
		ibv->ops = context->real.context.ops;
		free(context);
	}
	return REAL(ibv_close_device)(ibv);
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *ibv)
{
	return call_fails(ibv, RF_AT_ALLOC_PD, 0, 0) ? NULL : REAL(ibv_alloc_pd)(ibv);
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return call_fails(pd->context, RF_AT_CREATE_AH, 0, 0) ? NULL :
								 REAL(ibv_create_ah)(pd, attr);
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	qps_release_object(ah);
	return REAL(ibv_destroy_ah)(ah);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned int access)
{
	return call_fails(pd->context, RF_AT_REG_MR, 0, length) ? NULL :
	       REAL_OF(ibv_reg_mr_iova2, "1.8")(pd, addr, length, iova, access);
}

/* libibverbs's versions call ibv_reg_mr_iova2() above, which would make one call two matches. */
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	return call_fails(pd->context, RF_AT_REG_MR, 0, length) ? NULL :
	       REAL_OF(ibv_reg_dmabuf_mr, "1.12")(pd, offset, length, iova, fd, access);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	qps_release_object(mr);
	return REAL(ibv_dereg_mr)(mr);
}
