/* SPDX-License-Identifier: GPL-2.0 */
/* This is the event loop of the commands that run until a signal stops them. */
#ifndef RF_UTIL_LOOP_H
#define RF_UTIL_LOOP_H

#include "cli.h"

/* The kernel caches a driver's counters for this long, so a shorter interval shows nothing new. */
#define INTERVAL_MIN (10 * NSEC_PER_MSEC)

enum wake {
	WAKE_DEADLINE,
	WAKE_INPUT,	/* This also follows a signal that a library handles. */
	WAKE_STOP,
};

void loop_begin(void);
void loop_end(void);
enum wake loop_wait(int fd, u64 deadline);
u64 loop_next(u64 deadline, u64 interval);

#endif
