// SPDX-License-Identifier: GPL-2.0
#include "qp_stats.h"

/* The arithmetic is modulo 2^64, so @sign may be -1. */
void rf_counters_add_signed(struct rf_counters *sum, const struct rf_counters *counters, s64 sign)
{
	int i;

	rf_for_each_counter(i)
		sum->value[i] += sign * counters->value[i];
}

void rf_qp_read_stats(struct rf_qp *qp, struct rf_qp_stats *stats)
{
	*stats = (struct rf_qp_stats){};
	rf_planes_call(qp_read_stats, qp, stats, false);
}

/* Zeroes the QP's counters. Its link's totals keep what they had counted. */
void rf_qp_retire_stats(struct rf_qp *qp)
{
	struct rf_qp_stats stats = {};

	lockdep_assert_held(&rf_control_lock);
	rf_planes_call(qp_read_stats, qp, &stats, true);
	rf_counters_add_signed(&qp->totals->retired.counters, &stats.counters, 1);
	if (qp->zeroed)
		rf_counters_add_signed(qp->zeroed, &stats.counters, 1);
}

/* When a QP changes its port, what it has counted so far stays with the old port. */
void rf_qp_move_stats(struct rf_qp *qp, struct rf_totals *totals)
{
	struct rf_qp_stats stats;

	lockdep_assert_held(&rf_control_lock);
	if (totals == qp->totals)
		return;
	/* There are no RTT samples to move, because an rxe device has only one port. */
	rf_qp_read_stats(qp, &stats);
	rf_counters_add_signed(&qp->totals->retired.counters, &stats.counters, 1);
	rf_counters_add_signed(&totals->retired.counters, &stats.counters, -1);
	qp->totals = totals;
}
