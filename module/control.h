/* SPDX-License-Identifier: GPL-2.0 */
/* The functions that the files of the top layer export to each other. */
#ifndef RF_CONTROL_H
#define RF_CONTROL_H

#include "core/text.h"

/* client.c */
int rf_client_init(void);
void rf_client_exit(void);

/* command.c */
int rf_commands_run(const char *lines, size_t len, const void *lease, struct rf_text *reply);

/* debugfs.c and debugfs_qps.c */
extern const struct file_operations rf_qps_fops;

void rf_debugfs_init(void);
void rf_debugfs_exit(void);

/* netlink.c */
extern struct genl_family rf_family;

int rf_netlink_init(void);
void rf_netlink_exit(void);

#endif
