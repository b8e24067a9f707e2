// SPDX-License-Identifier: GPL-2.0
/* Carrying out the engine's steps for a QP, in the posting thread or from the QP's timer. */
#include "library.h"

/* An iWARP QP reaches RTS inside its driver, so it is queried this often until it has. */
#define IWARP_POLL_NS (50 * NSEC_PER_MSEC)

static void set_state(struct qp *qp, enum ibv_qp_state state)
{
	qp_lock(qp);
	qp->info.state = (enum rdmafault_state)state;
	if (state == IBV_QPS_ERR)
		qp_found_in_error(qp, qp->record->counts.injected);
	qp_publish(qp);
	qp_unlock(qp);
}

static int modify_to_error(struct qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	return provider_modify_qp(qp->ibv, &attr, IBV_QP_STATE);
}

static int fail_qp(struct qp *qp)
{
	int err;

	/* This comes first, because the module takes our call for the application's teardown. */
	qp_lock(qp);
	qp_found_in_error(qp, true);
	qp_unlock(qp);
	err = modify_to_error(qp);
	if (!err)
		set_state(qp, IBV_QPS_ERR);
	/* The timer flushes the other direction, whose posting lock we may not hold. */
	timer_arm(&qp->timer, 0);
	return err;
}

/* The posting lock keeps the QP, and so its CQ and SRQ, from being destroyed. */
static void raise_event(struct qp *qp, enum ibv_event_type type)
{
	void *const elements[] = {
		[RF_OF_QP] = qp->ibv, [RF_OF_CQ] = qp->ibv->send_cq, [RF_OF_SRQ] = qp->ibv->srq,
		[RF_OF_LINK] = NULL,
	};

	event_raise(qp->context, type, elements[rf_async_events[type].scope], qp->info.port ?: 1);
}

/* Return: 0 or a positive errno, although some providers negate theirs. */
static int run_step(struct qp *qp, const struct rf_step *step)
{
	void *bad;

	if (step->type == RF_STEP_POST)
		return abs(qp_post_to_provider(qp, step->wr->request, &bad, step->dir));
	if (step->type == RF_STEP_FAIL_QP)
		return abs(fail_qp(qp));
	if (step->type == RF_STEP_FAIL_SQ)
		set_state(qp, IBV_QPS_SQE);
	else if (step->type == RF_STEP_NOTIFY)
		channel_notify(qp->cqs[step->dir]);
	else
		raise_event(qp, step->event);
	return 0;
}

/*
 * irdma flushes a late post only if ibv_qp.state says ERR, and that field is not ours to change.
 * siw flushes none.
 */
static struct rf_step next_step(struct qp *qp, enum rdmafault_dir dir)
{
	struct rf_step step;

	qp->vqp.ignores_late_posts = rf_vqp_in_error(&qp->vqp) &&
				     (READ_ONCE(qp->ibv->state) != IBV_QPS_ERR ||
				      qp->info.transport == RDMAFAULT_TRANSPORT_IWARP);
	step = rf_vqp_next(&qp->vqp, dir, monotonic_ns());
	qp_update_completers(qp);
	return step;
}

/* Runs the steps that are due. The caller holds the direction's posting lock. */
void qp_release(struct qp *qp, enum rdmafault_dir dir)
{
	bool flushing = false, released = false;
	struct rf_step step;

	qp_lock(qp);
	while ((step = next_step(qp, dir)).type != RF_STEP_WAIT) {
		int err;

		qp_unlock(qp);
		err = run_step(qp, &step);
		qp_lock(qp);
		rf_vqp_step_done(&qp->vqp, &step, -err, monotonic_ns());
		flushing |= step.type == RF_STEP_POST && !err && rf_vqp_in_error(&qp->vqp);
		released |= step.type == RF_STEP_POST && !err;
	}
	if (dir == TX)
		rf_progress_hold(&qp->record->progress, released, qp->vqp.hold[TX].head,
				 monotonic_ns());
	timer_arm(&qp->timer, rf_vqp_due(&qp->vqp, dir));
	qp_update_intercept(qp);
	qp_unlock(qp);
	/* rxe flushes receives only at this move, as it did sends until Linux 6.0. */
	if (flushing)
		modify_to_error(qp);
}

/* The caller holds both posting locks. */
void qp_discard(struct qp *qp)
{
	qp_lock(qp);
	rf_vqp_reset(&qp->vqp);
	qp_update_intercept(qp);
	qp_unlock(qp);
}

/* These would lose a request that we release to a QP which has failed without our knowledge. */
static bool must_know_state(const struct qp *qp)
{
	return qp->vqp.driver == RF_DRIVER_HNS || qp->vqp.driver == RF_DRIVER_IRDMA ||
	       qp->info.transport == RDMAFAULT_TRANSPORT_IWARP;
}

static void refresh_state(struct qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	bool suspect, connecting, in_sqe;

	qp_lock(qp);
	connecting = qp->info.transport == RDMAFAULT_TRANSPORT_IWARP && qp->bindings.first &&
		     qp->info.state < RDMAFAULT_STATE_RTS;
	in_sqe = qp->vqp.sq_error;
	suspect = qp->suspect || (must_know_state(qp) && rf_vqp_holds(&qp->vqp, NULL) &&
				  !rf_vqp_in_error(&qp->vqp));
	qp->suspect = false;
	qp_unlock(qp);

	/* While we keep a QP in SQE, its device says RTS. */
	if ((suspect || connecting) && !provider_query_qp(qp->ibv, &attr, IBV_QP_STATE, &init) &&
	    attr.qp_state >= (in_sqe ? IBV_QPS_SQE : IBV_QPS_RTS) && attr.qp_state <= IBV_QPS_ERR)
		set_state(qp, attr.qp_state);
	if (connecting)
		timer_arm(&qp->timer, monotonic_ns() + IWARP_POLL_NS);
}

static bool tick(struct qp *qp, u64 now, u64 *next)
{
	bool fired;

	qp_lock(qp);
	fired = rf_vqp_tick(&qp->vqp, now, next);
	qp_unlock(qp);
	return fired;
}

/*
 * Only one posting lock is held at a time. A provider may take its CQ's lock to post a send,
 * while the application holds that lock in ibv_start_poll() and posts a receive.
 */
void qp_timer_expired(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, timer);
	u64 now, next = RF_NEVER;

	pthread_mutex_lock(&qp->posting[TX]);
	if (!qp->closing) {
		refresh_state(qp);
		for (now = monotonic_ns(); tick(qp, now, &next);)
			qp_release(qp, TX);
		qp_release(qp, TX);
		timer_arm(timer, next);
	}
	pthread_mutex_unlock(&qp->posting[TX]);

	pthread_mutex_lock(&qp->posting[RX]);
	if (!qp->closing)
		qp_release(qp, RX);
	pthread_mutex_unlock(&qp->posting[RX]);
}

static struct qp *find_holder(const void *object)
{
	bool holds = false;
	struct qp *qp;

	pthread_mutex_lock(&control_lock);
	TAILQ_FOREACH(qp, &qps, node) {
		qp_lock(qp);
		holds = rf_vqp_holds(&qp->vqp, object);
		qp_unlock(qp);
		if (holds)
			break;
	}
	pthread_mutex_unlock(&control_lock);
	return qp;
}

/* @object is about to be freed, and the provider would follow a held request's pointer to it. */
void qps_release_object(const void *object)
{
	struct qp *qp;

	while (wrs_point_to_objects() && (qp = find_holder(object))) {
		qp_lock_posting(qp);
		qp_lock(qp);
		if (rf_vqp_holds(&qp->vqp, object))
			rf_vqp_expedite(&qp->vqp, NULL);
		qp_unlock(qp);
		if (!qp->closing)
			qp_release(qp, TX);

		/* Only this thread's polls might make room for a request that is left. */
		qp_lock(qp);
		rf_vqp_abandon(&qp->vqp, object, monotonic_ns());
		qp_unlock(qp);
		if (!qp->closing)
			qp_release(qp, TX);
		qp_unlock_posting(qp);
	}
}
