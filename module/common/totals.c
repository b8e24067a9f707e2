// SPDX-License-Identifier: GPL-2.0
#include "totals.h"

LIST_HEAD(rf_all_totals);

/* The arithmetic is modulo 2^64, so @sign may be -1. */
void rf_counters_add_signed(struct rf_counters *sum, const struct rf_counters *counters, s64 sign)
{
	int i;

	rf_for_each_counter(i)
		sum->value[i] += sign * counters->value[i];
}

void rf_sums_add_rtt(struct rf_sums *sums, const struct rf_rtt *rtt)
{
	int i;

	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		sums->rtt_buckets[i] += rtt->buckets[i];
	sums->rtt_sum += rtt->sum;
}
