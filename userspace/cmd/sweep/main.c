// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <getopt.h>

#include "backend/control.h"
#include "model/records.h"
#include "sweep.h"

#define JOURNAL_FORMAT 1
#define DEFAULT_TIMEOUT_NS (120 * NSEC_PER_SEC)

struct files {
	struct outfile journal;
	struct outfile tap;
	struct outfile json;
};

static const struct option options[] = {
	{ "rule", required_argument, NULL, 'r' },
	{ "setup", required_argument, NULL, 's' },
	{ "check", required_argument, NULL, 'k' },
	{ "cleanup", required_argument, NULL, 'c' },
	{ "timeout", required_argument, NULL, 't' },
	{ "max", required_argument, NULL, 'm' },
	{ "seed", required_argument, NULL, 'S' },
	{ "allow-fail", no_argument, NULL, 'a' },
	{ "fail-nth", no_argument, NULL, 'n' },
	{ "journal", required_argument, NULL, 'J' },
	{ "tap", required_argument, NULL, 'T' },
	{ "report", required_argument, NULL, 'R' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

/* This pass over the arguments ignores mistakes, so that no earlier sweep's report outlasts one. */
static void claim_files(struct files *files, int argc, char **argv)
{
	int end = end_of_options(argc, argv), option;

	/* Without a "--", the first word that is no option starts the command. */
	while ((option = getopt_long(end, argv, end < argc ? "-:r:jh" : "+:r:jh", options,
				     NULL)) != -1)
		if (option == 'h')
			show_help();
		else if (option == 'J')
			files->journal.name = optarg;
		else if (option == 'T')
			files->tap.name = optarg;
		else if (option == 'R')
			files->json.name = optarg;
	optind = 0;
	outfiles_claim(OUTFILES(&files->journal, &files->tap, &files->json), NULL, 0);
}

/* In its canonical form, so that words can be added to it. */
static char *canonical_rule(const struct sweep *sweep, char *argument)
{
	char *line = join_words(1, &argument), canonical[RF_LINE_MAX];
	struct rf_text text = rf_text_in(canonical, sizeof(canonical));
	struct rf_error error;
	struct rf_rule rule;
	int i;

	parse_rule(&rule, line);
	for (i = RF_TRIG_AFTER; i <= RF_TRIG_GEMODEL; i++)
		if (rf_trigger_given(&rule.triggers, i) &&
		    !rf_fail(&error, rule.triggers.word[i],
			     "the sweep chooses the matches itself; --max takes a sample"))
			die_at(STATUS_USAGE, line, &error);
	if (sweep->fail_nth && (rule.action != RF_ACT_FAIL || rule.options_given ||
				BIT(rule.argument) & RF_POST_POINTS) &&
	    !rf_fail(&error, rule.action_word,
		     "--fail-nth needs a plain 'fail' of a control verb, such as: fail create_qp"))
		die_at(STATUS_USAGE, line, &error);

	/* Only jitter draws on it, and a finding must replay. */
	if (rf_option_given(&rule, RF_OPT_JITTER))
		rf_trigger_default_seed(&rule.triggers, 1);
	rf_rule_print(&text, &rule);
	free(line);
	return checked(strdup(canonical));
}

static void parse_option(struct sweep *sweep, int option, char **argv)
{
	switch (option) {
	case 'r':
		sweep->rules = grown(sweep->rules, sweep->rule_count, sizeof(*sweep->rules));
		sweep->rules[sweep->rule_count++] = optarg;
		break;
	case 's':
		sweep->setup = optarg;
		break;
	case 'k':
		sweep->check = optarg;
		break;
	case 'c':
		sweep->cleanup = optarg;
		break;
	case 't':
		sweep->timeout = parse_time_argument("--timeout", optarg);
		break;
	case 'm':
		sweep->max = parse_count_argument("--max", optarg, 1);
		break;
	case 'S':
		sweep->seed = parse_count_argument("--seed", optarg, 0);
		sweep->seed_given = true;
		break;
	case 'a':
		sweep->allow_fail = true;
		break;
	case 'n':
		sweep->fail_nth = true;
		break;
	case 'J':
	case 'T':
	case 'R':
		break;
	case 'j':
		json_output = true;
		break;
	default:
		die_bad_option(option, argv);
	}
}

static void parse_arguments(struct sweep *sweep, int argc, char **argv)
{
	int option;
	size_t i;

	while ((option = getopt_long(argc, argv, "+:r:jh", options, NULL)) != -1)
		parse_option(sweep, option, argv);
	if (!sweep->rule_count)
		die_usage("a sweep needs a --rule");
	for (i = 0; i < sweep->rule_count; i++)
		sweep->rules[i] = canonical_rule(sweep, sweep->rules[i]);
	if (optind == argc)
		die_usage("there is no command to run: put it after --");
	sweep->command = argv + optind;
}

/* What makes two calls the same sweep. The timeout does not: it may be raised on resuming. */
static json_object *sweep_identity(const struct sweep *sweep)
{
	json_object *identity = checked(json_object_new_object());
	json_object *rules = checked(json_object_new_array());
	json_object *command = checked(json_object_new_array());
	size_t i;

	for (i = 0; i < sweep->rule_count; i++)
		json_object_array_add(rules, json_object_new_string(sweep->rules[i]));
	for (i = 0; sweep->command[i]; i++)
		json_object_array_add(command, json_object_new_string(sweep->command[i]));
	json_add_number(identity, "rdmafault_sweep_journal", JOURNAL_FORMAT);
	json_object_object_add(identity, "rules", rules);
	json_object_object_add(identity, "command", command);
	json_add_string(identity, "setup", sweep->setup);
	json_add_string(identity, "check", sweep->check);
	json_add_string(identity, "cleanup", sweep->cleanup);
	json_add_number(identity, "max", sweep->max);
	json_add_known(identity, "seed", sweep->seed_given, sweep->seed);
	json_add_bool(identity, "allow_fail", sweep->allow_fail);
	json_add_bool(identity, "fail_nth", sweep->fail_nth);
	return identity;
}

/* In the lab, only the output folder outlives a crash. */
static char *default_journal(json_object *identity)
{
	const char *text = json_object_to_json_string(identity);

	return format_string("%s/rdmafault-sweep-%08x.journal", getenv("RDMAFAULT_OUT") ?: ".",
			     crc32_le(0, (const u8 *)text, strlen(text)));
}

static int run(int argc, char **argv)
{
	struct sweep sweep = { .timeout = DEFAULT_TIMEOUT_NS, .seed = arc4random() };
	json_object *identity, *entries, *report;
	struct files files = { { &journal_kind }, { &tap_kind }, { &sweep_report_kind } };
	bool written;
	char *journal;
	int status;

	claim_files(&files, argc, argv);
	parse_arguments(&sweep, argc, argv);
	/* What would stop it is found out now, not after hours. */
	if (module_is_ours())
		rules_fetch(U32_MAX, U32_MAX);
	if (sweep.fail_nth)
		kernel_let_any_allocation_fail();

	identity = sweep_identity(&sweep);
	journal = default_journal(identity);
	if (!files.journal.name) {
		files.journal.name = journal;
		outfiles_claim(OUTFILES(&files.journal), NULL, 0);
	}
	entries = journal_open(&files.journal, identity);
	report = sweep_run(&sweep, entries);
	written = outfile_write(&files.tap, report_tap, report);
	outfile_close(&files.tap);
	written &= outfile_write(&files.json, json_write_line, report);
	outfile_close(&files.json);
	(json_output ? json_write_line : report_text)(report, stdout);
	/* While the results are nowhere else, the journal keeps them. */
	if (written && !fflush(stdout) && !ferror(stdout))
		journal_remove();
	else
		warning("the journal is kept; give the same command to get the results");
	outfile_close(&files.journal);

	/* A sweep that tried nothing has shown nothing. */
	status = json_object_array_length(member(report, "findings")) ||
		 !number_member(report, "passed") ? STATUS_UNMET : 0;
	json_object_put(report);
	json_object_put(entries);
	json_object_put(identity);
	while (sweep.rule_count)
		free(sweep.rules[--sweep.rule_count]);
	free(sweep.rules);
	free(journal);
	return written ? status : STATUS_REFUSED;
}

const struct command command_sweep = {
	.name = "sweep",
	.run = run,
	.wraps_program = true,
	.summary = "put a fault at each place in a workload in turn, and find what breaks",
	.help =
"Usage: rdmafault [-j] sweep --rule RULE... [OPTION...] -- COMMAND...\n"
"\n"
"Runs the command once to count where each rule matches, then once for each such\n"
"position, with the fault there alone. A hang, a kernel warning, a leaked RDMA\n"
"resource, a crash, or a command or check that fails is a finding, and is printed\n"
"with the rule that replays it. A rule that names no target is aimed at the command.\n"
"\n"
"  -r, --rule RULE    may be repeated\n"
"  --setup SCRIPT     shell commands before each run, with no fault\n"
"  --check SCRIPT     the same, afterwards: does everything still work?\n"
"  --cleanup SCRIPT   the same, last; also when the sweep is interrupted\n"
"  --allow-fail       the command may fail once the fault has fired\n"
"  --timeout TIME     for each of these steps (default 2m)\n"
"  --max N            try a random sample of N positions\n"
"  --seed N           for that sample\n"
"  --fail-nth         for 'fail VERB': let the driver run, and fail each allocation\n"
"                     inside it in turn; needs CONFIG_FAILSLAB\n"
"  --journal FILE     from which the same command goes on after a crash or Ctrl-C\n"
"                     (default: in the current folder, or the lab's /out); removed\n"
"                     at the end\n"
"  --tap FILE         write TAP\n"
"  --report FILE      write JSON, which -j prints\n"
"\n"
"Each FILE must be new, empty, or from the same option of an earlier sweep.\n"
"The exit status is 3 if there is a finding, or if no position was reached.\n"
"\n"
"Example:\n"
"  rdmafault sweep --rule 'owner nvme_rdma fail alloc_mr' --allow-fail --max 50 \\\n"
"      --cleanup 'nvme disconnect-all' -- nvme connect -t rdma -a 192.0.2.2 -n disk\n",
};
