// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"
#include "util/options.h"
#include "util/random.h"
#include "sweep.h"

#define JOURNAL_FORMAT 1
#define DEFAULT_TIMEOUT_NS (120 * NSEC_PER_SEC)

static struct sweep config;
static struct outfile journal_file = { &journal_kind };
static struct outfile tap_file = { &tap_kind };
static struct outfile report_file = { &sweep_report_kind };

static void add_rule(const struct cli_option *option, char *rule)
{
	*array_append(config.rules, config.rule_count) = rule;
}

static const struct cli_option options[] = {
	{ "rule", 'r', "RULE", "the fault to inject; may be repeated", .parse = add_rule },
	{ "setup", 0, "SCRIPT", "shell commands to run before each run, without the fault",
	  .text = &config.setup },
	{ "check", 0, "SCRIPT",
	  "shell commands to run after each run, without the fault, to test that everything still works",
	  .text = &config.check },
	{ "cleanup", 0, "SCRIPT",
	  "shell commands to run last in each run, without the fault, even if the sweep is interrupted",
	  .text = &config.cleanup },
	{ "allow-fail", 0, NULL, "do not report it if the command fails after the fault has fired",
	  .flag = &config.allow_fail },
	{ "timeout", 0, "TIME", "the time limit for the command and for each script (default: 2m)",
	  .time = &config.timeout },
	{ "max", 0, "N", "try only a random sample of N positions",
	  .number = &config.max, .min = 1 },
	{ "seed", 0, "N", "the seed for that sample",
	  .flag = &config.seed_given, .number = &config.seed },
	{ "fail-nth", 0, NULL,
	  "with 'fail VERB': call the driver, and fail each memory allocation inside it in turn; needs CONFIG_FAILSLAB",
	  .flag = &config.fail_nth },
	{ "journal", 0, "FILE",
	  "record progress here, so that the same command resumes after a crash or Ctrl-C; removed at the end (default: a file in the current directory, or in the lab's /out)",
	  .text = &journal_file.name },
	{ "tap", 0, "FILE", "write the results as TAP", .text = &tap_file.name },
	{ "report", 0, "FILE", "write the results as JSON, which -j prints",
	  .text = &report_file.name },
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

/* Return: the rule in canonical form, without a comment, so that triggers can be appended. */
static char *canonical_rule(const struct sweep *sweep, char *argument)
{
	char *line = join_words(1, &argument), canonical[RF_LINE_MAX];
	struct rf_text text = rf_text_in(canonical, sizeof(canonical));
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
	free(line);
	return checked(strdup(canonical));
}

static void parse_arguments(int argc, char **argv)
{
	size_t i;

	/* This also discards what options_peek() may have taken from the command's arguments. */
	config = (struct sweep){ .timeout = DEFAULT_TIMEOUT_NS, .seed = random_u32() };
	config.command = options_parse(argc, argv).program;
	if (!config.rule_count)
		die_usage("a sweep needs a --rule");
	for (i = 0; i < config.rule_count; i++)
		config.rules[i] = canonical_rule(&config, config.rules[i]);
	if (!config.command)
		die_usage("there is no command to run; put it after --");
}

/*
 * A journal is resumed only if this object equals its first line, so the keys must not change. The
 * timeout is left out, so that the user can raise it when resuming.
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
	for (i = 0; sweep->command[i]; i++)
		json_object_array_add(command, json_object_new_string(sweep->command[i]));
	json_add_string(identity, "setup", sweep->setup);
	json_add_string(identity, "check", sweep->check);
	json_add_string(identity, "cleanup", sweep->cleanup);
	json_add_number(identity, "max", sweep->max);
	json_add_known(identity, "seed", sweep->seed_given, sweep->seed);
	json_add_bool(identity, "allow_fail", sweep->allow_fail);
	json_add_bool(identity, "fail_nth", sweep->fail_nth);
	return identity;
}

/* In the lab, only the output directory survives a crash. */
static char *default_journal(json_object *identity)
{
	const char *text = json_object_to_json_string(identity);

	return format_string("%s/rdmafault-sweep-%08x.journal", getenv("RDMAFAULT_OUT") ?: ".",
			     crc32_le(0, (const u8 *)text, strlen(text)));
}

static int sweep_main(int argc, char **argv)
{
	json_object *identity, *report;
	bool written;

	claim_files(argc, argv);
	parse_arguments(argc, argv);
	/* A lack of permission must be found now, and not after hours. */
	backend_check_access();
	if (config.fail_nth)
		failslab_allow_all();

	identity = sweep_identity(&config);
	if (!journal_file.name) {
		journal_file.name = default_journal(identity);
		outfiles_claim(OUTFILES(&journal_file), NULL, 0);
	}
	report = sweep_run(&config, journal_open(&journal_file, identity));
	written = outfile_write(&tap_file, report_tap, report);
	outfile_close(&tap_file);
	written &= outfile_write(&report_file, json_write_line, report);
	outfile_close(&report_file);
	(json_output ? json_write_line : report_text)(report, stdout);
	/* The journal is removed only after the results have been written. */
	if (written && !fflush(stdout) && !ferror(stdout))
		journal_remove();
	else
		warning("the journal is kept; run the same command again to get the results");
	if (!written)
		return STATUS_REFUSED;
	/* A sweep in which no run passed has proved nothing, so it fails. */
	return json_object_array_length(member(report, "findings")) ||
	       !number_member(report, "passed") ? STATUS_UNMET : 0;
}

const struct command command_sweep = {
	.name = "sweep",
	.run = sweep_main,
	.options = options,
	.program = PROGRAM_AFTER_OPTIONS,
	.summary = "inject a fault at each position in a workload in turn, and report what breaks",
	.help =
"Usage: rdmafault [-j] sweep --rule RULE... [OPTION...] -- COMMAND...\n"
"\n"
"The sweep first runs the command without a fault, and counts how often each rule\n"
"matches. Each match is a position. It then runs the command once per position,\n"
"with the fault at that position only. A rule that names no target applies to the\n"
"command's own processes.\n"
"\n"
"A finding is a hang, a kernel warning, a leaked RDMA resource, a crash, or a\n"
"command or script that fails. Each is printed with the rule that reproduces it.\n",
	.help_end =
"Each FILE must be new, empty, or written by the same option of an earlier sweep.\n"
"The exit status is 3 if there is a finding, or if no position was reached.\n"
"\n"
"Example:\n"
"  rdmafault sweep --rule 'owner nvme_rdma fail alloc_mr' --allow-fail --max 50 \\\n"
"      --cleanup 'nvme disconnect-all' -- nvme connect -t rdma -a 192.0.2.2 -n disk\n",
};
