/* SPDX-License-Identifier: GPL-2.0 */
/*
 * These types hold a parsed scenario file. Documentation/scenarios.md describes the format. The
 * parser allocates no memory and does not need the module.
 */
#ifndef RF_CMD_SCENARIO_SCENARIO_H
#define RF_CMD_SCENARIO_SCENARIO_H

#include "util/cli.h"

#define SCENARIO_FORMAT 1
#define SCENARIO_BYTES_MAX (1 << 20)
#define SCENARIO_ITEMS_MAX 128	/* The limit applies to each kind of statement. */
#define SCENARIO_TIMINGS_MAX 9	/* The rules select the QPs of one, and expectations the rest. */
#define SCENARIO_NAME_MAX 64
#define SCENARIO_TIME_MAX (7ULL * 24 * 3600 * NSEC_PER_SEC)

/* A location refers to the bytes of the file, before parameters are substituted. */
struct location {
	u32 line;		/* Lines count from 1. Line 0 means the whole file. */
	struct rf_word word;
	const char *text;	/* This points to the line in the caller's copy of the file. */
	size_t len;
};

struct scenario_error {
	struct location location;
	struct rf_error cause;
};

/* A selection is the index of an expectation, or this value for the QPs that any rule selects. */
#define BY_RULES SCENARIO_ITEMS_MAX

/* A run uses the rules and expectations of one section. The main one is at the top of the file. */
enum section { SECTION_MAIN, SECTION_WITHOUT_WIRE, SECTION_CURE, SECTIONS };

struct section_info {
	const char *words[2];	/* The line that begins the section has these words. */
	const char *key;	/* In JSON, it is true if the section is used. */
	const char *has_key;
	const char *checksum_key;
};

extern const struct section_info sections[SECTIONS];

/* This visits the sections other than the main one. */
#define for_each_section(id) for (enum section id = SECTION_MAIN + 1; (id) < SECTIONS; (id)++)

/* The command line adds these inputs to the file. */
struct scenario_inputs {
	char **settings;	/* Each has the form NAME=VALUE. */
	size_t setting_count;
	const char *selectors;	/* These are added to every rule. The string may be empty. */
	const char *command;	/* This selects the command's processes, or is NULL. */
	bool needs_targets;
	bool at_verbs;		/* Every rule must act at verbs. */
	enum section section;	/* The file must have it. */
};

struct parameter {
	char name[SCENARIO_NAME_MAX];
	char value[RF_LINE_MAX];
	bool is_set;		/* The value comes from --set. */
	bool is_used;		/* A statement that is in effect refers to it. */
};

/* @begin and @end count from the start of the scenario. */
struct timed_rule {
	char name[SCENARIO_NAME_MAX];	/* The name is optional, and may be empty. */
	struct rf_rule rule;
	struct location location;
	bool is_fault;			/* A "set" is not: it only prepares for the faults. */
	u64 begin;
	u64 end;
};

struct removal {
	char name[SCENARIO_NAME_MAX];	/* This is a rule's name, or "all". */
	struct location location;
	u64 time;
};

/* Times are in nanoseconds, and shares are in parts per billion. */
enum measure_unit { UNIT_COUNT, UNIT_EXIT_STATUS, UNIT_TIME, UNIT_SHARE };

/* A comparison is the set of relations that the measured value may have to the limit. */
enum relation { BELOW = BIT(0), EQUAL = BIT(1), ABOVE = BIT(2) };

struct expectation {
	char text[RF_LINE_MAX];
	struct location location;
	const struct measure *measure;
	enum measure_unit unit;
	u32 first_counter;		/* A counter measure sums this range of counters. */
	u32 counter_count;
	char rule[SCENARIO_NAME_MAX];	/* These two are set for MEASURE_OF_RULE only. */
	size_t rule_index;
	char filter[RF_LINE_MAX];	/* If it is empty, the rules select the QPs. */
	struct rf_selection selection;	/* This is @filter, parsed. */
	size_t timing;			/* With MEASURE_TIMED, this indexes the timings. */
	u32 relations;
	u64 value;
};

struct scenario {
	char title[RF_LINE_MAX];
	u64 duration;
	u64 seed;
	bool has_seed;
	bool starts_on_traffic;
	const char *section_lines[SECTIONS];	/* Each points into the file, or is NULL. */
	u32 measure_flags;		/* This is the union over all the expectations. */
	size_t timed_selections[SCENARIO_TIMINGS_MAX];	/* The first is BY_RULES. */
	size_t timing_count;
	size_t parameter_count;
	size_t rule_count;
	size_t removal_count;
	size_t expectation_count;
	struct parameter parameters[SCENARIO_ITEMS_MAX];
	struct timed_rule rules[SCENARIO_ITEMS_MAX];
	struct removal removals[SCENARIO_ITEMS_MAX];
	struct expectation expectations[SCENARIO_ITEMS_MAX];
};

#define for_each_rule(timed, scenario) \
	array_for_each(timed, (scenario)->rules, (scenario)->rule_count)
#define for_each_expectation(expectation, scenario) \
	array_for_each(expectation, (scenario)->expectations, (scenario)->expectation_count)

bool scenario_parse(struct scenario *scenario, const char *text, size_t len,
		    const struct scenario_inputs *inputs, struct scenario_error *error);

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
	MEASURE_TIMED = BIT(3),		/* Its QPs are timed all along. It accepts selectors. */
	MEASURE_RATE = BIT(4),		/* Each sample must record the traffic so far. */
	MEASURE_MAX_ONLY = BIT(5),	/* An expectation may only set an upper limit. */
	MEASURE_OF_NETDEVS = BIT(6),	/* It accepts the selectors "link" and "netdev". */
};

typedef struct measurement measure_get_fn(const struct scenario_run *run,
					  const struct expectation *expectation);
typedef void measure_add_fn(struct qp_sum *sum, const struct expectation *expectation,
			    const struct qp_delta *deltas, size_t count);
typedef bool measure_pending_fn(const struct scenario_run *run,
				const struct expectation *expectation);

/**
 * struct measure - a quantity that an expectation compares; one row of measure.c's table
 * @name: the word after "expect"
 * @unit: how its values are read and printed
 * @flags: the bits of enum measure_flag
 * @get: gives the result when the run has ended
 * @add: for MEASURE_SUM, adds what the selected QPs did between two samples
 * @is_pending: if set, tells whether the value is still growing, so that the run must wait
 * @pfc_counter: for MEASURE_OF_NETDEVS, what is summed; 0 counts the paused priorities
 */
struct measure {
	const char *name;
	enum measure_unit unit;
	u32 flags;
	measure_get_fn *get;
	measure_add_fn *add;
	measure_pending_fn *is_pending;
	enum rdmafault_pfc pfc_counter;
};

bool measure_parse(struct rf_scan *scan, struct expectation *expectation);

measure_get_fn pfc_measure, recovery_measure, stall_measure, sum_measure, throughput_measure;
measure_add_fn sum_add_counters, sum_add_failed_qps, sum_add_new_qps;
measure_pending_fn recovery_is_pending, stall_is_pending;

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
