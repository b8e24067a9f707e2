/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_VERBS_STALL_H
#define RF_VERBS_STALL_H

#include <linux/types.h>

/* One call's stall. With no time, the functions below do nothing and do not sleep. */
struct rf_stall {
	u32 rule_id;
	u64 ns;
};

void rf_stall_begin(const struct rf_stall *stall);
void rf_stall_end(const struct rf_stall *stall);
void rf_stalls_wake(void);

#endif
