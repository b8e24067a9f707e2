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
