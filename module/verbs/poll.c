// SPDX-License-Identifier: GPL-2.0
/* Completions. We never make one: we only change the status of one that the device made. */
#include "account.h"
#include "ops.h"

static void see_flush(struct rf_verbs *verbs, const struct ib_cq *cq, struct ib_wc *wc)
{
	if (verbs->rewrite.cq == cq && verbs->rewrite.wr_id == wc->wr_id) {
		wc->status = verbs->rewrite.status;
		verbs->rewrite.cq = NULL;
		rf_verbs_rewatch(verbs->queues);
	}
}

/* After an error no receive succeeds, so those that the device still completes are flushed. */
static noinline void see_receive(struct rf_verbs *verbs, struct ib_wc *wc)
{
	struct rf_item item = {
		.dir = RDMAFAULT_DIR_RX,
		.state = READ_ONCE(verbs->qp.info.state),
		.kinds = wc->opcode == IB_WC_RECV ? RF_KIND(SEND) : RF_KIND(WRITE),
		.len = wc->byte_len,
	};
	struct rf_binding *binding;

	if (verbs->doomed) {
		wc->status = IB_WC_WR_FLUSH_ERR;
		return;
	}
	if (item.state > RDMAFAULT_STATE_RTS || !(verbs->qp.verbs_rules.dirs & RF_RX))
		return;
	binding = rf_rule_list_match(&verbs->qp.verbs_rules, RF_AT_COMPLETION, &item, ktime_get_ns());
	if (!binding)
		return;
	wc->status = binding->entry->rule.argument;
	verbs->doomed = true;
	rf_qp_record_fault(&verbs->qp.verbs_rules, binding, &item);
	rf_verbs_arm(verbs->queues);
}

static void see_completion(struct rf_verbs *verbs, const struct ib_cq *cq, struct ib_wc *wc)
{
	unsigned long flags;

	spin_lock_irqsave(&verbs->qp.verbs_rules.lock, flags);
	if (unlikely(wc->status == IB_WC_WR_FLUSH_ERR))
		see_flush(verbs, cq, wc);
	else if (unlikely(verbs->queues) && wc->status == IB_WC_SUCCESS && wc->opcode & IB_WC_RECV)
		see_receive(verbs, wc);
	rf_account_completion(verbs, wc);
	spin_unlock_irqrestore(&verbs->qp.verbs_rules.lock, flags);
	if (wc->status == IB_WC_SUCCESS)
		return;
	rf_qp_schedule_query(&verbs->qp.verbs_rules);
	/* An error leaves a datagram QP in SQE, from which its consumer recovers. */
	if (!rf_qp_is_datagram(&verbs->qp.info))
		rf_qp_note_error(&verbs->qp,
				 wc->status != IB_WC_WR_FLUSH_ERR);
}

/* Polling a program's CQ may sleep: bnxt_re finishes a resize there. */
static noinline int poll_for_program(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	int count = rf_real_op(cq->device, poll_cq)(cq, room, wc);

	srcu_read_unlock(&rf_sleepers, cookie);
	return count;
}

/* Not inline, so that a poll that goes straight to the driver pays for no stack frame. */
static noinline int poll_and_see(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int count, i;

	rcu_read_lock();
	count = READ_ONCE(rf_real_ops_rcu(cq->device)->poll_cq)(cq, room, wc);
	for (i = 0; i < count; i++) {
		/* CQs are shared, and wc->qp may be gone: it is only a key. */
		struct rf_qp *qp = rf_qp_find_rcu(wc[i].qp);

		if (!qp || qp->info.user)
			continue;
		if (qp->info.transport == RDMAFAULT_TRANSPORT_IWARP && !wc[i].status)
			rf_qp_assume_rts(qp);
		see_completion(to_verbs(qp), cq, &wc[i]);
	}
	rcu_read_unlock();
	return count;
}

int rf_poll_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	if (cq->uobject)
		return poll_for_program(cq, room, wc);
	if (rf_verbs_are_unwatched())
		return rf_real_op(cq->device, poll_cq)(cq, room, wc);
	return poll_and_see(cq, room, wc);
}
