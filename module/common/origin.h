/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_ORIGIN_H
#define RF_COMMON_ORIGIN_H

#include <linux/sched.h>

#include "core/rule/selector.h"

/* The caller is under RCU. A thread that calls exec inherits its leader's start time and PID. */
static inline u32 rf_process_start(const struct task_struct *leader)
{
	return lower_32_bits(leader->start_time);
}

struct rf_rank rf_task_rank(struct task_struct *task);
int rf_origin_init(struct rf_origin *origin, const char *owner, struct task_struct *task);
void rf_origin_free(struct rf_origin *origin);

#endif
