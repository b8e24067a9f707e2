// SPDX-License-Identifier: GPL-2.0
/* When a QP's tracker runs, and what the verbs plane tells it. wire/progress.c has the wire's. */
#include <linux/slab.h>

#include "limit.h"
#include "main.h"
#include "qp.h"

static void set_running(struct rf_qp *qp, struct rf_tracker *tracker)
{
	unsigned long flags;

	spin_lock_bh(&qp->flow.site.lock);
	qp->flow.site.tracker = tracker;
	spin_unlock_bh(&qp->flow.site.lock);
	spin_lock_irqsave(&qp->verbs.site.lock, flags);
	qp->verbs.site.tracker = tracker;
	spin_unlock_irqrestore(&qp->verbs.site.lock, flags);
}

/* To the user, a tracker that is missing is a rule that was not applied in full. */
static bool make_tracker(struct rf_qp *qp, gfp_t gfp)
{
	struct rf_tracker *tracker = kzalloc(sizeof(*tracker), gfp);

	if (!tracker) {
		rf_limit_hit(RF_LIMIT_BINDINGS);
		return false;
	}
	spin_lock_init(&tracker->lock);
	/* Pairs with rf_qp_tracker(). */
	smp_store_release(&qp->tracker, tracker);
	return true;
}

/* Unlike binding, this does not ask whether the rule can fire on the QP. */
static u32 first_timed_rule(const struct rf_qp_info *qp, u32 first_id)
{
	struct rf_armed *armed;
	unsigned long id;

	xa_for_each_start(&rf_rules, id, armed, first_id)
		if (armed->timed && armed->rule.in_line == qp->in_line &&
		    armed->rule.types & BIT(qp->type) &&
		    rf_selection_takes_qp(&armed->rule.selection, qp))
			return id;
	return 0;
}

/* @first_rule_id is the first of the rules that are new, or 0 if the QP has changed. */
void rf_tracker_update(struct rf_qp *qp, u32 first_rule_id)
{
	u32 added = first_timed_rule(&qp->info, first_rule_id), kept = 0;
	bool running = qp->flow.site.tracker;
	struct rf_tracker *tracker;

	lockdep_assert_held(&rf_control_lock);
	if (running && first_rule_id)
		kept = first_timed_rule(&qp->info, qp->tracker->rule_id);
	if (!added && !kept) {
		if (running)
			set_running(qp, NULL);
		return;
	}
	if (!qp->tracker && !make_tracker(qp, GFP_NOIO))
		return;

	tracker = qp->tracker;
	tracker->rule_id = kept ?: added;
	spin_lock_irq(&tracker->lock);
	if (!running && first_rule_id) {
		/* It has missed what became of the faults that it last saw. */
		tracker->progress = (struct rf_progress){ .carried = tracker->progress.carried };
		rf_tracker_forget_psns(tracker);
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
	if (qp->flow.site.timed && make_tracker(qp, GFP_ATOMIC | __GFP_NOWARN))
		qp->flow.site.tracker = qp->tracker;
}

static u32 outstanding_sends(const struct rf_site *site)
{
	const struct rf_verbs *verbs = container_of(site, struct rf_verbs, site);

	lockdep_assert_held(&site->lock);
	return rf_verbs_outstanding(verbs);
}

void rf_tracker_see_posts(struct rf_site *site)
{
	struct rf_tracker *tracker = site->tracker;

	spin_lock(&tracker->lock);
	rf_progress_await(&tracker->progress, RF_PATH_SENDS,
			  outstanding_sends(site) ? ktime_get_ns() : 0);
	spin_unlock(&tracker->lock);
}

void rf_tracker_see_success(struct rf_site *site, enum rdmafault_dir dir)
{
	struct rf_tracker *tracker = site->tracker;

	spin_lock(&tracker->lock);
	rf_progress_complete(&tracker->progress, dir, outstanding_sends(site), ktime_get_ns());
	/* Packets are the finer measure, where they are seen. */
	tracker->progress.carried += !!READ_ONCE(site->info->no_wire);
	spin_unlock(&tracker->lock);
}

void rf_tracker_see_verb_fault(struct rf_site *site, const struct rf_armed *armed,
			       const struct rf_item *item)
{
	struct rf_tracker *tracker = site->tracker;
	struct rf_fault fault = rf_fault_of(armed);

	spin_lock(&tracker->lock);
	rf_progress_hit_verb(&tracker->progress, item, outstanding_sends(site), &fault,
			     ktime_get_ns());
	spin_unlock(&tracker->lock);
}
