// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "account.h"
#include "plane.h"

static_assert(IB_WC_GENERAL_ERR + 1 == RDMAFAULT_WC_STATUSES);
static_assert(IB_WC_WR_FLUSH_ERR == RF_WC_FLUSHED && IB_WC_RETRY_EXC_ERR == RF_WC_RETRY_EXCEEDED);
static_assert(IB_WC_RECV == RF_WC_OP_RECV && IB_WC_RDMA_WRITE == RF_WC_OP_WRITE);

bool rf_count_verbs __ro_after_init = true;
module_param_named(count_verbs, rf_count_verbs, bool, 0444);
MODULE_PARM_DESC(count_verbs, "Count the posts and completions of kernel QPs");

/* The path of the sends changes only under the QP's lock too, so it can be read under that. */
void rf_account_track_sends(struct rf_verbs *verbs, u64 now)
{
	struct rf_stall_tracker *tracker = verbs->qp->verbs_rules.tracker;
	bool waits = rf_verbs_outstanding(verbs);

	if (waits == !!tracker->progress.paths[RF_PATH_SENDS].waiting_since)
		return;
	spin_lock(&tracker->lock);
	rf_progress_await(&tracker->progress, RF_PATH_SENDS, waits ? now ?: ktime_get_ns() : 0);
	spin_unlock(&tracker->lock);
}

void rf_account_track_hold(struct rf_verbs *verbs, bool released)
{
	struct rf_stall_tracker *tracker = verbs->qp->verbs_rules.tracker;

	spin_lock(&tracker->lock);
	rf_progress_hold(&tracker->progress, released, verbs->vqp.hold[RDMAFAULT_DIR_TX].head,
			 ktime_get_ns());
	spin_unlock(&tracker->lock);
}

void rf_account_track_success(struct rf_verbs *verbs, enum rdmafault_dir dir)
{
	struct rf_stall_tracker *tracker = verbs->qp->verbs_rules.tracker;

	spin_lock(&tracker->lock);
	rf_progress_complete(&tracker->progress, dir, rf_verbs_outstanding(verbs), ktime_get_ns());
	/* Where the wire plane sees packets, it counts those instead, as the finer measure. */
	tracker->progress.carried += !!READ_ONCE(verbs->qp->info.no_wire);
	spin_unlock(&tracker->lock);
}

void rf_account_track_fault(struct rf_verbs *verbs, const struct rf_rule_entry *entry,
			    const struct rf_item *item)
{
	struct rf_stall_tracker *tracker = verbs->qp->verbs_rules.tracker;
	struct rf_fault fault = rf_rule_entry_fault(entry);

	spin_lock(&tracker->lock);
	rf_progress_hit_verb(&tracker->progress, item, rf_verbs_outstanding(verbs), &fault,
			     ktime_get_ns());
	spin_unlock(&tracker->lock);
}
