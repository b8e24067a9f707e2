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

void rf_counters_add_signed(struct rf_counters *sum, const struct rf_counters *counters, s64 sign);
void rf_qp_read_stats(struct rf_qp *qp, struct rf_qp_stats *stats);
void rf_qp_retire_stats(struct rf_qp *qp);
void rf_qp_move_stats(struct rf_qp *qp, struct rf_totals *totals);

#endif
