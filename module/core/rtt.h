/* SPDX-License-Identifier: GPL-2.0 */
/* The histogram of round-trip times has the buckets that uapi/rdmafault.h describes. */
#ifndef RF_CORE_RTT_H
#define RF_CORE_RTT_H

#include "base.h"

#define RF_RTT_FIRST_OCTAVE 12
#define RF_RTT_STEP_BITS 2
#define RF_RTT_STEPS BIT(RF_RTT_STEP_BITS)

struct rf_rtt {
	u64 sum;
	u32 buckets[RDMAFAULT_RTT_BUCKETS];
};

/* A bucket ends where the next starts. The first also takes all below, and the last all above. */
static inline u64 rf_rtt_bucket_start(u32 bucket)
{
	return (u64)(RF_RTT_STEPS + bucket % RF_RTT_STEPS) <<
	       (RF_RTT_FIRST_OCTAVE - RF_RTT_STEP_BITS + bucket / RF_RTT_STEPS);
}

static inline u32 rf_rtt_bucket(u64 ns)
{
	u32 octave;

	if (ns < rf_rtt_bucket_start(0))
		return 0;
	if (ns >= rf_rtt_bucket_start(RDMAFAULT_RTT_BUCKETS))
		return RDMAFAULT_RTT_BUCKETS - 1;
	octave = 31 - __builtin_clz((u32)ns);
	return (octave - RF_RTT_FIRST_OCTAVE) * RF_RTT_STEPS +
	       ((u32)ns >> (octave - RF_RTT_STEP_BITS)) % RF_RTT_STEPS;
}

static inline void rf_rtt_add(struct rf_rtt *rtt, u64 ns)
{
	rtt->sum += ns;
	rtt->buckets[rf_rtt_bucket(ns)]++;
}

#endif
