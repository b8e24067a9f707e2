// SPDX-License-Identifier: GPL-2.0
/* Polling CQs. The completions of kernel QPs are counted, and shown to the engine. */
#include "account.h"
#include "common/qp_state.h"
#include "ops.h"

static noinline void apply_faults(struct rf_verbs *verbs, const struct ib_cq *cq, struct ib_wc *wc)
{
	struct rf_wc seen = {
		wc->wr_id, wc->status, wc->byte_len,
		wc->opcode == IB_WC_RECV ? RF_KIND(SEND) : RF_KIND(WRITE),
		cq == READ_ONCE(verbs->releaser->send_cq),
	};

	wc->status = rf_vqp_complete(&verbs->vqp, &seen,
				     verbs->qp.verbs_rules.timed ? ktime_get_ns() : 0);
	if (wc->status != IB_WC_SUCCESS)
		rf_releaser_arm(verbs->releaser);
}

/* The engine changes a successful completion only if it is a receive's. */
static bool engine_may_change(const struct rf_verbs *verbs, const struct ib_wc *wc)
{
	return wc->status != IB_WC_SUCCESS ||
	       (wc->opcode & IB_WC_RECV &&
		(verbs->qp.verbs_rules.dirs & RF_RX || verbs->vqp.err_pending));
}

static void inspect_completion(struct rf_verbs *verbs, const struct ib_cq *cq, struct ib_wc *wc)
{
	unsigned long flags;

	spin_lock_irqsave(&verbs->qp.verbs_rules.lock, flags);
	if (unlikely(verbs->releaser) && engine_may_change(verbs, wc))
		apply_faults(verbs, cq, wc);
	rf_account_completion(verbs, wc);
	spin_unlock_irqrestore(&verbs->qp.verbs_rules.lock, flags);
	if (wc->status == IB_WC_SUCCESS)
		return;
	rf_qp_schedule_query(&verbs->qp.verbs_rules);
	/* An error leaves a datagram QP in SQE, from which the ULP recovers. */
	if (!rf_qp_is_datagram(&verbs->qp.info))
		rf_qp_note_error(&verbs->qp, wc->status != IB_WC_WR_FLUSH_ERR);
}

/* Polling an application's CQ may sleep, because bnxt_re finishes a resize there. */
static noinline int poll_user_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	int count = rf_real_op(cq->device, poll_cq)(cq, room, wc);

	srcu_read_unlock(&rf_sleepers, cookie);
	return count;
}

/* This is not inline, so that a poll straight to the driver needs no stack frame. */
static noinline int poll_and_inspect(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int count, i;

	rcu_read_lock();
	count = READ_ONCE(rf_real_ops_rcu(cq->device)->poll_cq)(cq, room, wc);
	for (i = 0; i < count; i++) {
		/* The QP may have been destroyed, so wc->qp is only used as a key. */
		struct rf_qp *qp = rf_qp_find_rcu(wc[i].qp);

		if (!qp || qp->info.user)
			continue;
		if (qp->info.transport == RDMAFAULT_TRANSPORT_IWARP && !wc[i].status)
			rf_qp_assume_rts(qp);
		inspect_completion(to_verbs(qp), cq, &wc[i]);
	}
	rcu_read_unlock();
	return count;
}

int rf_poll_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	if (cq->uobject)
		return poll_user_cq(cq, room, wc);
	if (rf_verbs_can_bypass())
		return rf_real_op(cq->device, poll_cq)(cq, room, wc);
	return poll_and_inspect(cq, room, wc);
}
