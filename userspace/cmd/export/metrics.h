/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_EXPORT_METRICS_H
#define RF_CMD_EXPORT_METRICS_H

#include "model/qp_fields.h"

/* Prints Prometheus's text format. If @filter is NULL, no QP has series of its own. */
void metrics_print(FILE *out, const char *filter, size_t max_qps);

#endif
