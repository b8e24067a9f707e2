// SPDX-License-Identifier: GPL-2.0
#include <sys/utsname.h>

#include "util/options.h"
#include "util/random.h"
#include "report.h"
#include "run.h"

/* A process handles one scenario, so what this points to is not freed. */
static struct scenario_run run = { .status = -1 };

static struct {
	struct outfile report;
	struct outfile junit;
	const char *hosts;
	const char *start_at;
	bool has_seed;
	bool dry_run;
	bool cure;
} args = { .junit.kind = &junit_kind, .hosts = "" };

static void add_setting(const struct cli_option *option, char *setting)
{
	struct scenario_inputs *inputs = &run.inputs;
	const char *value = strchr(setting, '=');

	if (!value || !value[1])
		die_usage("--set takes NAME=VALUE, not '%s'", setting);
	/* A '#' or a newline would hide the rest of the line that uses the parameter. */
	if (strpbrk(value, "#\r\n") || strlen(value) >= RF_LINE_MAX)
		die_usage("--set: the value must be one line of at most %d bytes, with no '#'",
			  RF_LINE_MAX - 2);
	*array_append(inputs->settings, inputs->setting_count) = setting;
}

static void request_plane(const struct cli_option *option, char *name)
{
	if (!strcasecmp(name, "wire"))
		run.plane_request = PLANE_WIRE;
	else if (!strcasecmp(name, "verbs"))
		run.plane_request = PLANE_VERBS;
	else
		die_usage("--plane takes 'wire' or 'verbs', not '%s'", name);
}

static const struct cli_option options[] = {
	{ "set", 0, "NAME=VALUE", "override the default of one of the scenario's parameters",
	  .parse = add_setting, .only = WORDS("check", "run") },
	{ "plane", 0, "wire|verbs",
	  "refuse to run without the wire plane, or do without it even where it exists (default: use it where it exists)",
	  .parse = request_plane, .only = WORDS("check", "run") },
	{ "cure", 0, NULL, "use the rules and expectations below the line 'with cure'",
	  .flag = &args.cure, .only = WORDS("check", "run") },
	{ "dry-run", 0, NULL,
	  "inject nothing; list the QPs that each rule would hit now, and those that it cannot reach. Without a command, exit 3 if a rule would hit nothing",
	  .flag = &args.dry_run, .only = WORDS("run") },
	{ "no-faults", 0, NULL, "make a control run: check the expectations, but inject no faults",
	  .flag = &run.no_faults, .only = WORDS("run") },
	{ "start-at", 0, "TIME",
	  "start at this time: 14:30:00, 2027-01-31T14:30:00Z, or @SECONDS since the epoch",
	  .text = &args.start_at, .only = WORDS("run") },
	{ "seed", 0, "N", "seed the rules with N (default: the file's seed, or a random one)",
	  .flag = &args.has_seed, .number = &run.seed, .only = WORDS("run") },
	{ "host", 0, "NAME",
	  "use this name in the report and in the rules' seeds (default: the host name)",
	  .text = &run.host, .only = WORDS("run") },
	{ "report", 0, "FILE", "write the report as JSON; -j prints it as the last line of output",
	  .text = &args.report.name, .only = WORDS("run", "report") },
	{ "junit", 0, "FILE", "write the report as JUnit XML",
	  .text = &args.junit.name, .only = WORDS("run", "report") },
	{ "hosts", 0, "A,B", "fail the merged report unless each of these hosts has a report",
	  .text = &args.hosts, .only = WORDS("report") },
	{}
};

/*
 * The reports are claimed before the arguments are checked, so that an earlier run's report
 * cannot survive a mistake. Up to @inputs_max of the other arguments name files to read.
 */
static void claim_reports(int argc, char **argv, const struct outfile_kind *kind, size_t inputs_max)
{
	struct arguments rest = options_peek(argc, argv);
	bool is_run = kind == &run_report_kind;
	int status = 0;

	args.report.kind = kind;
	if (!rest.wants_help && !(is_run && args.dry_run))
		status = outfiles_try_claim(OUTFILES(&args.report, &args.junit), rest.words,
					    min((size_t)rest.count, inputs_max));
	free(rest.words);
	/* If 'run' has no scenario, an option probably took it. The caller reports that. */
	if (status && (rest.count || !is_run))
		exit(status);
}

/* Each file is written even if the other cannot be. Return: the exit status. */
static int write_reports(json_object *report)
{
	bool written = outfile_write(&args.report, json_write_line, report);

	outfile_close(&args.report);
	written &= outfile_write(&args.junit, junit_print, report);
	outfile_close(&args.junit);
	if (!written)
		return STATUS_REFUSED;
	return member_is(report, "verdict", "passed") ? 0 : STATUS_UNMET;
}

static struct arguments parse_without_command(int argc, char **argv)
{
	struct arguments rest = options_parse(argc, argv);

	if (rest.program)
		die_usage("'%s' does not run a command; remove the -- and what follows", argv[0]);
	return rest;
}

/* Return: the text after the seconds, or NULL. A time without a date means today. */
static const char *read_time_fields(const char *text, struct tm *fields)
{
	static const char *const forms[] = { "%FT%T", "%F %T", "%FT%R", "%F %R", "%T", "%R" };
	time_t now = time(NULL);
	const char *rest = NULL;
	size_t i;

	for (i = 0; !rest && i < ARRAY_SIZE(forms); i++) {
		localtime_r(&now, fields);
		fields->tm_sec = 0;
		fields->tm_isdst = -1;
		rest = strptime(text, forms[i], fields);
	}
	return rest;
}

static const char *read_fraction(const char *text, u64 *ns)
{
	u64 scale = NSEC_PER_SEC;

	*ns = 0;
	if (!text || *text != '.' || !isdigit((u8)text[1]))
		return text;
	for (text++; isdigit((u8)*text); text++)
		*ns += (*text - '0') * (scale /= 10);
	return text;
}

static bool read_time(const char *text, s64 *seconds, u64 *fraction)
{
	struct tm fields, zone = {};
	const char *rest;
	char *end;
	int day;

	if (*text == '@' && isdigit((u8)text[1])) {
		*seconds = strtoll(text + 1, &end, 10);
		return !*read_fraction(end, fraction);
	}
	rest = read_fraction(read_time_fields(text, &fields), fraction);
	if (!rest)
		return false;
	day = fields.tm_mday;
	if (*rest) {
		rest = strptime(rest, "%z", &zone);
		*seconds = timegm(&fields) - zone.tm_gmtoff;
	} else {
		*seconds = mktime(&fields);
	}
	/* An invalid date, such as 31 April, was moved into the next month, and is refused. */
	return rest && !*rest && fields.tm_mday == day;
}

static u64 parse_start_time(const char *text)
{
	u64 now = realtime_ns(), fraction;
	s64 seconds;

	if (!read_time(text, &seconds, &fraction))
		die_usage("--start-at: '%s' is not a time such as 14:30:00, 2027-01-31T14:30:00Z or @1801405800",
			  text);
	if (seconds > (s64)((now + SCENARIO_TIME_MAX) / NSEC_PER_SEC))
		die_usage("--start-at: '%s' is more than a week in the future", text);
	if (seconds < 0 || seconds * NSEC_PER_SEC + fraction < now)
		die(STATUS_USAGE, "--start-at: '%s' has passed; this host's clock says %s", text,
		    clock_text(now));
	return seconds * NSEC_PER_SEC + fraction;
}

static void use_cure(void)
{
	if (!run.scenario->section_lines[SECTION_CURE])
		die(STATUS_USAGE, "%s: --cure needs a section that begins with the line 'with cure', and this scenario has none",
		    run.source.origin);
	run.inputs.section = SECTION_CURE;
	free(run.scenario);
	run.scenario = source_parse(&run.source, &run.inputs);
}

/* The arguments are NAME-OR-FILE [SELECTOR...] [-- COMMAND...]. */
static void load_scenario(int argc, char **argv)
{
	struct arguments rest = options_parse(argc, argv);
	struct rf_selection selection;
	char *selectors;

	run.command = rest.program;
	if (run.command && !*run.command)
		die_usage("there is no command after --");
	if (args.start_at)
		run.start_at = parse_start_time(args.start_at);
	if (!rest.count)
		die_usage("name a scenario: give a file, or a name from 'rdmafault scenario list'");
	selectors = join_words(rest.count - 1, rest.words + 1);
	filter_parse(&selection, selectors);
	if (strchr(selectors, '#'))
		die_usage("selectors cannot contain a comment; write a '#' in a name as \\x23");
	run.inputs.selectors = selectors;
	run.inputs.command = run.command ? own_tree_selector() : NULL;
	run.source = catalogue_load_or_read(*rest.words);
	run.scenario = source_parse(&run.source, &run.inputs);
	/* A mistake in a section must not wait for the first run that uses it. */
	for_each_section(id)
		if (run.scenario->section_lines[id])
			free(source_parse_section(&run.source, id));
	if (args.cure)
		use_cure();
}

static int scenario_list(int argc, char **argv)
{
	struct arguments rest = parse_without_command(argc, argv);

	expect_no_arguments(rest.count + 1, rest.words - 1);
	catalogue_list();
	return 0;
}

static int scenario_show(int argc, char **argv)
{
	struct arguments rest = parse_without_command(argc, argv);

	if (!rest.count)
		die_usage("'show' needs a name from 'rdmafault scenario list'");
	expect_no_arguments(rest.count, rest.words);
	catalogue_show(*rest.words);
	return 0;
}

static int scenario_check(int argc, char **argv)
{
	load_scenario(argc, argv);
	if (run.plane_request == PLANE_VERBS)
		plane_use_verbs(&run);
	scenario_describe(&run);
	return 0;
}

static void die_if_refused(void)
{
	if (run.refusal)
		die(run.refusal_status, "%s", run.refusal);
}

static int run_and_report(void)
{
	json_object *report = report_unfinished(&run);
	int status;

	/* A killed run must leave a failing report behind. A stream gets only the final one. */
	if ((args.report.path && !outfile_write(&args.report, json_write_line, report)) ||
	    (args.junit.path && !outfile_write(&args.junit, junit_print, report)))
		exit(STATUS_REFUSED);
	json_object_put(report);

	die_if_refused();
	scenario_execute(&run);

	report = report_finished(&run);
	status = write_reports(report);
	if (json_output)
		json_write_line(report, stdout);
	else
		report_print(report, stderr);
	limits_warn();
	return status;
}

static int scenario_run(int argc, char **argv)
{
	static struct utsname names;

	uname(&names);
	run.host = names.nodename;
	run.inputs.needs_targets = true;
	claim_reports(argc, argv, &run_report_kind, 1);
	load_scenario(argc, argv);
	plane_choose(&run);
	if (!args.has_seed)
		run.seed = run.scenario->has_seed ? run.scenario->seed : random_u32();
	run_rules_seed(&run);
	if (!args.dry_run)
		return run_and_report();
	die_if_refused();
	return scenario_dry_run(&run);
}

static int scenario_report(int argc, char **argv)
{
	struct arguments rest;
	json_object *merged;
	int status;

	claim_reports(argc, argv, &merged_report_kind, SIZE_MAX);
	rest = parse_without_command(argc, argv);
	if (!rest.count && !*args.hosts)
		die_usage("'report' needs the files that 'scenario run --report' wrote");
	merged = reports_merge(rest.words, rest.count, args.hosts);
	status = write_reports(merged);
	(json_output ? json_write_line : merged_print)(merged, stdout);
	return status;
}

static const struct command subcommands[] = {
	{ "list", scenario_list },
	{ "show", scenario_show, .complete = catalogue_complete },
	{ "check", scenario_check, .complete = catalogue_complete },
	{ "run", scenario_run, .complete = catalogue_complete },
	{ "report", scenario_report },
	{}
};

const struct command command_scenario = {
	.name = "scenario",
	.subcommands = subcommands,
	.options = options,
	.program = PROGRAM_AFTER_DASHES,
	.summary = "run a timeline of faults from a file or the catalogue, and check the result",
	.help =
"Usage: rdmafault [-j] scenario list | show NAME\n"
"       rdmafault [-j] scenario check NAME-OR-FILE [OPTION...] [SELECTOR...]\n"
"       rdmafault [-j] scenario run NAME-OR-FILE [OPTION...] [SELECTOR...] [-- COMMAND...]\n"
"       rdmafault [-j] scenario report [--hosts A,B] [--report FILE] [--junit FILE] FILE...\n"
"\n"
"A scenario is a timeline of fault rules, and the results that you expect.\n"
"'list' shows the catalogue of known production failures, and what each needs.\n"
"'show' prints one of them as a file that you can edit.\n"
"'check' validates a scenario. It does not need the module.\n"
"'run' arms all the rules, or none if one is refused. The rules end when the\n"
"duration is over, when the command exits, or when rdmafault exits or is killed.\n"
"'report' merges the reports of several runs into one verdict.\n"
"\n"
"The selectors are added to every rule. A rule that still names no target\n"
"applies to the command's own processes.\n"
"\n"
"On a link with no wire plane, such as a hardware NIC, or without the module, the\n"
"rules and expectations below a line 'without wire' replace those above it, and act\n"
"at verbs. The report says which were used. A scenario that cannot act is refused.\n"
"With --cure, those below a line 'with cure' are used instead. They show that a remedy\n"
"works.\n",
	.help_end =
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
"  without wire\n"
"  at 5s add slow: delay 10ms prob $loss\n"
"  expect stall >= 5ms\n"
"  expect status = 0\n"
"\n"
"Exit status: 0 if the run passed; 1 for a wrong argument or an invalid file; 2 if\n"
"the system refused an operation; 3 if an expectation failed, no rule fired, or\n"
"the run ended before its last rule started.\n"
"\n"
"Examples:\n"
"  rdmafault scenario run flapping-link -- ib_write_bw -D 20 192.0.2.2\n"
"  rdmafault scenario run lossy.scenario --set loss=5% comm my-server --junit out.xml\n",
};
