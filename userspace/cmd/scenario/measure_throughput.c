// SPDX-License-Identifier: GPL-2.0
/* The measure "throughput": the rate from the first fault on, as a share of the rate before it. */
#include "run.h"

/* A program sets up with a few messages, and may then pause. They are no part of its rate. */
#define WARM_UP_DIVISOR 20

/* Halves the readings, but keeps the last. */
static void halve_readings(struct throughput *throughput)
{
	size_t i;

	for (i = 0; i < THROUGHPUT_READINGS / 2; i++)
		throughput->before[i] = throughput->before[2 * i + 1];
	throughput->count = i;
	throughput->spacing = 2 * throughput->spacing + 1;
}

/* @faulted: the first fault may have come by the time that @reading was complete. */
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

/* @done: the command has finished its work, so the time that it took to exit is left out. */
struct measurement throughput_measure(const struct throughput *throughput, bool done, const char *lost)
{
	struct traffic_reading split = throughput->last_before;
	double baseline = 0, faulted;
	size_t i;

	for (i = 0; !baseline && i < throughput->count; i++)
		if (throughput->before[i].carried > split.carried / WARM_UP_DIVISOR)
			baseline = rate_between(throughput->before[i], split);
	if (lost)
		return measurement_unknown(lost);
	if (!throughput->faulted)
		return measurement_unknown("no fault came, or only in the last moment of the duration");
	if (!baseline)
		return measurement_unknown("too little traffic was seen before the first fault; start the rule later, as with 'start on traffic' and 'at 2s'");
	faulted = rate_between(split, done ? throughput->last_traffic : throughput->latest);
	return measurement_exact((u64)(min(faulted / baseline, 1e6) * RF_CERTAIN));
}
