// SPDX-License-Identifier: GPL-2.0
/* Polling CQs. The completions of kernel QPs are counted, and shown to the engine. */
#include "account.h"
#include "common/qp_state.h"
#include "ops.h"
#include "soft_cq.h"

static __always_inline bool has_rules_on_completions(const struct rf_rule_list *rules)
{
	const struct rf_binding *binding;

	rf_for_each_binding(binding, rules->dirs & RF_RX ? rules->bindings : NULL)
		if (rf_rule_is_tried_at(binding->rule, RF_AT_COMPLETION, RDMAFAULT_DIR_RX))
			return true;
	return false;
}

/* Return: whether the ULP is to see the completion. */
static bool ask_engine(struct rf_verbs *verbs, const struct ib_cq *cq, struct ib_wc *wc)
{
	struct rf_wc seen = { wc->wr_id, wc->status, wc->opcode, wc->vendor_err, wc->byte_len };
	bool shown = rf_vqp_complete(&verbs->vqp, cq, &seen,
				     verbs->qp->verbs_rules.timed ? ktime_get_ns() : 0);

	rf_wc_to_ulp(wc, &seen);
	if (wc->status != IB_WC_SUCCESS && verbs->releaser)
		rf_releaser_arm(verbs->releaser);
	return shown;
}

static void note_error(struct rf_verbs *verbs, const struct ib_wc *wc)
{
	struct rf_qp *qp = verbs->qp;

	rf_qp_schedule_query(&qp->verbs_rules);
	/* An error may leave a datagram QP in SQE, from which the ULP recovers. */
	if (!rf_qp_is_datagram(&qp->info) && !READ_ONCE(verbs->vqp.sq_error))
		rf_qp_note_error(qp, wc->status != IB_WC_WR_FLUSH_ERR);
}

/* An iWARP QP reaches RTS inside its driver, so it may have completions before we know that. */
static __always_inline bool seems_unconnected(const struct rf_qp *qp)
{
	return qp->info.transport == RDMAFAULT_TRANSPORT_IWARP &&
	       READ_ONCE(qp->info.state) < RDMAFAULT_STATE_RTS;
}

/* Return: whether the ULP is to see the completion. */
static bool inspect(const struct ib_cq *cq, struct ib_wc *wc)
{
	struct rf_verbs *verbs = rf_verbs_find(wc->qp);
	struct rf_rule_list *rules;
	unsigned long flags;
	bool shown;

	if (!verbs)
		return true;
	if (wc->status == IB_WC_SUCCESS && seems_unconnected(verbs->qp))
		rf_qp_assume_rts(verbs->qp);
	rules = &verbs->qp->verbs_rules;
	spin_lock_irqsave(&rules->lock, flags);
	shown = (wc->status == IB_WC_SUCCESS &&
		 rf_vqp_pass_success(&verbs->vqp, wc->opcode, has_rules_on_completions(rules))) ||
		ask_engine(verbs, cq, wc);
	if (shown)
		rf_account_completion(verbs, wc);
	spin_unlock_irqrestore(&rules->lock, flags);
	if (wc->status != IB_WC_SUCCESS)
		note_error(verbs, wc);
	return shown;
}

/*
 * Shows the engine the completions from @wc to @end. A ULP takes a short count to mean that the CQ
 * is empty, so a hidden completion is replaced. Return: the new end.
 */
static noinline struct ib_wc *inspect_rest(struct ib_cq *cq, struct ib_wc *wc, struct ib_wc *end)
{
	while (wc < end) {
		if (inspect(cq, wc)) {
			wc++;
			continue;
		}
		memmove(wc, wc + 1, (--end - wc) * sizeof(*wc));
		end += max(rf_real_op(cq->device, poll_cq)(cq, 1, end), 0);
	}
	return end;
}

/* @opcode is a constant that stands for the queue. Return: as rf_vqp_pass_success() does. */
static __always_inline bool pass_success(struct rf_verbs *verbs, u32 opcode)
{
	if (likely(!verbs->releaser))
		rf_vqp_count_completed(&verbs->vqp, opcode == IB_WC_RECV ? RDMAFAULT_DIR_RX :
									   RDMAFAULT_DIR_TX);
	else if (!rf_vqp_pass_success(&verbs->vqp, opcode,
				      has_rules_on_completions(&verbs->qp->verbs_rules)))
		return false;
	rf_account_success(verbs, opcode);
	return true;
}

/* Return: true if the completion only had to be counted, and has been. */
static __always_inline bool pass(const struct ib_wc *wc)
{
	/* The QP may have been destroyed, so wc->qp is only used as a key. */
	struct rf_verbs *verbs = rf_verbs_find(wc->qp);
	struct rf_rule_list *rules;
	unsigned long flags;
	bool passed;

	if (unlikely(!verbs))
		return true;
	if (unlikely(wc->status != IB_WC_SUCCESS || seems_unconnected(verbs->qp)))
		return false;
	rules = &verbs->qp->verbs_rules;
	spin_lock_irqsave(&rules->lock, flags);
	passed = wc->opcode & IB_WC_RECV ? pass_success(verbs, IB_WC_RECV) :
					   pass_success(verbs, IB_WC_SEND);
	spin_unlock_irqrestore(&rules->lock, flags);
	return passed;
}

/* The caller holds rf_verbs_read_lock(). Return: as the verb does. */
static __always_inline int poll_device(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int count = READ_ONCE(rf_real_ops_rcu(cq->device)->poll_cq)(cq, room, wc), left;

	for (left = count; left > 0; left--, wc++)
		if (unlikely(!pass(wc)))
			return count - left + (inspect_rest(cq, wc, wc + left) - wc);
	return count;
}

/* Polling an application's CQ may sleep, because bnxt_re finishes a resize there. */
static noinline int poll_user_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	int count = rf_real_op(cq->device, poll_cq)(cq, room, wc);

	srcu_read_unlock(&rf_sleepers, cookie);
	return count;
}

static noinline int poll_with_soft_cqs(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int count, polled;

	rf_verbs_read_lock();
	count = rf_soft_cqs_poll(cq, room, wc, cq->cqe);
	polled = poll_device(cq, room - count, wc + count);
	count += max(polled, 0);
	count += rf_soft_cqs_poll(cq, room - count, wc + count, 0);
	rf_verbs_read_unlock();
	return count ?: polled;
}

/* This is not inline, so that a poll straight to the driver needs no stack frame. */
static noinline int poll_and_inspect(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int count;

	rf_verbs_read_lock();
	count = poll_device(cq, room, wc);
	rf_verbs_read_unlock();
	return count;
}

int rf_poll_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	if (cq->uobject)
		return poll_user_cq(cq, room, wc);
	if (rf_verbs_can_bypass())
		return rf_real_op(cq->device, poll_cq)(cq, room, wc);
	/* If a soft CQ is filled after this test, its notification brings another poll. */
	if (unlikely(!list_empty(&rf_completing_releasers)))
		return poll_with_soft_cqs(cq, room, wc);
	return poll_and_inspect(cq, room, wc);
}
