// SPDX-License-Identifier: GPL-2.0
/* This merges a QP's stalls and recoveries from the module and from the library. */
#include "qp.h"

/* Either time may be 0, which means none. */
static void take_earlier(u64 *ours, const u64 *theirs, enum rdmafault_progress which)
{
	if (theirs[which] && (!ours[which] || theirs[which] < ours[which]))
		ours[which] = theirs[which];
}

static void take_larger(u64 *ours, const u64 *theirs, enum rdmafault_progress which)
{
	ours[which] = max(ours[which], theirs[which]);
}

static void merge_timing(struct qp_record *record, const u64 *theirs)
{
	u64 *ours = record->progress;

	/* Where the module sees the packets, they are a finer measure than completions. */
	if (!record->timed || record->no_wire)
		ours[RDMAFAULT_P_CARRIED] = theirs[RDMAFAULT_P_CARRIED];
	take_earlier(ours, theirs, RDMAFAULT_P_FIRST_PROGRESS);
	take_earlier(ours, theirs, RDMAFAULT_P_WAITING_SINCE);
	take_larger(ours, theirs, RDMAFAULT_P_LONGEST_STALL);
	take_larger(ours, theirs, RDMAFAULT_P_LONGEST_RECOVERY);
	take_larger(ours, theirs, RDMAFAULT_P_RECOVERING);
	if (theirs[RDMAFAULT_P_LAST_FAULT] > ours[RDMAFAULT_P_LAST_FAULT]) {
		ours[RDMAFAULT_P_LAST_FAULT] = theirs[RDMAFAULT_P_LAST_FAULT];
		ours[RDMAFAULT_P_RULE] = theirs[RDMAFAULT_P_RULE];
		ours[RDMAFAULT_P_RULE_END] = theirs[RDMAFAULT_P_RULE_END];
		ours[RDMAFAULT_P_SURVIVED_RULE] = theirs[RDMAFAULT_P_SURVIVED_RULE];
	}
	record->timed = true;
}

/**
 * qp_add_progress() - add what the library knows of a QP to its record
 * @record: the module's record, or a new one
 * @lifetime: the QP's lifetime as the library saw it
 * @progress: the library's timing, or NULL if no rule there has selected the QP
 * @current: a rule still selects the QP, so a wait that @progress shows is still going on
 */
void qp_add_progress(struct qp_record *record, const struct rf_lifetime *lifetime,
		     const struct rf_progress *progress, bool current)
{
	u64 theirs[__RDMAFAULT_P_COUNT] = {}, now = monotonic_ns(), since;

	rf_lifetime_summarise(lifetime, theirs);
	take_earlier(record->progress, theirs, RDMAFAULT_P_BEGAN);
	take_earlier(record->progress, theirs, RDMAFAULT_P_ENDED);
	take_larger(record->progress, theirs, RDMAFAULT_P_FAILURES);
	record->failed |= lifetime->failed;
	if (!progress)
		return;
	rf_progress_summarise(progress, theirs);
	merge_timing(record, theirs);

	since = theirs[RDMAFAULT_P_WAITING_SINCE];
	record->stall_measured |= record->reliable && (current || record->closed);
	if (record->reliable && current && since && since < now && !lifetime->ended)
		record->stalled_ns = max(record->stalled_ns, now - since);
}
