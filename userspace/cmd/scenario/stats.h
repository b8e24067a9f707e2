/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a run has seen of the machine's QPs. It is built up sample by sample, because
 * closed QPs are soon discarded. Its times are by the monotonic clock.
 */
#ifndef RF_CMD_SCENARIO_STATS_H
#define RF_CMD_SCENARIO_STATS_H

#include "model/records.h"
#include "scenario.h"

/* A selection is an expectation's index, or this for the QPs that any rule selects. */
#define BY_RULES SCENARIO_ITEMS_MAX

/* A measure's value lies from @low to @high. @why says why they differ, or why there is none. */
struct measurement {
	bool known;
	u64 low;
	u64 high;
	const char *why;
};

/* What is remembered of one QP from sample to sample. */
struct qp_history {
	bool selected[BY_RULES + 1];
	bool pending;		/* the library's, and the module may yet list it too */
	bool duplicate;		/* the library's, of a QP that was counted as the module's */
	u64 ended;		/* these two once recovery.c has dealt with them */
	u64 first_progress;
	u32 replaces;		/* the serial number of an outage, or 0 */
};

struct sample {
	u64 time;		/* just before the QPs were listed */
	struct qp_list list;
	struct qp_history *history;
};

/* One selected QP, from one sample to the next. */
struct qp_delta {
	struct qp_record since;
	const struct qp_record *last;	/* NULL if no sample has counted it */
	bool is_new;			/* made during the run, and not selected until now */
};

/* The sums for an expectation of a counter, failed_qps or new_qps. */
struct qp_sum {
	bool any_selected;
	bool measured;
	bool partial;		/* it cannot be measured on some QP that was in use */
	u64 low;
	u64 high;
};

struct run_stats {
	struct qp_list before;
	struct sample last;
	struct qp_losses losses;	/* at the last sample */
	u64 discarded_before;
	u64 seen_discarded;	/* the module's QPs that a sample had, and the next had not */
	const char *lost;	/* why QPs are missing from the sums, or NULL */
	bool unbound;		/* a rule was not applied to some QP */

	/* Of the QPs that the rules select. */
	struct qp_record totals;
	json_object *affected_qps;	/* those that were hit or retransmitted, for the report */
	u64 carried;
	bool any_request;

	struct qp_sum sums[SCENARIO_ITEMS_MAX];
};

static inline bool history_is_counted(const struct qp_history *history)
{
	return !history->pending && !history->duplicate;
}

static inline struct measurement measurement_exact(u64 value)
{
	return (struct measurement){ true, value, value };
}

/* With no @why, it is exact. */
static inline struct measurement measurement_at_least(u64 value, const char *why)
{
	return (struct measurement){ true, value, why ? U64_MAX : value, why };
}

static inline struct measurement measurement_unknown(const char *why)
{
	return (struct measurement){ .why = why };
}

#endif
