/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_ORIGIN_H
#define RF_COMMON_ORIGIN_H

#include <linux/refcount.h>
#include <linux/sched.h>

#include "core/rule/selector.h"

/* The caller is under RCU. A thread that calls exec inherits its leader's start time and PID. */
static inline u32 rf_process_start(const struct task_struct *leader)
{
	return lower_32_bits(leader->start_time);
}

/* The origins of all QPs whose processes are described alike refer to one of these. */
struct rf_shared_process {
	struct rf_process_info info;
	struct hlist_node node;
	refcount_t ref;
	u64 rejected_by;		/* See rf_qp_search_next(). rf_control_lock guards it. */
	char cgroup[];
};

static inline struct rf_shared_process *rf_origin_shared(const struct rf_origin *origin)
{
	return container_of((struct rf_process_info *)origin->process, struct rf_shared_process,
			    info);
}

struct rf_rank rf_task_rank(struct task_struct *task);
int rf_origin_init(struct rf_origin *origin, const char *owner, struct task_struct *task,
		   struct rf_rank rank);
void rf_origin_free(struct rf_origin *origin);

#endif
