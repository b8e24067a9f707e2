/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tracker times one QP's stalls and recoveries, over both planes. It reads the
 * clock for every packet and completion, so it runs only while a rule that has a
 * time selects the QP, as all of a scenario's do. It is freed with the QP.
 */
#ifndef RF_COMMON_STALL_TRACKER_H
#define RF_COMMON_STALL_TRACKER_H

#include "rule_list.h"

struct rf_stall_tracker {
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

static inline struct rf_fault rf_rule_entry_fault(const struct rf_rule_entry *entry)
{
	return (struct rf_fault){ &entry->rule, &entry->shared, entry->id };
}

/* Under the tracker's lock. */
static inline void rf_tracker_reset_psns(struct rf_stall_tracker *tracker)
{
	tracker->acked_known = false;
	tracker->expected_known = false;
}

/* Under rf_control_lock. */
void rf_tracker_update(struct rf_qp *qp, u32 first_rule_id);
void rf_trackers_update(u32 first_rule_id);

/* For an end in line that nobody else can see yet. In any context. */
void rf_tracker_start_atomic(struct rf_qp *qp);

#endif
