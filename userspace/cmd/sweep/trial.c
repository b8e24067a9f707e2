// SPDX-License-Identifier: GPL-2.0
/* This file runs the workload once under the rules, and collects the problems that it causes. */
#include <unistd.h>

#include "backend/backend.h"
#include "sweep.h"

#define OUTPUT_KEPT 2000
/* A workload's phase exits with this status if it has read wrong data. */
#define STATUS_WRONG_DATA 3

/* This is set while the command's rules are armed. */
static struct lease *armed;

static char *read_tail(int fd)
{
	char *text = checked(calloc(1, OUTPUT_KEPT + 1));
	off_t end = lseek(fd, 0, SEEK_END);

	if (pread(fd, text, OUTPUT_KEPT, max(end - OUTPUT_KEPT, 0)) < 0)
		*text = '\0';
	return text;
}

/* A step's last line says what failed. Its numbers differ from run to run, so they are left out. */
static void add_failure(struct trial *trial, const char *kind, const char *what, const char *detail,
			int output)
{
	char *tail = read_tail(output), *end = tail + strlen(tail), *line, *kept;

	while (end > tail && isspace((u8)end[-1]))
		*--end = '\0';
	line = strrchr(tail, '\n') ? strrchr(tail, '\n') + 1 : tail;
	kept = line;
	for (const char *c = line; *c; c++)
		if (!isdigit((u8)*c) || !isdigit((u8)c[1]))
			*kept++ = isdigit((u8)*c) ? 'N' : *c;
	json_add_string(add_problem(trial->problems, kind, detail), "title",
			temp_format("%s%s%.*s", what, kept > line ? ": " : "",
				    (int)min(kept - line, 120), line));
	free(tail);
}

static void add_hang(const struct sweep *sweep, struct trial *trial, const struct step *step,
		     json_object *stacks)
{
	char *function = stack_culprit(stacks, 0, sweep->modules, true);
	json_object *problem;

	/* Without its device, a ULP may rightly wait for ever. Its teardown may not. */
	if (trial->lost_device && !function) {
		json_object_put(stacks);
		return;
	}
	/* A request that the ULP has lost leaves its caller waiting outside the ULP. */
	if (!function && trial->stuck)
		function = stack_culprit(stacks, 0, NULL, false);
	problem = add_problem(trial->problems, "hang",
			      temp_format("%s did not exit within --timeout%s", step->name,
					  trial->stuck ? ", and cannot be killed" : ""));
	json_add_string(problem, "title", temp_format("hang in %s", function ?: step->name));
	json_object_object_add(problem, "evidence", stacks);
	free(function);
}

/*
 * A signal interrupts every step but the cleanup. This reports a hang and wrong data.
 * Return: whether the step has failed in another way. @status gets the result of step_run().
 */
static bool run_step(const struct sweep *sweep, struct trial *trial, const struct step *step,
		     int output, int *status)
{
	json_object *stacks;

	*status = step_run(step->argv, output, sweep->timeout << trial->is_patient,
			   step != &sweep->cleanup, &stacks);
	trial->stuck = *status == STEP_STUCK;
	if (*status < 0)
		add_hang(sweep, trial, step, stacks);
	else if (*status == STATUS_WRONG_DATA && step->verifies_data)
		add_failure(trial, "data", "wrong data",
			    temp_format("%s read wrong data", step->name), output);
	else
		return *status;
	return false;
}

/* Return: true if the script succeeded or was not run. */
static bool run_hook(const struct sweep *sweep, struct trial *trial, const struct step *step,
		     const char *kind, int output)
{
	int status = 0;

	if (step->argv && !trial->stuck && run_step(sweep, trial, step, output, &status) &&
	    !trial->lost_device)
		add_failure(trial, kind,
			    step == &sweep->check ? "no recovery" : temp_format("%s failed", kind),
			    temp_format("%s exited with status %d", step->name, status), output);
	return !status;
}

static void disarm(void)
{
	struct lease *lease = armed;

	armed = NULL;
	if (lease)
		lease_close(lease);
}

static size_t count_rules(const struct trial *trial)
{
	return trial->rules ? json_object_array_length(trial->rules) : 0;
}

static void arm(const struct sweep *sweep, const struct trial *trial)
{
	size_t count = count_rules(trial), i;
	char **aimed = checked(calloc(count + 1, sizeof(*aimed)));

	for (i = 0; i < count; i++)
		aimed[i] = rule_with_target(string_element(trial->rules, i));
	armed = lease_open(LEASE_COMMAND);
	/* A workload's rules are meant to hit a ULP outside its processes, which needs no note. */
	(sweep->workload ? lease_add_quietly : lease_add)(armed, aimed, count);
	array_for_each(rule, aimed, count)
		free(*rule);
	free(aimed);
}

static bool removes_device(const struct trial *trial)
{
	struct rf_rule rule;

	for (size_t i = 0; i < count_rules(trial); i++) {
		rule_parse(&rule, string_element(trial->rules, i));
		if (rule.action == RF_ACT_EVENT && rule.argument == RF_CM_DEVICE_REMOVAL)
			return true;
	}
	return false;
}

static void run_under_rules(const struct sweep *sweep, struct trial *trial, int output)
{
	int sites = json_object_object_length(sweep->modules) ? sites_open() : -1;
	size_t count = count_rules(trial), i;
	bool failed, first_fired;
	struct rule_list list;

	arm(sweep, trial);
	failed = run_step(sweep, trial, &sweep->command, output, &trial->status);
	list = lease_fetch(armed);
	disarm();
	json_object_put(trial->sites);
	trial->sites = sites_close(sites);
	if (list.count != count)
		die(STATUS_REFUSED, "another process deleted the sweep's rule while the command ran");
	trial->fired = count;
	for (i = 0; i < count; i++) {
		trial->matched[i] = list.rules[i].matched;
		trial->fired &= list.rules[i].fired > 0;
	}
	/* The first of two faults is reason enough for the command to fail. */
	first_fired = count && list.rules[0].fired;
	trial->lost_device &= first_fired;
	if (failed && !(sweep->allow_fail && first_fired))
		add_failure(trial, "command", "the command failed",
			    temp_format("%s exited with status %d", sweep->command.name,
					trial->status), output);
	rules_free(&list);
}

static void run_cleanup(const struct sweep *sweep, struct trial *trial, int output)
{
	trial->cleaned = !trial->stuck &&
			 run_hook(sweep, trial, &sweep->cleanup, "cleanup", output);
}

/* @before is from leaks_snapshot(). */
static void run_command(const struct sweep *sweep, struct trial *trial, int output,
			json_object *before)
{
	kernel_log_skip();
	if (run_hook(sweep, trial, &sweep->setup, "setup", output)) {
		run_under_rules(sweep, trial, output);
		run_hook(sweep, trial, &sweep->check, "check", output);
	}
	run_cleanup(sweep, trial, output);
	if (!trial->stuck)
		leaks_check(sweep, trial, before);
}

/* No line of the kernel's log is skipped, so the first run answers for the preparation too. */
static void run_workload(const struct sweep *sweep, struct trial *trial, int output,
			 json_object *before)
{
	trial->first_jiffy = kmemleak_jiffies();
	trial->lost_device = removes_device(trial);
	run_under_rules(sweep, trial, output);
	/* A workload that succeeds has verified its data and has torn everything down by itself. */
	trial->cleaned = !trial->status;
	if (trial->status) {
		if (!trial->lost_device && !json_object_array_length(trial->problems))
			run_hook(sweep, trial, &sweep->check, "check", output);
		run_cleanup(sweep, trial, output);
	}
	/* A ULP may keep what its first connection has set up, as SMC keeps a device's CQs. */
	if (trial->is_first)
		trial->kept_objects = !trial->stuck && leaks_exist(sweep, before);
	else if (!trial->stuck && !trial->lost_device)
		leaks_check(sweep, trial, before);
	trial->last_jiffy = kmemleak_jiffies();
}

/*
 * The rules are armed only while the command runs, and not for the setup, check or cleanup. After a
 * signal, only the cleanup runs, and the caller must ignore the trial's problems.
 */
void trial_run(const struct sweep *sweep, struct trial *trial)
{
	json_object *counts = leaks_snapshot(sweep->modules), *lines, *leaks;
	int output = step_output_file();
	u64 start = monotonic_ns();

	trial->problems = checked(json_object_new_array());
	trial->sites = checked(json_object_new_array());
	trial->matched = checked(calloc(count_rules(trial) + 1, sizeof(u64)));
	(sweep->workload ? run_workload : run_command)(sweep, trial, output, counts);
	trial->duration_ns = monotonic_ns() - start;
	if (trial->scans_memory && !sweep_signal) {
		leaks = kmemleak_scan(sweep->modules, monotonic_ns());
		kmemleak_blame(leaks, trial->first_jiffy, trial->last_jiffy, trial->known,
			       trial->problems);
		json_object_put(leaks);
	}
	lines = kernel_log_lines();
	trial->warning = string_member(kernel_log_report(lines, "warning", sweep->modules,
							 trial->known, trial->problems), "detail");
	trial->output = read_tail(output);
	close(output);
	json_object_put(lines);
	json_object_put(counts);
}

/*
 * This runs the cleanup for a trial that ended before its own. There may be nothing to undo, so a
 * failure is not a finding. Return: whether the cleanup succeeded.
 */
bool trial_clean_up(const struct sweep *sweep)
{
	struct trial trial = { .problems = checked(json_object_new_array()) };
	int output = step_output_file();

	disarm();
	run_cleanup(sweep, &trial, output);
	if (!trial.cleaned)
		warning("warning: while cleaning up after the unfinished run, %s",
			string_member(json_object_array_get_idx(trial.problems, 0), "detail"));
	close(output);
	trial_free(&trial);
	return trial.cleaned;
}

/*
 * This exits if @trial, which had no fault, shows that the workload is of no use. With @known, the
 * kernel's complaints are only added to that.
 */
void trial_require_clean(const struct trial *trial, json_object *known)
{
	json_object *problem = first_failure(trial->problems, known);

	if (problem)
		die(STATUS_REFUSED,
		    "the workload fails even without a fault; fix that first: %s: %s\n%s",
		    string_member(problem, "kind"), string_member(problem, "detail"),
		    trial->output);
	problems_learn(known, trial->problems);
}

void trial_free(struct trial *trial)
{
	json_object_put(trial->problems);
	json_object_put(trial->sites);
	free(trial->output);
	free(trial->matched);
}
