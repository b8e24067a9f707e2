// SPDX-License-Identifier: GPL-2.0
/*
 * Handing held work requests to the device. Their owner was told that they were posted,
 * so each must end in a completion unless the QP is reset or destroyed.
 */
#include "account.h"
#include "vqp.h"

/* A request that waits for earlier sends, or for room in the device's queue, looks this often. */
#define RETRY_NS NSEC_PER_MSEC

/* An owner that never polls must not keep its fault waiting, so this much silence ends a wait. */
#define SIGNALLED_WAIT_NS ((u64)NSEC_PER_SEC)

/*
 * Nothing shows when an unsignalled send has finished, so it gets this long from the fault, from
 * its own release, or from the completion of the sends before it.
 */
#define UNSIGNALLED_WAIT_NS (100 * NSEC_PER_MSEC)

/* QP1 is never failed unasked, because the whole port depends on it. */
static bool may_fail(const struct rf_vqp *vqp)
{
	return !vqp->is_srq && vqp->info->type != RDMAFAULT_QPT_GSI;
}

static bool must_fail(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	return vqp->effects[dir].fail_qp || (vqp->err_pending && !rf_vqp_in_error(vqp));
}

/* Return: when the first held request of the direction is to be looked at, or RF_NEVER. */
static u64 request_due(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	const struct rf_held_wr *wr = rf_first_wr(&vqp->hold[dir]);

	if (!wr)
		return RF_NEVER;
	/* A drain waits for the flush of every request, so a QP in error holds nothing back. */
	if (rf_vqp_in_error(vqp))
		return wr->queue_full ? wr->held.due : 0;
	return rf_vqp_flushes(vqp, dir) || wr->flushed ? 0 : wr->held.due;
}

/* Return: when rf_vqp_next() will next have a step for the direction, or RF_NEVER. */
u64 rf_vqp_due(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	u64 deadline = vqp->soft[rf_vqp_soft_index(vqp, vqp->cqs[dir])].deadline ?: RF_NEVER;

	if (must_fail(vqp, dir) || vqp->effects[dir].raise || vqp->notify[dir])
		return 0;
	return min(request_due(vqp, dir), deadline);
}

static bool follows_signalled_send(const struct rf_vqp *vqp, const struct rf_held_wr *wr)
{
	return (s32)(wr->earlier - vqp->completed[RDMAFAULT_DIR_TX]) > 0;
}

/*
 * The first held send fails. The device never gets it, because a flush could not be told from that
 * of a receive with the same ID, and some devices take no request on a QP in error.
 */
static void fail_send(struct rf_vqp *vqp, struct rf_held_wr *wr, u64 now)
{
	vqp->effects[RDMAFAULT_DIR_TX] = wr->effect;
	vqp->sq_error = true;
	vqp->hides_flushes = rf_vqp_is_reliable(vqp) && vqp->unsignalled.count &&
			     !follows_signalled_send(vqp, wr) && !rf_vqp_driver_may_drain(vqp);
	wr->failed = true;
	rf_vqp_make_up(vqp, RDMAFAULT_DIR_TX, wr->effect.status, now);
}

/* The request is to fail with @status, as its driver would report that. */
static void plan_failure(const struct rf_vqp *vqp, struct rf_held_wr *wr, u32 status)
{
	wr->lost = false;
	wr->effect = (struct rf_qp_effect){ true, .status = status };
	wr->wc.vendor_err = rf_vqp_vendor_err(vqp, status, RF_DRIVERS_VENDOR_ERR);
}

/* The time decides and not a count, because one hold may be shorter than the ACK timeout. */
static void end_loss(struct rf_vqp *vqp, struct rf_held_wr *wr, u64 now)
{
	/* A UD or UC send succeeds when it has left, whether or not it arrives. */
	if (!rf_vqp_is_reliable(vqp))
		rf_vqp_make_up(vqp, RDMAFAULT_DIR_TX, 0, now);
	else if (wr->lost_ns >= rf_nic_time_to_failure(vqp->nic, vqp->timeout, vqp->retry_cnt))
		plan_failure(vqp, wr, RF_WC_RETRY_EXCEEDED);
	else
		rf_vqp_retransmit(vqp, wr, now);
}

/* On a device, the sends before the one that fails have completed. */
static bool waits_for_sends(const struct rf_vqp *vqp, struct rf_held_wr *wr, u64 now)
{
	const struct rf_unsignalled *unsignalled = &vqp->unsignalled;
	u64 quiet;

	if (wr->progress != vqp->completed[RDMAFAULT_DIR_TX])
		wr->progress_at = now;
	wr->progress = vqp->completed[RDMAFAULT_DIR_TX];
	if (now >= wr->wait_until)
		return false;
	quiet = now - min(now, max(unsignalled->released_at, wr->progress_at));
	if (follows_signalled_send(vqp, wr))
		return quiet < SIGNALLED_WAIT_NS;
	return wr->effect.status && rf_vqp_is_reliable(vqp) && unsignalled->count &&
	       quiet < UNSIGNALLED_WAIT_NS;
}

/* The first request is due. It stays first only if it is to be posted or to wait longer. */
static void end_hold(struct rf_vqp *vqp, enum rdmafault_dir dir, u64 now)
{
	struct rf_held_wr *wr = rf_first_wr(&vqp->hold[dir]);
	bool has_effect = wr->effect.fail_qp || wr->effect.raise;

	if (!request_due(vqp, dir) || rf_vqp_in_error(vqp) || !(wr->lost || has_effect)) {
		wr->held.due = 0;
	} else if (wr->lost) {
		end_loss(vqp, wr, now);
	} else if (dir == RDMAFAULT_DIR_TX && waits_for_sends(vqp, wr, now)) {
		wr->held.due = now + RETRY_NS;
	} else if (wr->effect.status) {
		fail_send(vqp, wr, now);
	} else {
		vqp->effects[dir] = wr->effect;
		wr->held.due = 0;
	}
}

static bool is_flushed_here(const struct rf_vqp *vqp, const struct rf_held_wr *wr,
			    enum rdmafault_dir dir)
{
	return rf_vqp_in_error(vqp) ? vqp->ignores_late_posts :
				      rf_vqp_flushes(vqp, dir) || wr->flushed;
}

/*
 * Return: the step that posts the first request, if its hold has ended. The request overtakes
 * any pending effect, so a side calls this only if it can neither sleep nor keep the request.
 */
struct rf_step rf_vqp_next_post(struct rf_vqp *vqp, enum rdmafault_dir dir, u64 now)
{
	bool can_write = dir == RDMAFAULT_DIR_TX && !rf_qp_is_datagram(vqp->info);
	struct rf_held_wr *wr;

	while ((wr = rf_first_wr(&vqp->hold[dir])) && is_flushed_here(vqp, wr, dir))
		rf_vqp_make_up(vqp, dir, RF_WC_FLUSHED, now);
	if (!wr || wr->held.due)
		return (struct rf_step){ RF_STEP_WAIT, dir };
	/* Whoever sees the request's completion must find that its rule holds it no longer. */
	rf_side_set_holder(wr, NULL);
	wr->lost = false;
	wr->effect = (struct rf_qp_effect){};
	/*
	 * A QP in error only has to flush the request, and an empty one passes every check of the
	 * driver. rxe may still execute a send that is posted just after the move to ERR, which
	 * an empty WRITE makes harmless.
	 */
	if ((wr->refused || can_write) && rf_vqp_in_error(vqp))
		rf_side_empty_wr(wr, dir, can_write);
	if (dir == RDMAFAULT_DIR_TX && !wr->queue_full) {
		rf_vqp_note_send(vqp, wr->wc.wr_id, wr->signalled);
		vqp->unsignalled.released_at = now;
	}
	vqp->hold[dir].busy = true;
	return (struct rf_step){ RF_STEP_POST, dir, wr };
}

/* A flush says that the whole QP is in error, so that status does not lead to SQE. */
static enum rf_step_type failure_step(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	u32 status = vqp->effects[dir].status;

	return status && status != RF_WC_FLUSHED && !rf_vqp_is_reliable(vqp) ? RF_STEP_FAIL_SQ :
									      RF_STEP_FAIL_QP;
}

/* Return: what the side must do next for the direction. */
struct rf_step rf_vqp_next(struct rf_vqp *vqp, enum rdmafault_dir dir, u64 now)
{
	struct rf_soft_cq *soft = &vqp->soft[rf_vqp_soft_index(vqp, vqp->cqs[dir])];
	const struct rf_qp_effect *effect = &vqp->effects[dir];
	struct rf_step step = { RF_STEP_WAIT, dir };

	while (step.type == RF_STEP_WAIT) {
		if (must_fail(vqp, dir))
			return (struct rf_step){ failure_step(vqp, dir), dir };
		if (effect->raise)
			return (struct rf_step){ RF_STEP_RAISE, dir, NULL, effect->event };
		if (request_due(vqp, dir) > now)
			break;
		if (rf_first_wr(&vqp->hold[dir])->held.due)
			end_hold(vqp, dir, now);
		else
			step = rf_vqp_next_post(vqp, dir, now);
	}
	if (soft->deadline && soft->deadline <= now) {
		soft->deadline = 0;
		vqp->notify[dir] = true;
	}
	if (step.type == RF_STEP_WAIT && vqp->notify[dir]) {
		vqp->notify[dir] = false;
		step.type = RF_STEP_NOTIFY;
	}
	return step;
}

/* It is too late to return the error, so the request fails or is flushed. */
static void post_refused(struct rf_vqp *vqp, struct rf_held_wr *wr, enum rdmafault_dir dir, int err,
			 u64 now)
{
	bool can_flush = may_fail(vqp) && !wr->refused;

	/* Only a move to ERR empties a full queue. */
	if (dir == RDMAFAULT_DIR_TX && !rf_vqp_is_reliable(vqp) && !rf_vqp_in_error(vqp) &&
	    !(err == -ENOMEM && can_flush)) {
		plan_failure(vqp, wr, RF_WC_LOCAL_QP_ERROR);
		fail_send(vqp, wr, now);
	} else if (can_flush) {
		wr->refused = true;
		vqp->effects[dir].fail_qp |= !rf_vqp_in_error(vqp);
	} else {
		rf_vqp_make_up(vqp, dir, RF_WC_FLUSHED, now);
	}
}

static bool post_done(struct rf_vqp *vqp, struct rf_held_wr *wr, enum rdmafault_dir dir, int err,
		      u64 now)
{
	vqp->hold[dir].busy = false;
	if (!wr->queue_full)
		wr->wait_until = now + RF_HOLD_MAX_NS;
	/*
	 * The device has room again when the owner has polled its completions. Unsignalled sends
	 * may fill a queue for good, so a send's wait ends. Receives wait for the peer's traffic.
	 */
	wr->queue_full = err == -ENOMEM && (dir == RDMAFAULT_DIR_RX || now < wr->wait_until);
	if (wr->queue_full) {
		wr->held.due = now + RETRY_NS;
	} else if (err && !vqp->is_srq) {
		post_refused(vqp, wr, dir, err, now);
	} else {
		rf_hold_take(&vqp->hold[dir]);
		rf_side_free_wr(wr);
		return !err;
	}
	return true;
}

/*
 * @err is the device's result, as 0 or a negative errno. A step that fails the QP or its send
 * queue sets the state in @vqp->info before this call.
 * Return: false if an SRQ has refused a receive, which has no CQ to complete on.
 */
bool rf_vqp_step_done(struct rf_vqp *vqp, const struct rf_step *step, int err, u64 now)
{
	struct rf_qp_effect *effect = &vqp->effects[step->dir];

	if (step->type == RF_STEP_POST)
		return post_done(vqp, step->wr, step->dir, err, now);
	if (step->type == RF_STEP_RAISE)
		effect->raise = false;
	if (step->type != RF_STEP_FAIL_QP && step->type != RF_STEP_FAIL_SQ)
		return true;
	/* rf_vqp_fail() may have asked for more in the meantime. */
	effect->fail_qp = step->type != failure_step(vqp, step->dir);
	effect->status = 0;
	/* If the QP cannot be failed, its requests must not wait for that for ever. */
	if (err)
		vqp->err_pending = false;
	else if (step->type == RF_STEP_FAIL_QP)
		vqp->sq_error = false;
	/* rf_vqp_poll() has kept everything back until now. */
	rf_vqp_renotify(vqp);
	return true;
}

/* Ends the holds of the rules that have gone, or every hold if @is_active is NULL. */
void rf_vqp_expedite(struct rf_vqp *vqp, bool (*is_active)(u32 id))
{
	rf_hold_expedite(&vqp->hold[RDMAFAULT_DIR_TX], is_active);
	rf_hold_expedite(&vqp->hold[RDMAFAULT_DIR_RX], is_active);
}

/* Return: the position, from 1, of the last request that points to @object. NULL matches any. */
static u32 last_with(const struct rf_hold *hold, const void *object)
{
	const struct rf_held *held;
	u32 position = 0, last = 0;

	for (held = hold->head; held; held = held->next) {
		const struct rf_held_wr *wr = container_of(held, const struct rf_held_wr, held);

		position++;
		if (!object || wr->objects[0] == object || wr->objects[1] == object)
			last = position;
	}
	return last;
}

/* Return: whether a held request points to @object. With NULL, any held request counts. */
bool rf_vqp_holds(const struct rf_vqp *vqp, const void *object)
{
	if (!object)
		return vqp->hold[RDMAFAULT_DIR_TX].head || vqp->hold[RDMAFAULT_DIR_RX].head;
	return last_with(&vqp->hold[RDMAFAULT_DIR_TX], object);
}

static u32 discard(struct rf_hold *hold)
{
	u32 count = hold->count;

	while (hold->head)
		rf_side_free_wr(container_of(rf_hold_take(hold), struct rf_held_wr, held));
	return count;
}

/* Makes a move to ERR the next step. */
void rf_vqp_fail(struct rf_vqp *vqp)
{
	if (!may_fail(vqp))
		return;
	vqp->effects[RDMAFAULT_DIR_TX].fail_qp = true;
	vqp->effects[RDMAFAULT_DIR_TX].status = 0;
}

/*
 * This is the last resort for requests that point to an object which is about to be freed, and
 * that the device has no room for. The QP fails, and the engine flushes them and those before.
 * Return: how many receives an SRQ has lost.
 */
u32 rf_vqp_abandon(struct rf_vqp *vqp, const void *object, u64 now)
{
	u32 left;
	int dir;

	if (vqp->is_srq)
		return discard(&vqp->hold[RDMAFAULT_DIR_RX]);
	for (dir = 0; dir < RF_DIRS; dir++) {
		for (left = last_with(&vqp->hold[dir], object); left; left--) {
			rf_vqp_fail(vqp);
			rf_vqp_make_up(vqp, dir, RF_WC_FLUSHED, now);
		}
	}
	return 0;
}

/* The QP has been reset or destroyed, which discards its requests on a device too. */
void rf_vqp_reset(struct rf_vqp *vqp)
{
	int dir;

	for (dir = 0; dir < RF_DIRS; dir++) {
		discard(&vqp->hold[dir]);
		discard(&vqp->soft[dir].queue);
		vqp->soft[dir] = (struct rf_soft_cq){};
		vqp->effects[dir] = (struct rf_qp_effect){};
		vqp->notify[dir] = false;
	}
	vqp->err_pending = false;
	vqp->sq_error = false;
	vqp->hides_flushes = false;
	rf_vqp_forget_outstanding(vqp);
}
