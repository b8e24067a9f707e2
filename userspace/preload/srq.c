// SPDX-License-Identifier: GPL-2.0
/* Receives for shared receive queues: failing them, and withholding them. */
#include "library.h"

/* No device's SRQ is deeper; a program that never counts its receives stops here. */
#define WITHHELD_MAX (1 << 20)

struct srq_list srqs = TAILQ_HEAD_INITIALIZER(srqs);

static int post_one(const struct srq *srq, const struct ibv_recv_wr *wr)
{
	struct ibv_recv_wr alone = *wr, *bad;

	alone.next = NULL;
	return srq->context->real.context.ops.post_srq_recv(srq->ibv, &alone, &bad);
}

/* Under control_lock. */
static bool is_selected(const struct srq *srq)
{
	const struct armed *armed;
	struct rf_qp_info caller;

	info_init(&caller, srq->context);
	TAILQ_FOREACH(armed, &rules, node)
		if (armed->rule.form[RDMAFAULT_PLANE_VERBS].points & RF_AT(POST_SRQ_RECV) &&
		    rule_selects_caller(armed, &caller))
			return true;
	return false;
}

/* Under control_lock. It stays watched until its thread has seen that nothing is held. */
void srq_rules_changed(struct srq *srq)
{
	if (is_selected(srq))
		srq->watched = true;
	if (srq->watched)
		alarm_by(&srq->alarm, 0);
}

static void release(struct srq *srq)
{
	struct request *request;

	rf_hold_expedite(&srq->hold, rule_lives);
	while ((request = request_take(&srq->hold, monotonic_ns()))) {
		int err = abs(post_one(srq, &request->recv));

		if (err == ENOMEM) {
			rf_hold_put_back(&srq->hold, &request->fate.held);
			alarm_by(&srq->alarm, monotonic_ns() + NSEC_PER_MSEC);
			return;
		}
		if (err)
			say("%s: the device refuses a withheld SRQ receive: %s", srq->context->link,
			    strerror(err));
		request_free(request);
	}
	alarm_by(&srq->alarm, rf_hold_next_due(&srq->hold));
	pthread_mutex_lock(&control_lock);
	srq->watched = srq->hold.head || is_selected(srq);
	pthread_mutex_unlock(&control_lock);
}

static void ring(struct alarm *alarm)
{
	struct srq *srq = container_of(alarm, struct srq, alarm);

	pthread_mutex_lock(&srq->posting);
	if (!srq->closing)
		release(srq);
	pthread_mutex_unlock(&srq->posting);
}

/* @armed is NULL if the receive only waits its turn. */
static int withhold(struct srq *srq, const struct ibv_recv_wr *wr, const struct armed *armed,
		    u64 now)
{
	struct request *copy = srq->hold.count < WITHHELD_MAX ? request_copy(wr, RX, false) : NULL;
	struct rf_held *held;

	if (!copy)
		return ENOMEM;
	held = &copy->fate.held;
	if (armed) {
		held->due = now + rf_rnr_hold_time(&armed->rule, &armed->posted->shared, now);
		held->rule_id = armed->serial;
		holding_begin(copy, armed);
	}
	if (rf_hold_add(&srq->hold, held))
		alarm_by(&srq->alarm, held->due);
	return 0;
}

static int take(struct srq *srq, const struct ibv_recv_wr *wr)
{
	const struct armed *armed;
	struct rf_item item = {};
	u64 now = monotonic_ns();
	int err = UNTOUCHED;

	wr_describe(wr, RX, &item);
	pthread_mutex_lock(&control_lock);
	armed = call_match(srq->context, RF_AT_POST_SRQ_RECV, 0, &item, now);
	if (armed && armed->rule.action == RF_ACT_FAIL)
		err = -rf_rule_errno(&armed->rule);
	else if (armed || srq->hold.head)
		err = withhold(srq, wr, armed, now);
	pthread_mutex_unlock(&control_lock);
	return err == UNTOUCHED ? post_one(srq, wr) : err;
}

static SLOW_PATH int post_watched(struct srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int err = 0;

	pthread_mutex_lock(&srq->posting);
	while (wr && !(err = take(srq, wr)))
		wr = wr->next;
	pthread_mutex_unlock(&srq->posting);
	if (err)
		*bad = wr;
	return err;
}

int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct srq *srq = find(ibv);
	const struct context *context;

	if (srq && srq->watched)
		return post_watched(srq, wr, bad);
	context = srq ? srq->context : find(ibv->context);
	return context->real.context.ops.post_srq_recv(ibv, wr, bad);
}

/* Return: @ibv. Without memory it gets no faults. */
static struct ibv_srq *track(struct ibv_srq *ibv)
{
	struct context *context = ibv ? context_of(ibv->context) : NULL;
	struct srq *srq = context ? calloc(1, sizeof(*srq)) : NULL;

	if (!srq)
		return ibv;
	srq->ibv = ibv;
	srq->context = context;
	srq->alarm.ring = ring;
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
	       track(REAL(ibv_create_srq)(pd, attr));
}

struct ibv_srq *create_srq_ex(struct ibv_context *ibv, struct ibv_srq_init_attr_ex *attr)
{
	const struct context *context = find(ibv);

	return call_fails(ibv, RF_AT_CREATE_SRQ, 0, 0) ? NULL :
	       track(context->real.create_srq_ex(ibv, attr));
}

/* While it is closing, our thread leaves it alone, and its address leads nowhere. */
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
	alarm_cancel(&srq->alarm);
	requests_discard(&srq->hold);
	pthread_mutex_destroy(&srq->posting);
	free(srq);
}

EXPORT int ibv_destroy_srq(struct ibv_srq *ibv)
{
	struct srq *srq = find(ibv);
	int err;

	events_withdraw(ibv);
	if (!srq)
		return REAL(ibv_destroy_srq)(ibv);
	set_closing(srq, true);
	err = REAL(ibv_destroy_srq)(ibv);
	if (err) {
		set_closing(srq, false);
		alarm_by(&srq->alarm, 0);
	} else {
		srq_close(srq);
	}
	return err;
}
