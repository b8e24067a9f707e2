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

/* Return: NULL if @ibv is, if the library is inactive, or if there is no memory. */
static struct cq *track(struct ibv_cq *ibv)
{
	struct context *context = ibv ? find(ibv->context) : NULL;
	struct cq *cq = context ? calloc_lines(sizeof(*cq)) : NULL;

	if (!cq)
		return NULL;
	cq->ibv = ibv;
	cq->context = context;
	cq->poll = context->real.context.ops.poll_cq;
	TAILQ_INIT(&cq->completers);
	pthread_mutex_init(&cq->session.lock, NULL);
	pthread_mutex_lock(&control_lock);
	if (map_put(&objects, (uintptr_t)ibv, cq)) {
		TAILQ_INSERT_TAIL(&cqs, cq, node);
	} else {
		free(cq);
		cq = NULL;
	}
	pthread_mutex_unlock(&control_lock);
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
		cq->completers_lock = (struct lock){};
		TAILQ_INIT(&cq->completers);
		cq->completing = 0;
	}
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *cq_context,
				    struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq *ibv;

	if (call_fails(context, RF_AT_CREATE_CQ, 0, 0))
		return NULL;
	ibv = REAL(ibv_create_cq, context)(context, size, cq_context, channel_lend(channel),
					   vector);
	channel_reclaim(ibv, channel);
	track(ibv);
	return ibv;
}

/*
 * Prepares the creation of an extended CQ. @attr is changed in place, as the application's
 * structure may be longer than ours. Return: false if the verb is to fail.
 */
bool cq_ex_begin(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
		 struct ibv_cq_init_attr_ex *asked)
{
	if (call_fails(context, RF_AT_CREATE_CQ, 0, 0))
		return false;
	asked->wc_flags = attr->wc_flags;
	asked->channel = attr->channel;
	attr->wc_flags |= IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_BYTE_LEN;
	attr->channel = channel_lend(attr->channel);
	return true;
}

/* @ibv is the new CQ, or NULL. Return: @ibv. */
struct ibv_cq_ex *cq_ex_end(struct ibv_cq_ex *ibv, struct ibv_cq_init_attr_ex *attr,
			    const struct ibv_cq_init_attr_ex *asked)
{
	struct cq *cq = track(ibv_cq_ex_to_cq(ibv));

	attr->wc_flags = asked->wc_flags;
	attr->channel = asked->channel;
	channel_reclaim(ibv_cq_ex_to_cq(ibv), attr->channel);
	if (cq)
		poll_ex_wrap(cq);
	return ibv;
}

struct ibv_cq_ex *create_cq_ex(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr)
{
	const struct context *context = find(ibv);
	struct ibv_cq_init_attr_ex asked;

	return cq_ex_begin(ibv, attr, &asked) ?
	       cq_ex_end(context->real.create_cq_ex(ibv, attr), attr, &asked) : NULL;
}

/* The record is unmapped during the call, because another thread may reuse the freed address. */
EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
	struct cq *cq = find(ibv);
	int err;

	if (!cq)
		return REAL(ibv_destroy_cq, ibv->context)(ibv);
	events_withdraw(ibv);
	channel_withdraw(cq);
	pthread_mutex_lock(&control_lock);
	map_remove(&objects, (uintptr_t)ibv, cq);
	pthread_mutex_unlock(&control_lock);

	err = REAL(ibv_destroy_cq, ibv->context)(ibv);

	pthread_mutex_lock(&control_lock);
	if (err)
		map_put(&objects, (uintptr_t)ibv, cq);
	else
		forget(cq);
	pthread_mutex_unlock(&control_lock);
	return err;
}
