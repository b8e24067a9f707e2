/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_VERBS_ASYNC_H
#define RF_VERBS_ASYNC_H

#include "common/qp.h"

void rf_raise_event(struct rf_qp *qp, u32 type);

/* link.c */
void rf_raise_link_event(struct rf_device *dev, u32 port, u32 type);

#endif
