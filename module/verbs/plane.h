/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_VERBS_PLANE_H
#define RF_VERBS_PLANE_H

#include "common/plane.h"

extern const struct rf_plane_ops rf_verbs_ops;

bool rf_verbs_read_stall(struct rf_qp *qp, u64 *ns);

#endif
