/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tracker times one QP's stalls and recoveries, over both planes. It reads the
 * clock for every packet and completion, so it runs only while a rule that has a
 * time selects the QP, as all of a scenario's do. It is freed with the QP.
 */
#ifndef RF_TRACKER_H
#define RF_TRACKER_H

#include "core/rule/progress.h"
#include "site.h"

struct rf_qp;

struct rf_tracker {
	/* Taken with interrupts off, inside either site's lock. It guards all but @rule_id. */
	spinlock_t lock;
	struct rf_progress progress;
	u32 acked;		/* these two as the meter last had them */
	u32 expected;
	u32 lost_response;	/* its PSN, while RF_PATH_OUTBOUND is behind */
	bool acked_known;
	bool expected_known;
	u32 rule_id;		/* for which it runs, or 0; under rf_control_lock */
};

static inline struct rf_fault rf_fault_of(const struct rf_armed *armed)
{
	return (struct rf_fault){ &armed->rule, &armed->shared, armed->id };
}

/* Under the tracker's lock. */
static inline void rf_tracker_forget_psns(struct rf_tracker *tracker)
{
	tracker->acked_known = false;
	tracker->expected_known = false;
}

/* Under rf_control_lock. */
void rf_tracker_update(struct rf_qp *qp, u32 first_rule_id);
void rf_trackers_update(u32 first_rule_id);

/* For an end in line that nobody else can see yet. In any context. */
void rf_tracker_start_atomic(struct rf_qp *qp);

/* Under the lock of the verbs site, whose tracker runs. */
void rf_tracker_see_posts(struct rf_site *site);
void rf_tracker_see_success(struct rf_site *site, enum rdmafault_dir dir);
void rf_tracker_see_verb_fault(struct rf_site *site, const struct rf_armed *armed,
			       const struct rf_item *item);

#endif
