/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_QP_REFRESH_H
#define RF_COMMON_QP_REFRESH_H

#include "qp.h"

/* A listing calls these in this order, in process context and with no lock held. */
void rf_qps_note_driver_errors(u64 errors);
void rf_qps_refresh_states(const struct rf_selection *filter);

#endif
