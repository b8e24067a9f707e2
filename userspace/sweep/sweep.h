/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_SWEEP_H
#define RF_SWEEP_H

#include "output.h"

struct sweep {
	char **rules;
	size_t rule_count;
	char **command;
	const char *setup;
	const char *check;
	const char *cleanup;
	u64 timeout;
	u64 max;		/* 0 for every position */
	u64 seed;
	bool seed_given;
	bool allow_fail;
	bool fail_nth;
};

/* One run of the workload. */
struct trial {
	json_object *problems;	/* objects with a "kind" and a "detail"; the caller's to keep */
	char *output;		/* the end of what it printed */
	int status;
	u64 *matched;		/* for each rule */
	u64 fired;
	bool wedged;		/* something cannot be killed: only a reboot helps */
};

/* walk.c */
json_object *sweep_walk(const struct sweep *sweep, json_object *entries);

/* trial.c */
void trial_run(const struct sweep *sweep, char *const *rules, size_t count, bool may_fail,
	       struct trial *trial);
void trial_free(struct trial *trial);
void add_problem(json_object *problems, const char *kind, const char *detail);

/* kernel.c */
void kernel_log_skip(void);
char *kernel_log_trouble(void);
void kernel_let_any_allocation_fail(void);
void kernel_restore_knobs(void);

/* resources.c. A census is an object of counts, keyed by "TYPE of OWNER". */
json_object *resources_count(void);
char *resources_beyond(json_object *census);

/* journal.c */
json_object *journal_open(const char *path, json_object *identity);
void journal_append(json_object *entry);
void journal_note_interruption(void);
void journal_remove(void);

/* report.c */
json_object *report_build(json_object *plan, json_object *results);
void report_text(json_object *report, FILE *stream);
void report_tap(json_object *report, FILE *stream);

#endif
