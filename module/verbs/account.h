/* SPDX-License-Identifier: GPL-2.0 */
/* Counting a kernel QP's posts and completions, under its site's lock. */
#ifndef RF_VERBS_ACCOUNT_H
#define RF_VERBS_ACCOUNT_H

#include "common/stall_tracker.h"
#include "wr.h"

void rf_account_refusal(struct rf_verbs *verbs, const void *bad_wr, enum rdmafault_dir dir,
			int err);

/* Under the lock of the verbs site, whose tracker runs. */
void rf_tracker_see_posts(struct rf_rule_list *rules);
void rf_tracker_see_success(struct rf_rule_list *rules, enum rdmafault_dir dir);
void rf_tracker_see_verb_fault(struct rf_rule_list *rules, const struct rf_rule_entry *entry,
			       const struct rf_item *item);

/* Adds @step for each request of a chain: 1 when it is offered, -1 when that is refused. */
static __always_inline void rf_account_posts(struct rf_verbs *verbs, const void *wr,
					     enum rdmafault_dir dir, int step)
{
	lockdep_assert_held(&verbs->qp.verbs_rules.lock);
	if (dir == RDMAFAULT_DIR_TX && verbs->signalled == verbs->completed)
		verbs->waiting_since = jiffies;
	for (; wr; wr = rf_wr_next(wr, dir)) {
		verbs->signalled += step * rf_wr_is_signalled(wr, dir);
		if (verbs->account)
			rf_count_post(verbs->account, dir, rf_wr_kinds(wr, dir), step);
	}
	if (dir == RDMAFAULT_DIR_TX && unlikely(verbs->qp.verbs_rules.tracker))
		rf_tracker_see_posts(&verbs->qp.verbs_rules);
}

static inline void rf_account_completion(struct rf_verbs *verbs, const struct ib_wc *wc)
{
	lockdep_assert_held(&verbs->qp.verbs_rules.lock);
	if (wc->status != IB_WC_SUCCESS) {
		if (verbs->account)
			rf_count_failure(verbs->account, wc->status, ktime_get_real_ns());
		return;
	}
	if (verbs->account)
		verbs->account->counters.completions[IB_WC_SUCCESS]++;
	/* Never ahead: we missed the posts from before the QP was adopted. */
	if (!(wc->opcode & IB_WC_RECV) && (s32)(verbs->signalled - verbs->completed) > 0) {
		verbs->completed++;
		verbs->waiting_since = jiffies;
	}
	if (unlikely(verbs->qp.verbs_rules.tracker))
		rf_tracker_see_success(&verbs->qp.verbs_rules, wc->opcode & IB_WC_RECV ? RDMAFAULT_DIR_RX :
									       RDMAFAULT_DIR_TX);
}

#endif
