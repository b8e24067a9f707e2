// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <unistd.h>

#include "backend/control.h"
#include "core/counters.h"
#include "backend/lease.h"
#include "backend/netlink.h"
#include "util/spawn.h"
#include "backend/touched.h"

#define QP_ROWS_MAX 20

struct run {
	char **rule_texts;
	size_t rule_count;
	bool require_fired;
	bool attach;
	char *own_processes;		/* as a selector */

	struct lease *lease;
	int status;
	struct rule_list rules;
	struct qp_list own;		/* made by the command */
	struct qp_list touched;		/* those, and any that got a fault; shares strings */
	struct qp_record totals;
	bool complete;
};

static void add_rule(struct run *run, char *argument)
{
	char *text = join_words(1, &argument);

	run->rule_texts = grown(run->rule_texts, run->rule_count, sizeof(*run->rule_texts));
	run->rule_texts[run->rule_count++] = aimed_rule(text);
	free(text);
}

static void parse_arguments(struct run *run, int argc, char **argv)
{
	static const struct option options[] = {
		{ "rule", required_argument, NULL, 'r' },
		{ "require-fired", no_argument, NULL, 'f' },
		{ "attach", no_argument, NULL, 'a' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	while ((option = getopt_long(argc, argv, "+:r:jh", options, NULL)) != -1)
		if (option == 'r')
			add_rule(run, optarg);
		else if (option == 'f')
			run->require_fired = true;
		else if (option == 'a')
			run->attach = true;
		else if (option == 'j')
			json_output = true;
		else if (option == 'h')
			show_help();
		else
			die_bad_option(option, argv);
	if (optind == argc)
		die_usage("there is no command to run: put it after --");
	if (run->require_fired && !run->rule_count)
		die_usage("--require-fired needs a --rule");
}

static void report_json(const struct run *run)
{
	json_object *report = checked(json_object_new_object());
	json_object *array;
	size_t i;

	json_add_host(report);
	json_add_time(report, realtime_ns());
	json_add_number(report, "status", run->status);
	json_add_bool(report, "complete", run->complete);
	array = json_add_array(report, "rules");
	for (i = 0; i < run->rules.count; i++)
		json_object_array_add(array, rule_json(&run->rules.rules[i]));
	counters_add_json(json_add_object(report, "totals"), &run->totals);
	array = json_add_array(report, "qps");
	for (i = 0; i < run->touched.count; i++)
		json_object_array_add(array, qp_json(&run->touched.qps[i]));
	json_print_line(report);
}

static void report_totals(const struct qp_record *totals)
{
	const u64 *value = totals->counters.value;
	char *lost = format_duration(value[RDMAFAULT_C_RECOVERY_NS]);
	int cause;

	fprintf(stderr, "faults %llu", value[RDMAFAULT_C_INJECTED]);
	if (totals->measured[RDMAFAULT_C_RETRANSMITS]) {
		for (cause = 0; cause < __RDMAFAULT_CAUSE_COUNT; cause++)
			fprintf(stderr, "%s %s %llu", cause ? "," : "; retransmissions:",
				rf_cause_name(cause), value[RDMAFAULT_C_RETRANSMITS + cause]);
		fprintf(stderr, "; packets resent %llu; time lost %s",
			value[RDMAFAULT_C_RETRANSMITTED_PACKETS], lost);
	}
	fputc('\n', stderr);
	free(lost);
}

static bool any_qp_has(const struct run *run, int counter)
{
	size_t i;

	for (i = 0; i < run->touched.count; i++)
		if (run->touched.qps[i].measured[counter])
			return true;
	return false;
}

static void report_qps(const struct run *run, enum qp_output output)
{
	struct table table;
	size_t i;

	fputc('\n', stderr);
	qp_table_begin(&table, output);
	for (i = 0; i < min(run->touched.count, QP_ROWS_MAX); i++)
		qp_table_add(&table, output, &run->touched.qps[i]);
	table_print(&table, stderr);
}

static void report_text(const struct run *run)
{
	fputc('\n', stderr);
	warning("the command ended with status %d", run->status);
	rules_print(&run->rules, stderr);
	if (!run->touched.count)
		return;
	if (any_qp_has(run, RDMAFAULT_C_POSTS))
		report_qps(run, QP_VERBS_TABLE);
	if (any_qp_has(run, RDMAFAULT_C_RETRANSMITS) || !any_qp_has(run, RDMAFAULT_C_POSTS))
		report_qps(run, QP_WIRE_TABLE);
	if (run->touched.count > QP_ROWS_MAX)
		fprintf(stderr, "and %zu more QPs, which -j lists\n",
			run->touched.count - QP_ROWS_MAX);
	report_totals(&run->totals);
}

static const char *hint(const struct run *run, const struct rule_record *rule)
{
	const char *librarys = lease_hint(run->lease, rule->id);
	size_t i;

	if (librarys)
		return librarys;
	for (i = 0; i < run->own.count; i++)
		if (run->own.qps[i].no_wire && !strcmp(rule->plane, "wire"))
			return run->own.qps[i].no_wire;
	if (!run->own.count && !strncmp(rule->text, "tree ", strlen("tree ")))
		return "the command made no QP of its own; name a kernel consumer with 'owner', or a device with 'link'";
	return "no packet or work request met all its selectors";
}

/* Return: whether all the rules fired. */
static bool warn_of_idle_rules(const struct run *run)
{
	bool all_fired = run->rules.count == run->rule_count;
	size_t i;

	if (!all_fired)
		warning("warning: %zu of the rules were deleted while the command ran",
			run->rule_count - run->rules.count);
	for (i = 0; i < run->rules.count; i++) {
		const struct rule_record *rule = &run->rules.rules[i];

		if (!rule->matched)
			warning("warning: rule %u matched nothing: %s", rule->id, hint(run, rule));
		else if (!rule->fired)
			warning("warning: rule %u matched %llu times, but never fired", rule->id,
				rule->matched);
		all_fired &= rule->fired > 0;
	}
	return all_fired;
}

static int run_command(int argc, char **argv)
{
	struct run run = { .own_processes = own_processes() };
	bool have_module = module_is_ours();
	struct touched touched;
	size_t i;

	parse_arguments(&run, argc, argv);
	run.lease = lease_open(run.attach ? LEASE_ATTACHED_COMMAND : LEASE_COMMAND);
	/* The module's rules may fire as soon as they are added. */
	if (have_module)
		touched_begin(&touched, run.own_processes);
	lease_add(run.lease, run.rule_texts, run.rule_count);
	if (!have_module)
		touched_begin(&touched, run.own_processes);

	/* Only a rule in the module keeps it loaded, and the command must not be left behind. */
	netlink_outlive_module();
	run.status = program_run(argv + optind, touched_keep_up, &touched);

	run.rules = lease_fetch(run.lease);
	for (i = 0; i < run.rules.count; i++)
		lease_delete(run.lease, run.rules.rules[i].id);
	run.own = qps_fetch(run.own_processes);
	run.touched = touched_finish(&touched);
	run.totals = qps_total(&run.touched);
	run.totals.measured[RDMAFAULT_C_INJECTED] = true;
	run.complete = !touched.incomplete && !module_was_outlived();
	if (json_output)
		report_json(&run);
	else
		report_text(&run);
	if (module_was_outlived())
		warning("warning: the module was unloaded while the command ran, and its counts are lost");
	else if (!run.complete)
		warning("warning: closed QPs were discarded before they could be read, so the counts may be too low; raise the limit on closed_qps");
	limits_warn();
	if (!warn_of_idle_rules(&run) && run.require_fired && !run.status)
		run.status = STATUS_UNMET;

	lease_close(run.lease);
	touched_free(&touched);
	qps_free(&run.own);
	rules_free(&run.rules);
	while (run.rule_count)
		free(run.rule_texts[--run.rule_count]);
	free(run.rule_texts);
	free(run.touched.qps);
	free(run.own_processes);
	return run.status;
}

const struct command command_run = {
	.name = "run",
	.run = run_command,
	.wraps_program = true,
	.returns_its_status = true,
	.summary = "run a command under faults, and report what they cost it",
	.help =
"Usage: rdmafault [-j] run [--rule RULE]... [--require-fired] [--attach] -- COMMAND...\n"
"\n"
"Arms the rules, runs the command, and reports on standard error what fired and\n"
"what it cost. The rules end with rdmafault, even if it is killed. A rule that\n"
"names no target stays with the command's own processes. For one that names a\n"
"target, a note says whom else it hits. 'rdmafault rule flush' ends the rules\n"
"early, and 'rdmafault rule --help' has the grammar.\n"
"\n"
"Faults in a program's own posts and polls come from a library that is loaded into\n"
"it. That needs neither the module nor root, and without them takes every rule\n"
"that can act at verbs.\n"
"\n"
"  -r, --rule RULE   may be repeated; all are armed or none\n"
"  --require-fired   exit 3 if the command succeeded but a rule never fired\n"
"  --attach          load the library even with no rule; 'rule', 'stat' and\n"
"                    'scenario' then reach the job, for its owner and for root\n"
"  -j, --json        print the report as the last line of standard output\n"
"\n"
"The exit status is the command's, or 125 for a failure of rdmafault's own.\n"
"\n"
"Examples:\n"
"  rdmafault run --rule 'drop prob 0.1%' -- ib_write_bw 192.0.2.2\n"
"  rdmafault run --rule 'at verbs delay 1ms' -- ib_write_lat 192.0.2.2\n"
"  rdmafault run --rule 'set retry_cnt 6' --rule 'drop after 100' -- ./client\n",
};
