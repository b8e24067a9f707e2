// SPDX-License-Identifier: GPL-2.0
/*
 * A search sweeps a named workload. Each result has a "role". A "trial" tries a position. After any
 * problem the machine is rebooted, because lockdep, KASAN and WARN_ONCE() report only once, and a
 * leak would be found again. Each boot begins with a "control", which has no fault. If the problem
 * is a new one, a "replay" of its position follows.
 */
#include "search.h"

/* After the budget, findings that are not yet confirmed get this long. */
#define GRACE_NS (180 * NSEC_PER_SEC)
#define CONTROLS_MAX 3
/* A scan takes as long as several runs. Before a reboot, fewer runs are left for another boot. */
#define RUNS_WORTH_A_SCAN 8
/* Between two checkpoints, trials run for this many times as long as a checkpoint takes. */
#define CHECKPOINT_RATIO 8
#define FIRST_CHECKPOINT_NS (120 * NSEC_PER_SEC)

struct search {
	struct progress *progress;
	struct queue queue;
	struct findings findings;
	u32 failed_controls;	/* in a row */

	/* The rest is about this boot. */
	size_t first_unscanned;
	u64 last_trial_end;
	u64 next_checkpoint;
	const char *only_replayed;	/* No other position has had a fault, unless it is NULL. */
	bool had_control;
	bool had_fault;
	bool needs_reboot;
	bool stuck;
};

/* The kernel's own complaints do not spoil a control. Later runs ignore them. */
static bool control_has_failed(json_object *result)
{
	return first_failure(member(result, "problems"), true);
}

static void learn(struct search *search, json_object *result, bool try_again)
{
	if (member_is(result, "role", "control")) {
		search->failed_controls++;
		if (!control_has_failed(result))
			search->failed_controls = 0;
		problems_learn(search->findings.without_fault, member(result, "problems"));
		return;
	}
	if (!member_is(result, "role", "replay"))
		queue_update(&search->queue, result, try_again);
	findings_update(&search->findings, result);
}

static void show(const struct search *search, json_object *result)
{
	u64 seconds = search->progress->spent_ns / NSEC_PER_SEC;

	progress_show(temp_format("%llu:%02llu %s", seconds / 60, seconds % 60,
				  string_member(result, "role") ?:
				  temp_format("%zu/%zu", search->queue.tried, search->queue.count)),
		      result);
	if (member(result, "title"))
		fprintf(stderr, "    %s\n", temp_text(printable(string_member(result, "title"))));
}

static void add_result(struct search *search, json_object *result, bool cleaned)
{
	progress_add_result(search->progress, result, cleaned);
	learn(search, result, false);
	show(search, result);
}

/* kmemleak says when each lost object was allocated, and so in which run. */
static void blame_lost_memory(struct search *search, json_object *leaks, json_object *result)
{
	json_object *jiffies = member(result, "unscanned");

	if (jiffies && !member(result, "title") && !member_is(result, "role", "replay")) {
		kmemleak_blame(leaks, number_member(jiffies, "first"),
			       number_member(jiffies, "last"), search->findings.without_fault,
			       member(result, "problems"));
		result_judge(result);
		if (member(result, "title")) {
			learn(search, result, false);
			show(search, result);
		}
	}
	json_object_object_del(result, "unscanned");
}

/*
 * This collects what is too slow to collect after each run, and what a crash would lose.
 * Return: false if nothing has run since the last time.
 */
static bool checkpoint(struct search *search)
{
	struct progress *progress = search->progress;
	size_t first = search->first_unscanned;
	u64 start = monotonic_ns();
	json_object *leaks;

	if (first == json_object_array_length(progress->results))
		return false;
	coverage_save(progress->sweep, false);
	leaks = kmemleak_scan(progress->sweep->modules, search->last_trial_end);
	elements_from(result, search->first_unscanned, progress->results)
		blame_lost_memory(search, leaks, result);
	json_object_put(leaks);
	progress_amend(progress, first);
	search->next_checkpoint = monotonic_ns() + CHECKPOINT_RATIO * (monotonic_ns() - start);
	return true;
}

/* This puts @run. */
static void try_run(struct search *search, json_object *run, struct trial *trial)
{
	struct progress *progress = search->progress;
	json_object *result, *jiffies;

	trial->rules = member(run, "rules");
	trial->known = search->findings.without_fault;
	progress_run(progress, run, trial);
	result = result_of_trial(run, trial);
	json_add_bool(result, "ran", true);
	if (trial->last_jiffy) {
		jiffies = json_add_object(result, "unscanned");
		json_add_number(jiffies, "first", trial->first_jiffy);
		json_add_number(jiffies, "last", trial->last_jiffy);
	}
	if (progress->sweep->depth > 1 && !member(run, "role") && trial->fired &&
	    json_object_array_length(trial->rules) == 1)
		json_object_object_add(result, "second_faults",
				       plan_second_faults(progress->plan, trial->sites));

	search->last_trial_end = monotonic_ns();
	search->needs_reboot = trial->is_first ? control_has_failed(result) :
			       member(result, "title") || trial->lost_device;
	search->had_control = !search->needs_reboot;
	search->stuck = trial->stuck;
	add_result(search, result, !trial->stuck);
	trial_free(trial);
	json_object_put(run);
}

static void run_control(struct search *search)
{
	json_object *run = checked(json_object_new_object());

	json_add_string(run, "rule", "no fault");
	json_add_string(run, "role", "control");
	try_run(search, run, &(struct trial){ .is_first = true });
}

static void replay(struct search *search, json_object *original)
{
	json_object *run = checked(json_object_new_object());
	static const char *const keys[] = { "rule", "rules", "site", "module" };

	array_for_all(key, keys)
		json_object_object_add(run, *key, json_object_get(member(original, *key)));
	json_add_string(run, "role", "replay");
	json_add_string(run, "replays", string_member(original, "title"));
	search->only_replayed = string_member(original, "rule");
	search->had_fault = true;
	try_run(search, run, &(struct trial){
		.is_patient = true,
		.scans_memory = member_is(result_main_problem(original), "kind", "kmemleak"),
	});
}

static json_object *next_position(const struct search *search)
{
	const struct sweep *sweep = search->progress->sweep;

	if (search->progress->spent_ns >= sweep->budget ||
	    (sweep->max && search->queue.tried >= sweep->max))
		return NULL;
	return queue_next(&search->queue);
}

static json_object *next_replay(const struct search *search)
{
	const struct finding *finding = findings_next_to_replay(&search->findings);

	return finding && search->progress->spent_ns < search->progress->sweep->budget + GRACE_NS ?
	       finding->result : NULL;
}

/* Outside the lab nothing can reboot the machine, so the search goes on as well as it can. */
static void reboot_machine(struct search *search)
{
	size_t runs = json_object_array_length(search->progress->results) - search->first_unscanned;

	if (runs >= RUNS_WORTH_A_SCAN)
		checkpoint(search);
	else
		coverage_save(search->progress->sweep, false);
	progress_reboot(search->progress, search->stuck);
	write_text("/sys/kernel/debug/clear_warn_once", "1");
	search->had_control = false;
	search->had_fault = false;
	search->needs_reboot = false;
}

/* Return: false when the search is over. */
static bool advance(struct search *search)
{
	json_object *original = next_replay(search), *run = next_position(search);

	if (search->failed_controls == CONTROLS_MAX) {
		warning("the workload no longer works without a fault, so the sweep stops here");
		return false;
	}
	if (!original && !run)
		return checkpoint(search);
	if (search->needs_reboot ||
	    (original && search->had_fault &&
	     !member_is(original, "rule", search->only_replayed ?: ""))) {
		reboot_machine(search);
	} else if (!search->had_control) {
		run_control(search);
	} else if (original) {
		replay(search, original);
	} else if (monotonic_ns() < search->next_checkpoint || !checkpoint(search)) {
		search->only_replayed = NULL;
		search->had_fault = true;
		try_run(search, json_object_get(run), &(struct trial){});
	}
	return true;
}

static json_object *make_report(struct search *search)
{
	static const char *const internal[] = { "ran", "second_faults", "role", "replays" };
	const struct progress *progress = search->progress;
	json_object *last = checked(json_object_new_object());
	json_object *results = checked(json_object_new_array()), *report;
	size_t unscanned = 0;

	/* A position that was tried twice is reported by its later result. */
	for_each_element(result, i, progress->results) {
		if (!member(result, "role"))
			json_object_object_add(last, string_member(result, "rule"), result);
		array_for_all(key, internal)
			json_object_object_del(result, *key);
	}
	json_object_object_foreach(last, rule, latest) {
		(void)rule;
		unscanned += member(latest, "unscanned") && !member(latest, "title");
		json_object_object_del(latest, "unscanned");
		if (member(latest, "title") &&
		    !findings_is_confirmed(&search->findings, string_member(latest, "title")))
			json_add_string(latest, "outcome", "unconfirmed");
		json_object_array_add(results, json_object_get(latest));
	}
	report = report_build(progress->plan, results,
			      findings_json(&search->findings, progress->sweep));
	json_add_number(report, "sampled", search->queue.tried);
	json_add_number(report, "planned", search->queue.count);
	json_add_number(report, "unscanned", unscanned);
	json_add_number(report, "duration_ns", progress->spent_ns);
	json_add_bool(report, "workload_broke", search->failed_controls == CONTROLS_MAX);
	return report;
}

json_object *search_run(struct progress *progress)
{
	struct search search = {
		.progress = progress,
		.findings.without_fault = member(progress->plan, "without_fault"),
		.next_checkpoint = monotonic_ns() + FIRST_CHECKPOINT_NS,
	};

	queue_init(&search.queue, progress->sweep, progress->plan);
	/* If a reboot came before kmemleak's scan, the position is tried again if time is left. */
	for_each_element(result, i, progress->results)
		learn(&search, result, member(result, "unscanned") && !member(result, "title"));
	if (progress->crashed)
		add_result(&search, result_of_crash(progress), true);
	search.first_unscanned = json_object_array_length(progress->results);

	while (advance(&search))
		;
	return make_report(&search);
}
