// SPDX-License-Identifier: GPL-2.0
/* Shared receive queues. The engine treats one as a QP that has only a receive queue. */
#include "post.h"

/* No device's SRQ is deeper than this. It stops an application that never counts its receives. */
#define WITHHELD_MAX (1 << 20)

struct srq_list srqs = TAILQ_HEAD_INITIALIZER(srqs);

static int post_to_provider(const struct srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return srq->context->real.context.ops.post_srq_recv(srq->ibv, wr, bad);
}

/* The caller holds the posting lock. An SRQ has no steps but posts. */
static void release(struct srq *srq)
{
	struct ibv_recv_wr *bad;
	struct rf_step step;

	lock_take(&srq->lock);
	while ((step = rf_vqp_next(&srq->vqp, RX, monotonic_ns())).type == RF_STEP_POST) {
		int err;

		lock_release(&srq->lock);
		err = abs(post_to_provider(srq, step.wr->request, &bad));
		lock_take(&srq->lock);
		if (!rf_vqp_step_done(&srq->vqp, &step, -err, monotonic_ns()))
			log_message("%s: the device refuses a withheld SRQ receive: %s",
				    srq->context->link, strerror(err));
	}
	timer_arm(&srq->timer, rf_vqp_due(&srq->vqp, RX));
	srq->intercepted = !rf_vqp_is_idle(&srq->vqp);
	lock_release(&srq->lock);
}

static void timer_expired(struct timer *timer)
{
	struct srq *srq = container_of(timer, struct srq, timer);

	pthread_mutex_lock(&srq->posting);
	if (!srq->closing)
		release(srq);
	pthread_mutex_unlock(&srq->posting);
}

/* The caller holds the SRQ's lock, which this releases. */
static SLOW_PATH int post_by_rules(struct srq *srq, struct ibv_recv_wr *wr,
				   struct ibv_recv_wr **bad)
{
	int result = rf_vqp_post(&srq->vqp, (const void **)&wr, RX, 0, false, monotonic_ns());
	int cancel;

	lock_release(&srq->lock);
	if (result == RF_VQP_PASS)
		return post_to_provider(srq, wr, bad);
	cancel = posting_begin(&srq->posting);
	release(srq);
	posting_end(&srq->posting, cancel);
	if (result)
		*bad = wr;
	return -result;
}

static SLOW_PATH int post_intercepted(struct srq *srq, struct ibv_recv_wr *wr,
				      struct ibv_recv_wr **bad)
{
	lock_take(&srq->lock);
	if (unlikely(!rf_vqp_pass_post(&srq->vqp, wr, RX, bindings_now(&srq->bindings))))
		return post_by_rules(srq, wr, bad);
	lock_release(&srq->lock);
	return post_to_provider(srq, wr, bad);
}

int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct srq *srq = find(ibv);

	if (!srq)
		return provider_ops(ibv->context)->post_srq_recv(ibv, wr, bad);
	return srq->intercepted ? post_intercepted(srq, wr, bad) : post_to_provider(srq, wr, bad);
}

/* Return: @ibv. If there is no memory to track it, the SRQ gets no faults. */
static struct ibv_srq *track(struct ibv_srq *ibv, const struct ibv_srq_attr *attr)
{
	struct context *context = ibv ? context_of(ibv->context) : NULL;
	struct srq *srq = context ? calloc_lines(sizeof(*srq)) : NULL;

	if (!srq)
		return ibv;
	srq->ibv = ibv;
	srq->context = context;
	info_init(&srq->info, context);
	srq->info.state = RDMAFAULT_STATE_RTS;
	srq->vqp = (struct rf_vqp){
		.info = &srq->info,
		.bindings = &srq->bindings.first,
		.is_srq = true,
		.max_wr[RX] = WITHHELD_MAX,
		.max_sge[RX] = attr->max_sge,
	};
	srq->timer.expire = timer_expired;
	pthread_mutex_init(&srq->posting, NULL);
	pthread_mutex_lock(&control_lock);
	if (map_put(&objects, (uintptr_t)ibv, srq)) {
		TAILQ_INSERT_TAIL(&srqs, srq, node);
		lock_take(&srq->lock);
		srq_bind(srq);
		lock_release(&srq->lock);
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
	struct rf_binding *binding;

	set_closing(srq, true);
	pthread_mutex_lock(&control_lock);
	TAILQ_REMOVE(&srqs, srq, node);
	while ((binding = srq->bindings.first)) {
		srq->bindings.first = binding->next;
		binding_free(binding);
	}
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
