// SPDX-License-Identifier: GPL-2.0
/* "throughput" is the rate after the first fault, as a share of the rate before it. */
#include "run.h"

/*
 * An application often exchanges a few messages and then pauses before its real traffic starts. The
 * baseline rate therefore leaves out the first twentieth of the traffic.
 */
#define WARM_UP_DIVISOR 20

/* This drops every second reading, and keeps the last one. */
static void halve_readings(struct throughput *throughput)
{
	size_t i;

	for (i = 0; i < THROUGHPUT_READINGS / 2; i++)
		throughput->before[i] = throughput->before[2 * i + 1];
	throughput->count = i;
	throughput->spacing = 2 * throughput->spacing + 1;
}

/* @faulted is true if the first fault may have fired before @reading was complete. */
void throughput_add(struct throughput *throughput, struct traffic_reading reading, bool faulted)
{
	throughput->faulted |= faulted;
	if (reading.carried > throughput->latest.carried)
		throughput->last_traffic = reading;
	throughput->latest = reading;
	if (throughput->faulted)
		return;
	throughput->last_before = reading;
	if (throughput->skipped++ < throughput->spacing)
		return;
	throughput->skipped = 0;
	if (throughput->count == THROUGHPUT_READINGS)
		halve_readings(throughput);
	throughput->before[throughput->count++] = reading;
}

static double rate_between(struct traffic_reading from, struct traffic_reading to)
{
	return to.time > from.time ?
	       (double)(to.carried - from.carried) / (double)(to.time - from.time) : 0;
}

struct measurement throughput_measure(const struct scenario_run *run,
				      const struct expectation *expectation)
{
	const struct timing *timing = &run->timings[expectation->timing];
	const struct throughput *throughput = &timing->throughput;
	/* If the command finished its work early, the time that it took to exit is left out. */
	bool done = !run->status && run->command_ended < run->scenario->duration &&
		    !timing->recovery.outage_count;
	struct traffic_reading split = throughput->last_before;
	double baseline = 0, faulted;
	size_t i;

	for (i = 0; !baseline && i < throughput->count; i++)
		if (throughput->before[i].carried > split.carried / WARM_UP_DIVISOR)
			baseline = rate_between(throughput->before[i], split);
	if (run->stats.lost)
		return measurement_unknown(run->stats.lost);
	if (!throughput->faulted)
		return measurement_unknown("no fault fired, or the first fired too near the end of the duration");
	if (!baseline)
		return measurement_unknown("too little traffic was seen before the first fault; start the rule later, for example with 'start on traffic' and 'at 2s'");
	faulted = rate_between(split, done ? throughput->last_traffic : throughput->latest);
	return measurement_exact((u64)(min(faulted / baseline, 1e6) * RF_CERTAIN));
}
