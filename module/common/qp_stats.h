/* SPDX-License-Identifier: GPL-2.0 */
/* The planes count in each QP. Sums by link are made only when somebody asks for them. */
#ifndef RF_COMMON_QP_STATS_H
#define RF_COMMON_QP_STATS_H

#include "core/verbs/account.h"
#include "qp.h"

struct rf_qp_stats {
	struct rf_counters counters;
	struct rf_first_error first_error;
};

static inline u32 rf_qp_counted_planes(const struct rf_qp *qp)
{
	return (qp->info.no_wire ? 0 : RF_WIRE) | (qp->counts_verbs ? RF_VERBS : 0);
}

/* Injected faults belong to both planes, and are counted even if nothing else is. */
static inline bool rf_counter_is_measured(int id, u32 planes)
{
	return rf_counter_info[id].planes == (RF_WIRE | RF_VERBS) ||
	       rf_counter_info[id].planes & planes;
}

static inline void rf_qp_read_stats(struct rf_qp *qp, struct rf_qp_stats *stats)
{
	*stats = (struct rf_qp_stats){};
	rf_planes_call(qp_read_stats, qp, stats, false);
}

#endif
