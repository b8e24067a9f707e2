// SPDX-License-Identifier: GPL-2.0
/* Completions. We never make one: we only change the status of one that the device made. */
#include "../qp.h"
#include "ops.h"

static void see_error(const struct ib_cq *cq, struct ib_wc *wc)
{
	struct rf_rewrite *rewrite;
	unsigned long flags;
	struct rf_qp *qp;

	rcu_read_lock();
	qp = rf_qp_find_rcu(wc->qp);
	if (qp) {
		rewrite = &qp->verbs.rewrite;
		spin_lock_irqsave(&qp->verbs.site.lock, flags);
		if (rewrite->cq == cq && rewrite->wr_id == wc->wr_id &&
		    wc->status == IB_WC_WR_FLUSH_ERR) {
			wc->status = rewrite->status;
			rewrite->cq = NULL;
		}
		spin_unlock_irqrestore(&qp->verbs.site.lock, flags);
		rf_qp_suspect(&qp->verbs.site);
	}
	rcu_read_unlock();
}

int rf_poll_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int count = rf_real_op(cq->device, poll_cq)(cq, room, wc), i;

	for (i = 0; i < count; i++)
		if (unlikely(wc[i].status != IB_WC_SUCCESS))
			see_error(cq, &wc[i]);
	return count;
}
