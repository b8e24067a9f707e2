/* SPDX-License-Identifier: GPL-2.0 */
/* Faults in the RDMA CM. It has no ops table, so the module reaches it through ftrace. */
#ifndef RF_VERBS_CM_H
#define RF_VERBS_CM_H

#include "common/qp.h"

/* cm_hook.c */
const char *rf_cm_attach(void);
bool rf_cm_is_attached(void);
void rf_cm_unhook(void);
void rf_cm_release(void);

/* cm_event.c */
int rf_cm_events_init(void);
void rf_cm_events_exit(void);
void rf_cm_raise(struct rf_device *dev, u32 port, struct rf_qp *qp, enum rf_cm_event type);

#endif
