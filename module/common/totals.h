/* SPDX-License-Identifier: GPL-2.0 */
/* A link's sums over every QP that it has had, which never go down. Under rf_control_lock. */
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

/* Part of its link, which outlives the link's QPs. */
struct rf_totals {
	struct list_head node;		/* in rf_all_totals while the link exists */
	const char *link;
	u32 port;
	u32 netns;			/* in line: its inode number, since names repeat */
	bool of_packets;
	bool of_verbs;
	struct rf_sums retired;		/* what its QPs no longer have themselves */
	struct rf_sums all;		/* as of the last rf_totals_add_up() */
};

extern struct list_head rf_all_totals;

void rf_counters_add_signed(struct rf_counters *sum, const struct rf_counters *counters, s64 sign);
void rf_sums_add_rtt(struct rf_sums *sums, const struct rf_rtt *rtt);

#endif
