// SPDX-License-Identifier: GPL-2.0
/*
 * Handing held work requests to the device. Their owner was told that they were posted,
 * so each must end in a completion unless the QP is reset or destroyed.
 */
#include "account.h"
#include "vqp.h"

/* A request that waits for earlier sends, or for room in the device's queue, looks this often. */
#define RETRY_NS NSEC_PER_MSEC

static struct rf_held_wr *wr_of(struct rf_held *held)
{
	return held ? container_of(held, struct rf_held_wr, held) : NULL;
}

/* QP1 is never failed unasked, because the whole port depends on it. */
static bool may_fail(const struct rf_vqp *vqp)
{
	return !vqp->is_srq && vqp->info->type != RDMAFAULT_QPT_GSI;
}

static bool must_fail(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	return vqp->effects[dir].fail_qp || (vqp->err_pending && !rf_vqp_in_error(vqp));
}

/* Return: when rf_vqp_next() will next have a step for the direction, or RF_NEVER. */
u64 rf_vqp_due(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	const struct rf_held_wr *wr = wr_of(vqp->hold[dir].head);

	if (must_fail(vqp, dir) || vqp->effects[dir].raise)
		return 0;
	if (!wr)
		return RF_NEVER;
	/* A drain waits for the flush of every request, so a QP in error holds nothing back. */
	return rf_vqp_in_error(vqp) && !wr->queue_full ? 0 : wr->held.due;
}

/* Return: true if the request has nothing left to wait for, and is to be posted. */
static bool end_hold(struct rf_vqp *vqp, struct rf_held_wr *wr, enum rdmafault_dir dir, u64 now)
{
	bool has_effect = wr->effect.fail_qp || wr->effect.raise;

	if (!wr->held.due || rf_vqp_in_error(vqp) || !(wr->lost || has_effect))
		return true;
	if (wr->lost && wr->losses <= vqp->retry_cnt) {
		rf_vqp_retransmit(vqp, wr, now);
		return false;
	}
	if (wr->lost) {
		wr->effect = (struct rf_qp_effect){ true, .status = RF_WC_RETRY_EXCEEDED };
	} else if ((s32)(wr->earlier_sends - vqp->completed) > 0 && now < wr->wait_until) {
		/* On a device, the sends before the one that fails have completed. */
		wr->held.due = now + RETRY_NS;
		return false;
	}
	/* The failed QP will flush the request, and rf_vqp_complete() then changes the status. */
	if (wr->effect.status) {
		vqp->rewrite_id = wr->wr_id;
		vqp->rewrite_status = wr->effect.status;
	}
	vqp->effects[dir] = wr->effect;
	wr->held.due = 0;
	return false;
}

/*
 * Return: the step that posts the first request, if its hold has ended. The request overtakes
 * any pending effect, so a side calls this only if it can neither sleep nor keep the request.
 */
struct rf_step rf_vqp_next_post(struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	bool can_write = dir == RDMAFAULT_DIR_TX && (vqp->info->type == RDMAFAULT_QPT_RC ||
						     vqp->info->type == RDMAFAULT_QPT_UC);
	struct rf_held_wr *wr = wr_of(vqp->hold[dir].head);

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
	vqp->hold[dir].busy = true;
	return (struct rf_step){ RF_STEP_POST, dir, wr };
}

/* Return: what the side must do next for the direction. */
struct rf_step rf_vqp_next(struct rf_vqp *vqp, enum rdmafault_dir dir, u64 now)
{
	struct rf_held_wr *wr = wr_of(vqp->hold[dir].head);
	const struct rf_qp_effect *effect = &vqp->effects[dir];

	do {
		if (rf_vqp_due(vqp, dir) > now)
			return (struct rf_step){ RF_STEP_WAIT, dir };
		if (must_fail(vqp, dir))
			return (struct rf_step){ RF_STEP_FAIL_QP, dir };
		if (effect->raise)
			return (struct rf_step){ RF_STEP_RAISE, dir, NULL, effect->event };
	} while (!end_hold(vqp, wr, dir, now));
	wr->held.due = 0;
	return rf_vqp_next_post(vqp, dir);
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
		return true;
	}
	/* It is too late to return the error, so the QP fails and flushes the request. */
	if (err && !wr->refused && may_fail(vqp)) {
		wr->refused = true;
		vqp->effects[dir].fail_qp = true;
		return true;
	}
	rf_side_free_wr(wr_of(rf_hold_take(&vqp->hold[dir], RF_NEVER)));
	return !err;
}

/*
 * @err is the device's result, as 0 or a negative errno. After a move to ERR, the side sets
 * the state in @vqp->info before this call.
 * Return: false if a request has been lost for good, which the side should log.
 */
bool rf_vqp_step_done(struct rf_vqp *vqp, const struct rf_step *step, int err, u64 now)
{
	struct rf_qp_effect *effect = &vqp->effects[step->dir];

	if (step->type == RF_STEP_POST)
		return post_done(vqp, step->wr, step->dir, err, now);
	if (step->type == RF_STEP_RAISE) {
		effect->raise = false;
		return true;
	}
	effect->fail_qp = false;
	/* If the QP cannot be failed, its requests must not wait for that for ever. */
	if (err)
		vqp->err_pending = false;
	return true;
}

/* Ends the holds of the rules that have gone, or every hold if @is_active is NULL. */
void rf_vqp_expedite(struct rf_vqp *vqp, bool (*is_active)(u32 id))
{
	rf_hold_expedite(&vqp->hold[RDMAFAULT_DIR_TX], is_active);
	rf_hold_expedite(&vqp->hold[RDMAFAULT_DIR_RX], is_active);
}

static bool points_to(const struct rf_held_wr *wr, const void *object)
{
	return !object || wr->objects[0] == object || wr->objects[1] == object;
}

/* Return: whether a held request points to @object. With NULL, any held request counts. */
bool rf_vqp_holds(const struct rf_vqp *vqp, const void *object)
{
	struct rf_held *held;
	int dir;

	for (dir = 0; dir < RF_DIRS; dir++)
		for (held = vqp->hold[dir].head; held; held = held->next)
			if (points_to(wr_of(held), object))
				return true;
	return false;
}

static u32 discard(struct rf_vqp *vqp, const void *object)
{
	u32 discarded = 0, left;
	struct rf_held_wr *wr;
	int dir;

	for (dir = 0; dir < RF_DIRS; dir++) {
		for (left = vqp->hold[dir].count; left; left--) {
			wr = wr_of(rf_hold_take(&vqp->hold[dir], RF_NEVER));
			if (!points_to(wr, object)) {
				rf_hold_add(&vqp->hold[dir], &wr->held);
				continue;
			}
			rf_side_free_wr(wr);
			discarded++;
		}
	}
	return discarded;
}

/* Makes a move to ERR the next step. */
void rf_vqp_fail(struct rf_vqp *vqp)
{
	if (may_fail(vqp))
		vqp->effects[RDMAFAULT_DIR_TX].fail_qp = true;
}

/*
 * This is the last resort for requests that point to an object which is about to be freed,
 * and that the device has no room for. They get no completion, so the QP fails to tell its
 * owner. Return: how many requests were lost.
 */
u32 rf_vqp_abandon(struct rf_vqp *vqp, const void *object)
{
	u32 lost = discard(vqp, object);

	if (lost)
		rf_vqp_fail(vqp);
	return lost;
}

/* The QP has been reset or destroyed, which discards its requests on a device too. */
void rf_vqp_reset(struct rf_vqp *vqp)
{
	discard(vqp, NULL);
	memset(vqp->effects, 0, sizeof(vqp->effects));
	vqp->rewrite_status = 0;
	vqp->err_pending = false;
	vqp->completed = vqp->signalled;
}
