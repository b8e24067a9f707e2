/* SPDX-License-Identifier: GPL-2.0 */
/* These functions print a finished report and its findings. */
#ifndef RF_CMD_DIAGNOSE_OUTPUT_H
#define RF_CMD_DIAGNOSE_OUTPUT_H

#include "cmd/diagnose/findings/findings.h"
#include "util/outfile.h"

extern const struct outfile_kind report_html_kind;

/* The first returns text with the lifetime of temp_text(). */
const char *culprit_text(const struct culprit *culprit);
struct lines finding_describe_effects(const struct finding *cause);

void report_print_text(const struct report *report, bool all);
void report_print_json(const struct report *report);
void report_write_html(const struct report *report, FILE *page);

#endif
