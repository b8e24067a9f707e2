/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_PROCESS_H
#define RF_PROCESS_H

#include <linux/sched.h>

#include "core/rule/selector.h"

/* Under RCU. A thread that calls exec takes over its leader's start time with its PID. */
static inline u32 rf_process_start(const struct task_struct *leader)
{
	return lower_32_bits(leader->start_time);
}

int rf_processes_find(struct rf_selection *selection, struct rf_error *error);
void rf_processes_free(struct rf_selection *selection);
bool rf_processes_are_needed(const struct rf_selection *selection);
bool rf_processes_are_gone(const struct rf_selection *selection, unsigned long *survivor);

#endif
