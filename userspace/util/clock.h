/* SPDX-License-Identifier: GPL-2.0 */
/* The controller and the preload library share these clocks. */
#ifndef RF_UTIL_CLOCK_H
#define RF_UTIL_CLOCK_H

#include <time.h>

#include "core/base.h"

static inline u64 clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

/* Use this clock for deadlines and durations. */
static inline u64 monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* Use this clock for times that are shown, or that hosts must agree on. */
static inline u64 realtime_ns(void)
{
	return clock_ns(CLOCK_REALTIME);
}

static inline struct timespec timespec_of(u64 ns)
{
	return (struct timespec){ (time_t)(ns / NSEC_PER_SEC), (long)(ns % NSEC_PER_SEC) };
}

#endif
