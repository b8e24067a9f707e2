/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_SWEEP_SWEEP_H
#define RF_CMD_SWEEP_SWEEP_H

#include <signal.h>

#include "util/outfile.h"

/* For a killed process to go, and for consumers that tear down in the background. */
#define SETTLE_NS (10 * NSEC_PER_SEC)
#define SETTLE_STEP_US 50000

/* A step that timed out or was interrupted has one of these in place of a status. */
enum { STEP_KILLED = -1, STEP_STUCK = -2 };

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
	char *warning;		/* what the kernel logged, or NULL; also among the problems */
	bool cleaned;		/* the cleanup ran, and succeeded */
	bool stuck;		/* something cannot be killed: only a reboot helps */
};

/* walk.c */
json_object *sweep_run(const struct sweep *sweep, json_object *entries);

/* trial.c */
void trial_run(const struct sweep *sweep, char *const *rules, size_t count, bool may_fail,
	       struct trial *trial);
bool trial_clean_up(const struct sweep *sweep);
void trial_free(struct trial *trial);
void add_problem(json_object *problems, const char *kind, const char *detail);

/* step.c */
extern volatile sig_atomic_t sweep_signal;	/* that interrupted the sweep, or 0 */
void steps_begin(void);
int step_run(char *const *argv, int output, u64 timeout, bool interruptible);
void die_by_signal(int number);

/* kernel.c */
void kernel_log_skip(void);
char *kernel_log_find_warning(void);
void kernel_let_any_allocation_fail(void);
void kernel_restore_knobs(void);

/* resources.c. A census is an object of counts, keyed by "TYPE of OWNER". */
json_object *resources_count(void);
char *resources_list_new(json_object *counts);

/* journal.c */
extern const struct outfile_kind journal_kind;
json_object *journal_open(struct outfile *file, json_object *identity);
bool journal_append(json_object *entry);
void journal_remove(void);

/* report.c */
extern const struct outfile_kind sweep_report_kind, tap_kind;
json_object *report_build(json_object *plan, json_object *results);
void report_text(json_object *report, FILE *stream);
void report_tap(json_object *report, FILE *stream);

#endif
