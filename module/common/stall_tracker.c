// SPDX-License-Identifier: GPL-2.0
/* The starting and stopping of stall trackers. Each plane reports its own progress to them. */
#include <linux/slab.h>

#include "limit.h"
#include "stall_tracker.h"

static void set_running(struct rf_qp *qp, struct rf_stall_tracker *tracker)
{
	unsigned long flags;

	spin_lock_bh(&qp->wire_rules.lock);
	qp->wire_rules.tracker = tracker;
	spin_unlock_bh(&qp->wire_rules.lock);
	spin_lock_irqsave(&qp->verbs_rules.lock, flags);
	qp->verbs_rules.tracker = tracker;
	spin_unlock_irqrestore(&qp->verbs_rules.lock, flags);
}

/* A failure counts against the limit on bindings, because the rule is not applied in full. */
static bool alloc_tracker(struct rf_qp *qp, gfp_t gfp)
{
	struct rf_stall_tracker *tracker = kzalloc(sizeof(*tracker), gfp);

	if (!tracker) {
		rf_limit_hit(RF_LIMIT_BINDINGS);
		return false;
	}
	spin_lock_init(&tracker->lock);
	/* This pairs with rf_qp_tracker(). */
	smp_store_release(&qp->tracker, tracker);
	return true;
}

/* Unlike binding, this does not ask whether the rule can fire on the QP. */
static u32 first_timed_rule(const struct rf_qp_info *qp, u32 first_id)
{
	struct rf_rule_entry *entry;
	unsigned long id;

	xa_for_each_start(&rf_rules, id, entry, first_id)
		if (entry->timed && entry->rule.in_line == qp->in_line &&
		    entry->rule.types & BIT(qp->type) &&
		    rf_selection_matches_qp(&entry->rule.selection, qp))
			return id;
	return 0;
}

/* @first_rule_id is the ID of the first new rule, or 0 if it is the QP that has changed. */
void rf_tracker_update(struct rf_qp *qp, u32 first_rule_id)
{
	u32 added = first_timed_rule(&qp->info, first_rule_id), kept = 0;
	bool running = qp->wire_rules.tracker;
	struct rf_stall_tracker *tracker;

	lockdep_assert_held(&rf_control_lock);
	if (running && first_rule_id)
		kept = first_timed_rule(&qp->info, qp->tracker->rule_id);
	if (!added && !kept) {
		if (running)
			set_running(qp, NULL);
		return;
	}
	if (!qp->tracker && !alloc_tracker(qp, GFP_NOIO))
		return;

	tracker = qp->tracker;
	tracker->rule_id = kept ?: added;
	spin_lock_irq(&tracker->lock);
	if (!running && first_rule_id) {
		/* The tracker was stopped, so it does not know how the earlier faults ended. */
		tracker->progress = (struct rf_progress){ .carried = tracker->progress.carried };
		rf_tracker_reset_psns(tracker);
	} else if (added && first_rule_id) {
		rf_progress_forget_longest(&tracker->progress);
	}
	spin_unlock_irq(&tracker->lock);
	if (!running)
		set_running(qp, tracker);
}

void rf_trackers_update(u32 first_rule_id)
{
	struct rf_qp *qp;
	unsigned long id;

	xa_for_each(&rf_qps, id, qp) {
		if (!qp->closing)
			rf_tracker_update(qp, first_rule_id);
		cond_resched();
	}
}

void rf_tracker_start_atomic(struct rf_qp *qp)
{
	if (qp->wire_rules.timed && alloc_tracker(qp, GFP_ATOMIC | __GFP_NOWARN))
		qp->wire_rules.tracker = qp->tracker;
}
