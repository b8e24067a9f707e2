// SPDX-License-Identifier: GPL-2.0
/*
 * The completions that a QP's owner sees.
 *
 * The engine completes a held request itself if the device must not get it or will not take it.
 * Such a completion waits in the QP's soft CQ, and reaches the owner in one of two ways. If the
 * device reports one that belongs after it, the two change places: rf_vqp_complete() returns ours,
 * and keeps the device's for later. Otherwise the side's poll fetches it with rf_vqp_poll().
 */
#include "account.h"
#include "vqp.h"

#define TX RDMAFAULT_DIR_TX
#define RX RDMAFAULT_DIR_RX

/* A device that loses earlier requests must not keep ours from completing. */
#define EARLIER_COMPLETIONS_WAIT_NS ((u64)NSEC_PER_SEC)
/* A device gets this long to flush requests that we have no count of. */
#define UNCOUNTED_WAIT_NS (100 * NSEC_PER_MSEC)

/* @planned is a plan's vendor_err. */
u32 rf_vqp_vendor_err(const struct rf_vqp *vqp, u32 status, s64 planned)
{
	const struct rf_nic_profile *nic = vqp->nic;

	if (planned != RF_DRIVERS_VENDOR_ERR)
		return planned;
	if (!nic && vqp->driver == RF_DRIVER_MLX5)
		nic = &rf_nic_profiles[RF_NIC_CONNECTX6];
	return nic && status < RDMAFAULT_WC_STATUSES ? nic->vendor_errs[status] : 0;
}

static void set_status(const struct rf_vqp *vqp, struct rf_wc *wc, u32 status, s64 vendor_err)
{
	wc->status = status;
	wc->vendor_err = rf_vqp_vendor_err(vqp, status, vendor_err);
}

/* Return: how many completions the device still owes for the queue, if that uses @cq. */
static u32 owed(const struct rf_vqp *vqp, enum rdmafault_dir dir, const void *cq)
{
	const struct rf_held_wr *wr = rf_first_wr(&vqp->hold[dir]);
	s32 count = (wr ? wr->earlier : vqp->posted[dir]) - vqp->completed[dir];

	return count > 0 && vqp->cqs[dir] == cq ? count : 0;
}

static struct rf_soft_cq *soft_on(struct rf_vqp *vqp, const void *cq)
{
	return &vqp->soft[rf_vqp_soft_index(vqp, cq)];
}

/* Return: how many of the device's completions must come before that of the first held request. */
static u32 count_earlier(const struct rf_vqp *vqp, enum rdmafault_dir dir)
{
	const void *cq = vqp->cqs[dir];
	u32 count = owed(vqp, dir, cq);

	/* A receive may wait for ever on a QP that works. */
	if (!rf_vqp_in_error(vqp))
		return dir == TX ? count : 0;
	/*
	 * A flush does not show its queue, so on a shared CQ those of both are awaited. In the
	 * kernel that could put ours after a drain's marker, when the ULP has freed the request.
	 */
	return count && vqp->info->user ? owed(vqp, TX, cq) + owed(vqp, RX, cq) : count;
}

/* Completes the direction's first held request in software. The side is not posting it. */
void rf_vqp_make_up(struct rf_vqp *vqp, enum rdmafault_dir dir, u32 status, u64 now)
{
	struct rf_soft_cq *soft = soft_on(vqp, vqp->cqs[dir]);
	struct rf_held_wr *wr = rf_first_wr(&vqp->hold[dir]);
	u32 earlier = count_earlier(vqp, dir);

	rf_hold_take(&vqp->hold[dir]);
	if (wr->signalled)
		rf_vqp_count_completed(vqp, dir);
	if (!wr->signalled && !status) {
		rf_side_free_wr(wr);
		return;
	}
	rf_side_set_holder(wr, NULL);
	set_status(vqp, &wr->wc, status, wr->failed ? wr->wc.vendor_err : RF_DRIVERS_VENDOR_ERR);
	if (status)
		wr->wc.opcode = dir == TX ? RF_WC_OP_SEND : RF_WC_OP_RECV;
	wr->gap = earlier - min(earlier, soft->awaited);
	soft->awaited += wr->gap;
	wr->may_follow = vqp->missed_posts && rf_vqp_in_error(vqp);
	if (soft->awaited || wr->may_follow)
		soft->deadline = now + (soft->awaited ? EARLIER_COMPLETIONS_WAIT_NS :
							UNCOUNTED_WAIT_NS);
	rf_hold_add(&soft->queue, &wr->held);
	vqp->notify[dir] = true;
}

/* Counts a completion with an error. It does not show its queue, but only the sum is used. */
static void count_error(struct rf_vqp *vqp, const void *cq)
{
	if (owed(vqp, TX, cq))
		vqp->completed[TX]++;
	else if (owed(vqp, RX, cq))
		vqp->completed[RX]++;
}

/* No receive succeeds after a failed one, so any that the device still completes is flushed. */
static void complete_receive(struct rf_vqp *vqp, struct rf_wc *wc, u64 now)
{
	struct rf_item item = {
		.dir = RX,
		.state = READ_ONCE(vqp->info->state),
		.kinds = wc->opcode == RF_WC_OP_RECV ? RF_KIND(SEND) : RF_KIND(WRITE),
		.len = wc->len,
	};
	struct rf_binding *binding;
	struct rf_plan plan;

	if (vqp->err_pending) {
		set_status(vqp, wc, RF_WC_FLUSHED, RF_DRIVERS_VENDOR_ERR);
		return;
	}
	binding = item.state > RDMAFAULT_STATE_RTS ? NULL :
		  rf_vqp_match(vqp, *vqp->bindings, RF_AT_COMPLETION, &item, now);
	if (!binding)
		return;
	vqp->err_pending = true;
	rf_side_record_fault(vqp, binding, &item);
	plan = rf_plan_fault(binding, 0, now);
	set_status(vqp, wc, plan.effect.status, plan.vendor_err);
}

static bool may_flush_receives(const struct rf_vqp *vqp, const void *cq)
{
	return cq == vqp->cqs[RX] && (vqp->posted[RX] || vqp->missed_posts || vqp->info->has_srq);
}

/*
 * When a send fails on a device, the unsignalled sends before it have finished, and are never
 * heard of. After our move to ERR, a driver that flushes in software reports them nevertheless.
 * In doubt a flush is shown, because its owner may be waiting for it.
 */
static bool hides_flush(struct rf_vqp *vqp, const void *cq, const struct rf_wc *wc)
{
	struct rf_unsignalled *sends = &vqp->unsignalled;

	if (!vqp->hides_flushes || cq != vqp->cqs[TX] || wc->wr_id < sends->lowest_id ||
	    wc->wr_id > sends->highest_id)
		return false;
	/* A receive may have the same ID, and only some drivers set the opcode of a flush. */
	if (rf_driver_sets_opcode(vqp->driver) ? wc->opcode & RF_WC_OP_RECV :
						 may_flush_receives(vqp, cq))
		return false;
	vqp->hides_flushes = --sends->count;
	return true;
}

/* Return: the link to the first entry that awaits a completion, which now has it. */
static struct rf_held **narrow_gap(struct rf_soft_cq *soft)
{
	struct rf_held **link = &soft->queue.head;

	while (!container_of(*link, struct rf_held_wr, held)->gap)
		link = &(*link)->next;
	container_of(*link, struct rf_held_wr, held)->gap--;
	soft->awaited--;
	return link;
}

/* The next entry inherits the wait for the completions that this one has not waited for. */
static struct rf_held_wr *take_first(struct rf_soft_cq *soft)
{
	struct rf_held_wr *wr = rf_first_wr(&soft->queue);

	rf_hold_take(&soft->queue);
	if (soft->queue.head)
		rf_first_wr(&soft->queue)->gap += wr->gap;
	else
		*soft = (struct rf_soft_cq){};
	return wr;
}

/* Returns the soft CQ's first completion in @wc, and queues the device's in its proper place. */
static void change_places(struct rf_soft_cq *soft, struct rf_wc *wc)
{
	struct rf_held_wr *wr = take_first(soft);
	struct rf_wc ours = wr->wc;

	wr->wc = *wc;
	wr->gap = 0;
	wr->may_follow = false;
	wr->failed = false;
	*wc = ours;
	soft->has_displaced = true;
	if (soft->awaited)
		rf_hold_insert(&soft->queue, narrow_gap(soft), &wr->held);
	else
		rf_hold_add(&soft->queue, &wr->held);
}

/*
 * Return: whether a flush that nothing is owed for belongs before the soft CQ's. Later requests are
 * counted, so it is from before the QP had a rule. In the kernel it may also be a drain's marker.
 */
static bool is_from_earlier(const struct rf_vqp *vqp, const struct rf_soft_cq *soft, const void *cq)
{
	return vqp->info->user && vqp->missed_posts && !owed(vqp, TX, cq) && !owed(vqp, RX, cq) &&
	       soft->queue.head && !soft->has_displaced && !rf_first_wr(&soft->queue)->failed;
}

/* The failed request comes after every success, and before every flush. */
static void keep_order(struct rf_vqp *vqp, struct rf_soft_cq *soft, struct rf_wc *wc)
{
	struct rf_held_wr *first = rf_first_wr(&soft->queue);
	bool fails_qp = wc->status && wc->status != RF_WC_FLUSHED && rf_vqp_is_reliable(vqp);

	/* The device has failed an earlier request by itself, and a QP fails only once. */
	if (fails_qp && first->failed) {
		set_status(vqp, &first->wc, RF_WC_FLUSHED, RF_DRIVERS_VENDOR_ERR);
		first->failed = false;
	}
	if (!fails_qp && (first->failed ? wc->status == RF_WC_FLUSHED : !first->gap))
		change_places(soft, wc);
	else if (first->gap)
		narrow_gap(soft);
}

/**
 * rf_vqp_complete() - show the engine a completion that the device has reported
 * @vqp: the QP
 * @cq: the CQ that was polled
 * @wc: the completion, which is changed to the one that the owner is to see
 * @now: the current time
 *
 * If the status becomes an error, the side must run the steps.
 *
 * Return: false if the owner is to see no completion for it.
 */
bool rf_vqp_complete(struct rf_vqp *vqp, const void *cq, struct rf_wc *wc, u64 now)
{
	struct rf_soft_cq *soft = soft_on(vqp, cq);

	if (wc->status && vqp->nic && !wc->vendor_err)
		set_status(vqp, wc, wc->status, RF_DRIVERS_VENDOR_ERR);
	if (!wc->status && wc->opcode & RF_WC_OP_RECV) {
		rf_vqp_count_completed(vqp, RX);
		if (soft->awaited > owed(vqp, TX, cq) + owed(vqp, RX, cq))
			narrow_gap(soft);
		complete_receive(vqp, wc, now);
		return true;
	}
	if (wc->status == RF_WC_FLUSHED && hides_flush(vqp, cq, wc))
		return false;
	if (wc->status == RF_WC_FLUSHED && is_from_earlier(vqp, soft, cq))
		return true;
	if (wc->status)
		count_error(vqp, cq);
	else
		rf_vqp_count_completed(vqp, TX);
	if (soft->queue.head)
		keep_order(vqp, soft, wc);
	return true;
}

/* The side calls this before each poll of the device, while the QP is completing. */
void rf_vqp_count_poll(struct rf_vqp *vqp, const void *cq)
{
	struct rf_soft_cq *soft = soft_on(vqp, cq);

	soft->polls += soft->queue.head && (cq == vqp->cqs[TX] || cq == vqp->cqs[RX]);
}

/**
 * rf_vqp_poll() - fetch a completion from the QP's soft CQ
 * @vqp: the QP
 * @cq: the CQ that is being polled, which need not be one of the QP's
 * @backlog: 0 if the side has just found the device's CQ empty, and else the CQ's size
 * @wc: set to the completion
 *
 * Ours come after all that the device's CQ held when they were made. A busy CQ is never empty,
 * but it is rid of those after as many polls as it has entries.
 *
 * Return: whether there was one.
 */
bool rf_vqp_poll(struct rf_vqp *vqp, const void *cq, u32 backlog, struct rf_wc *wc)
{
	struct rf_soft_cq *soft = soft_on(vqp, cq);
	struct rf_held_wr *wr = rf_first_wr(&soft->queue);

	/* Whoever sees the failed request must find that the QP has failed. */
	if (!wr || (cq != vqp->cqs[TX] && cq != vqp->cqs[RX]) || vqp->effects[TX].fail_qp ||
	    (backlog && soft->polls <= backlog) || ((wr->gap || wr->may_follow) && soft->deadline))
		return false;
	*wc = wr->wc;
	rf_side_free_wr(take_first(soft));
	return true;
}
