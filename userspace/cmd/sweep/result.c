// SPDX-License-Identifier: GPL-2.0
/*
 * A run says which faults a trial is to get: "rules" is an array, and "rule" is the same as one
 * line. A result is a run with what came of it.
 */
#include "sweep.h"

/* Of a result's problems, the earliest kind here is the likeliest to be the cause of the others. */
static const char *const kinds[] = {
	"crash", "warning", "data", "hang", "setup", "check", "cleanup", "leak", "kmemleak",
	"command",
};

json_object *run_new(const char *rule)
{
	json_object *run = checked(json_object_new_object());

	json_add_string(run, "rule", rule);
	json_append_string(json_add_array(run, "rules"), rule);
	return run;
}

/*
 * Problems with the same "title" are taken to have the same cause. The caller may set a better one,
 * and may add "evidence", which is an array of lines. Return: the problem, which @problems owns.
 */
json_object *add_problem(json_object *problems, const char *kind, const char *detail)
{
	json_object *problem = json_append_object(problems);

	json_add_string(problem, "kind", kind);
	json_add_string(problem, "detail", detail);
	json_add_string(problem, "title", detail);
	return problem;
}

/* This adds the problems of a run that had no fault to @known, under their titles. */
void problems_learn(json_object *known, json_object *problems)
{
	for_each_element(problem, i, problems)
		json_object_object_add(known, string_member(problem, "title"),
				       json_object_get(problem));
}

bool problem_is_kernel_report(json_object *problem)
{
	return member_is(problem, "kind", "crash") || member_is(problem, "kind", "warning");
}

/* A complaint is a warning or lost memory, after which the workload still works. */
json_object *first_failure(json_object *problems, bool skip_complaints)
{
	for_each_element(problem, i, problems)
		if (!skip_complaints || !(member_is(problem, "kind", "warning") ||
					  member_is(problem, "kind", "kmemleak")))
			return problem;
	return NULL;
}

/* Return: NULL if there is no problem. */
json_object *result_main_problem(json_object *result)
{
	array_for_all(kind, kinds)
		for_each_element(problem, i, member(result, "problems"))
			if (member_is(problem, "kind", *kind))
				return problem;
	return NULL;
}

/* Call this again after adding a problem. */
void result_judge(json_object *result)
{
	json_object *problem = result_main_problem(result);

	json_add_string(result, "outcome", problem ? "finding" :
			is_true(result, "fired") || member_is(result, "role", "control") ?
			"passed" : "unreached");
	if (problem)
		json_add_string(result, "title", string_member(problem, "title"));
}

/* The result takes ownership of @problems. */
static json_object *result_new(json_object *run, json_object *problems, bool fired)
{
	json_object *result = checked(json_object_new_object());

	json_add_members(result, run);
	json_add_bool(result, "fired", fired);
	json_object_object_add(result, "problems", problems);
	result_judge(result);
	return result;
}

json_object *result_of_trial(json_object *run, const struct trial *trial)
{
	json_object *result = result_new(run, json_object_get(trial->problems), trial->fired);

	json_add_number(result, "matched", trial->matched[0]);
	json_add_known(result, "status", trial->status >= 0, trial->status);
	json_add_number(result, "duration_ns", trial->duration_ns);
	if (json_object_array_length(trial->problems))
		json_add_string(result, "output", trial->output);
	for_each_element(site, i, trial->sites)
		if (number_member(site, "faults") && !member(result, "site")) {
			json_add_string(result, "site", string_member(site, "caller"));
			json_add_string(result, "module", string_member(site, "module"));
		}
	return result;
}

/* The kernel's last words are in the console's log, if there is one. */
json_object *result_of_crash(const struct progress *progress)
{
	json_object *problems = checked(json_object_new_array()), *begin = progress->crashed;
	json_object *lines = member(begin, "console") ?
			     console_lines(number_member(begin, "console")) :
			     checked(json_object_new_array());
	json_object *run = json_object_get(member(begin, "run")) ?:
			   run_new(string_member(begin, "begin"));
	json_object *known = member(progress->plan, "without_fault");
	json_object *modules = progress->sweep->modules, *result, *crash, *first;

	if (!progress->sweep->workload)
		warning("the machine crashed under the rule: %s", string_member(run, "rule"));
	crash = kernel_log_report(lines, "crash", modules, known, problems) ?:
		add_problem(problems, "crash", "the machine crashed or was reset");
	first = kernel_log_report(lines, "warning", modules, known, problems);
	if (member_is(first, "detail", string_member(crash, "detail")))
		json_object_array_del_idx(problems, 1, 1);
	result = result_new(run, problems, true);
	json_add_known(result, "duration_ns", member(begin, "time_ns"),
		       realtime_ns() - number_member(begin, "time_ns"));
	json_object_put(lines);
	json_object_put(run);
	return result;
}

/* Return: a copy of @result that has the evidence of all its problems, the main one's first. */
json_object *finding_of_result(json_object *result)
{
	json_object *finding = NULL, *main_problem, *evidence;

	json_object_deep_copy(result, &finding, NULL);
	main_problem = result_main_problem(checked(finding));
	evidence = json_object_get(member(main_problem, "evidence")) ?:
		   checked(json_object_new_array());
	json_object_object_add(finding, "evidence", evidence);
	for_each_element(problem, i, member(finding, "problems")) {
		if (problem != main_problem && member(problem, "evidence"))
			for_each_element(line, n, member(problem, "evidence"))
				json_object_array_add(evidence, json_object_get(line));
		json_object_object_del(problem, "evidence");
	}
	json_add_string(finding, "site", string_member(result, "site"));
	return finding;
}

/* Return: one line for a shell, which injects the faults of @result again. The caller frees it. */
char *replay_command(const struct sweep *sweep, json_object *result, u64 repeats)
{
	const char *lab = getenv("RDMAFAULT_LAB");
	char *line;
	size_t size;
	FILE *stream = checked(open_memstream(&line, &size));

	if (sweep->workload)
		fprintf(stream, "%s%srdmafault workload run %s", lab ?: "",
			lab ? " --strict -- " : "", shell_word(sweep->workload->name));
	else
		fputs("rdmafault run", stream);
	if (!member(result, "rules"))
		fprintf(stream, " --rule %s", shell_word(string_member(result, "rule")));
	else
		for_each_element(rule, i, member(result, "rules"))
			fprintf(stream, " --rule %s", shell_word(json_object_get_string(rule)));
	if (repeats > 1)
		fprintf(stream, " --repeat %llu", repeats);
	for (size_t i = 0; !sweep->workload && sweep->command.argv[i]; i++)
		fprintf(stream, " %s%s", i ? "" : "-- ", shell_word(sweep->command.argv[i]));
	fclose(stream);
	return line;
}
