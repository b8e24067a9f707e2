// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"
#include "util/options.h"
#include "util/random.h"
#include "sweep.h"

#define JOURNAL_FORMAT 1
#define DEFAULT_TIMEOUT_NS (120 * NSEC_PER_SEC)
#define DEFAULT_BUDGET_NS (25 * 60ULL * NSEC_PER_SEC)

static struct sweep config;
static struct workload workload;
static struct {
	const char *workload, *setup, *check, *cleanup;
} given;
static struct outfile journal_file = { &journal_kind };
static struct outfile tap_file = { &tap_kind };
static struct outfile report_file = { &sweep_report_kind };

static void add_rule(const struct cli_option *option, char *rule)
{
	*array_append(config.rules, config.rule_count) = rule;
}

static const struct cli_option options[] = {
	{ "rule", 'r', "RULE", "the fault to inject; may be repeated", .parse = add_rule },
	{ "timeout", 0, "TIME",
	  "the time limit for each step of a run (default: 2m, or the workload's own)",
	  .time = &config.timeout },
	{ "max", 0, "N", "try only N positions; with a command, they are a random sample",
	  .number = &config.max, .min = 1 },
	{ "seed", 0, "N", "the seed for the choice of positions",
	  .flag = &config.seed_given, .number = &config.seed },
	{ "journal", 0, "FILE",
	  "record progress here, so that the same command resumes after a crash or Ctrl-C; removed at the end (default: a file in the current directory, or in the lab's /out)",
	  .text = &journal_file.name },
	{ "tap", 0, "FILE", "write the results as TAP", .text = &tap_file.name },
	{ "report", 0, "FILE", "write the results as JSON, which -j prints",
	  .text = &report_file.name },

	{ "workload", 0, "NAME", "a name from 'rdmafault workload list', or your own file",
	  .text = &given.workload, .heading = "With a workload" },
	{ "budget", 0, "TIME", "try no new position after this time (default: 25m)",
	  .time = &config.budget },
	{ "depth", 0, "N", "with 2, also inject a second fault into the recovery from the first",
	  .number = &config.depth, .min = 1, .max = 2 },
	{ "coverage", 0, "DIR", "list the ULP's error paths here, and which of them were reached",
	  .text = &config.coverage },

	{ "setup", 0, "SCRIPT", "shell commands to run before each run, without the fault",
	  .text = &given.setup, .heading = "With a command" },
	{ "check", 0, "SCRIPT",
	  "shell commands to run after each run, without the fault, to test that everything still works",
	  .text = &given.check },
	{ "cleanup", 0, "SCRIPT",
	  "shell commands to run last in each run, without the fault, even if the sweep is interrupted",
	  .text = &given.cleanup },
	{ "allow-fail", 0, NULL, "do not report it if the command fails after the fault has fired",
	  .flag = &config.allow_fail },
	{ "fail-nth", 0, NULL,
	  "with 'fail VERB': call the driver, and fail each memory allocation inside it in turn; needs CONFIG_FAILSLAB",
	  .flag = &config.fail_nth },
	{}
};

/* The files are claimed first, so that an earlier sweep's report cannot survive a usage error. */
static void claim_files(int argc, char **argv)
{
	struct arguments rest = options_peek(argc, argv);

	free(rest.words);
	if (rest.wants_help)
		show_help();
	outfiles_claim(OUTFILES(&journal_file, &tap_file, &report_file), NULL, 0);
}

/*
 * The modules that the rule names are under test.
 * Return: the rule in canonical form, without a comment, so that triggers can be appended.
 */
static char *canonical_rule(const struct sweep *sweep, char *argument)
{
	char *line = join_words(1, &argument), canonical[RF_LINE_MAX];
	struct rf_text text = rf_text_in(canonical, sizeof(canonical));
	const struct rf_clause *owner;
	struct rf_error error;
	struct rf_rule rule;
	int i;

	rule_parse(&rule, line);
	for (i = 0; i < RF_TRIG_COUNT; i++)
		if (rule.triggers.given & RF_TRIGGERS_COUNTING & BIT(i) &&
		    !rf_fail(&error, rule.triggers.word[i],
			     "the sweep sets the trigger itself; remove this one, and use --max to try only a sample"))
			die_at(STATUS_USAGE, line, &error);
	if (sweep->fail_nth && (!rf_rule_action(&rule)->fails_call || rule.options_given ||
				BIT(rule.argument) & RF_POST_POINTS) &&
	    !rf_fail(&error, rule.action_word,
		     "--fail-nth needs a 'fail' rule for a control verb, with no options, such as: fail create_qp"))
		die_at(STATUS_USAGE, line, &error);

	/* Only jitter uses the seed, which is fixed so that a finding can be replayed. */
	if (rf_option_given(&rule, RF_OPT_JITTER))
		rf_trigger_default_seed(&rule.triggers, 1);
	rf_rule_print(&text, &rule);
	owner = rf_selection_find(&rule.selection, RF_SEL_OWNER, false);
	for (i = 0; owner && i < owner->count; i++)
		json_add_bool(sweep->modules,
			      rf_value_name(&rule.selection,
					    &rule.selection.values[owner->first + i]),
			      true);
	free(line);
	return checked(strdup(canonical));
}

static struct step script_step(const char *name, const char *script)
{
	return (struct step){ name, script ? step_argv("/bin/sh", "-c", script) : NULL };
}

static void use_command(char **command)
{
	if (config.budget || config.depth || config.coverage)
		die_usage("--budget, --depth and --coverage need a --workload");
	if (!config.rule_count)
		die_usage("a sweep needs a --rule, or a --workload");
	config.setup = script_step("--setup", given.setup);
	config.command = (struct step){ "the command", command };
	config.check = script_step("--check", given.check);
	config.cleanup = script_step("--cleanup", given.cleanup);
	config.modules = checked(json_object_new_object());
	config.timeout = config.timeout ?: DEFAULT_TIMEOUT_NS;
}

static void use_workload(char **command)
{
	if (command || given.setup || given.check || given.cleanup || config.fail_nth)
		die_usage("a --workload has its own steps, so it takes no command, --setup, --check, --cleanup or --fail-nth");
	workload_open(&workload, given.workload);
	workload_use(&config, &workload);
	config.budget = config.budget ?: DEFAULT_BUDGET_NS;
	if (config.coverage && !json_object_object_length(config.modules))
		die_usage("--coverage is for kernel modules, and the workload %s tests none",
			  given.workload);
}

static void parse_arguments(int argc, char **argv)
{
	char **command;
	size_t i;

	/* This also discards what options_peek() may have taken from the command's arguments. */
	config = (struct sweep){ .seed = random_u32() };
	memset(&given, 0, sizeof(given));
	command = options_parse(argc, argv).program;
	(given.workload ? use_workload : use_command)(command);
	for (i = 0; i < config.rule_count; i++)
		config.rules[i] = canonical_rule(&config, config.rules[i]);
	if (!config.command.argv)
		die_usage("there is no command to run; put it after --");
}

/*
 * A journal is resumed only if this object equals its first line, so the keys must not change. The
 * timeout and the budget are left out, so that the user can raise them when resuming.
 */
static json_object *sweep_identity(const struct sweep *sweep)
{
	json_object *identity = checked(json_object_new_object());
	json_object *rules, *command;
	size_t i;

	json_add_number(identity, "rdmafault_sweep_journal", JOURNAL_FORMAT);
	rules = json_add_array(identity, "rules");
	array_for_each(rule, sweep->rules, sweep->rule_count)
		json_object_array_add(rules, json_object_new_string(*rule));
	command = json_add_array(identity, "command");
	for (i = 0; sweep->command.argv[i]; i++)
		json_object_array_add(command, json_object_new_string(sweep->command.argv[i]));
	json_add_string(identity, "setup", given.setup);
	json_add_string(identity, "check", given.check);
	json_add_string(identity, "cleanup", given.cleanup);
	json_add_number(identity, "max", sweep->max);
	json_add_known(identity, "seed", sweep->seed_given, sweep->seed);
	json_add_bool(identity, "allow_fail", sweep->allow_fail);
	json_add_bool(identity, "fail_nth", sweep->fail_nth);
	/* A workload's plan names the functions of one build of the kernel. */
	if (sweep->workload) {
		json_add_string(identity, "kernel", temp_text(read_text("/proc/version", 0)));
		json_add_number(identity, "depth", sweep->depth ?: 1);
		json_add_string(identity, "coverage", sweep->coverage);
	}
	return identity;
}

static json_object *run_sweep(json_object *identity)
{
	struct progress *progress;
	json_object *report;

	steps_begin();
	progress = progress_begin(&config, journal_open(&journal_file, identity));
	coverage_begin(&config, !progress->plan);
	if (!progress->plan) {
		json_object *plan = plan_make(progress);

		coverage_save(&config, true);
		progress_set_plan(progress, plan);
	}
	report = (config.workload ? search_run : positions_run)(progress);
	progress_end(progress);
	if (config.coverage)
		json_object_object_add(report, "coverage", coverage_report(&config));
	return report;
}

/* Return: whether all the files were written. */
static bool write_results(json_object *report)
{
	bool written = outfile_write(&tap_file, report_tap, report);

	outfile_close(&tap_file);
	written &= outfile_write(&report_file, json_write_line, report);
	outfile_close(&report_file);
	(json_output ? json_write_line : report_text)(report, stdout);
	return written;
}

static int sweep_main(int argc, char **argv)
{
	json_object *identity, *recalled, *report;
	const char *text;
	char key[16];
	bool written;

	claim_files(argc, argv);
	parse_arguments(argc, argv);
	/* A lack of permission must be found now, and not after hours. */
	backend_check_access();
	if (json_object_object_length(config.modules) && config.workload && backend_why_no_module())
		die(STATUS_REFUSED, "cannot inject faults into a kernel ULP: %s",
		    backend_why_no_module());
	if (config.fail_nth)
		failslab_allow_all();

	identity = sweep_identity(&config);
	text = json_object_to_json_string(identity);
	snprintf(key, sizeof(key), "%08x", crc32_le(0, (const u8 *)text, strlen(text)));
	if (!journal_file.name) {
		/* In the lab, only the output directory survives a crash. */
		journal_file.name = format_string("%s/rdmafault-sweep-%s.journal",
						  getenv("RDMAFAULT_OUT") ?: ".", key);
		outfiles_claim(OUTFILES(&journal_file), NULL, 0);
	}
	recalled = lab_recall_report(key);
	report = recalled ?: run_sweep(identity);
	written = write_results(report);
	/* The journal is removed only after the results have been written. */
	if (written && !fflush(stdout) && !ferror(stdout)) {
		lab_keep_report(key, report);
		if (!recalled)
			journal_remove();
	} else {
		warning("the journal is kept; run the same command again to get the results");
	}
	if (!written)
		return STATUS_REFUSED;
	return report_fails(report) ? STATUS_UNMET : 0;
}

const struct command command_sweep = {
	.name = "sweep",
	.run = sweep_main,
	.options = options,
	.program = PROGRAM_AFTER_OPTIONS,
	.summary = "inject a fault at each position in a workload in turn, and report what breaks",
	.help =
"Usage: rdmafault [-j] sweep --workload NAME [OPTION...]\n"
"       rdmafault [-j] sweep --rule RULE... [OPTION...] -- COMMAND...\n"
"\n"
"With a workload, the sweep records which verbs the ULP calls from which sites. It\n"
"then runs the workload many times, each time with one fault at one site. It tries\n"
"every fault that applies, or only your rules. Each finding is confirmed by a replay.\n"
"\n"
"With a command, the sweep counts how often each rule matches. Each match is a\n"
"position. It then runs the command once per position, with the fault at that\n"
"position only. A rule that names no target applies to the command's own processes.\n"
"\n"
"A finding is a crash, a kernel warning, a hang, wrong data, a leak, or a failure to\n"
"recover. Each is printed with its evidence, and with a command that replays it.\n",
	.help_end =
"Each FILE must be new, empty, or written by the same option of an earlier sweep.\n"
"The exit status is 3 if there is a finding, or if no position was reached.\n"
"\n"
"Examples:\n"
"  rdmafault lab --kernel debug -- rdmafault sweep --workload nfs --report /out/nfs.json\n"
"  rdmafault sweep --rule 'owner nvme_rdma fail alloc_mr' --allow-fail --max 50 \\\n"
"      --cleanup 'nvme disconnect-all' -- nvme connect -t rdma -a 192.0.2.2 -n disk\n",
};
