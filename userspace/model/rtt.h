/* SPDX-License-Identifier: GPL-2.0 */
/* These evaluate a histogram of round-trip times. All times are in nanoseconds. */
#ifndef RF_MODEL_RTT_H
#define RF_MODEL_RTT_H

#include "core/rtt.h"
#include "util/output.h"

u64 rtt_samples(const struct rf_rtt *rtt);
u64 rtt_percentile(const struct rf_rtt *rtt, double percent);
u64 rtt_samples_above(const struct rf_rtt *rtt, u64 ns);
void rtt_merge(struct rf_rtt *rtt, const struct rf_rtt *more);
void rtt_subtract(struct rf_rtt *rtt, const struct rf_rtt *earlier);
json_object *rtt_json(const struct rf_rtt *rtt);

#endif
