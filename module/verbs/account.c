// SPDX-License-Identifier: GPL-2.0
/* A kernel QP's posts and completions. Programs do both without the kernel. */
#include <linux/module.h>
#include <linux/slab.h>

#include "account.h"

static_assert(IB_WC_GENERAL_ERR + 1 == RDMAFAULT_WC_STATUSES);
static_assert(IB_WC_WR_FLUSH_ERR == RF_WC_FLUSHED && IB_WC_RETRY_EXC_ERR == RF_WC_RETRY_EXCEEDED);

bool rf_count_verbs __ro_after_init = true;
module_param_named(count_verbs, rf_count_verbs, bool, 0444);
MODULE_PARM_DESC(count_verbs, "Count the posts and completions of kernel QPs");

void rf_account_refusal(struct rf_verbs *verbs, const void *bad_wr, enum rdmafault_dir dir, int err)
{
	rf_account_posts(verbs, bad_wr, dir, -1);
	if (verbs->account)
		rf_count_refusal(verbs->account, abs(err), ktime_get_real_ns());
}

static u32 outstanding_sends(const struct rf_rule_list *rules)
{
	const struct rf_verbs *verbs = container_of(rules, struct rf_verbs, qp.verbs_rules);

	lockdep_assert_held(&rules->lock);
	return rf_verbs_outstanding(verbs);
}

void rf_tracker_see_posts(struct rf_rule_list *rules)
{
	struct rf_stall_tracker *tracker = rules->tracker;

	spin_lock(&tracker->lock);
	rf_progress_await(&tracker->progress, RF_PATH_SENDS,
			  outstanding_sends(rules) ? ktime_get_ns() : 0);
	spin_unlock(&tracker->lock);
}

void rf_tracker_see_success(struct rf_rule_list *rules, enum rdmafault_dir dir)
{
	struct rf_stall_tracker *tracker = rules->tracker;

	spin_lock(&tracker->lock);
	rf_progress_complete(&tracker->progress, dir, outstanding_sends(rules), ktime_get_ns());
	/* Packets are the finer measure, where they are seen. */
	tracker->progress.carried += !!READ_ONCE(rules->info->no_wire);
	spin_unlock(&tracker->lock);
}

void rf_tracker_see_verb_fault(struct rf_rule_list *rules, const struct rf_rule_entry *entry,
			       const struct rf_item *item)
{
	struct rf_stall_tracker *tracker = rules->tracker;
	struct rf_fault fault = rf_rule_entry_fault(entry);

	spin_lock(&tracker->lock);
	rf_progress_hit_verb(&tracker->progress, item, outstanding_sends(rules), &fault,
			     ktime_get_ns());
	spin_unlock(&tracker->lock);
}
