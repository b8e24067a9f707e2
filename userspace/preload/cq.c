// SPDX-License-Identifier: GPL-2.0
/* Making and destroying CQs. */
#include "library.h"

static struct cq_list cqs = TAILQ_HEAD_INITIALIZER(cqs);

/* @step is 1 when one of the CQ's QPs becomes intercepted, and -1 when it stops being so. */
void cq_count_intercepted(struct cq *cq, u32 qp_num, int step)
{
	cq->intercepted_in[qp_num % CQ_BUCKETS] += step;
	cq->intercepted += step;
}

/* Return: the CQ's record, which is made if needed. It is NULL without a CQ or without memory. */
struct cq *cq_track(struct context *context, struct ibv_cq *ibv)
{
	struct cq *cq = ibv ? find(ibv) : NULL;

	if (cq || !ibv)
		return cq;
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	cq->ibv = ibv;
	cq->context = context;
	cq->poll = context->real.context.ops.poll_cq;
	/* If a provider's own call has created the CQ, it may have been armed unseen. */
	cq->armed = true;
	TAILQ_INIT(&cq->completers);
	pthread_mutex_init(&cq->session.lock, NULL);
	if (!map_put(&objects, (uintptr_t)ibv, cq)) {
		free(cq);
		return NULL;
	}
	TAILQ_INSERT_TAIL(&cqs, cq, node);
	return cq;
}

static void forget(struct cq *cq)
{
	map_remove(&objects, (uintptr_t)cq->ibv, cq);
	TAILQ_REMOVE(&cqs, cq, node);
	free(cq);
}

void cqs_forget(const struct context *context)
{
	struct cq *cq, *next;

	for (cq = TAILQ_FIRST(&cqs); cq; cq = next) {
		next = TAILQ_NEXT(cq, node);
		if (cq->context == context)
			forget(cq);
	}
}

/* The completions that the engine has made remain the parent's. */
void cqs_after_fork(void)
{
	struct cq *cq;

	TAILQ_FOREACH(cq, &cqs, node) {
		TAILQ_INIT(&cq->completers);
		cq->completing = 0;
	}
}

static struct cq *track_new(struct ibv_cq *ibv)
{
	struct context *context = ibv ? find(ibv->context) : NULL;
	struct cq *cq;

	if (!context)
		return NULL;
	pthread_mutex_lock(&control_lock);
	cq = cq_track(context, ibv);
	pthread_mutex_unlock(&control_lock);
	if (cq)
		cq->armed = false;
	return cq;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *cq_context,
				    struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq *ibv;

	if (call_fails(context, RF_AT_CREATE_CQ, 0, 0))
		return NULL;
	ibv = REAL(ibv_create_cq)(context, size, cq_context, channel, vector);
	track_new(ibv);
	return ibv;
}

/* @ibv is a new CQ that has WC_FLAGS_NEEDED, or NULL. Return: @ibv. */
struct ibv_cq_ex *cq_ex_created(struct ibv_cq_ex *ibv)
{
	struct cq *cq = track_new(ibv_cq_ex_to_cq(ibv));

	if (cq)
		poll_ex_wrap(cq);
	return ibv;
}

/* The flags are changed in place, as the application's structure may be longer than ours. */
struct ibv_cq_ex *create_cq_ex(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr)
{
	const struct context *context = find(ibv);
	u64 flags = attr->wc_flags;
	struct ibv_cq_ex *made;

	if (call_fails(ibv, RF_AT_CREATE_CQ, 0, 0))
		return NULL;
	attr->wc_flags |= WC_FLAGS_NEEDED;
	made = context->real.create_cq_ex(ibv, attr);
	attr->wc_flags = flags;
	return cq_ex_created(made);
}

/* The record is unmapped during the call, because another thread may reuse the freed address. */
EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
	struct cq *cq = find(ibv);
	int err;

	if (!cq)
		return REAL(ibv_destroy_cq)(ibv);
	events_withdraw(ibv);
	channel_withdraw(cq);
	pthread_mutex_lock(&control_lock);
	map_remove(&objects, (uintptr_t)ibv, cq);
	pthread_mutex_unlock(&control_lock);

	err = REAL(ibv_destroy_cq)(ibv);

	pthread_mutex_lock(&control_lock);
	if (err)
		map_put(&objects, (uintptr_t)ibv, cq);
	else
		forget(cq);
	pthread_mutex_unlock(&control_lock);
	return err;
}
