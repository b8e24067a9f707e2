// SPDX-License-Identifier: GPL-2.0
/* Opening and closing devices, and the verbs whose objects the library does not track. */
#include "library.h"

struct map objects;
struct context_list contexts = TAILQ_HEAD_INITIALIZER(contexts);

static int dealloc_mw(struct ibv_mw *mw)
{
	qps_release_object(mw);
	return provider_ops(mw->context)->dealloc_mw(mw);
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
	ibv->ops.req_notify_cq = req_notify_cq;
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
	WRAP(query_port);
}

/*
 * ibv_modify_qp() and ibv_query_qp() write the application's ibv_qp.state, which UCX asserts on.
 * The library's own calls therefore go straight to the provider, which may write it or not.
 */
int provider_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	typeof(ibv_modify_qp) *modify = (void *)ibv->context->ops._compat_modify_qp;

	return modify(ibv, attr, mask);
}

int provider_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		      struct ibv_qp_init_attr *init)
{
	typeof(ibv_query_qp) *query = (void *)ibv->context->ops._compat_query_qp;

	return query(ibv, attr, mask, init);
}

/* A device's name is the administrator's choice, so the provider's file tells the driver. */
static enum rf_driver driver_of(const struct ibv_context *ibv)
{
	static const char *const files[] = {
		[RF_DRIVER_MLX5] = "libmlx5",
		[RF_DRIVER_BNXT_RE] = "libbnxt_re",
		[RF_DRIVER_IRDMA] = "libirdma",
		[RF_DRIVER_HNS] = "libhns",
	};
	Dl_info provider;
	size_t driver;

	if (!dladdr(ibv->ops.post_send, &provider))
		return RF_DRIVER_OTHER;
	for (driver = RF_DRIVER_OTHER + 1; driver < ARRAY_SIZE(files); driver++)
		if (strstr(basename(provider.dli_fname), files[driver]))
			return driver;
	return RF_DRIVER_OTHER;
}

static struct context *track(struct ibv_context *ibv, enum rf_driver driver, bool just_opened)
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
	snprintf(context->link, sizeof(context->link), "%s", ibv->device->name);
	context->timer.expire = link_timer_expired;
	context->driver = driver;
	context->async = (struct wakeup){ -1, -1, -1 };
	/* On a context that was opened earlier, the application may already poll async_fd. */
	if (just_opened)
		wakeup_open(&context->async, &ibv->async_fd);
	wrap_ops(context);
	TAILQ_INSERT_TAIL(&contexts, context, node);
	timer_arm(&context->timer, 0);
	return context;
}

static struct context *find_or_track(struct ibv_context *ibv, bool just_opened)
{
	struct context *context = NULL;
	int saved = errno;
	/* dladdr() takes the loader's lock, under which a constructor may be calling verbs. */
	enum rf_driver driver = find(ibv) ? RF_DRIVER_OTHER : driver_of(ibv);

	/* For the same reason, our threads must find the device's verbs looked up already. */
	real_verbs(ibv->device);
	pthread_mutex_lock(&control_lock);
	if (job_join())
		context = find(ibv) ?: track(ibv, driver, just_opened);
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

/* @ibv is a context that the application has not seen yet, or NULL. Return: @ibv. */
struct ibv_context *context_opened(struct ibv_context *ibv)
{
	if (ibv)
		find_or_track(ibv, true);
	return ibv;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return context_opened(REAL_FOR(ibv_open_device, device)(device));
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
		pthread_mutex_lock(&control_lock);
		wakeup_close(&context->async, &ibv->async_fd);
		pthread_mutex_unlock(&control_lock);
		ibv->ops = context->real.context.ops;
		free(context);
	}
	return REAL(ibv_close_device, ibv)(ibv);
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *ibv)
{
	return call_fails(ibv, RF_AT_ALLOC_PD, 0, 0) ? NULL : REAL(ibv_alloc_pd, ibv)(ibv);
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return call_fails(pd->context, RF_AT_CREATE_AH, 0, 0) ? NULL :
	       REAL(ibv_create_ah, pd->context)(pd, attr);
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	qps_release_object(ah);
	return REAL(ibv_destroy_ah, ah->context)(ah);
}
