// SPDX-License-Identifier: GPL-2.0
/* The measures that an expectation can name. To add one, add a row to measures[]. */
#include "run.h"

static struct measurement status_measure(const struct scenario_run *run,
					 const struct expectation *expectation)
{
	return run->status < 0 ? measurement_unknown("the command had not exited") :
				 measurement_exact(run->status);
}

static struct measurement fired_measure(const struct scenario_run *run,
					const struct expectation *expectation)
{
	const struct run_rule *rule = &run->rules[expectation->rule_index];

	if (rule->state != RULE_ENDED)
		return measurement_unknown("the rule was never armed, or another process deleted it");
	return measurement_exact(rule->record.fired);
}

#define PFC_MEASURE(name, unit, counter) \
	{ "pfc." name, unit, MEASURE_OF_NETDEVS, pfc_measure, .pfc_counter = (counter) }

static const struct measure measures[] = {
	{ "status", UNIT_EXIT_STATUS, MEASURE_OF_COMMAND, status_measure },
	{ "recovery", UNIT_TIME, MEASURE_TIMED | MEASURE_MAX_ONLY, recovery_measure,
	  .is_pending = recovery_is_pending },
	{ "stall", UNIT_TIME, MEASURE_TIMED, stall_measure, .is_pending = stall_is_pending },
	{ "throughput", UNIT_SHARE, MEASURE_TIMED | MEASURE_RATE, throughput_measure },
	{ "fired", UNIT_COUNT, MEASURE_OF_RULE, fired_measure },
	{ "failed_qps", UNIT_COUNT, MEASURE_SUM, sum_measure, .add = sum_add_failed_qps },
	{ "new_qps", UNIT_COUNT, MEASURE_SUM, sum_measure, .add = sum_add_new_qps },
	PFC_MEASURE("pauses_sent", UNIT_COUNT, RDMAFAULT_PFC_PAUSES_SENT),
	PFC_MEASURE("pauses_received", UNIT_COUNT, RDMAFAULT_PFC_PAUSES_RECEIVED),
	PFC_MEASURE("paused_ns", UNIT_TIME, RDMAFAULT_PFC_PAUSED_NS),
	PFC_MEASURE("headroom_drops", UNIT_COUNT, RDMAFAULT_PFC_HEADROOM_DROPS),
	PFC_MEASURE("watchdog_drops", UNIT_COUNT, RDMAFAULT_PFC_WATCHDOG_DROPS),
	PFC_MEASURE("paused", UNIT_COUNT, 0),
};

/* This row serves every counter, and every group of counters. */
static const struct measure counter_measure = {
	NULL, UNIT_COUNT, MEASURE_SUM, sum_measure, .add = sum_add_counters
};

static bool fail_unknown_measure(struct rf_scan *scan)
{
	char paths[__RDMAFAULT_C_COUNT][RF_COUNTER_PATH_MAX];
	const char *names[__RDMAFAULT_C_COUNT] = {}, *closest = NULL;
	u32 distance = U32_MAX;
	int i;

	rf_for_each_counter(i) {
		names[i] = rf_counter_path(paths[i], i);
		if (!closest && rf_scan_is(scan, rf_counter_name(i))) {
			closest = paths[i];
			distance = 0;
		}
	}
	rf_scan_closest(scan, RF_NAMES(measures), &closest, &distance);
	rf_scan_closest(scan, RF_NAMES(names), &closest, &distance);
	if (closest)
		return rf_scan_fail(scan, "is not a measure; did you mean '%s'?", closest);
	rf_scan_fail(scan, "is not a measure; use a counter such as retransmits.timeout, or one of: ");
	return rf_fail_list(scan->error, RF_NAMES(measures));
}

bool measure_parse(struct rf_scan *scan, struct expectation *expectation)
{
	int found = rf_scan_find(scan, RF_NAMES(measures)), i;
	char path[RF_COUNTER_PATH_MAX];

	expectation->measure = found < 0 ? &counter_measure : &measures[found];
	/* The counters of one group have consecutive numbers. */
	for (i = __RDMAFAULT_C_COUNT - 1; found < 0 && i > RDMAFAULT_C_PAD; i--) {
		if (rf_scan_is(scan, rf_counter_path(path, i)) ||
		    rf_scan_is(scan, rf_counter_info[i].name)) {
			expectation->first_counter = i;
			expectation->counter_count++;
		}
	}
	expectation->unit = rf_counter_info[expectation->first_counter].is_time ?
			    UNIT_TIME : expectation->measure->unit;
	return found >= 0 || expectation->counter_count || fail_unknown_measure(scan);
}
