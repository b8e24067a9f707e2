// SPDX-License-Identifier: GPL-2.0
/* The starting and stopping of stall trackers. Each plane reports its own progress to them. */
#include <linux/slab.h>

#include "limit.h"
#include "search.h"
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

static bool is_running(const struct rf_qp *qp)
{
	return qp->wire_rules.tracker;
}

/* The oldest timed rule from @first_id on that targets the QP keeps it running, if there is one. */
static void start_or_stop(struct rf_qp *qp, u32 first_id)
{
	const struct rf_rule_entry *entry = rf_rule_search(&qp->info, first_id, RF_MARK_TIMED);

	if (entry && !qp->tracker && !alloc_tracker(qp, GFP_NOIO))
		return;
	if (entry)
		qp->tracker->rule_id = entry->id;
	if (is_running(qp) != !!entry)
		set_running(qp, entry ? qp->tracker : NULL);
}

/* The QP is new, or its info has changed. */
void rf_tracker_update(struct rf_qp *qp)
{
	start_or_stop(qp, 0);
}

/* Unlike binding, this does not ask whether the timed rule can fire on a QP. */
void rf_trackers_add_rule(const struct rf_rule_entry *entry)
{
	struct rf_stall_tracker *tracker;
	struct rf_qp *qp;

	rf_for_each_targeted_qp(qp, &entry->rule) {
		if (!qp->tracker && !alloc_tracker(qp, GFP_NOIO))
			continue;
		tracker = qp->tracker;
		spin_lock_irq(&tracker->lock);
		if (is_running(qp)) {
			rf_progress_forget_longest(&tracker->progress);
		} else {
			/* The tracker was stopped, so it does not know how earlier faults ended. */
			tracker->progress =
				(struct rf_progress){ .carried = tracker->progress.carried };
			rf_tracker_reset_psns(tracker);
		}
		spin_unlock_irq(&tracker->lock);
		if (!is_running(qp)) {
			tracker->rule_id = entry->id;
			set_running(qp, tracker);
		}
	}
}

static void stop_orphans(struct list_head *qps)
{
	struct rf_qp *qp;

	list_for_each_entry(qp, qps, list_node) {
		if (!is_running(qp) || qp->closing)
			continue;
		if (!xa_load(&rf_rules, qp->tracker->rule_id))
			start_or_stop(qp, qp->tracker->rule_id);
		cond_resched();
	}
}

/* Call this after timed rules have left rf_rules. It stops the trackers that no other one needs. */
void rf_trackers_stop_orphans(void)
{
	lockdep_assert_held(&rf_control_lock);
	stop_orphans(&rf_device_qps);
	stop_orphans(&rf_inline_qps);
}

void rf_tracker_start_atomic(struct rf_qp *qp)
{
	if (qp->wire_rules.timed && alloc_tracker(qp, GFP_ATOMIC | __GFP_NOWARN))
		qp->wire_rules.tracker = qp->tracker;
}
