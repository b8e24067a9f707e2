/* SPDX-License-Identifier: GPL-2.0 */
/* A link's sums over all QPs that it has had. They never decrease. rf_control_lock guards them. */
#ifndef RF_COMMON_TOTALS_H
#define RF_COMMON_TOTALS_H

#include <linux/list.h>

#include "core/packet/retx.h"
#include "core/rtt.h"

struct rf_sums {
	struct rf_counters counters;
	u64 rtt_buckets[RDMAFAULT_RTT_BUCKETS];
	u64 rtt_sum;
};

/* This is embedded in a device or an in-line tap, which outlives its QPs. */
struct rf_totals {
	struct list_head node;		/* It is on rf_all_totals while the link exists. */
	const char *link;
	u32 port;
	u32 netns;			/* This inode number tells equal netdev names apart. */
	u32 planes;			/* These planes count on the link. */
	struct rf_sums retired;		/* QPs that were reset or discarded left these counts. */
	struct rf_sums all;		/* Each dump of the totals computes this again. */
};

extern struct list_head rf_all_totals;

void rf_counters_add_signed(struct rf_counters *sum, const struct rf_counters *counters, s64 sign);

#endif
