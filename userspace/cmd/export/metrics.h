/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_EXPORT_METRICS_H
#define RF_CMD_EXPORT_METRICS_H

#include "model/records.h"

/* In Prometheus's text format. Without a @filter, no QP has series of its own. */
void metrics_print(FILE *out, const char *filter, size_t max_qps);

#endif
