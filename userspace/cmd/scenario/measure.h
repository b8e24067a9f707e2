/* SPDX-License-Identifier: GPL-2.0 */
/* A measure is the quantity that an expectation compares, such as "recovery" or a counter. */
#ifndef RF_CMD_SCENARIO_MEASURE_H
#define RF_CMD_SCENARIO_MEASURE_H

#include "scenario.h"

struct qp_delta;
struct qp_sum;
struct scenario_run;

/* The value lies between @low and @high. @why explains a range, or a value that is not known. */
struct measurement {
	bool known;
	u64 low;
	u64 high;
	const char *why;
};

enum measure_flag {
	MEASURE_OF_COMMAND = BIT(0),	/* It has no value in a run without a command. */
	MEASURE_OF_RULE = BIT(1),	/* A rule's name follows the measure's name. */
	MEASURE_SUM = BIT(2),		/* It is summed over QPs, and accepts selectors. */
	MEASURE_TIMED = BIT(3),		/* The QPs must be timed for the whole run. */
	MEASURE_RATE = BIT(4),		/* Each sample must record the traffic so far. */
	MEASURE_MAX_ONLY = BIT(5),	/* An expectation may only set an upper limit. */
};

typedef struct measurement measure_get_fn(const struct scenario_run *run,
					  const struct expectation *expectation);
typedef void measure_add_fn(struct qp_sum *sum, const struct expectation *expectation,
			    const struct qp_delta *deltas, size_t count);

/**
 * struct measure - one row of the table in measure.c
 * @name: the word after "expect"
 * @unit: how its values are read and printed
 * @flags: the bits of enum measure_flag
 * @get: gives the result when the run has ended
 * @add: for MEASURE_SUM, adds what the selected QPs did between two samples
 * @is_pending: if set, tells whether the value is still growing, so that the run must wait
 */
struct measure {
	const char *name;
	enum measure_unit unit;
	u32 flags;
	measure_get_fn *get;
	measure_add_fn *add;
	bool (*is_pending)(const struct scenario_run *run);
};

bool measure_parse(struct rf_scan *scan, struct expectation *expectation);

measure_get_fn recovery_measure, stall_measure, sum_measure, throughput_measure;
measure_add_fn sum_add_counters, sum_add_failed_qps, sum_add_new_qps;
bool recovery_is_pending(const struct scenario_run *run);
bool stall_is_pending(const struct scenario_run *run);

static inline struct measurement measurement_exact(u64 value)
{
	return (struct measurement){ true, value, value };
}

/* If @why is NULL, the value is exact. */
static inline struct measurement measurement_at_least(u64 value, const char *why)
{
	return (struct measurement){ true, value, why ? U64_MAX : value, why };
}

static inline struct measurement measurement_unknown(const char *why)
{
	return (struct measurement){ .why = why };
}

#endif
