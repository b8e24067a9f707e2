// SPDX-License-Identifier: GPL-2.0
/* "throughput" is the rate after the first fault, as a share of the rate before it. */
#include "run.h"

/*
 * An application often exchanges a few messages and then pauses before its real traffic starts. The
 * baseline rate therefore leaves out the first twentieth of the traffic.
 */
#define WARM_UP_DIVISOR 20

/* Return: the time on the timeline at which the first fault rule starts, or U64_MAX. */
u64 earliest_fault(const struct scenario *scenario)
{
	u64 earliest = U64_MAX;

	for_each_rule(timed, scenario)
		if (timed->is_fault)
			earliest = min(earliest, timed->begin);
	return earliest;
}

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
	if (faulted && !throughput->faulted)
		throughput->first_after = reading;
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

/*
 * On a busy machine, the last reading before the fault may be long before it. No fault can fire
 * until a rule starts, at @time, so the traffic is taken to have kept its rate until then.
 */
static struct traffic_reading estimate_at(const struct throughput *throughput, u64 time,
					  double baseline)
{
	struct traffic_reading last = throughput->last_before;
	u64 carried = last.carried + (u64)(baseline * (double)(time - last.time));

	return (struct traffic_reading){ time, min(carried, throughput->first_after.carried) };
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
	struct traffic_reading end = done ? throughput->last_traffic : throughput->latest;
	double baseline = 0, faulted;
	u64 earliest;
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
	earliest = run->origin + earliest_fault(run->scenario);
	if (split.time < earliest && earliest < end.time)
		split = estimate_at(throughput, earliest, baseline);
	faulted = rate_between(split, end);
	return measurement_exact((u64)(min(faulted / baseline, 1e6) * RF_CERTAIN));
}
