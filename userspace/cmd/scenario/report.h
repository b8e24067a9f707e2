/* SPDX-License-Identifier: GPL-2.0 */
/* A run's JSON report is the only record of it. The text and JUnit forms are made from the JSON. */
#ifndef RF_CMD_SCENARIO_REPORT_H
#define RF_CMD_SCENARIO_REPORT_H

#include "util/outfile.h"

#define REPORT_FORMAT 1

/* report.c */
extern const struct outfile_kind run_report_kind, merged_report_kind;
json_object *report_load(const char *path);
u32 scenario_checksum(const char *text, size_t len);
bool run_is_control(json_object *run);
bool run_is_cure(json_object *run);
void run_add_failure(json_object *run, const char *expect, const char *detail);
void timeline_sort(json_object *timeline, const char *key);

/* report_text.c */
const char *plane_sentence(json_object *report_or_plan);
void report_print(json_object *report, FILE *stream);
void merged_print(json_object *merged, FILE *stream);

/* report_junit.c */
extern const struct outfile_kind junit_kind;
void junit_print(json_object *report_or_merged, FILE *stream);

/* merge.c */
json_object *reports_merge(char **paths, size_t count, const char *hosts);

#endif
