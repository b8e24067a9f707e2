/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stall tracker times one QP's stalls and recoveries on both planes. It reads the clock for every
 * packet and completion, so it runs only while a timed rule selects the QP. All rules of a scenario
 * are timed. The tracker is freed with the QP.
 */
#ifndef RF_COMMON_STALL_TRACKER_H
#define RF_COMMON_STALL_TRACKER_H

#include "qp.h"
#include "ruleset.h"

struct rf_stall_tracker {
	/* The lock is taken with interrupts off. It guards all members but @rule_id. */
	spinlock_t lock;
	struct rf_progress progress;
	u32 acked;		/* This and @expected are copies from the retransmit tracker. */
	u32 expected;
	u32 lost_response;	/* This PSN is valid only while RF_PATH_OUTBOUND is behind. */
	bool acked_known;
	bool expected_known;
	u32 rule_id;		/* This timed rule keeps it running. rf_control_lock guards it. */
};

static inline struct rf_fault rf_rule_entry_fault(const struct rf_rule_entry *entry)
{
	return (struct rf_fault){ &entry->rule, &entry->shared, entry->id };
}

static inline void rf_tracker_reset_psns(struct rf_stall_tracker *tracker)
{
	lockdep_assert_held(&tracker->lock);
	tracker->acked_known = false;
	tracker->expected_known = false;
}

/* These need rf_control_lock. */
void rf_tracker_update(struct rf_qp *qp);
void rf_trackers_add_rule(const struct rf_rule_entry *entry);
void rf_trackers_stop_orphans(void);

/* This is for an in-line QP that nobody else can see yet. It may be called in any context. */
void rf_tracker_start_atomic(struct rf_qp *qp);

#endif
