/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A sweep runs a workload many times, each time with a fault at one position. A position is one
 * match of one rule. With a command, positions.c tries them in order. With a named workload,
 * search.c chooses them by call site, and confirms what it finds.
 */
#ifndef RF_CMD_SWEEP_SWEEP_H
#define RF_CMD_SWEEP_SWEEP_H

#include <signal.h>

#include "util/outfile.h"

/* Killed processes get this long to exit, and ULPs this long to tear down in the background. */
#define SETTLE_NS (10 * NSEC_PER_SEC)
#define SETTLE_STEP_US 50000

/* With this "nth", a rule counts its matches but never fires. */
#define NEVER_REACHED "9000000000000000000"

/* A step that timed out or was interrupted returns one of these instead of an exit status. */
enum { STEP_KILLED = -1, STEP_STUCK = -2 };

/* The step is left out if @argv is NULL. */
struct step {
	const char *name;
	char *const *argv;
	bool verifies_data;	/* One of its exit statuses means wrong data. */
};

struct workload {
	const char *name;	/* as the user gave it */
	char *file;
	char *summary;
	json_object *modules;	/* Its keys are the modules under test. An application has none. */
	u64 timeout;
};

struct sweep {
	char **rules;
	size_t rule_count;
	const struct workload *workload;	/* or NULL, if the user gave a command */
	struct step setup, command, check, cleanup;
	json_object *modules;	/* Its keys are the modules under test. */
	const char *coverage;
	u64 timeout;
	u64 budget;
	u64 depth;
	u64 max;		/* If it is 0, every position is tried. */
	u64 seed;
	bool seed_given;
	bool allow_fail;
	bool fail_nth;
};

/* A trial is one run of the workload. Its steps are the setup, command, check and cleanup. */
struct trial {
	/* The caller sets these, and zeroes the rest. */
	json_object *rules;	/* an array of strings, or NULL */
	json_object *known;	/* Its keys are titles of problems that need no fault, or NULL. */
	bool is_first;		/* No rule fires, and what a first use sets up is not a leak. */
	bool is_patient;	/* It waits longer before it reports a hang or a leak. */
	bool scans_memory;

	json_object *problems;	/* See add_problem(). */
	json_object *sites;	/* from sites_close() */
	char *output;		/* This is the end of what the steps printed. */
	int status;
	u64 *matched;		/* There is one count for each rule. */
	bool fired;		/* Every rule has fired. */
	u64 duration_ns;
	u64 first_jiffy, last_jiffy;
	const char *warning;	/* The kernel logged this, or NULL. It belongs to @problems. */
	bool cleaned;		/* The cleanup ran and succeeded. */
	bool kept_objects;	/* Only a second run can tell whether this first one leaked. */
	bool lost_device;	/* The ULP may have lost what the workload has prepared. */
	bool stuck;		/* A process cannot be killed, so only a reboot helps. */
};

/* This is what the journal holds. */
struct progress {
	const struct sweep *sweep;
	json_object *plan;
	json_object *results;
	json_object *crashed;	/* A crash followed this "begin" entry, unless it is NULL. */
	const char *warning;	/* The kernel logged this during an interrupted trial. */
	u64 spent_ns;		/* This leaves out the time for which the sweep was interrupted. */
	u64 last_time;
	bool in_trial;		/* A trial has begun, and has not run its cleanup. */
	bool is_resumable;	/* The journal has entries that a resumed sweep needs. */
};

/* These two return the report. */
json_object *positions_run(struct progress *progress);
json_object *search_run(struct progress *progress);

/* plan.c */
json_object *plan_make(struct progress *progress);
json_object *plan_second_faults(json_object *plan, json_object *sites);
u64 plan_occurrence(json_object *plan, json_object *rule, u64 index);

/* progress.c */
struct progress *progress_begin(const struct sweep *sweep, json_object *entries);
void progress_end(struct progress *progress);
void progress_set_plan(struct progress *progress, json_object *plan);
void progress_run(struct progress *progress, json_object *run, struct trial *trial);
void progress_add_result(struct progress *progress, json_object *result, bool cleaned);
void progress_amend(struct progress *progress, size_t first);
void progress_reboot(struct progress *progress, bool stuck);
void progress_show(const char *count, json_object *result);

/* result.c */
json_object *run_new(const char *rule);
json_object *result_of_trial(json_object *run, const struct trial *trial);
json_object *result_of_crash(const struct progress *progress);
json_object *add_problem(json_object *problems, const char *kind, const char *detail);
void problems_learn(json_object *known, json_object *problems);
void result_judge(json_object *result);
json_object *result_main_problem(json_object *result);
bool problem_is_kernel_report(json_object *problem);
json_object *first_failure(json_object *problems, bool skip_complaints);
json_object *finding_of_result(json_object *result);
char *replay_command(const struct sweep *sweep, json_object *result, u64 repeats);

/* trial.c */
void trial_run(const struct sweep *sweep, struct trial *trial);
bool trial_clean_up(const struct sweep *sweep);
void trial_require_clean(const struct trial *trial, json_object *known);
void trial_free(struct trial *trial);

/* step.c */
/* This signal interrupted the sweep, unless it is 0. */
extern volatile sig_atomic_t sweep_signal;
void steps_begin(void);
int step_run(char *const *argv, int output, u64 timeout, bool interruptible, json_object **stacks);
char *const *step_argv(const char *program, const char *first, const char *second);
int step_output_file(void);
int step_capture(char *const *argv, char **output);
void die_by_signal(int number);

/* kernel_log.c */
void kernel_log_skip(void);
json_object *kernel_log_lines(void);
u64 console_size(void);
json_object *console_lines(u64 offset);
json_object *kernel_log_report(json_object *lines, const char *kind, json_object *modules,
			       json_object *known, json_object *problems);

/* stack.c */
json_object *stacks_of_waiting_tasks(pid_t group);
char *stack_culprit(json_object *lines, size_t first, json_object *modules, bool only_modules);
void stack_add_source_lines(json_object *findings);
json_object *module_objects(json_object *modules);

/* leaks.c */
json_object *leaks_snapshot(json_object *modules);
bool leaks_exist(const struct sweep *sweep, json_object *before);
void leaks_check(const struct sweep *sweep, struct trial *trial, json_object *before);
u64 kmemleak_jiffies(void);
json_object *kmemleak_scan(json_object *modules, u64 last_allocation);
void kmemleak_blame(json_object *leaks, u64 first_jiffy, u64 last_jiffy, json_object *known,
		    json_object *problems);

/* coverage.c */
void coverage_begin(const struct sweep *sweep, bool is_new);
void coverage_save(const struct sweep *sweep, bool is_control);
json_object *coverage_report(const struct sweep *sweep);

/* workload.c */
char *workload_directory(void);
void workload_open(struct workload *workload, const char *name);
void workload_use(struct sweep *sweep, const struct workload *workload);
void workload_prepare(const struct workload *workload);

/* lab.c */
bool in_lab(void);
const char *this_boot(void);
void lab_want_reboot(bool wanted);
void lab_heartbeat(void);
json_object *lab_recall_report(const char *key);
void lab_keep_report(const char *key, json_object *report);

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
json_object *report_build(json_object *plan, json_object *results, json_object *findings);
bool report_fails(json_object *report);
void report_print_finding(json_object *finding, const char *label, FILE *stream);
void report_text(json_object *report, FILE *stream);
void report_tap(json_object *report, FILE *stream);

#endif
