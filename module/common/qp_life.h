/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_QP_LIFE_H
#define RF_COMMON_QP_LIFE_H

#include "qp.h"

/* rf_control_lock guards changes to these. */
extern u32 rf_qp_resets;
extern u64 rf_qps_discarded;

void rf_qp_track(struct ib_qp *ibqp, const struct ib_qp_init_attr *init,
		 const struct rdma_restrack_entry *creator);
bool rf_qp_adopt(struct ib_qp *ibqp);
bool rf_qp_adopt_by_id(struct ib_device *ibdev, u32 id);
void rf_qp_wait_for_adoption(void);
void rf_qp_close(struct rf_qp *qp, enum rf_held_policy policy);
void rf_qp_add_inline(struct rf_qp *qp);
void rf_qp_close_inline(struct rf_qp *qp);
void rf_qps_reset(void);
void rf_qps_exit(void);

#endif
