// SPDX-License-Identifier: GPL-2.0
/* The data path: which work requests are held, and which completions are changed. */
#include "account.h"
#include "vqp.h"

/* An application that never polls must not keep its fault waiting for longer than this. */
#define EARLIER_SENDS_WAIT_NS ((u64)NSEC_PER_SEC)

/* A chain of requests on its way in. @rest is the first that has not been copied. */
struct intake {
	struct rf_vqp *vqp;
	enum rdmafault_dir dir;
	const void *rest;
	struct rf_hold copies;
};

/*
 * A QP in error gets no faults, because its owner may be draining it to free the buffers.
 * An iWARP QP reaches RTS inside its driver, where neither side sees the change.
 */
static bool may_fault(const struct rf_vqp *vqp, struct rf_item *item)
{
	bool tx = item->dir == RDMAFAULT_DIR_TX;

	item->state = READ_ONCE(vqp->info->state);
	if (tx && vqp->info->transport == RDMAFAULT_TRANSPORT_IWARP &&
	    item->state < RDMAFAULT_STATE_RTS)
		item->state = RDMAFAULT_STATE_RTS;
	return !vqp->err_pending && item->state <= RDMAFAULT_STATE_RTS &&
	       item->state >= (tx ? RDMAFAULT_STATE_RTS : RDMAFAULT_STATE_INIT);
}

/* The caller has set the item's direction and round. */
static struct rf_binding *match_wr(struct rf_vqp *vqp, const struct rf_wr_info *wr,
				   struct rf_item *item, u64 now)
{
	enum rf_point point = item->dir == RDMAFAULT_DIR_TX ? RF_AT_POST_SEND : RF_AT_POST_RECV;
	struct rf_binding *binding;

	if (vqp->is_srq)
		point = RF_AT_POST_SRQ_RECV;
	else if (!may_fault(vqp, item))
		return NULL;

	item->kinds = wr->kinds;
	item->len = wr->len < U32_MAX ? wr->len : U32_MAX;
	item->flags = item->dir == RDMAFAULT_DIR_RX ? RF_CONSUMES_RECV : 0;
	/* A device checks no key for a request of no bytes. */
	if (wr->len && !wr->is_inline)
		item->flags |= RF_HAS_LKEY;
	if (wr->len && !(wr->kinds & RF_KIND(SEND)))
		item->flags |= RF_HAS_RKEY;

	binding = rf_vqp_match(vqp, point, item, now);
	return binding && rf_side_may_hold() ? binding : NULL;
}

static void hold_wr(struct rf_held_wr *wr, const struct rf_plan *plan)
{
	const struct rf_binding *binding = plan->binding;
	u64 end = rf_trigger_end(&binding->rule->triggers, binding->shared);
	u64 due = plan->now + min(plan->hold_ns, RF_HOLD_MAX_NS);

	if (plan->key)
		rf_side_flip_key(wr, plan->key);
	/* If the rule ends first, the request is then posted, so a drop uses up no retry. */
	wr->lost = plan->lost && due <= end;
	wr->losses += wr->lost;
	wr->effect = plan->effect;
	wr->wait_until = min(plan->now + EARLIER_SENDS_WAIT_NS, end);
	wr->held.due = min(due, end);
	rf_side_set_holder(wr, binding);
}

/* Tries the rules on the next transmission of a send whose last one was lost. */
void rf_vqp_retransmit(struct rf_vqp *vqp, struct rf_held_wr *wr, u64 now)
{
	struct rf_item item = { .dir = RDMAFAULT_DIR_TX, .round = wr->losses + 1 };
	struct rf_binding *binding;
	struct rf_wr_info info;
	struct rf_plan plan;

	wr->lost = false;
	rf_side_describe_wr(wr->request, item.dir, &info);
	binding = match_wr(vqp, &info, &item, now);
	if (!binding)
		return;
	plan = rf_plan_fault(binding, vqp->timeout, now);
	/* The post has long returned, so it cannot fail any more. */
	if (plan.err)
		return;
	hold_wr(wr, &plan);
	rf_side_record_fault(vqp, binding, &item);
}

/* The caller hears of an error only now, so refuse whatever the device would refuse later. */
static int check_wr(const struct intake *intake, const struct rf_wr_info *wr)
{
	const struct rf_vqp *vqp = intake->vqp;
	const struct rf_hold *hold = &vqp->hold[intake->dir];

	/* The library records inline data as one SGE, even if the QP was created with none. */
	if ((u32)wr->sges > (vqp->max_sge[intake->dir] ?: wr->is_inline) ||
	    (wr->is_inline && wr->len > vqp->max_inline))
		return -EINVAL;
	/* The request that is being posted may have completed already, so it takes no room. */
	if (hold->count - hold->busy + intake->copies.count >= vqp->max_wr[intake->dir])
		return -ENOMEM;
	return 0;
}

static int copy_until(struct intake *intake, const void *end)
{
	struct rf_held_wr *copy;
	struct rf_wr_info info;
	int err;

	for (; intake->rest != end; intake->rest = info.next) {
		rf_side_describe_wr(intake->rest, intake->dir, &info);
		err = check_wr(intake, &info) ?:
		      rf_side_copy_wr(intake->vqp, intake->rest, intake->dir, &info, &copy);
		if (err)
			return err;
		copy->wr_id = info.wr_id;
		rf_hold_add(&intake->copies, &copy->held);
	}
	return 0;
}

/* An SRQ promises no order, so at the limit on held requests its receives go to the device. */
static bool must_queue(const struct intake *intake)
{
	return intake->copies.head || (rf_vqp_blocks(intake->vqp, intake->dir) &&
				       (!intake->vqp->is_srq || rf_side_may_hold()));
}

/*
 * The chain belongs to the caller and cannot be cut. If a rule takes one of its requests,
 * those before it therefore go through the queue too, with no wait.
 */
static int take_wr(struct intake *intake, const void *wr, const struct rf_wr_info *info,
		   struct rf_binding *binding, const struct rf_item *item, u32 earlier_sends,
		   u64 now)
{
	struct rf_plan plan = {};
	struct rf_held_wr *copy;
	int err;

	if (binding)
		plan = rf_plan_fault(binding, intake->vqp->timeout, now);
	err = copy_until(intake, plan.err ? wr : info->next);
	/* If the request would overtake nothing, the device can judge it. */
	if (err)
		return must_queue(intake) ? err : RF_VQP_PASS;
	if (!binding)
		return 0;
	if (!plan.err) {
		copy = container_of(intake->copies.tail, struct rf_held_wr, held);
		copy->earlier_sends = earlier_sends;
		hold_wr(copy, &plan);
	}
	rf_side_record_fault(intake->vqp, binding, item);
	return plan.err;
}

/**
 * rf_vqp_post() - try the rules on a chain of work requests
 * @vqp: the QP or SRQ
 * @wr: the first request. On an error it is moved to the first request that was not taken.
 * @dir: whether these are sends or receives
 * @earlier_sends: the value of @vqp->signalled before the side counted this chain
 * @all_or_none: an error takes no request at all, as ibv_wr_complete() promises
 * @now: the current time
 *
 * Return: RF_VQP_PASS if no request was taken. Otherwise 0 or a negative errno, and the side
 * must run the steps, now or from its timer.
 */
int rf_vqp_post(struct rf_vqp *vqp, const void **wr, enum rdmafault_dir dir, u32 earlier_sends,
		bool all_or_none, u64 now)
{
	struct intake intake = { vqp, dir, *wr };
	struct rf_wr_info info;
	struct rf_held *held;
	const void *next;
	int err = 0;

	for (next = *wr; next && !err; next = info.next) {
		struct rf_item item = { .dir = dir, .round = 1 };
		struct rf_binding *binding;

		rf_side_describe_wr(next, dir, &info);
		binding = match_wr(vqp, &info, &item, now);
		if (binding || must_queue(&intake))
			err = take_wr(&intake, next, &info, binding, &item, earlier_sends, now);
		earlier_sends += dir == RDMAFAULT_DIR_TX && (info.signalled || vqp->signals_all);
	}
	if (!intake.copies.head)
		return err ?: RF_VQP_PASS;

	while ((held = rf_hold_take(&intake.copies, RF_NEVER))) {
		if (err && all_or_none)
			rf_side_free_wr(container_of(held, struct rf_held_wr, held));
		else
			rf_hold_add(&vqp->hold[dir], held);
	}
	if (!all_or_none)
		*wr = intake.rest;
	return err;
}

/* No receive succeeds after a failed one, so any that the device still completes is flushed. */
static u32 complete_receive(struct rf_vqp *vqp, const struct rf_wc *wc, u64 now)
{
	struct rf_item item = {
		.dir = RDMAFAULT_DIR_RX,
		.state = READ_ONCE(vqp->info->state),
		.kinds = wc->kinds,
		.len = wc->len,
	};
	struct rf_binding *binding;

	if (vqp->err_pending)
		return RF_WC_FLUSHED;
	binding = item.state > RDMAFAULT_STATE_RTS ? NULL :
		  rf_vqp_match(vqp, RF_AT_COMPLETION, &item, now);
	if (!binding)
		return 0;
	vqp->err_pending = true;
	rf_side_record_fault(vqp, binding, &item);
	return rf_plan_fault(binding, vqp->timeout, now).effect.status;
}

/*
 * The engine never invents a completion: it only changes the status of one from the device.
 * Return: the status to report. If that is a new one, the side must run the steps.
 */
u32 rf_vqp_complete(struct rf_vqp *vqp, const struct rf_wc *wc, u64 now)
{
	u32 status = vqp->rewrite_status;

	if (!wc->status)
		return wc->kinds ? complete_receive(vqp, wc, now) : 0;
	if (wc->status != RF_WC_FLUSHED || !status || !wc->on_send_cq ||
	    wc->wr_id != vqp->rewrite_id)
		return wc->status;
	vqp->rewrite_status = 0;
	return status;
}
