/* SPDX-License-Identifier: GPL-2.0 */
/* These sums outlast the QPs that they count. */
#ifndef RF_MODEL_TOTALS_H
#define RF_MODEL_TOTALS_H

#include "qp.h"

/* These count what a listing lacks, since the module was loaded or the jobs began. */
struct qp_losses {
	u64 discarded;		/* closed QPs that the module no longer has */
	u64 closed;		/* discarded and listed closed QPs; a reset lowers this */
	u64 room_for_closed;
	u64 uncounted;		/* QPs for which there was no room */
	u64 unbound;		/* times that a rule could not be applied to a QP */
	u64 made_in_library;
	u64 room_in_library;	/* a job's oldest closed QPs are overwritten beyond this */
};

/* These are the sums over every QP that a link has had. */
struct link_totals {
	struct qp_record counts;
	u32 netns;		/* of a netdev that is watched in line; else 0 */
	u64 rtt_buckets[RDMAFAULT_RTT_BUCKETS];
	u64 rtt_sum;
};

struct totals_list {
	struct link_totals *links;
	size_t count;
};

#endif
