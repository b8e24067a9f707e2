/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_VERBS_OBJECTS_H
#define RF_VERBS_OBJECTS_H

#include <linux/seq_file.h>

#include "common/device.h"

/* These two may be called in any context. */
void rf_objects_add_ah(const struct ib_ah *ah);
void rf_objects_remove_ah(const struct ib_ah *ah);

void rf_objects_forget(const struct rf_device *dev);
int rf_objects_show(struct seq_file *seq, void *unused);

#endif
