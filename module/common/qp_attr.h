/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_QP_ATTR_H
#define RF_COMMON_QP_ATTR_H

#include "qp.h"

static inline bool rf_qp_mask_sets_peer(const struct rf_qp *qp, int mask)
{
	return mask & (IB_QP_AV | IB_QP_DEST_QPN) && !rf_qp_is_datagram(&qp->info);
}

enum rdmafault_qp_type rf_qp_type(enum ib_qp_type type);
int rf_qp_describe(struct rf_qp *qp, struct ib_qp *ibqp, const struct rdma_restrack_entry *creator,
		   struct rf_rank rank);
int rf_qp_query(struct ib_qp *ibqp, struct ib_qp_attr *attr, struct ib_qp_init_attr *init);
void rf_qp_rebind(struct rf_qp *qp);
void rf_qp_update(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask, bool adopted);
void rf_qp_clear_profile(struct rf_qp *qp);
void rf_qp_clear_peer(struct rf_qp *qp);

#endif
