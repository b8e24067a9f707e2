// SPDX-License-Identifier: GPL-2.0
/* Giving a ULP the completions that the engine has made. core/verbs/complete.c says which. */
#include <linux/module.h>

#include "account.h"
#include "soft_cq.h"

/* The lock is for writers, and is innermost. A releaser is freed only after a grace period. */
static DEFINE_SPINLOCK(completing_lock);
struct list_head rf_completing_releasers __read_mostly = LIST_HEAD_INIT(rf_completing_releasers);

/* A releaser that returns at once goes to the front, so a reader that is on it skips no other. */
void rf_soft_cq_update(struct rf_releaser *releaser)
{
	lockdep_assert_held(releaser->lock);
	if (rf_vqp_is_completing(releaser->vqp) == releaser->completing)
		return;
	releaser->completing = !releaser->completing;
	releaser->notified_at = ktime_get_ns();
	spin_lock(&completing_lock);
	if (releaser->completing)
		list_add_rcu(&releaser->completing_node, &rf_completing_releasers);
	else
		list_del_rcu(&releaser->completing_node);
	spin_unlock(&completing_lock);
	if (releaser->pins_module)
		module_put(THIS_MODULE);
	releaser->pins_module = releaser->completing && try_module_get(THIS_MODULE);
}

/*
 * Drivers call the handler from an interrupt or a tasklet, and the softirq that it raises runs
 * when we enable bottom halves. The CQ may not be armed, but a ULP must expect a late event anyway.
 */
void rf_cq_notify(struct ib_cq *cq)
{
	if (!cq->comp_handler || cq->poll_ctx == IB_POLL_DIRECT)
		return;
	local_bh_disable();
	cq->comp_handler(cq, cq->cq_context);
	local_bh_enable();
}

/* The arguments after @wc are those of rf_vqp_poll(). Return: how many completions there were. */
static int poll_soft_cq(struct rf_releaser *releaser, int room, struct ib_wc *wc,
			const struct ib_cq *cq, u32 backlog)
{
	struct rf_qp *qp = releaser->qp;
	unsigned long flags;
	struct rf_wc made;
	int count = 0;

	spin_lock_irqsave(releaser->lock, flags);
	if (backlog)
		rf_vqp_count_poll(releaser->vqp, cq);
	/* A QP that is being destroyed may be gone before the ULP looks at wc->qp. */
	while (count < room && !releaser->paused &&
	       rf_vqp_poll(releaser->vqp, cq, backlog, &made)) {
		wc[count] = (struct ib_wc){ .qp = qp->ibqp, .port_num = qp->info.port };
		rf_wc_to_ulp(&wc[count], &made);
		rf_account_completion(rf_qp_verbs(qp), &wc[count++]);
	}
	if (count)
		rf_releaser_arm(releaser);
	spin_unlock_irqrestore(releaser->lock, flags);
	return count;
}

/* The caller holds rf_verbs_read_lock(). */
int rf_soft_cqs_poll(const struct ib_cq *cq, int room, struct ib_wc *wc, u32 backlog)
{
	struct rf_releaser *releaser;
	int count = 0;

	list_for_each_entry_rcu(releaser, &rf_completing_releasers, completing_node)
		if (cq == releaser->vqp->cqs[RDMAFAULT_DIR_TX] ||
		    cq == releaser->vqp->cqs[RDMAFAULT_DIR_RX])
			count += poll_soft_cq(releaser, room - count, wc + count, cq, backlog);
	return count;
}
