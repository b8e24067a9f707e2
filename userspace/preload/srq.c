// SPDX-License-Identifier: GPL-2.0
/* Shared receive queues. The engine treats one as a QP that has only a receive queue. */
#include "library.h"

/* No device's SRQ is deeper than this. It stops an application that never counts its receives. */
#define WITHHELD_MAX (1 << 20)

struct srq_list srqs = TAILQ_HEAD_INITIALIZER(srqs);

static int post_to_provider(const struct srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return srq->context->real.context.ops.post_srq_recv(srq->ibv, wr, bad);
}

/* The caller holds control_lock. */
static bool is_selected(struct srq *srq)
{
	return calls_select(&srq->info, RF_AT_POST_SRQ_RECV);
}

/* The caller holds control_lock. Only the timer ends the interception, once nothing is held. */
void srq_rules_changed(struct srq *srq)
{
	if (is_selected(srq))
		srq->intercepted = true;
	if (srq->intercepted)
		timer_arm(&srq->timer, 0);
}

/* The caller holds the posting lock. An SRQ has no steps but posts. */
static void release(struct srq *srq)
{
	struct ibv_recv_wr *bad;
	struct rf_step step;

	while ((step = rf_vqp_next(&srq->vqp, RX, monotonic_ns())).type == RF_STEP_POST) {
		int err = abs(post_to_provider(srq, step.wr->request, &bad));

		if (!rf_vqp_step_done(&srq->vqp, &step, -err, monotonic_ns()))
			log_message("%s: the device refuses a withheld SRQ receive: %s",
				    srq->context->link, strerror(err));
	}
	timer_arm(&srq->timer, rf_vqp_due(&srq->vqp, RX));
}

static void timer_expired(struct timer *timer)
{
	struct srq *srq = container_of(timer, struct srq, timer);

	pthread_mutex_lock(&srq->posting);
	if (!srq->closing) {
		rf_vqp_expedite(&srq->vqp, rule_lives);
		release(srq);
		pthread_mutex_lock(&control_lock);
		srq->intercepted = !rf_vqp_is_idle(&srq->vqp) || is_selected(srq);
		pthread_mutex_unlock(&control_lock);
	}
	pthread_mutex_unlock(&srq->posting);
}

static SLOW_PATH int post_intercepted(struct srq *srq, struct ibv_recv_wr *wr,
				      struct ibv_recv_wr **bad)
{
	int result;

	pthread_mutex_lock(&srq->posting);
	/* All SRQs share one binding of each rule, which control_lock guards. */
	pthread_mutex_lock(&control_lock);
	srq->bindings = calls_select(&srq->info, RF_AT_POST_SRQ_RECV);
	result = rf_vqp_post(&srq->vqp, (const void **)&wr, RX, 0, false, monotonic_ns());
	srq->bindings = NULL;
	pthread_mutex_unlock(&control_lock);
	if (result == RF_VQP_PASS) {
		result = post_to_provider(srq, wr, &wr);
	} else {
		result = -result;
		release(srq);
	}
	pthread_mutex_unlock(&srq->posting);
	if (result)
		*bad = wr;
	return result;
}

int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct srq *srq = find(ibv);
	const struct context *context;

	if (srq && srq->intercepted)
		return post_intercepted(srq, wr, bad);
	context = srq ? srq->context : find(ibv->context);
	return context->real.context.ops.post_srq_recv(ibv, wr, bad);
}

/* Return: @ibv. If there is no memory to track it, the SRQ gets no faults. */
static struct ibv_srq *track(struct ibv_srq *ibv, const struct ibv_srq_attr *attr)
{
	struct context *context = ibv ? context_of(ibv->context) : NULL;
	struct srq *srq = context ? calloc(1, sizeof(*srq)) : NULL;

	if (!srq)
		return ibv;
	srq->ibv = ibv;
	srq->context = context;
	info_init(&srq->info, context);
	srq->vqp = (struct rf_vqp){
		.info = &srq->info,
		.bindings = &srq->bindings,
		.is_srq = true,
		.max_wr[RX] = WITHHELD_MAX,
		.max_sge[RX] = attr->max_sge,
	};
	srq->timer.expire = timer_expired;
	pthread_mutex_init(&srq->posting, NULL);
	pthread_mutex_lock(&control_lock);
	if (map_put(&objects, (uintptr_t)ibv, srq)) {
		TAILQ_INSERT_TAIL(&srqs, srq, node);
		srq_rules_changed(srq);
	} else {
		free(srq);
	}
	pthread_mutex_unlock(&control_lock);
	return ibv;
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	return call_fails(pd->context, RF_AT_CREATE_SRQ, 0, 0) ? NULL :
	       track(REAL(ibv_create_srq, pd->context)(pd, attr), &attr->attr);
}

struct ibv_srq *create_srq_ex(struct ibv_context *ibv, struct ibv_srq_init_attr_ex *attr)
{
	const struct context *context = find(ibv);

	return call_fails(ibv, RF_AT_CREATE_SRQ, 0, 0) ? NULL :
	       track(context->real.create_srq_ex(ibv, attr), &attr->attr);
}

/* While an SRQ is closing, the timer thread leaves it alone and its address is unmapped. */
static void set_closing(struct srq *srq, bool closing)
{
	pthread_mutex_lock(&srq->posting);
	srq->closing = closing;
	pthread_mutex_lock(&control_lock);
	if (closing)
		map_remove(&objects, (uintptr_t)srq->ibv, srq);
	else
		map_put(&objects, (uintptr_t)srq->ibv, srq);
	pthread_mutex_unlock(&control_lock);
	pthread_mutex_unlock(&srq->posting);
}

void srq_close(struct srq *srq)
{
	set_closing(srq, true);
	pthread_mutex_lock(&control_lock);
	TAILQ_REMOVE(&srqs, srq, node);
	pthread_mutex_unlock(&control_lock);
	timer_cancel(&srq->timer);
	rf_vqp_reset(&srq->vqp);
	pthread_mutex_destroy(&srq->posting);
	free(srq);
}

EXPORT int ibv_destroy_srq(struct ibv_srq *ibv)
{
	struct srq *srq = find(ibv);
	int err;

	events_withdraw(ibv);
	if (!srq)
		return REAL(ibv_destroy_srq, ibv->context)(ibv);
	set_closing(srq, true);
	err = REAL(ibv_destroy_srq, ibv->context)(ibv);
	if (err) {
		set_closing(srq, false);
		timer_arm(&srq->timer, 0);
	} else {
		srq_close(srq);
	}
	return err;
}
