// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <unistd.h>

#include "control.h"
#include "core/names.h"
#include "program.h"
#include "records.h"

#define QP_ROWS_MAX 20

struct run {
	char **rule_texts;
	size_t rule_count;
	bool require_fired;
	char *own_processes;		/* as a selector */

	int status;
	struct rule_list rules;
	struct qp_list own;		/* made by the command */
	struct qp_list touched;		/* those, and any that got a fault; shares strings */
	struct qp_record totals;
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

static void collect_cost(struct run *run, const struct qp_list *before, const struct qp_list *after)
{
	struct qp_list *touched = &run->touched;
	size_t i;
	int c;

	for (i = 0; i < after->count; i++) {
		struct qp_record qp = qp_since(&after->qps[i], before);
		bool own = qps_find(&run->own, qp.id) && !qps_find(before, qp.id);

		if (!own && !qp.counters.value[RDMAFAULT_C_INJECTED])
			continue;
		touched->qps = grown(touched->qps, touched->count, sizeof(qp));
		touched->qps[touched->count++] = qp;
		for (c = 0; c < __RDMAFAULT_C_COUNT; c++) {
			run->totals.measured[c] |= qp.measured[c];
			run->totals.counters.value[c] += qp.counters.value[c];
		}
	}
	run->totals.measured[RDMAFAULT_C_INJECTED] = true;
}

static void report_json(const struct run *run)
{
	json_object *report = checked(json_object_new_object());
	json_object *rules = checked(json_object_new_array());
	json_object *qps = checked(json_object_new_array());
	json_object *totals = checked(json_object_new_object());
	size_t i;

	for (i = 0; i < run->rules.count; i++)
		json_object_array_add(rules, rule_json(&run->rules.rules[i]));
	for (i = 0; i < run->touched.count; i++)
		json_object_array_add(qps, qp_json(&run->touched.qps[i]));
	counters_add_json(totals, &run->totals);

	json_add_host(report);
	json_add_time(report, realtime_ns());
	json_add_number(report, "status", run->status);
	json_object_object_add(report, "rules", rules);
	json_object_object_add(report, "totals", totals);
	json_object_object_add(report, "qps", qps);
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

static void report_text(const struct run *run)
{
	struct table table;
	size_t i;

	fputc('\n', stderr);
	warning("the command ended with status %d", run->status);
	rules_print(&run->rules, stderr);
	if (!run->touched.count)
		return;
	fputc('\n', stderr);
	qp_table_begin(&table);
	for (i = 0; i < min(run->touched.count, QP_ROWS_MAX); i++)
		qp_table_add(&table, &run->touched.qps[i]);
	table_print(&table, stderr);
	if (run->touched.count > i)
		fprintf(stderr, "and %zu more QPs, which 'rdmafault stat show' lists\n",
			run->touched.count - i);
	report_totals(&run->totals);
}

static const char *hint(const struct run *run, const struct rule_record *rule)
{
	size_t i;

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
	struct qp_list before, after;
	int lease = -1;
	u32 first_id = 0;

	parse_arguments(&run, argc, argv);
	before = qps_fetch(NULL);
	/* The kernel ends the rules when this descriptor closes, however we die. */
	if (run.rule_count) {
		lease = control_open("lease");
		first_id = control_add(lease, run.rule_texts, run.rule_count);
	}

	run.status = program_run(argv + optind);

	if (run.rule_count) {
		run.rules = rules_fetch(first_id, first_id + run.rule_count - 1);
		close(lease);
	}
	after = qps_fetch(NULL);
	run.own = qps_fetch(run.own_processes);
	collect_cost(&run, &before, &after);
	if (json_output)
		report_json(&run);
	else
		report_text(&run);
	warn_of_limits();
	if (!warn_of_idle_rules(&run) && run.require_fired && !run.status)
		run.status = STATUS_UNMET;

	qps_free(&before);
	qps_free(&after);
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
"Usage: rdmafault [-j] run [--rule RULE]... [--require-fired] -- COMMAND...\n"
"\n"
"Arms the rules, runs the command, and reports on standard error what fired and\n"
"what it cost. The rules end with rdmafault, even if it is killed. A rule that\n"
"names no target is aimed at the command's own processes. 'rdmafault rule --help'\n"
"has the grammar.\n"
"\n"
"  -r, --rule RULE   may be repeated; all are armed or none\n"
"  --require-fired   exit 3 if the command succeeded but a rule never fired\n"
"  -j, --json        print the report as the last line of standard output\n"
"\n"
"The exit status is the command's, or 125 for a failure of rdmafault's own.\n"
"\n"
"Examples:\n"
"  rdmafault run --rule 'drop prob 0.1%' -- ib_write_bw 192.0.2.2\n"
"  rdmafault run --rule 'set retry_cnt 6' --rule 'drop after 100' -- ./client\n",
};
