// SPDX-License-Identifier: GPL-2.0
/*
 * Handing held work requests to the device. The program was told that they were
 * posted, so each must end in a completion unless the QP is reset or destroyed.
 */
#include "library.h"

/* A full queue has room again when the program has polled. */
#define FULL_QUEUE_RETRY_NS NSEC_PER_MSEC
#define IWARP_POLL_NS (50 * NSEC_PER_MSEC)

static void set_state(struct qp *qp, enum ibv_qp_state state)
{
	pthread_mutex_lock(&qp->lock);
	qp->info.state = (enum rdmafault_state)state;
	if (state == IBV_QPS_ERR)
		qp_found_in_error(qp, qp->record->counts.injected);
	qp_publish(qp);
	pthread_mutex_unlock(&qp->lock);
}

static bool modify_to_error(struct qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	return !REAL(ibv_modify_qp)(qp->ibv, &attr, IBV_QP_STATE);
}

/* The thread then releases what either direction holds. */
void qp_move_to_error(struct qp *qp)
{
	/* First, since the module takes our call for the program's own teardown. */
	pthread_mutex_lock(&qp->lock);
	qp_found_in_error(qp, true);
	pthread_mutex_unlock(&qp->lock);
	if (modify_to_error(qp)) {
		set_state(qp, IBV_QPS_ERR);
	} else {
		/* Or its requests would wait for ever. */
		pthread_mutex_lock(&qp->lock);
		qp->doomed = false;
		pthread_mutex_unlock(&qp->lock);
	}
	alarm_by(&qp->alarm, 0);
}

static int post_one(struct qp *qp, struct request *request, enum rdmafault_dir dir)
{
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_recv;

	/* Some providers negate their errors. */
	return abs(dir == TX ? qp->post_send(qp->ibv, &request->send, &bad_send) :
			       qp->post_recv(qp->ibv, &request->recv, &bad_recv));
}

/*
 * It is too late to return an error, so a refusal fails the QP and the request is flushed.
 * Return: false if the device's queue is full.
 */
static bool hand_over(struct qp *qp, struct request *request, enum rdmafault_dir dir)
{
	int err = post_one(qp, request, dir);

	if (err && err != ENOMEM) {
		qp_move_to_error(qp);
		/* rdmavt checks the keys even of a request that it flushes, so undo that. */
		if (request->fate.action == RF_ACT_CORRUPT_LKEY)
			request_corrupt(request, RF_ACT_CORRUPT_LKEY);
		err = post_one(qp, request, dir);
	}
	if (err && err != ENOMEM)
		say("%s lqpn %u: the device refuses a held work request: %s", qp->context->link,
		    qp->ibv->qp_num, strerror(err));
	return err != ENOMEM;
}

static enum rf_step next_step(struct qp *qp, struct request *request, u64 now)
{
	enum rf_step step = rf_fate_step(&request->fate, qp->retry_cnt, qp->completed, now);

	if (step == RF_STEP_RESEND)
		return resend(qp, request, now) ? RF_STEP_WAIT : RF_STEP_POST;
	/* The device will flush it, and the poll give that completion the status. */
	if (step == RF_STEP_FAIL_REQUEST) {
		qp->rewrite.wr_id = request->send.wr_id;
		qp->rewrite.status = request->fate.argument;
	}
	return step;
}

/* Under the QP's lock, which it drops meanwhile. Return: false if the request must wait. */
static bool carry_out(struct qp *qp, struct request *request, enum rdmafault_dir dir, u64 now)
{
	enum rf_step step = next_step(qp, request, now);
	bool posted;

	if (step == RF_STEP_WAIT)
		return false;
	/* Before the post: whoever has seen the completion must find the rule spent. */
	holding_end(request);
	qp->lending |= request->borrows;
	pthread_mutex_unlock(&qp->lock);
	if (step == RF_STEP_FAIL_QP || step == RF_STEP_FAIL_REQUEST)
		qp_move_to_error(qp);
	else if (step == RF_STEP_RAISE_EVENT)
		qp_raise_event(qp, request->fate.argument);
	posted = hand_over(qp, request, dir);
	pthread_mutex_lock(&qp->lock);
	qp->lending &= !request->borrows;
	request->fate.action = RF_ACT_COUNT;
	request->fate.held.due = monotonic_ns() + FULL_QUEUE_RETRY_NS;
	return posted;
}

static void release(struct qp *qp, enum rdmafault_dir dir, bool everything)
{
	struct rf_hold *hold = &qp->hold[dir];
	bool flushing = false;

	pthread_mutex_lock(&qp->lock);
	for (;;) {
		bool failed = qp->info.state == RDMAFAULT_STATE_ERR;
		u64 now = everything || failed ? RF_NEVER : monotonic_ns();
		struct request *request;

		/* Nothing is executed after a receive that was given an error. */
		if (qp->doomed && !failed && !everything)
			break;
		request = request_take(hold, now);
		if (!request)
			break;
		if (!carry_out(qp, request, dir, now)) {
			rf_hold_put_back(hold, &request->fate.held);
			break;
		}
		request_free(request);
		flushing |= qp->info.state == RDMAFAULT_STATE_ERR;
	}
	hold->busy = false;
	alarm_by(&qp->alarm, rf_hold_next_due(hold));
	qp_update_watch(qp);
	pthread_mutex_unlock(&qp->lock);
	/* A software device has no doorbell for receives, and flushes them only at this move. */
	if (flushing && dir == RX)
		modify_to_error(qp);
}

/* Posts what is due, or everything if the QP has failed. */
void qp_release(struct qp *qp, enum rdmafault_dir dir)
{
	release(qp, dir, false);
}

void qp_discard(struct qp *qp)
{
	pthread_mutex_lock(&qp->lock);
	requests_discard(&qp->hold[TX]);
	requests_discard(&qp->hold[RX]);
	qp->rewrite.status = IBV_WC_SUCCESS;
	qp->doomed = false;
	qp->completed = qp->signalled;
	qp_update_watch(qp);
	pthread_mutex_unlock(&qp->lock);
}

static void look_after(struct qp *qp)
{
	bool asks, doomed, connecting;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	pthread_mutex_lock(&qp->lock);
	/* An iWARP QP gets to RTS inside its driver, so it must be asked. */
	connecting = qp->info.transport == RDMAFAULT_TRANSPORT_IWARP && qp->bindings &&
		     qp->info.state < RDMAFAULT_STATE_RTS;
	asks = qp->suspect || connecting;
	doomed = qp->doomed && qp->info.state != RDMAFAULT_STATE_ERR;
	qp->suspect = false;
	pthread_mutex_unlock(&qp->lock);

	if (doomed)
		qp_move_to_error(qp);
	else if (asks && !ibv_query_qp(qp->ibv, &attr, IBV_QP_STATE, &init) &&
		 attr.qp_state >= IBV_QPS_RTS && attr.qp_state <= IBV_QPS_ERR)
		set_state(qp, attr.qp_state);
	if (connecting)
		alarm_by(&qp->alarm, monotonic_ns() + IWARP_POLL_NS);
}

void qp_ring(struct alarm *alarm)
{
	struct qp *qp = container_of(alarm, struct qp, alarm);

	qp_lock_posting(qp);
	if (!qp->closing) {
		look_after(qp);
		qp_tick(qp);
		qp_release(qp, TX);
		qp_release(qp, RX);
	}
	qp_unlock_posting(qp);
}

static bool borrows(struct qp *qp, const void *object)
{
	struct rf_held *held;
	bool found;

	pthread_mutex_lock(&qp->lock);
	found = qp->lending;
	for (held = qp->hold[TX].head; held && !found; held = held->next)
		found = request_borrows(container_of(held, struct request, fate.held), object);
	pthread_mutex_unlock(&qp->lock);
	return found;
}

/* The provider will follow a held request's pointer to @object, so that is posted now. */
void release_borrowers(const void *object)
{
	while (any_request_borrows()) {
		struct qp *qp;

		pthread_mutex_lock(&control_lock);
		TAILQ_FOREACH(qp, &qps, node)
			if (borrows(qp, object))
				break;
		pthread_mutex_unlock(&control_lock);
		if (!qp)
			return;

		qp_lock_posting(qp);
		if (borrows(qp, object) && !qp->closing)
			release(qp, TX, true);
		/* The device has no room for it, and never will if this thread waits. */
		if (borrows(qp, object)) {
			if (!qp->closing)
				qp_move_to_error(qp);
			qp_discard(qp);
		}
		qp_unlock_posting(qp);
	}
}
