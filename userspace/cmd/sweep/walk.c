// SPDX-License-Identifier: GPL-2.0
/* Counting the positions, and visiting each. The journal says where to go on from. */
#include <fcntl.h>
#include <sys/reboot.h>
#include <unistd.h>

#include "backend/control.h"
#include "sweep.h"
#include "util/sysfs.h"

#define NEVER_REACHED "9000000000000000000"

struct walk {
	const struct sweep *sweep;
	json_object *plan;
	json_object *results;
	size_t done;		/* results that the walk has gone past */
	const char *crashed;	/* the rule that was running when the machine went down */
	const char *warning;	/* the kernel's, from a run that was interrupted */
	bool in_trial;		/* one has begun, and has not come to its cleanup */
	bool is_resumable;	/* the journal holds something that a later call needs */
	u64 visited;
};

/* Takes over @value. */
static json_object *new_entry(const char *key, json_object *value)
{
	json_object *entry = checked(json_object_new_object());

	json_object_object_add(entry, key, value);
	return entry;
}

/* Takes over @entry. */
static void record(json_object *entry)
{
	if (!journal_append(entry))
		exit(STATUS_REFUSED);
	json_object_put(entry);
}

static const char *this_boot(void)
{
	static char id[64];

	return sysfs_read("/proc/sys/kernel/random/boot_id", id, sizeof(id)) ? id : "";
}

/* The lab boots again if its guest goes down while this file exists. */
static void ask_for_reboots(bool wanted)
{
	const char *marker = getenv("RDMAFAULT_REBOOT");

	if (marker && wanted)
		close(open(marker, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	else if (marker)
		unlink(marker);
}

static noreturn void give_up_the_machine(void)
{
	if (getenv("RDMAFAULT_REBOOT"))
		reboot(RB_AUTOBOOT);
	die(STATUS_UNMET, "a process is stuck in the kernel; reboot, and give the same command to go on");
}

/* The run that had begun ends here, and not by a crash. @logged may be NULL. */
static void record_interruption(struct walk *walk, bool cleaned, const char *logged)
{
	json_object *entry = new_entry("interrupted", checked(json_object_new_boolean(true)));

	json_add_bool(entry, "cleaned", cleaned);
	json_add_string(entry, "warning", logged);
	journal_append(entry);
	json_object_put(entry);
	walk->is_resumable = walk->plan || !cleaned;
}

/* The sweep ends early: on a signal, or on an error of its own, such as a deleted rule. */
static void leave(int status, void *context)
{
	struct walk *walk = context;

	if (!walk->sweep)
		return;
	if (walk->in_trial) {
		walk->in_trial = false;
		record_interruption(walk, trial_clean_up(walk->sweep), NULL);
	}
	ask_for_reboots(false);
	if (!walk->is_resumable)
		journal_remove();
}

static void leave_if_interrupted(struct walk *walk)
{
	if (!sweep_signal)
		return;
	leave(0, walk);
	warning("interrupted; give the same command to go on");
	die_of_signal(sweep_signal);
}

/* @position is the rule to blame for a crash, or NULL for the counting run. */
static void run_recorded(struct walk *walk, const char *position, char *const *rules, size_t count,
			 struct trial *trial)
{
	json_object *entry = checked(json_object_new_object());

	leave_if_interrupted(walk);
	json_add_string(entry, "begin", position);
	json_add_string(entry, "boot", this_boot());
	record(entry);
	ask_for_reboots(position);
	walk->in_trial = true;
	trial_run(walk->sweep, rules, count, position && walk->sweep->allow_fail, trial);
	walk->in_trial = false;
	if (sweep_signal) {
		record_interruption(walk, trial->cleaned, position ? trial->warning : NULL);
		leave_if_interrupted(walk);
	}
}

static noreturn void die_of_bad_baseline(const struct trial *trial)
{
	json_object *problem = json_object_array_get_idx(trial->problems, 0);

	die(STATUS_REFUSED, "with no fault at all, the workload has a problem: %s: %s\n%s",
	    string_member(problem, "kind"), string_member(problem, "detail"), trial->output);
}

static json_object *count_positions(struct walk *walk)
{
	const struct sweep *sweep = walk->sweep;
	json_object *plan = checked(json_object_new_object());
	json_object *rules = json_add_array(plan, "rules");
	char **counting = checked(calloc(sweep->rule_count, sizeof(*counting)));
	struct trial trial;
	u64 total = 0;
	size_t i;

	for (i = 0; i < sweep->rule_count; i++) {
		char *text = format_string("%s%s nth " NEVER_REACHED, sweep->rules[i],
					   sweep->fail_nth ? " alloc 1" : "");

		counting[i] = aimed_rule(text);
		free(text);
	}
	run_recorded(walk, NULL, counting, sweep->rule_count, &trial);
	if (json_object_array_length(trial.problems))
		die_of_bad_baseline(&trial);

	for (i = 0; i < sweep->rule_count; i++) {
		json_object *rule = json_append_object(rules);

		if (!trial.matched[i])
			warning("warning: '%s' matches nothing in this workload", sweep->rules[i]);
		json_add_string(rule, "rule", sweep->rules[i]);
		json_add_number(rule, "positions", trial.matched[i]);
		total += trial.matched[i];
		free(counting[i]);
	}
	free(counting);
	trial_free(&trial);

	json_add_number(plan, "positions", total);
	json_add_number(plan, "sampled", min(total, sweep->max ?: total));
	json_add_number(plan, "seed", sweep->seed);
	return plan;
}

static json_object *make_result(const char *rule, json_object *problems, bool fired)
{
	json_object *result = checked(json_object_new_object());

	json_add_string(result, "rule", rule);
	json_add_string(result, "outcome", json_object_array_length(problems) ? "finding" :
			fired ? "passed" : "unreached");
	json_add_bool(result, "fired", fired);
	json_object_object_add(result, "problems", json_object_get(problems));
	return result;
}

static json_object *result_of_crash(const char *rule)
{
	json_object *problems = checked(json_object_new_array()), *result;

	warning("the machine went down under: %s", rule);
	add_problem(problems, "crash", "the machine went down");
	result = make_result(rule, problems, true);
	json_object_put(problems);
	return result;
}

static json_object *result_of_trial(struct walk *walk, const char *rule, bool *wedged)
{
	char *aimed = aimed_rule(rule);
	json_object *result;
	struct trial trial;

	run_recorded(walk, rule, &aimed, 1, &trial);
	/* Many warnings come once in a boot, and so not again when the position is repeated. */
	if (walk->warning && !trial.warning)
		add_problem(trial.problems, "warning", walk->warning);
	result = make_result(rule, trial.problems, trial.fired);
	json_add_number(result, "matched", trial.matched[0]);
	json_add_known(result, "status", trial.status >= 0, trial.status);
	if (json_object_array_length(trial.problems))
		json_add_string(result, "output", trial.output);
	*wedged = trial.wedged;
	trial_free(&trial);
	free(aimed);
	return result;
}

static void show_progress(const struct walk *walk, json_object *result)
{
	bool terminal = isatty(STDERR_FILENO);
	bool finding = member_is(result, "outcome", "finding");

	fprintf(stderr, "%s[%llu/%llu] %-9s %s%s", terminal ? "\r\033[K" : "", walk->visited,
		number_member(walk->plan, "sampled"), string_member(result, "outcome"),
		string_member(result, "rule"), terminal && !finding ? "" : "\n");
	fflush(stderr);
}

/* Runs the workload under @rule, unless the journal has its result. Takes over @rule. */
static json_object *visit(struct walk *walk, char *rule)
{
	json_object *result = json_object_array_get_idx(walk->results, walk->done++);
	bool wedged = false;

	if (!result) {
		json_object *entry;

		result = walk->crashed ? result_of_crash(rule) :
					 result_of_trial(walk, rule, &wedged);
		walk->crashed = NULL;
		walk->warning = NULL;
		json_object_array_add(walk->results, result);
		entry = new_entry("result", json_object_get(result));
		json_add_bool(entry, "cleaned", !wedged);
		record(entry);
		show_progress(walk, result);
	}
	if (wedged)
		give_up_the_machine();
	free(rule);
	return result;
}

/* With --fail-nth, each allocation of the call in turn, until there is none left to fail. */
static void visit_position(struct walk *walk, const char *rule, u64 nth)
{
	json_object *result;
	u32 allocation = 0;

	walk->visited++;
	if (!walk->sweep->fail_nth) {
		visit(walk, format_string("%s nth %llu", rule, nth));
		return;
	}
	do {
		allocation++;
		result = visit(walk, format_string("%s alloc %u nth %llu", rule, allocation, nth));
	} while (json_object_get_boolean(member(result, "fired")));
	/* That run only showed where the allocations end. */
	if (number_member(result, "matched") >= nth && member_is(result, "outcome", "unreached"))
		json_add_string(result, "outcome", "passed");
}

/* Selection sampling: each position is equally likely, and they come in order. */
static void visit_sample(struct walk *walk)
{
	u64 left = number_member(walk->plan, "positions"), nth;
	u64 sampled = number_member(walk->plan, "sampled");
	struct rf_trigger_state state = {};
	struct rf_triggers dice = {};
	json_object *rule;
	size_t i;

	rf_trigger_default_seed(&dice, number_member(walk->plan, "seed"));
	for_each_element(rule, i, member(walk->plan, "rules")) {
		for (nth = 1; nth <= number_member(rule, "positions"); nth++, left--) {
			state.matches++;
			if (rf_scale(left, rf_trigger_random(&dice, &state, RF_DRAW_FIRE)) <
			    sampled - walk->visited)
				visit_position(walk, string_member(rule, "rule"), nth);
		}
	}
}

/* Takes up where the journal's @entries end, and undoes what its last run left behind. */
static void resume(struct walk *walk, json_object *entries)
{
	json_object *entry;
	bool cleaned = true;
	size_t i;

	for_each_element(entry, i, entries) {
		if (member(entry, "plan"))
			walk->plan = member(entry, "plan");
		if (member(entry, "result")) {
			json_object_array_add(walk->results,
					      json_object_get(member(entry, "result")));
			walk->warning = NULL;
		}
		walk->warning = string_member(entry, "warning") ?: walk->warning;
		/* If the machine has not booted since, then only the sweep was killed. */
		walk->crashed = member_is(entry, "boot", this_boot()) ? NULL :
				string_member(entry, "begin");
		cleaned = member(entry, "plan") ||
			  json_object_get_boolean(member(entry, "cleaned"));
	}
	json_object_get(walk->plan);
	walk->is_resumable = walk->plan;
	if (walk->plan)
		warning("going on from the journal, after %zu runs",
			json_object_array_length(walk->results));
	if (!cleaned)
		trial_clean_up(walk->sweep);
}

/* Return: the report. @entries are those of the open journal. */
json_object *sweep_walk(const struct sweep *sweep, json_object *entries)
{
	/* leave() sees it at exit, also after we return. */
	static struct walk walk;
	json_object *report;

	walk = (struct walk){ .sweep = sweep, .results = checked(json_object_new_array()) };
	steps_begin();
	resume(&walk, entries);
	on_exit(leave, &walk);
	if (!walk.plan) {
		walk.plan = count_positions(&walk);
		record(new_entry("plan", json_object_get(walk.plan)));
		walk.is_resumable = true;
	}

	visit_sample(&walk);
	ask_for_reboots(false);
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	report = report_build(walk.plan, walk.results);
	json_object_put(walk.plan);
	json_object_put(walk.results);
	walk = (struct walk){};
	return report;
}
