/* SPDX-License-Identifier: GPL-2.0 */
/* A sweep runs a workload once for each position, which is one match of one rule. */
#ifndef RF_CMD_SWEEP_SWEEP_H
#define RF_CMD_SWEEP_SWEEP_H

#include <signal.h>

#include "util/outfile.h"

/* Killed processes get this long to exit, and ULPs this long to tear down in the background. */
#define SETTLE_NS (10 * NSEC_PER_SEC)
#define SETTLE_STEP_US 50000

/* A step that timed out or was interrupted returns one of these instead of an exit status. */
enum { STEP_KILLED = -1, STEP_STUCK = -2 };

struct sweep {
	char **rules;
	size_t rule_count;
	char **command;
	const char *setup;
	const char *check;
	const char *cleanup;
	u64 timeout;
	u64 max;		/* If it is 0, every position is tried. */
	u64 seed;
	bool seed_given;
	bool allow_fail;
	bool fail_nth;
};

/* A trial is one run of the workload. Its steps are the setup, command, check and cleanup. */
struct trial {
	json_object *problems;	/* Each is an object with a "kind" and a "detail". */
	char *output;		/* This is the end of what the steps printed. */
	int status;
	u64 *matched;		/* There is one count for each rule. */
	u64 fired;
	char *warning;		/* The kernel logged this, or NULL. It is also in @problems. */
	bool cleaned;		/* The cleanup ran and succeeded. */
	bool stuck;		/* A process cannot be killed, so only a reboot helps. */
};

/* positions.c */
json_object *sweep_run(const struct sweep *sweep, json_object *entries);

/* trial.c */
void trial_run(const struct sweep *sweep, char *const *rules, size_t count, bool may_fail,
	       struct trial *trial);
bool trial_clean_up(const struct sweep *sweep);
void trial_free(struct trial *trial);
void add_problem(json_object *problems, const char *kind, const char *detail);

/* step.c */
/* This signal interrupted the sweep, unless it is 0. */
extern volatile sig_atomic_t sweep_signal;
void steps_begin(void);
int step_run(char *const *argv, int output, u64 timeout, bool interruptible);
void die_by_signal(int number);

/* failslab.c */
void failslab_allow_all(void);
void failslab_restore(void);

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
