/* SPDX-License-Identifier: GPL-2.0 */
/* What the top layer needs of the wire plane, apart from in-line mode. */
#ifndef RF_WIRE_PLANE_H
#define RF_WIRE_PLANE_H

#include "common/qp.h"

extern const struct rf_plane_ops rf_wire_ops;

int rf_wire_init(void);
void rf_wire_stop(void);
void rf_wire_exit(void);
const char *rf_wire_add_device(struct rf_device *dev);
void rf_flow_add_rtt(struct rf_qp *qp, u64 *buckets, u64 *sum);
bool rf_flow_read_stall(struct rf_qp *qp, u64 *ns);

#endif
