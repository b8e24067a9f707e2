/* SPDX-License-Identifier: GPL-2.0 */
/*
 * These are a run's statistics of the host's QPs. They are accumulated sample by sample, because
 * the module soon discards closed QPs. All times are on the monotonic clock.
 */
#ifndef RF_CMD_SCENARIO_STATS_H
#define RF_CMD_SCENARIO_STATS_H

#include "model/qp_fields.h"
#include "model/rule.h"
#include "model/totals.h"
#include "measure.h"

/* A selection is the index of an expectation, or this value for the QPs that any rule selects. */
#define BY_RULES SCENARIO_ITEMS_MAX

/* This is what the run remembers about one QP from one sample to the next. */
struct qp_history {
	bool selected[BY_RULES + 1];
	bool pending;		/* Only the library lists it so far, but the module may follow. */
	bool duplicate;		/* The library lists it, but it was counted as the module's QP. */
	u64 ended;		/* recovery_sample() sets these two times when it handles them. */
	u64 first_progress;
	u32 replaces;		/* The QP is a replacement in this outage, or in none if 0. */
};

struct sample {
	u64 time;		/* The clock is read just before the QPs are listed. */
	struct qp_list list;
	struct qp_history *history;
};

/* A delta is what one selected QP counted between two samples. */
struct qp_delta {
	struct qp_record since;
	const struct qp_record *last;	/* It is NULL if no earlier sample counted the QP. */
	bool is_new;			/* The run created it, and has just selected it. */
};

/* This is the running total of one expectation whose measure has MEASURE_SUM. */
struct qp_sum {
	bool any_selected;
	bool measured;
	bool partial;		/* The measure is not available on some QP that was in use. */
	u64 low;
	u64 high;
};

struct run_stats {
	struct qp_list before;
	struct sample last;
	struct qp_losses losses;	/* These were read at the last sample. */
	u64 discarded_before;
	u64 seen_discarded;	/* This many of the module's QPs vanished between samples. */
	const char *lost;	/* This says why QPs are missing from the sums, or is NULL. */
	bool unbound;		/* A rule could not be bound to some QP. */

	/* These cover the QPs that the rules select. */
	struct qp_record totals;
	json_object *affected_qps;	/* The report lists these hit or retransmitting QPs. */
	u64 carried;
	bool any_request;

	struct qp_sum sums[SCENARIO_ITEMS_MAX];
};

static inline bool history_is_counted(const struct qp_history *history)
{
	return !history->pending && !history->duplicate;
}

#endif
