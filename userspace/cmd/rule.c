// SPDX-License-Identifier: GPL-2.0
#include <signal.h>

#include "backend/backend.h"
#include "util/options.h"

static int rule_show(int argc, char **argv)
{
	struct rule_list list;
	size_t i;

	expect_no_arguments(argc, argv);
	list = rules_fetch(1, U32_MAX);
	if (json_output) {
		for (i = 0; i < list.count; i++)
			json_print_element(rule_json(&list.rules[i]), i);
		json_end_array(list.count);
	} else {
		rules_print(&list, stdout);
	}
	return 0;
}

static volatile sig_atomic_t interrupted;

static void note_signal(int number)
{
	interrupted = number;
}

/* These signals would end us with the rule armed. If we catch them, a blocked write fails. */
static void catch_signals(void)
{
	static const int fatal[] = {
		SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU
	};
	struct sigaction action = { .sa_handler = note_signal };

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	array_for_all(number, fatal)
		if (signal(*number, SIG_IGN) != SIG_IGN)
			sigaction(*number, &action, NULL);
}

/* Any failure before lease_close() deletes the rule again. */
static int rule_add(int argc, char **argv)
{
	char *text = join_words(argc - 1, argv + 1);
	struct rule_list added;
	struct rf_error error;
	struct rf_rule rule;
	struct lease *lease;

	if (argc < 2)
		die_usage("'rule add' needs a rule, such as: link rxe0 drop prob 1%%");
	rule_parse(&rule, text);
	if (!rf_rule_check_target(&rule, &error))
		die_at(STATUS_USAGE, text, &error);

	backend_check_access();
	catch_signals();
	lease = lease_open(LEASE_NONE);
	lease_add(lease, &text, 1);
	added = lease_fetch(lease);
	if (interrupted)
		die(STATUS_REFUSED, "the rule is not added: %s", strsignal(interrupted));
	if (!added.count)
		die(STATUS_REFUSED, "no job has taken the rule, or somebody has already deleted it");
	if (json_output)
		json_print_line(rule_json(added.rules));
	else
		rules_print(&added, stdout);
	if (fflush(stdout) || ferror(stdout))
		die(STATUS_REFUSED, "the rule is not added: cannot write the output: %s",
		    strerror(errno));
	lease_close(lease);
	return 0;
}

static int rule_del(int argc, char **argv)
{
	struct rule_list list;
	u32 id;

	if (argc < 2)
		die_usage("'rule del' needs a rule's ID; 'rule show' lists them");
	expect_no_arguments(argc - 1, argv + 1);
	id = parse_number_argument("rule del", argv[1], 1, U32_MAX);
	list = rules_fetch(id, id);
	if (!list.count)
		die(STATUS_USAGE, "there is no rule %u", id);
	if (list.count > 1)
		die(STATUS_REFUSED, "a job claims the ID %u for another rule; use 'rule flush'", id);
	return rules_delete(list.rules) ? 0 : STATUS_REFUSED;
}

static int rule_flush(int argc, char **argv)
{
	expect_no_arguments(argc, argv);
	return rules_flush() ? 0 : STATUS_REFUSED;
}

static const struct command subcommands[] = {
	{ "show", rule_show }, { "add", rule_add, .complete = rule_complete }, { "del", rule_del },
	{ "flush", rule_flush }, {}
};

const struct command command_rule = {
	.name = "rule",
	.subcommands = subcommands,
	.summary = "add, delete and list the rules that inject faults",
	.help =
"Usage: rdmafault [-j] rule add RULE | del ID | flush | show\n"
"\n"
"A rule consists of selectors, one action and triggers, in any order. It stays until\n"
"you delete it, and also applies to QPs that are created later. To have rules end\n"
"together with a command, use 'rdmafault run'. If 'add' fails, nothing is armed.\n"
"\n"
"Rules also reach the jobs that were started with 'run --attach', even without the\n"
"module. Root reaches every user's jobs, and other users reach their own.\n"
"\n"
"'show', 'del' and 'flush' cover every rule on the machine: also the rules of 'run',\n"
"'sweep', 'scenario' and RDMAFAULT_RULES, and rules inside containers. For a user\n"
"other than root, they cover that user's rules. When a rule ends, the packets and\n"
"work requests that it holds are released.\n",
	.print_more_help = rule_print_help,
	.help_end =
"Every selector takes a list, with ranges of numbers, such as 17,20-29, and 'not'\n"
"before a selector inverts it. A fault that can deliver wrong data is refused unless\n"
"the rule says 'unsafe'.\n"
"\n"
"Examples:\n"
"  rdmafault rule add link rxe0 opcode ack drop prob 1% seed 7\n"
"  rdmafault rule add link rxe0 lqpn 0x11 psn +5 round 1 drop\n"
"  rdmafault rule add owner nvme_rdma at verbs delay 5ms for 10s\n",
};
