/* SPDX-License-Identifier: GPL-2.0 */
/* Reports. The JSON of a run is the one record: the text and JUnit are made from it. */
#ifndef RF_SCENARIO_REPORT_H
#define RF_SCENARIO_REPORT_H

#include "output.h"

#define REPORT_FORMAT 1

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A file that gets a report, and may get a later one in its place. */
struct report_file {
	const char *path;	/* NULL if none is wanted */
	FILE *stream;
	bool rewritable;
};

/* report_file.c */
bool report_file_is(const struct report_file *file, const char *path);
void report_file_empty(const struct report_file *file);
void report_file_open(struct report_file *file);
void report_file_write(struct report_file *file, void (*print)(json_object *, FILE *),
		       json_object *report);
void report_file_close(struct report_file *file);
json_object *report_load(const char *path);

/* report_text.c */
char *printable(const char *untrusted);
void report_print(json_object *report, FILE *stream);
void merged_print(json_object *merged, FILE *stream);

/* junit.c */
void junit_print(json_object *report_or_merged, FILE *stream);

/* merge.c */
json_object *reports_merge(char **paths, size_t count, const char *hosts);

#endif
