// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <sys/utsname.h>

#include "backend/control.h"
#include "report.h"
#include "run.h"

struct arguments {
	struct scenario_run run;
	struct outfile report;
	struct outfile junit;
	const char *hosts;
	const char *start_at;
	char *selectors;
	char *own_processes;
	bool has_seed;
	bool dry_run;
	/* The arguments that are not options, up to "--". */
	char **operands;
	int operand_count;
};

static const struct option options[] = {
	{ "set", required_argument, NULL, 'p' },
	{ "seed", required_argument, NULL, 's' },
	{ "host", required_argument, NULL, 'n' },
	{ "start-at", required_argument, NULL, 't' },
	{ "report", required_argument, NULL, 'r' },
	{ "junit", required_argument, NULL, 'u' },
	{ "hosts", required_argument, NULL, 'm' },
	{ "dry-run", no_argument, NULL, 'd' },
	{ "no-faults", no_argument, NULL, 'o' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

static void add_setting(struct scenario_inputs *inputs, char *setting)
{
	const char *value = strchr(setting, '=');

	if (!value || !value[1])
		die_usage("--set takes NAME=VALUE, not '%s'", setting);
	/* Either would hide the rest of the line that it is put in. */
	if (strpbrk(value, "#\r\n") || strlen(value) >= RF_LINE_MAX)
		die_usage("--set: a value is one line of at most %d bytes, with no '#'",
			  RF_LINE_MAX - 2);
	inputs->settings = grown(inputs->settings, inputs->setting_count, sizeof(setting));
	inputs->settings[inputs->setting_count++] = setting;
}

static void take_option(struct arguments *args, int option)
{
	struct scenario_run *run = &args->run;

	switch (option) {
	case 'p':
		add_setting(&run->inputs, optarg);
		break;
	case 's':
		run->seed = parse_count_argument("--seed", optarg, 0);
		args->has_seed = true;
		break;
	case 'n':
		run->host = optarg;
		break;
	case 't':
		args->start_at = optarg;
		break;
	case 'm':
		args->hosts = optarg;
		break;
	case 'd':
		args->dry_run = true;
		break;
	case 'o':
		run->no_faults = true;
		break;
	}
}

/*
 * This pass over the arguments ignores mistakes, so that no earlier run's report outlasts
 * one. Of the arguments that are not options, the first @inputs_max name files to read.
 */
static void claim_reports(struct arguments *args, int argc, char **argv,
			  const struct outfile_kind *kind, size_t inputs_max)
{
	char **inputs = checked(calloc(argc, sizeof(*inputs)));
	int end = end_of_options(argc, argv), status = 0, option;
	struct outfile report = { kind }, junit = { &junit_kind };
	bool writes = true;
	size_t count = 0;

	while ((option = getopt_long(end, argv, "-:jh", options, NULL)) != -1)
		if (option == 'r')
			report.name = optarg;
		else if (option == 'u')
			junit.name = optarg;
		else if (option == 'h' || (option == 'd' && kind == &run_report_kind))
			writes = false;
		else if (option == 1 && count < inputs_max)
			inputs[count++] = optarg;
	optind = 0;
	if (writes) {
		args->report = report;
		args->junit = junit;
		status = outfiles_try_claim(OUTFILES(&args->report, &args->junit), inputs, count);
	}
	free(inputs);
	/* With no scenario, an option has probably taken it for its value. The caller says so. */
	if (status && (count || kind != &run_report_kind))
		exit(status);
}

/* Return: whether both were written. One is still written if the other cannot be. */
static bool write_reports(struct arguments *args, json_object *report)
{
	bool written = outfile_write(&args->report, json_write_line, report);

	outfile_close(&args->report);
	written &= outfile_write(&args->junit, junit_print, report);
	outfile_close(&args->junit);
	return written;
}

/* Options may stand anywhere before "--". @allowed has the letters of this subcommand's. */
static void parse_arguments(struct arguments *args, int argc, char **argv, const char *allowed)
{
	int end = end_of_options(argc, argv), option, index;

	if (end < argc)
		args->run.command = argv + end + 1;
	while ((option = getopt_long(end, argv, ":jh", options, &index)) != -1)
		if (option == 'j')
			json_output = true;
		else if (option == 'h')
			show_help();
		else if (option == ':' || option == '?')
			die_bad_option(option, argv);
		else if (!strchr(allowed, option))
			die_usage("--%s is not an option of '%s'", options[index].name, argv[0]);
		else
			take_option(args, option);
	args->operands = argv + optind;
	args->operand_count = end - optind;
	if (args->run.command && !strchr(allowed, '-'))
		die_usage("'%s' runs no command", argv[0]);
	if (args->run.command && !*args->run.command)
		die_usage("there is no command after --");
}

static void require_scenario(const struct arguments *args)
{
	if (!args->operand_count)
		die_usage("name a scenario: a file, or one that 'scenario list' shows");
}

/* NAME-OR-FILE [SELECTOR...] */
static void load_scenario(struct arguments *args)
{
	struct scenario_run *run = &args->run;
	struct rf_selection selection;
	struct rf_error error;

	require_scenario(args);
	args->selectors = join_words(args->operand_count - 1, args->operands + 1);
	if (!rf_filter_parse(&selection, args->selectors, strlen(args->selectors), &error))
		die_at(STATUS_USAGE, args->selectors, &error);
	if (strchr(args->selectors, '#'))
		die_usage("selectors take no comment; write a '#' in a name as \\x23");
	if (run->command)
		args->own_processes = own_processes();
	run->inputs.selectors = args->selectors;
	run->inputs.command = args->own_processes;
	run->source = source_load(*args->operands);
	run->scenario = source_parse(&run->source, &run->inputs);
}

static void args_free(struct arguments *args)
{
	struct scenario_run *run = &args->run;
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++)
		free(run->rules[i].record.text);
	recovery_free(&run->recovery);
	stats_free(&run->stats);
	source_free(&run->source);
	free(run->scenario);
	free(run->inputs.settings);
	free(args->selectors);
	free(args->own_processes);
}

static int scenario_list(int argc, char **argv)
{
	struct arguments args = {};

	parse_arguments(&args, argc, argv, "");
	expect_no_arguments(args.operand_count + 1, args.operands - 1);
	catalogue_list();
	return 0;
}

static int scenario_show(int argc, char **argv)
{
	struct arguments args = {};

	parse_arguments(&args, argc, argv, "");
	if (!args.operand_count)
		die_usage("'show' needs one of the names that 'scenario list' shows");
	expect_no_arguments(args.operand_count, args.operands);
	catalogue_show(*args.operands);
	return 0;
}

static int scenario_check(int argc, char **argv)
{
	struct arguments args = {};

	parse_arguments(&args, argc, argv, "p-");
	load_scenario(&args);
	scenario_describe(&args.run);
	args_free(&args);
	return 0;
}

static int run_and_report(struct arguments *args)
{
	json_object *report = report_unfinished(&args->run);
	bool passed, written;

	/* First, so that a run that is killed leaves word of it. A stream gets only one report. */
	if ((args->report.path && !outfile_write(&args->report, json_write_line, report)) ||
	    (args->junit.path && !outfile_write(&args->junit, junit_print, report)))
		exit(STATUS_REFUSED);
	json_object_put(report);

	scenario_execute(&args->run);

	report = report_finished(&args->run);
	written = write_reports(args, report);
	if (json_output)
		json_write_line(report, stdout);
	else
		report_print(report, stderr);
	warn_of_limits();
	passed = member_is(report, "verdict", "passed");
	json_object_put(report);
	return !written ? STATUS_REFUSED : passed ? 0 : STATUS_UNMET;
}

static int scenario_run(int argc, char **argv)
{
	struct utsname names = {};
	struct arguments args = { .run = { .status = -1, .inputs.needs_targets = true } };
	struct scenario_run *run = &args.run;
	int status;

	uname(&names);
	run->host = names.nodename;
	claim_reports(&args, argc, argv, &run_report_kind, 1);
	parse_arguments(&args, argc, argv, "psntrudo-");
	if (args.start_at)
		run->start_at = parse_start_time(args.start_at);
	load_scenario(&args);
	if (!args.has_seed)
		run->seed = run->scenario->has_seed ? run->scenario->seed : arc4random();
	run_rules_seed(run);
	status = args.dry_run ? scenario_dry_run(run) : run_and_report(&args);
	args_free(&args);
	return status;
}

static int scenario_report(int argc, char **argv)
{
	struct arguments args = { .hosts = "" };
	json_object *merged;
	bool passed, written;

	claim_reports(&args, argc, argv, &merged_report_kind, SIZE_MAX);
	parse_arguments(&args, argc, argv, "rum");
	if (!args.operand_count && !*args.hosts)
		die_usage("'report' needs the files that 'scenario run --report' wrote");
	merged = reports_merge(args.operands, args.operand_count, args.hosts);
	written = write_reports(&args, merged);
	(json_output ? json_write_line : merged_print)(merged, stdout);
	passed = member_is(merged, "verdict", "passed");
	json_object_put(merged);
	return !written ? STATUS_REFUSED : passed ? 0 : STATUS_UNMET;
}

static int run(int argc, char **argv)
{
	static const struct command subcommands[] = {
		{ "list", scenario_list }, { "show", scenario_show }, { "check", scenario_check },
		{ "run", scenario_run }, { "report", scenario_report }, {}
	};

	for (; argc > 1 && (!strcmp(argv[1], "-j") || !strcmp(argv[1], "--json")); argc--) {
		json_output = true;
		argv[1] = argv[0];
		argv++;
	}
	if (argc > 1 && (!strcmp(argv[1], "-h") || !strcmp(argv[1], "--help") ||
			 !strcmp(argv[1], "help")))
		show_help();
	return run_subcommand(subcommands, argc, argv);
}

const struct command command_scenario = {
	.name = "scenario",
	.run = run,
	.wraps_program = true,
	.summary = "play a timeline of faults, from a file or the catalogue, and judge the result",
	.help =
"Usage: rdmafault [-j] scenario list | show NAME\n"
"       rdmafault [-j] scenario check NAME-OR-FILE [--set NAME=VALUE]... [SELECTOR...]\n"
"       rdmafault [-j] scenario run NAME-OR-FILE [OPTION...] [SELECTOR...] [-- COMMAND...]\n"
"       rdmafault [-j] scenario report [--hosts A,B] [--report FILE] [--junit FILE] FILE...\n"
"\n"
"'list' names the known failures that are built in, and 'show' prints one as a file\n"
"to start from. 'check' needs no module. 'run' arms all the rules or none; they end\n"
"at the scenario's duration, with the command, or with rdmafault, even if it is\n"
"killed. The selectors are added to every rule, and a rule that still names no\n"
"target is aimed at the command's own processes. 'report' merges runs' reports.\n"
"\n"
"  --set NAME=VALUE   a parameter, in place of its default\n"
"  --dry-run          list the QPs that it would hit now, and those out of reach;\n"
"                     with no command, exit 3 if a rule would hit nothing\n"
"  --no-faults        run and judge with the faults switched off, as a control\n"
"  --start-at TIME    14:30:00, 2027-01-31T14:30:00Z or @SECONDS since the epoch\n"
"  --seed N           in place of the file's, or of a random one\n"
"  --host NAME        for the report and the rules' seeds; default: the host name\n"
"  --report FILE      write the report as JSON; -j prints it as the last line\n"
"  --junit FILE       write it as JUnit XML\n"
"  --hosts A,B        fail the merged report unless each of these has one\n"
"\n"
"A scenario file:\n"
"  scenario 1\n"
"  param loss 1%\n"
"  start on traffic\n"
"  duration 30s\n"
"  at 5s add lossy: drop prob $loss\n"
"  at 20s remove lossy\n"
"  expect retransmits.sequence >= 1\n"
"  expect recovery within 2s\n"
"  expect stall < 3s\n"
"  expect throughput >= 50%\n"
"  expect status = 0\n"
"\n"
"Exit status: 0; 1 for a wrong call or file; 2 when the system refuses; 3 if an\n"
"expectation failed, no rule fired, or the run ended before its last rule began.\n"
"\n"
"Examples:\n"
"  rdmafault scenario run flapping-link -- ib_write_bw -D 20 192.0.2.2\n"
"  rdmafault scenario run lossy.scenario --set loss=5% comm my-server --junit out.xml\n",
};
