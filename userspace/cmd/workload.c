// SPDX-License-Identifier: GPL-2.0
#include <glob.h>

#include "backend/backend.h"
#include "sweep/sweep.h"
#include "util/options.h"

static struct sweep config;
static u64 repeats = 1;

static void add_rule(const struct cli_option *option, char *rule)
{
	*array_append(config.rules, config.rule_count) = join_words(1, &rule);
}

static const struct cli_option options[] = {
	{ "rule", 'r', "RULE", "inject this fault; may be repeated", .parse = add_rule,
	  .only = WORDS("run") },
	{ "repeat", 0, "N", "run up to N times, until there is a problem; for races",
	  .number = &repeats, .min = 1, .only = WORDS("run") },
	{ "timeout", 0, "TIME", "the time limit for each phase (default: the workload's own)",
	  .time = &config.timeout, .only = WORDS("run") },
	{}
};

static void visit_names(void (*visit)(const char *name, void *context), void *context)
{
	glob_t files = {};

	glob(temp_format("%s/*.workload", temp_text(workload_directory())), 0, NULL, &files);
	array_for_each(path, files.gl_pathv, files.gl_pathc) {
		*strrchr(*path, '.') = '\0';
		visit(basename(*path), context);
	}
	globfree(&files);
}

static void print_name(const char *name, void *context)
{
	puts(name);
}

static void complete_name(int count, char **words)
{
	visit_names(print_name, NULL);
}

static void describe(const char *name, void *list)
{
	json_object *object = json_append_object(list), *modules;
	struct workload workload;

	workload_open(&workload, name);
	json_add_string(object, "name", name);
	json_add_string(object, "summary", workload.summary);
	json_add_string(object, "file", workload.file);
	modules = json_add_array(object, "modules");
	json_object_object_foreach(workload.modules, module, value)
		if (value)
			json_append_string(modules, module);
}

static int workload_list(int argc, char **argv)
{
	json_object *list = checked(json_object_new_array());

	expect_no_arguments(argc, argv);
	visit_names(describe, list);
	if (json_output)
		json_print_array(list);
	else
		table_print_members(stdout, list, WORDS("NAME", "SUMMARY"),
				    WORDS("name", "summary"));
	return 0;
}

static const char *only_name(int argc, char **argv)
{
	struct arguments arguments = options_parse(argc, argv);

	if (!arguments.count)
		die_usage("name a workload; 'rdmafault workload list' lists them");
	expect_no_arguments(arguments.count, arguments.words);
	return *arguments.words;
}

static int workload_show(int argc, char **argv)
{
	json_object *list = checked(json_object_new_array()), *workload;
	char *text;

	describe(only_name(argc, argv), list);
	workload = json_object_array_get_idx(list, 0);
	text = read_text(string_member(workload, "file"), 0);
	json_add_string(workload, "text", text);
	if (json_output)
		json_write_line(workload, stdout);
	else
		fputs(text, stdout);
	free(text);
	return 0;
}

static void run_or_end(struct trial *trial)
{
	trial_run(&config, trial);
	if (sweep_signal)
		die_by_signal(sweep_signal);
}

static json_object *run_once(json_object *run, json_object *known)
{
	struct trial trial = {
		member(run, "rules"), known, .is_patient = true, .scans_memory = true
	};
	json_object *result;

	run_or_end(&trial);
	result = result_of_trial(run, &trial);
	trial_free(&trial);
	return result;
}

/* As in a sweep, what happens without a fault must not be blamed on a rule. */
static void run_without_fault(json_object *known, bool is_first)
{
	struct trial trial = { .is_first = is_first };

	run_or_end(&trial);
	trial_require_clean(&trial, known);
	if (trial.kept_objects && config.rule_count)
		run_without_fault(known, false);
	trial_free(&trial);
}

static int workload_run(int argc, char **argv)
{
	json_object *run = checked(json_object_new_object()), *result;
	json_object *known = checked(json_object_new_object());
	json_object *rules = json_add_array(run, "rules"), *findings;
	struct workload workload;
	bool fired = false;

	workload_open(&workload, only_name(argc, argv));
	workload_use(&config, &workload);
	array_for_each(rule, config.rules, config.rule_count) {
		/* A mistake in a rule is reported before anything runs. */
		free(rule_with_target(*rule));
		json_append_string(rules, *rule);
	}
	json_add_string(run, "rule", config.rule_count ? config.rules[0] : "no fault");
	if (!config.rule_count)
		json_add_string(run, "role", "control");

	backend_check_access();
	steps_begin();
	workload_prepare(&workload);
	run_without_fault(known, true);
	json_object_object_foreach(known, title, problem)
		if (problem)
			warning("warning: even without a fault: %s", title);
	do {
		result = run_once(run, known);
		fired |= !member_is(result, "outcome", "unreached");
	} while (!member(result, "title") && --repeats);
	if (!fired)
		die(STATUS_REFUSED, "the workload ran, but a rule never fired");

	result = finding_of_result(result);
	findings = checked(json_object_new_array());
	json_object_array_add(findings, result);
	stack_add_source_lines(findings);
	if (json_output)
		json_write_line(result, stdout);
	else if (member(result, "title"))
		report_print_finding(result, "FINDING", stdout);
	else
		printf("%s: passed%s\n", workload.name,
		       number_member(result, "status") ? "; it saw an error, and recovered" : "");
	return member(result, "title") ? STATUS_UNMET : 0;
}

static const struct command subcommands[] = {
	{ "list", workload_list }, { "show", workload_show, .complete = complete_name },
	{ "run", workload_run, .complete = complete_name }, {}
};

const struct command command_workload = {
	.name = "workload",
	.subcommands = subcommands,
	.options = options,
	.returns_its_status = true,
	.summary = "list, show and run the workloads that a sweep can test",
	.help =
"Usage: rdmafault [-j] workload list | show NAME | run NAME [OPTION...]\n"
"\n"
"A workload sets up both ends of a ULP, connects them, verifies I/O, reconnects and\n"
"disconnects. NAME is a workload from the list, or your own file or directory.\n"
"\n"
"'run' runs the workload first with no fault, and then with the rules. It looks for\n"
"the same problems as 'sweep', so it replays a finding. A workload changes the\n"
"machine's configuration and its faults can crash the kernel, so use the lab.\n",
	.help_end =
"Exit status: 0 if the run passed, 3 if there was a problem, and 125 if it could not\n"
"be tested, as 'git bisect run' expects. That includes a rule that never fired.\n"
"\n"
"Example:\n"
"  rdmafault lab -- rdmafault workload run nvme --rule 'owner nvme_rdma reject nth 2'\n",
};
