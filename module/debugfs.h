/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_DEBUGFS_H
#define RF_DEBUGFS_H

void rf_debugfs_init(void);
void rf_debugfs_exit(void);

/* debugfs_qps.c */
extern const struct file_operations rf_qps_fops;

#endif
