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

bool rf_qp_measures(const struct rf_qp *qp, enum rdmafault_counter counter);
void rf_qp_read_stats(struct rf_qp *qp, struct rf_qp_stats *stats);
void rf_qp_retire_stats(struct rf_qp *qp);
void rf_qp_move_stats(struct rf_qp *qp, struct rf_totals *totals);

#endif
