// SPDX-License-Identifier: GPL-2.0
/* This file counts the positions and tries each of them, resuming where the journal ends. */
#include <fcntl.h>
#include <sys/reboot.h>
#include <unistd.h>

#include "backend/backend.h"
#include "sweep.h"

/* With this "nth", a rule counts its matches but never fires. */
#define NEVER_REACHED "9000000000000000000"

struct sweep_state {
	const struct sweep *sweep;
	json_object *plan;
	json_object *results;
	size_t done;		/* This is the index of the next result. */
	const char *crashed;	/* The machine crashed under this rule, unless it is NULL. */
	const char *warning;	/* The kernel logged this during an interrupted trial. */
	bool in_trial;		/* A trial has begun, and has not run its cleanup. */
	bool is_resumable;	/* The journal has entries that a resumed sweep needs. */
	u64 positions_tried;
};

/* The entry takes ownership of @value. */
static json_object *new_entry(const char *key, json_object *value)
{
	json_object *entry = checked(json_object_new_object());

	json_object_object_add(entry, key, value);
	return entry;
}

/* This puts @entry, and exits if the write fails. */
static void journal_write(json_object *entry)
{
	if (!journal_append(entry))
		exit(STATUS_REFUSED);
	json_object_put(entry);
}

static const char *read_boot_id(void)
{
	static char id[64];

	return sysfs_read("/proc/sys/kernel/random/boot_id", id, sizeof(id)) ? id : "";
}

/* The lab reboots its guest if the guest crashes while this file exists. */
static void set_lab_reboot(bool wanted)
{
	const char *marker = getenv("RDMAFAULT_REBOOT");

	if (marker && wanted)
		close(open(marker, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	else if (marker)
		unlink(marker);
}

static noreturn void reboot_or_die(void)
{
	if (getenv("RDMAFAULT_REBOOT"))
		reboot(RB_AUTOBOOT);
	die(STATUS_UNMET, "a process is stuck in the kernel; reboot, then run the same command to resume the sweep");
}

/* This records that the trial was interrupted, so that it is not taken for a crash. */
static void record_interruption(struct sweep_state *state, bool cleaned, const char *logged)
{
	json_object *entry = new_entry("interrupted", checked(json_object_new_boolean(true)));

	json_add_bool(entry, "cleaned", cleaned);
	json_add_string(entry, "warning", logged);
	journal_append(entry);
	json_object_put(entry);
	state->is_resumable = state->plan || !cleaned;
}

/* This runs if the sweep ends early, after a signal or an error such as a deleted rule. */
static void handle_exit(int status, void *context)
{
	struct sweep_state *state = context;

	if (!state->sweep)
		return;
	if (state->in_trial) {
		state->in_trial = false;
		record_interruption(state, trial_clean_up(state->sweep), NULL);
	}
	set_lab_reboot(false);
	if (!state->is_resumable)
		journal_remove();
}

static void exit_if_interrupted(struct sweep_state *state)
{
	if (!sweep_signal)
		return;
	handle_exit(0, state);
	warning("interrupted; run the same command to resume the sweep");
	die_by_signal(sweep_signal);
}

/* @position is the rule to blame for a crash, or NULL for the counting run. */
static void run_recorded(struct sweep_state *state, const char *position, char *const *rules,
			 size_t count, struct trial *trial)
{
	json_object *entry = checked(json_object_new_object());

	exit_if_interrupted(state);
	json_add_string(entry, "begin", position);
	json_add_string(entry, "boot", read_boot_id());
	journal_write(entry);
	set_lab_reboot(position);
	state->in_trial = true;
	trial_run(state->sweep, rules, count, position && state->sweep->allow_fail, trial);
	state->in_trial = false;
	if (sweep_signal) {
		record_interruption(state, trial->cleaned, position ? trial->warning : NULL);
		exit_if_interrupted(state);
	}
}

static noreturn void die_baseline(const struct trial *trial)
{
	json_object *problem = json_object_array_get_idx(trial->problems, 0);

	die(STATUS_REFUSED, "the workload fails even without a fault; fix that first: %s: %s\n%s",
	    string_member(problem, "kind"), string_member(problem, "detail"), trial->output);
}

static json_object *count_positions(struct sweep_state *state)
{
	const struct sweep *sweep = state->sweep;
	json_object *plan = checked(json_object_new_object());
	json_object *rules = json_add_array(plan, "rules");
	char **counting = checked(calloc(sweep->rule_count, sizeof(*counting)));
	struct trial trial;
	u64 total = 0;
	size_t i;

	for (i = 0; i < sweep->rule_count; i++)
		counting[i] = rule_with_target(temp_format("%s%s nth " NEVER_REACHED,
							   sweep->rules[i],
							   sweep->fail_nth ? " alloc 1" : ""));
	run_recorded(state, NULL, counting, sweep->rule_count, &trial);
	if (json_object_array_length(trial.problems))
		die_baseline(&trial);

	for (i = 0; i < sweep->rule_count; i++) {
		json_object *rule = json_append_object(rules);

		if (!trial.matched[i])
			warning("warning: '%s' matches nothing in this workload", sweep->rules[i]);
		json_add_string(rule, "rule", sweep->rules[i]);
		json_add_number(rule, "positions", trial.matched[i]);
		total += trial.matched[i];
	}
	trial_free(&trial);

	json_add_number(plan, "positions", total);
	json_add_number(plan, "sampled", min(total, sweep->max ?: total));
	json_add_number(plan, "seed", sweep->seed);
	return plan;
}

/* The result takes ownership of @problems. */
static json_object *make_result(const char *rule, json_object *problems, bool fired)
{
	json_object *result = checked(json_object_new_object());

	json_add_string(result, "rule", rule);
	json_add_string(result, "outcome", json_object_array_length(problems) ? "finding" :
			fired ? "passed" : "unreached");
	json_add_bool(result, "fired", fired);
	json_object_object_add(result, "problems", problems);
	return result;
}

static json_object *crash_result(const char *rule)
{
	json_object *problems = checked(json_object_new_array());

	warning("the machine crashed under the rule: %s", rule);
	add_problem(problems, "crash", "the machine crashed or was reset");
	return make_result(rule, problems, true);
}

static json_object *trial_result(struct sweep_state *state, const char *rule, bool *stuck)
{
	char *aimed = rule_with_target(rule);
	json_object *result;
	struct trial trial;

	run_recorded(state, rule, &aimed, 1, &trial);
	/* The kernel prints many warnings only once per boot, so a repeated trial may lack one. */
	if (state->warning && !trial.warning)
		add_problem(trial.problems, "warning", state->warning);
	result = make_result(rule, json_object_get(trial.problems), trial.fired);
	json_add_number(result, "matched", trial.matched[0]);
	json_add_known(result, "status", trial.status >= 0, trial.status);
	if (json_object_array_length(trial.problems))
		json_add_string(result, "output", trial.output);
	*stuck = trial.stuck;
	trial_free(&trial);
	free(aimed);
	return result;
}

static void show_progress(const struct sweep_state *state, json_object *result)
{
	bool terminal = isatty(STDERR_FILENO);
	bool finding = member_is(result, "outcome", "finding");

	fprintf(stderr, "%s[%llu/%llu] %-9s %s%s", terminal ? "\r\033[K" : "",
		state->positions_tried, number_member(state->plan, "sampled"),
		string_member(result, "outcome"), string_member(result, "rule"),
		terminal && !finding ? "" : "\n");
	fflush(stderr);
}

/* This runs a trial under @rule, unless the journal already has its result, and frees @rule. */
static json_object *try_rule(struct sweep_state *state, char *rule)
{
	json_object *result = json_object_array_get_idx(state->results, state->done++);
	bool stuck = false;

	if (!result) {
		json_object *entry;

		result = state->crashed ? crash_result(rule) : trial_result(state, rule, &stuck);
		state->crashed = NULL;
		state->warning = NULL;
		json_object_array_add(state->results, result);
		entry = new_entry("result", json_object_get(result));
		json_add_bool(entry, "cleaned", !stuck);
		journal_write(entry);
		show_progress(state, result);
	}
	if (stuck)
		reboot_or_die();
	free(rule);
	return result;
}

/* With --fail-nth, this fails each allocation of the call in turn, until the rule does not fire. */
static void try_position(struct sweep_state *state, const char *rule, u64 nth)
{
	json_object *result;
	u32 allocation = 0;

	state->positions_tried++;
	if (!state->sweep->fail_nth) {
		try_rule(state, format_string("%s nth %llu", rule, nth));
		return;
	}
	do {
		allocation++;
		result = try_rule(state,
				  format_string("%s alloc %u nth %llu", rule, allocation, nth));
	} while (json_object_get_boolean(member(result, "fired")));
	/* The last trial reached the call but had no allocation left to fail, which is a pass. */
	if (number_member(result, "matched") >= nth && member_is(result, "outcome", "unreached"))
		json_add_string(result, "outcome", "passed");
}

/* Selection sampling makes every position equally likely, and tries them in order. */
static void try_sample(struct sweep_state *state)
{
	u64 left = number_member(state->plan, "positions"), nth;
	u64 sampled = number_member(state->plan, "sampled");
	struct rf_trigger_state draws = {};
	struct rf_triggers rng = {};

	rf_trigger_default_seed(&rng, number_member(state->plan, "seed"));
	for_each_element(rule, i, member(state->plan, "rules")) {
		for (nth = 1; nth <= number_member(rule, "positions"); nth++, left--) {
			draws.matches++;
			if (rf_scale(left, rf_trigger_random(&rng, &draws, RF_DRAW_FIRE)) <
			    sampled - state->positions_tried)
				try_position(state, string_member(rule, "rule"), nth);
		}
	}
}

/* This restores the state from the journal's @entries, and cleans up after an unfinished trial. */
static void resume(struct sweep_state *state, json_object *entries)
{
	bool cleaned = true;

	for_each_element(entry, i, entries) {
		if (member(entry, "plan"))
			state->plan = member(entry, "plan");
		if (member(entry, "result")) {
			json_object_array_add(state->results,
					      json_object_get(member(entry, "result")));
			state->warning = NULL;
		}
		state->warning = string_member(entry, "warning") ?: state->warning;
		/* With the same boot ID, the sweep was killed but the machine did not crash. */
		state->crashed = member_is(entry, "boot", read_boot_id()) ? NULL :
				string_member(entry, "begin");
		cleaned = member(entry, "plan") ||
			  json_object_get_boolean(member(entry, "cleaned"));
	}
	state->is_resumable = state->plan;
	if (state->plan)
		warning("resuming from the journal, which has the results of %zu runs",
			json_object_array_length(state->results));
	if (!cleaned)
		trial_clean_up(state->sweep);
}

/* @entries come from journal_open(). Return: the report. */
json_object *sweep_run(const struct sweep *sweep, json_object *entries)
{
	/* It is static because handle_exit() reads it after this function has returned. */
	static struct sweep_state state;

	state = (struct sweep_state){ .sweep = sweep, .results = checked(json_object_new_array()) };
	steps_begin();
	resume(&state, entries);
	on_exit(handle_exit, &state);
	if (!state.plan) {
		state.plan = count_positions(&state);
		journal_write(new_entry("plan", json_object_get(state.plan)));
		state.is_resumable = true;
	}

	try_sample(&state);
	set_lab_reboot(false);
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	/* This tells handle_exit() that the sweep has finished. */
	state.sweep = NULL;
	return report_build(state.plan, state.results);
}
