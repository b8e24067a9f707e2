/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_WIRE_WATCH_H
#define RF_WIRE_WATCH_H

#include "core/rule/rule.h"

int rf_watch_claim(struct rf_rule *rule, const char *line, struct rf_error *error);
void rf_watch_unclaim(const struct rf_rule *rule);
int rf_watch_set(struct rf_scan *scan, bool wanted);
void rf_watch_end_change(bool commit);
void rf_watch_close_all(void);

#endif
