/* SPDX-License-Identifier: GPL-2.0 */
/* Counting a kernel QP's posts and completions. Applications do both without the kernel. */
#ifndef RF_VERBS_ACCOUNT_H
#define RF_VERBS_ACCOUNT_H

#include "common/stall_tracker.h"
#include "qp.h"
#include "wr.h"

/* These need the QP's stall tracker to be running. @now is 0 if the clock is unread. */
void rf_account_track_sends(struct rf_verbs *verbs, u64 now);
void rf_account_track_hold(struct rf_verbs *verbs, bool released);
void rf_account_track_success(struct rf_verbs *verbs, enum rdmafault_dir dir);
void rf_account_track_fault(struct rf_verbs *verbs, const struct rf_rule_entry *entry,
			    const struct rf_item *item);

/* Adds @step for each request of a chain: 1 when it is offered, -1 when that is refused. */
static __always_inline void rf_account_posts(struct rf_verbs *verbs, const void *wr,
					     enum rdmafault_dir dir, int step)
{
	lockdep_assert_held(&verbs->qp->verbs_rules.lock);
	if (dir == RDMAFAULT_DIR_TX && verbs->vqp.posted[dir] == verbs->vqp.completed[dir])
		verbs->waiting_since = jiffies;
	for (; wr; wr = rf_wr_next(wr, dir)) {
		rf_vqp_count_post(&verbs->vqp, dir,
				  dir == RDMAFAULT_DIR_TX && rf_wr_is_signalled(wr), step);
		rf_count_post_as(&verbs->account, rf_wr_post(wr, dir), step);
	}
}

/* This follows rf_account_posts(), under the same hold of the lock. */
static __always_inline void rf_account_track_posts(struct rf_verbs *verbs, enum rdmafault_dir dir,
						   u64 now)
{
	if (dir == RDMAFAULT_DIR_TX && unlikely(verbs->qp->verbs_rules.tracker))
		rf_account_track_sends(verbs, now);
}

static __always_inline void rf_account_success(struct rf_verbs *verbs, u32 opcode)
{
	lockdep_assert_held(&verbs->qp->verbs_rules.lock);
	verbs->account.counters.completions[IB_WC_SUCCESS]++;
	if (!(opcode & IB_WC_RECV))
		verbs->waiting_since = jiffies;
	if (unlikely(verbs->qp->verbs_rules.tracker))
		rf_account_track_success(verbs, opcode & IB_WC_RECV ? RDMAFAULT_DIR_RX :
								      RDMAFAULT_DIR_TX);
}

/* This counts a completion as the ULP sees it, after the engine. */
static inline void rf_account_completion(struct rf_verbs *verbs, const struct ib_wc *wc)
{
	lockdep_assert_held(&verbs->qp->verbs_rules.lock);
	if (wc->status == IB_WC_SUCCESS)
		rf_account_success(verbs, wc->opcode);
	else
		rf_count_error_wc(&verbs->account, wc->status, wc->vendor_err, ktime_get_real_ns());
}

#endif
