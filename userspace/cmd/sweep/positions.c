// SPDX-License-Identifier: GPL-2.0
/* This file tries the positions of the user's rules in order, resuming where the journal ends. */
#include "sweep.h"

struct walk {
	struct progress *progress;
	size_t done;		/* This is the index of the next result. */
	u64 positions_tried;
};

static json_object *trial_result(struct progress *progress, const char *rule, bool *stuck)
{
	json_object *run = run_new(rule), *result;
	struct trial trial = { .rules = member(run, "rules") };

	progress_run(progress, run, &trial);
	result = result_of_trial(run, &trial);
	*stuck = trial.stuck;
	trial_free(&trial);
	json_object_put(run);
	return result;
}

/* This runs a trial under @rule, unless the journal already has its result, and frees @rule. */
static json_object *try_rule(struct walk *walk, char *rule)
{
	struct progress *progress = walk->progress;
	json_object *result = json_object_array_get_idx(progress->results, walk->done++);
	bool stuck = false;

	if (!result) {
		result = progress->crashed ? result_of_crash(progress) :
					     trial_result(progress, rule, &stuck);
		progress_add_result(progress, result, !stuck);
		progress_show(temp_format("%llu/%llu", walk->positions_tried,
					  number_member(progress->plan, "sampled")), result);
	}
	if (stuck)
		progress_reboot(progress, true);
	free(rule);
	return result;
}

/* With --fail-nth, this fails each allocation of the call in turn, until the rule does not fire. */
static void try_position(struct walk *walk, const char *rule, u64 nth)
{
	json_object *result;
	u32 allocation = 0;

	walk->positions_tried++;
	if (!walk->progress->sweep->fail_nth) {
		try_rule(walk, format_string("%s nth %llu", rule, nth));
		return;
	}
	do {
		allocation++;
		result = try_rule(walk,
				  format_string("%s alloc %u nth %llu", rule, allocation, nth));
	} while (is_true(result, "fired"));
	/* The last trial reached the call but had no allocation left to fail, which is a pass. */
	if (number_member(result, "matched") >= nth && member_is(result, "outcome", "unreached"))
		json_add_string(result, "outcome", "passed");
}

/* Selection sampling makes every position equally likely, and tries them in order. */
static void try_sample(struct walk *walk, json_object *plan)
{
	u64 left = number_member(plan, "positions"), nth;
	u64 sampled = number_member(plan, "sampled");
	struct rf_trigger_state draws = {};
	struct rf_triggers rng = {};

	rf_trigger_default_seed(&rng, number_member(plan, "seed"));
	for_each_element(rule, i, member(plan, "rules")) {
		for (nth = 1; nth <= number_member(rule, "positions"); nth++, left--) {
			draws.matches++;
			if (rf_scale(left, rf_trigger_random(&rng, &draws, RF_DRAW_FIRE)) <
			    sampled - walk->positions_tried)
				try_position(walk, string_member(rule, "rule"), nth);
		}
	}
}

json_object *positions_run(struct progress *progress)
{
	json_object *findings = checked(json_object_new_array());

	try_sample(&(struct walk){ progress }, progress->plan);
	for_each_element(result, i, progress->results) {
		json_object *finding;

		if (!member_is(result, "outcome", "finding"))
			continue;
		finding = finding_of_result(result);
		json_object_object_add(finding, "confirmed", NULL);
		json_add_string(finding, "replay",
				temp_text(replay_command(progress->sweep, result, 1)));
		json_object_array_add(findings, finding);
	}
	return report_build(progress->plan, progress->results, findings);
}
