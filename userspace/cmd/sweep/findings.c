// SPDX-License-Identifier: GPL-2.0
/* This file merges a search's results by their cause, and keeps track of their confirmation. */
#include "search.h"

/* A race may not show in every run, so a position is replayed several times. */
#define REPLAYS_MAX 3
/* If the replays of this many positions do not show a problem again, it stays unconfirmed. */
#define POSITIONS_MAX 2

static struct finding *find(const struct findings *findings, const char *title)
{
	array_for_each(finding, findings->list, findings->count)
		if (member_is(finding->result, "title", title ?: ""))
			return finding;
	return NULL;
}

static void add(struct findings *findings, json_object *result)
{
	struct finding *finding = find(findings, string_member(result, "title"));

	if (!finding) {
		finding = array_append(findings->list, findings->count);
		*finding = (struct finding){ result, checked(json_object_new_object()) };
	}
	if (member(finding->rules, string_member(result, "rule")))
		return;
	json_add_bool(finding->rules, string_member(result, "rule"), true);
	if (finding->confirmed || finding->replays_left || finding->positions == POSITIONS_MAX)
		return;
	finding->result = result;
	finding->positions++;
	finding->replays_left = REPLAYS_MAX;
}

static bool has_kernel_report(json_object *result)
{
	json_object *problem = result_main_problem(result);

	return problem_is_kernel_report(problem) && member(problem, "evidence");
}

/*
 * A replay waits longer, so it may see a later stage of the same bug as well. And memory that one
 * bug corrupts makes the kernel report a different place each time.
 */
static bool reproduces(json_object *replay, json_object *original)
{
	if (!is_true(replay, "fired"))
		return false;
	for_each_element(again, i, member(replay, "problems"))
		for_each_element(problem, n, member(original, "problems"))
			if (member_is(again, "title", string_member(problem, "title")))
				return true;
	return has_kernel_report(replay) && has_kernel_report(original);
}

/* This takes in a trial or a replay, which must outlive @findings. */
void findings_update(struct findings *findings, json_object *result)
{
	struct finding *replayed = find(findings, string_member(result, "replays"));

	if (replayed && replayed->confirmed)
		return;
	if (replayed && replayed->replays_left) {
		replayed->replays_left--;
		if (reproduces(result, replayed->result)) {
			replayed->confirmed = true;
			if (has_kernel_report(result) && !has_kernel_report(replayed->result))
				replayed->clearer = result;
			replayed->is_race = replayed->replays_left < REPLAYS_MAX - 1;
			replayed->replays_left = 0;
			return;
		}
	}
	if (member(result, "title"))
		add(findings, result);
}

static bool needs_no_fault(const struct findings *findings, const struct finding *finding)
{
	return member(findings->without_fault, string_member(finding->result, "title"));
}

/* Return: a finding that waits for a replay, or NULL. It moves at the next findings_update(). */
struct finding *findings_next_to_replay(const struct findings *findings)
{
	array_for_each(finding, findings->list, findings->count)
		if (finding->replays_left && !needs_no_fault(findings, finding))
			return finding;
	return NULL;
}

bool findings_is_confirmed(const struct findings *findings, const char *title)
{
	const struct finding *finding = find(findings, title);

	return finding && finding->confirmed && !needs_no_fault(findings, finding);
}

/* Return: an array with an object for each finding. */
json_object *findings_json(const struct findings *findings, const struct sweep *sweep)
{
	json_object *array = checked(json_object_new_array());

	array_for_each(finding, findings->list, findings->count) {
		json_object *object = finding_of_result(finding->clearer ?: finding->result), *also;
		bool confirmed = findings_is_confirmed(findings,
						       string_member(finding->result, "title"));

		json_object_array_add(array, object);
		json_add_bool(object, "confirmed", confirmed);
		if (!confirmed)
			json_add_string(object, "why_not",
					needs_no_fault(findings, finding) ?
						"it also happens without a fault" :
					finding->replays_left ?
						"the time was up before its replay" :
						"it did not happen again in its replays");
		json_add_string(object, "replay",
				temp_text(replay_command(sweep, finding->result,
							 finding->is_race || !confirmed ? 10 : 1)));
		also = json_add_array(object, "also");
		json_object_object_foreach(finding->rules, rule, unused)
			if (unused && !member_is(finding->result, "rule", rule))
				json_append_string(also, rule);
	}
	return array;
}
