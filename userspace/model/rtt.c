// SPDX-License-Identifier: GPL-2.0
#include "qp.h"

#define LAST (RDMAFAULT_RTT_BUCKETS - 1)

u64 rtt_samples(const struct rf_rtt *rtt)
{
	u64 samples = 0;
	int i;

	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		samples += rtt->buckets[i];
	return samples;
}

/* The last bucket has no upper bound, but the sum gives a lower bound for its samples' mean. */
static u64 mean_of_longest(const struct rf_rtt *rtt)
{
	u64 rest = rtt->sum;
	int i;

	for (i = 0; i < LAST; i++)
		rest -= min(rest, rtt->buckets[i] * rf_rtt_bucket_start(i + 1));
	return rtt->buckets[LAST] ? rest / rtt->buckets[LAST] : 0;
}

/* This assumes that samples are spread evenly within a bucket. Return: 0 without samples. */
u64 rtt_percentile(const struct rf_rtt *rtt, double percent)
{
	double rank = (double)rtt_samples(rtt) * percent / 100;
	int i;

	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++) {
		u64 start = rf_rtt_bucket_start(i), width = rf_rtt_bucket_start(i + 1) - start;

		if (rtt->buckets[i] && rank <= rtt->buckets[i])
			return max(start + (u64)((double)width * rank / rtt->buckets[i]),
				   i == LAST ? mean_of_longest(rtt) : 0);
		rank -= rtt->buckets[i];
	}
	return 0;
}

/* The bucket that holds @ns counts only if it is the last one and its mean is above @ns. */
u64 rtt_samples_above(const struct rf_rtt *rtt, u64 ns)
{
	u64 samples = 0;
	u32 i;

	if (rf_rtt_bucket(ns) == LAST)
		return mean_of_longest(rtt) > ns ? rtt->buckets[LAST] : 0;
	for (i = rf_rtt_bucket(ns) + 1; i < RDMAFAULT_RTT_BUCKETS; i++)
		samples += rtt->buckets[i];
	return samples;
}

/* Halves every count if one would overflow, which keeps the percentiles and the mean. */
void rtt_merge(struct rf_rtt *rtt, const struct rf_rtt *more)
{
	bool halve = false;
	int i;

	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		halve |= rtt->buckets[i] > U32_MAX - more->buckets[i];
	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		rtt->buckets[i] = ((u64)rtt->buckets[i] + more->buckets[i]) >> halve;
	rtt->sum = (rtt->sum + more->sum) >> halve;
}

/* @rtt stays unchanged if the histogram was restarted after @earlier. */
void rtt_subtract(struct rf_rtt *rtt, const struct rf_rtt *earlier)
{
	int i;

	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		if (rtt->buckets[i] < earlier->buckets[i])
			return;
	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		rtt->buckets[i] -= earlier->buckets[i];
	rtt->sum -= earlier->sum;
}

/* Return: NULL without samples. */
json_object *rtt_json(const struct rf_rtt *rtt)
{
	u64 samples = rtt_samples(rtt);
	json_object *object;

	if (!samples)
		return NULL;
	object = checked(json_object_new_object());
	json_add_number(object, "samples", samples);
	json_add_number(object, "mean_ns", rtt->sum / samples);
	json_add_number(object, "p50_ns", rtt_percentile(rtt, 50));
	json_add_number(object, "p99_ns", rtt_percentile(rtt, 99));
	json_add_number(object, "max_ns", rtt_percentile(rtt, 100));
	return object;
}
