/* SPDX-License-Identifier: GPL-2.0 */
/* What the module's top layer calls in the verbs plane. */
#ifndef RF_VERBS_PLANE_H
#define RF_VERBS_PLANE_H

#include "common/device.h"
#include "common/plane.h"

extern const struct rf_plane_ops rf_verbs_ops;
extern bool rf_count_verbs;

/* plane.c */
int rf_verbs_init(void);
void rf_verbs_exit(void);
bool rf_verbs_read_stall(struct rf_qp *qp, u64 *ns);
void rf_verbs_release_orphans(struct rf_qp *qp);
int rf_verbs_begin_census(void);
void rf_verbs_end_census(void);

/* ops.c */
void rf_verbs_wrap(struct rf_device *dev);
void rf_verbs_update_notify(void);
void rf_verbs_unwrap(struct rf_device *dev);
void rf_verbs_wait_for_wrappers(void);

/* call.c */
void rf_calls_update_rules(struct list_head *added);

/* srq.c */
void rf_srqs_select_again(void);
void rf_srqs_release_orphans(void);
void rf_srqs_flush(struct rf_device *dev);

/* link.c */
void rf_links_tick(void);
void rf_links_flush_events(void);
void rf_links_stop_ticking(void);

#endif
