/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_VERBS_ASYNC_H
#define RF_VERBS_ASYNC_H

#include "common/qp.h"

void rf_raise_event(struct rf_qp *qp, enum ib_event_type type);

/* link.c */
void rf_raise_link_event(struct rf_device *dev, u32 port, enum ib_event_type type);

#endif
