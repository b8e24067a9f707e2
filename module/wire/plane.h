/* SPDX-License-Identifier: GPL-2.0 */
/* The functions of the wire plane that the top layer calls. inline_qp.h has a few more. */
#ifndef RF_WIRE_PLANE_H
#define RF_WIRE_PLANE_H

#include "common/qp.h"

extern const struct rf_plane_ops rf_wire_ops;
extern const struct file_operations rf_capture_fops;

int rf_wire_init(void);
void rf_wire_stop(void);
void rf_wire_exit(void);
const char *rf_wire_add_device(struct rf_device *dev);
int rf_wire_prepare_profile(struct rf_device *dev);
void rf_wire_set_profile(struct rf_device *dev, const struct rf_nic_settings *settings);
void rf_flow_add_rtt(struct rf_qp *qp, u64 *buckets, u64 *sum);
bool rf_flow_read_stall(struct rf_qp *qp, u64 *ns);

/* recovery.c */
void rf_wire_wait_for_recovery(void);

/* takeover.c */
void rf_wire_end_profiles(void);
void rf_rxe_fail_qp(struct rf_qp *qp);

/* watch.c */
int rf_watch_claim(struct rf_rule *rule, const char *line, struct rf_error *error);
void rf_watch_unclaim(const struct rf_rule *rule);
int rf_watch_set(struct rf_scan *scan, bool wanted);
void rf_watch_end_change(bool commit);
void rf_watch_close_all(void);

#endif
