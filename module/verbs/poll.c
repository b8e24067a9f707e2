// SPDX-License-Identifier: GPL-2.0
/* Polling CQs. The completions of kernel QPs are counted, and shown to the engine. */
#include "account.h"
#include "common/qp_state.h"
#include "ops.h"
#include "soft_cq.h"

/* Return: whether the ULP is to see a completion. */
static noinline bool ask_engine(struct rf_verbs *verbs, const struct ib_cq *cq, struct ib_wc *wc)
{
	struct rf_wc seen = { wc->wr_id, wc->status, wc->opcode, wc->vendor_err, wc->byte_len };
	bool shown = rf_vqp_complete(&verbs->vqp, cq, &seen,
				     verbs->qp.verbs_rules.timed ? ktime_get_ns() : 0);

	rf_wc_to_ulp(wc, &seen);
	if (wc->status != IB_WC_SUCCESS && verbs->releaser)
		rf_releaser_arm(verbs->releaser);
	return shown;
}

static noinline void note_error(struct rf_qp *qp, const struct ib_wc *wc)
{
	rf_qp_schedule_query(&qp->verbs_rules);
	/* An error may leave a datagram QP in SQE, from which the ULP recovers. */
	if (!rf_qp_is_datagram(&qp->info) && !READ_ONCE(to_verbs(qp)->vqp.sq_error))
		rf_qp_note_error(qp, wc->status != IB_WC_WR_FLUSH_ERR);
}

/* Return: whether the ULP is to see a completion. */
static __always_inline bool inspect_completion(struct rf_verbs *verbs, const struct ib_cq *cq,
					       struct ib_wc *wc)
{
	struct rf_rule_list *rules = &verbs->qp.verbs_rules;
	unsigned long flags;
	bool shown = true;

	spin_lock_irqsave(&rules->lock, flags);
	if (wc->status || !rf_vqp_pass_success(&verbs->vqp, wc->opcode, rules->dirs & RF_RX))
		shown = ask_engine(verbs, cq, wc);
	if (shown)
		rf_account_completion(verbs, wc);
	spin_unlock_irqrestore(&rules->lock, flags);
	if (wc->status != IB_WC_SUCCESS)
		note_error(&verbs->qp, wc);
	return shown;
}

/* Polling an application's CQ may sleep, because bnxt_re finishes a resize there. */
static noinline int poll_user_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	int count = rf_real_op(cq->device, poll_cq)(cq, room, wc);

	srcu_read_unlock(&rf_sleepers, cookie);
	return count;
}

/* Return: whether the ULP is to see the completion. */
static __always_inline bool inspect(const struct ib_cq *cq, struct ib_wc *wc)
{
	/* The QP may have been destroyed, so wc->qp is only used as a key. */
	struct rf_qp *qp = rf_qp_find_rcu(wc->qp);

	if (!qp || qp->info.user)
		return true;
	if (qp->info.transport == RDMAFAULT_TRANSPORT_IWARP && !wc->status)
		rf_qp_assume_rts(qp);
	return inspect_completion(to_verbs(qp), cq, wc);
}

/*
 * A ULP takes a short count to mean that the CQ is empty, so a hidden completion is replaced.
 * The caller is under RCU. Return: as the verb does.
 */
static __always_inline int poll_device(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	typeof(cq->device->ops.poll_cq) poll = READ_ONCE(rf_real_ops_rcu(cq->device)->poll_cq);
	int count = poll(cq, room, wc), i;

	for (i = 0; i < count; i++) {
		if (likely(inspect(cq, wc + i)))
			continue;
		memmove(wc + i, wc + i + 1, (--count - i) * sizeof(*wc));
		i--;
		count += max(poll(cq, 1, wc + count), 0);
	}
	return count;
}

static noinline int poll_with_soft_cqs(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int count, polled;

	rcu_read_lock();
	count = rf_soft_cqs_poll(cq, room, wc, cq->cqe);
	polled = poll_device(cq, room - count, wc + count);
	count += max(polled, 0);
	count += rf_soft_cqs_poll(cq, room - count, wc + count, 0);
	rcu_read_unlock();
	return count ?: polled;
}

/* This is not inline, so that a poll straight to the driver needs no stack frame. */
static noinline int poll_and_inspect(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int count;

	rcu_read_lock();
	count = poll_device(cq, room, wc);
	rcu_read_unlock();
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
