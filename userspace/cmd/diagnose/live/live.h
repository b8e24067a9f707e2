/* SPDX-License-Identifier: GPL-2.0 */
/* This folder watches the host that diagnose runs on. */
#ifndef RF_CMD_DIAGNOSE_LIVE_H
#define RF_CMD_DIAGNOSE_LIVE_H

#include "cmd/diagnose/findings/findings.h"

void report_from_live(struct report *report, const char *filter, u64 interval);
void views_drop_repeats(struct qp_list *now, const struct qp_list *earlier);
void live_explain(struct report *report);

#endif
