/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_PROCESS_H
#define RF_COMMON_PROCESS_H

#include "core/rule/selector.h"

int rf_selection_translate_pids(struct rf_selection *selection, struct rf_error *error);
int rf_processes_find(struct rf_selection *selection, struct rf_error *error);
void rf_processes_free(struct rf_selection *selection);
bool rf_processes_are_needed(const struct rf_selection *selection);
bool rf_processes_are_gone(const struct rf_selection *selection, unsigned long *survivor);

#endif
