/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A scenario file, as read. Documentation/scenarios.md has the format. Reading
 * one allocates nothing, and needs no module.
 */
#ifndef RF_CMD_SCENARIO_SCENARIO_H
#define RF_CMD_SCENARIO_SCENARIO_H

#include "core/rule/rule.h"

#define SCENARIO_FORMAT 1
#define SCENARIO_BYTES_MAX (1 << 20)
#define SCENARIO_ITEMS_MAX 128	/* of each kind */
#define SCENARIO_NAME_MAX 64
#define SCENARIO_TIME_MAX (7ULL * 24 * 3600 * NSEC_PER_SEC)

/* In the file's own bytes, before parameters are put in. */
struct location {
	u32 line;		/* from 1; 0 if the file as a whole is meant */
	struct rf_word word;
	const char *text;	/* the line, in the caller's copy of the file */
	size_t len;
};

struct scenario_error {
	struct location location;
	struct rf_error cause;
};

/* What the caller adds to the file. */
struct scenario_inputs {
	char **settings;	/* NAME=VALUE */
	size_t setting_count;
	const char *selectors;	/* for every rule; may be empty */
	const char *command;	/* selects the command's processes; NULL if there is none */
	bool needs_targets;
};

struct parameter {
	char name[SCENARIO_NAME_MAX];
	char value[RF_LINE_MAX];
};

/* Its times count from the scenario's start. */
struct timed_rule {
	char name[SCENARIO_NAME_MAX];	/* empty unless given */
	struct rf_rule rule;
	struct location location;
	u64 begin;
	u64 end;
};

struct removal {
	char name[SCENARIO_NAME_MAX];	/* or "all" */
	struct location location;
	u64 time;
};

enum measure {
	MEASURE_STATUS,
	MEASURE_RECOVERY,
	MEASURE_STALL,
	MEASURE_THROUGHPUT,
	MEASURE_FIRED,
	MEASURE_FAILED_QPS,
	MEASURE_NEW_QPS,
	MEASURE_COUNTERS,
};

/* A sum, for which the expectation may have selectors. */
static inline bool measure_is_over_qps(enum measure measure)
{
	return measure == MEASURE_FAILED_QPS || measure == MEASURE_NEW_QPS ||
	       measure == MEASURE_COUNTERS;
}

/* How what is found may compare with what is written. */
enum relation { BELOW = BIT(0), EQUAL = BIT(1), ABOVE = BIT(2) };

struct expectation {
	char text[RF_LINE_MAX];
	struct location location;
	enum measure measure;
	u32 first_counter;		/* it is the sum of these */
	u32 counter_count;
	char rule[SCENARIO_NAME_MAX];	/* for MEASURE_FIRED */
	char filter[RF_LINE_MAX];	/* empty for the QPs that the rules select */
	u32 relations;
	u64 value;			/* a share is in parts per billion */
	bool is_time;
};

struct scenario {
	char title[RF_LINE_MAX];
	u64 duration;
	u64 seed;
	bool has_seed;
	bool starts_on_traffic;
	size_t parameter_count;
	size_t rule_count;
	size_t removal_count;
	size_t expectation_count;
	struct parameter parameters[SCENARIO_ITEMS_MAX];
	struct timed_rule rules[SCENARIO_ITEMS_MAX];
	struct removal removals[SCENARIO_ITEMS_MAX];
	struct expectation expectations[SCENARIO_ITEMS_MAX];
};

/* parse.c */
bool scenario_parse(struct scenario *scenario, const char *text, size_t len,
		    const struct scenario_inputs *inputs, struct scenario_error *error);

/* expectation.c */
bool scenario_expects(const struct scenario *scenario, enum measure measure);

static inline bool scenario_is_timed(const struct scenario *scenario)
{
	return scenario_expects(scenario, MEASURE_RECOVERY) ||
	       scenario_expects(scenario, MEASURE_STALL) ||
	       scenario_expects(scenario, MEASURE_THROUGHPUT);
}

/* timeline.c */
const struct timed_rule *scenario_find_rule(const struct scenario *scenario, const char *name);

#endif
