/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_PROCESS_H
#define RF_COMMON_PROCESS_H

#include "core/rule/selector.h"

int rf_filter_from_user(struct rf_selection *filter, const char *text, size_t len);
int rf_processes_find(struct rf_selection *selection, struct rf_error *error);
bool rf_processes_exited(const struct rf_selection *selection, unsigned long *next_qp_id);

#endif
