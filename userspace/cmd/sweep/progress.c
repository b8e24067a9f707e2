// SPDX-License-Identifier: GPL-2.0
/* This file records each trial in the journal, so that a sweep survives a crash or a signal. */
#include <sys/reboot.h>
#include <unistd.h>

#include "sweep.h"

/* A longer gap between two entries is a machine that waited for someone to reboot it. */
#define GAP_MAX_NS (600 * NSEC_PER_SEC)

static void count_time(struct progress *progress, json_object *entry)
{
	u64 time = number_member(entry, "time_ns");

	if (progress->last_time && time > progress->last_time)
		progress->spent_ns += min(time - progress->last_time, GAP_MAX_NS);
	progress->last_time = member(entry, "interrupted") ? 0 : time;
}

/* The entry takes ownership of @value. */
static json_object *new_entry(struct progress *progress, const char *key, json_object *value)
{
	json_object *entry = checked(json_object_new_object());

	json_object_object_add(entry, key, value);
	json_add_number(entry, "time_ns", realtime_ns());
	count_time(progress, entry);
	return entry;
}

/* This puts @entry, and exits if the write fails. */
static void journal_write(json_object *entry)
{
	if (!journal_append(entry))
		exit(STATUS_REFUSED);
	json_object_put(entry);
}

/* This records that the trial was interrupted, so that it is not taken for a crash. */
static void record_interruption(struct progress *progress, bool cleaned, const char *logged)
{
	json_object *entry = new_entry(progress, "interrupted", json_new_bool(true));

	json_add_bool(entry, "cleaned", cleaned);
	json_add_string(entry, "warning", logged);
	journal_append(entry);
	json_object_put(entry);
	progress->is_resumable = progress->plan || !cleaned;
}

/* This runs if the sweep ends early, after a signal or an error such as a deleted rule. */
static void handle_exit(int status, void *context)
{
	struct progress *progress = context;

	if (!progress->sweep)
		return;
	if (progress->in_trial) {
		progress->in_trial = false;
		record_interruption(progress, trial_clean_up(progress->sweep), NULL);
	}
	lab_want_reboot(false);
	if (!progress->is_resumable)
		journal_remove();
}

static void exit_if_interrupted(struct progress *progress)
{
	if (!sweep_signal)
		return;
	handle_exit(0, progress);
	warning("interrupted; run the same command to resume the sweep");
	die_by_signal(sweep_signal);
}

/* A crash is blamed on @run. It is NULL for the runs that make the plan, which must not crash. */
void progress_run(struct progress *progress, json_object *run, struct trial *trial)
{
	json_object *entry;

	exit_if_interrupted(progress);
	entry = new_entry(progress, "begin", json_object_get(member(run, "rule")));
	json_add_string(entry, "boot", this_boot());
	json_add_number(entry, "console", console_size());
	json_object_object_add(entry, "run", json_object_get(run));
	journal_write(entry);
	lab_want_reboot(run);
	progress->in_trial = true;
	trial_run(progress->sweep, trial);
	progress->in_trial = false;
	if (sweep_signal) {
		record_interruption(progress, trial->cleaned, run ? trial->warning : NULL);
		exit_if_interrupted(progress);
	}
	/* The kernel prints many warnings only once per boot, so a repeated trial may lack one. */
	if (progress->warning && !trial->warning)
		add_problem(trial->problems, "warning", progress->warning);
}

/* This takes ownership of @plan. */
void progress_set_plan(struct progress *progress, json_object *plan)
{
	progress->plan = plan;
	journal_write(new_entry(progress, "plan", json_object_get(plan)));
	progress->is_resumable = true;
}

/* This takes ownership of @result. */
void progress_add_result(struct progress *progress, json_object *result, bool cleaned)
{
	json_object *entry = new_entry(progress, "result", json_object_get(result));

	progress->crashed = NULL;
	progress->warning = NULL;
	json_object_array_add(progress->results, result);
	json_add_bool(entry, "cleaned", cleaned);
	journal_write(entry);
}

/* This records the results from the index @first on again, because they have changed. */
void progress_amend(struct progress *progress, size_t first)
{
	json_object *entry = new_entry(progress, "amends", json_new_known(true, first));
	json_object *results = json_add_array(entry, "results");

	elements_from(result, first, progress->results)
		json_object_array_add(results, json_object_get(result));
	json_add_bool(entry, "cleaned", true);
	journal_write(entry);
}

/* Outside the lab this returns, unless a process is @stuck. */
void progress_reboot(struct progress *progress, bool stuck)
{
	if (in_lab() || stuck)
		journal_write(new_entry(progress, "reboot", json_new_bool(true)));
	if (in_lab()) {
		/* A reboot by the drivers' shutdown methods would wait for whatever is stuck. */
		write_text("/proc/sysrq-trigger", "b");
		reboot(RB_AUTOBOOT);
	}
	if (stuck)
		die(STATUS_UNMET, "a process is stuck in the kernel; reboot, then run the same command to resume the sweep");
}

void progress_show(const char *count, json_object *result)
{
	bool terminal = isatty(STDERR_FILENO);
	bool finding = member_is(result, "outcome", "finding");

	fprintf(stderr, "%s[%s] %-9s %s%s", terminal ? "\r\033[K" : "", count,
		string_member(result, "outcome"), string_member(result, "rule"),
		terminal && !finding ? "" : "\n");
	fflush(stderr);
}

static void take_results(struct progress *progress, json_object *entry)
{
	if (member(entry, "result")) {
		json_object_array_add(progress->results, json_object_get(member(entry, "result")));
		progress->warning = NULL;
	}
	if (!json_object_is_type(member(entry, "results"), json_type_array))
		return;
	for_each_element(result, i, member(entry, "results"))
		if (number_member(entry, "amends") + i <
		    json_object_array_length(progress->results))
			json_object_array_put_idx(progress->results,
						  number_member(entry, "amends") + i,
						  json_object_get(result));
}

/* Return: whether the last trial has run its cleanup. */
static bool resume(struct progress *progress, json_object *entries)
{
	bool cleaned = true;

	for_each_element(entry, i, entries) {
		/* A search also blames a crash that comes just after a trial on that trial. */
		bool still_blames = member(entry, "amends") ||
				    is_true(member(entry, "result"), "ran");

		count_time(progress, entry);
		progress->plan = member(entry, "plan") ?: progress->plan;
		take_results(progress, entry);
		progress->warning = string_member(entry, "warning") ?: progress->warning;
		/* With the same boot ID, the sweep was killed but the machine did not crash. */
		if (!still_blames)
			progress->crashed = member(entry, "begin") &&
					    !member_is(entry, "boot", this_boot()) ? entry : NULL;
		cleaned = member(entry, "plan") || is_true(entry, "cleaned");
	}
	return cleaned;
}

/* @entries come from journal_open(). This cleans up after an unfinished trial. */
struct progress *progress_begin(const struct sweep *sweep, json_object *entries)
{
	/* It is static because handle_exit() reads it. */
	static struct progress progress;
	bool cleaned;

	progress = (struct progress){ .sweep = sweep, .results = checked(json_object_new_array()) };
	cleaned = resume(&progress, entries);
	progress.is_resumable = progress.plan;
	if (progress.plan && !(sweep->workload && in_lab()))
		warning("resuming from the journal, which has the results of %zu runs",
			json_object_array_length(progress.results));
	on_exit(handle_exit, &progress);
	if (sweep->workload)
		workload_prepare(sweep->workload);
	/* A workload leaves nothing that outlives a reboot. */
	if (!cleaned && !(sweep->workload && progress.crashed))
		trial_clean_up(sweep);
	return &progress;
}

void progress_end(struct progress *progress)
{
	lab_want_reboot(false);
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	/* This tells handle_exit() that the sweep has finished. */
	progress->sweep = NULL;
}
