// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"
#include "util/options.h"
#include "util/spawn.h"

#define QP_ROWS_MAX 20

static struct {
	char **rules;
	size_t rule_count;
	bool require_fired;
	bool attach;
} args;

struct run {
	struct lease *lease;
	int status;
	struct rule_list rules;
	struct qp_list own;		/* created by the command */
	struct qp_list reported;	/* also those that got a fault; shares the strings */
	struct qp_record totals;
	bool complete;
};

static void add_rule(const struct cli_option *option, char *value)
{
	*array_append(args.rules, args.rule_count) =
		rule_with_target(temp_text(join_words(1, &value)));
}

static const struct cli_option options[] = {
	{ "rule", 'r', "RULE", "arm this rule; may be repeated, and then all are armed or none",
	  .parse = add_rule },
	{ "require-fired", 0, NULL, "exit with 3 if the command succeeded but a rule never fired",
	  .flag = &args.require_fired },
	{ "attach", 0, NULL,
	  "load the library even with no rule, so that the job's owner and root can reach it later with 'rule', 'stat' and 'scenario'",
	  .flag = &args.attach },
	{}
};

static void report_json(const struct run *run)
{
	json_object *report = json_new_report();
	json_object *array;

	json_add_number(report, "status", run->status);
	json_add_bool(report, "complete", run->complete);
	array = json_add_array(report, "rules");
	array_for_each(rule, run->rules.rules, run->rules.count)
		json_object_array_add(array, rule_json(rule));
	qp_add_json(json_add_object(report, "totals"), &run->totals, QP_COUNTS);
	array = json_add_array(report, "qps");
	for_each_qp(qp, &run->reported)
		json_object_array_add(array, qp_json(qp));
	json_print_line(report);
}

static void report_totals(const struct qp_record *totals)
{
	const u64 *value = totals->counters.value;
	const char *lost = temp_text(format_duration(value[RDMAFAULT_C_RECOVERY_NS]));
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
}

static bool any_qp_has(const struct run *run, int counter)
{
	for_each_qp(qp, &run->reported)
		if (qp->measured[counter])
			return true;
	return false;
}

static void report_qps(const struct run *run, enum qp_output output)
{
	struct table table;
	size_t i;

	fputc('\n', stderr);
	qp_table_begin(&table, output);
	for (i = 0; i < min(run->reported.count, QP_ROWS_MAX); i++)
		qp_table_add(&table, output, &run->reported.qps[i]);
	table_print(&table, stderr);
}

static void report_text(const struct run *run)
{
	fputc('\n', stderr);
	warning("the command ended with status %d", run->status);
	rules_print(&run->rules, stderr);
	if (!run->reported.count)
		return;
	if (any_qp_has(run, RDMAFAULT_C_POSTS))
		report_qps(run, QP_VERBS_TABLE);
	if (any_qp_has(run, RDMAFAULT_C_RETRANSMITS) || !any_qp_has(run, RDMAFAULT_C_POSTS))
		report_qps(run, QP_WIRE_TABLE);
	if (run->reported.count > QP_ROWS_MAX)
		fprintf(stderr, "and %zu more QPs, which -j lists\n",
			run->reported.count - QP_ROWS_MAX);
	report_totals(&run->totals);
}

static const char *explain_no_match(const struct run *run, const struct rule_record *rule)
{
	const char *from_library = lease_hint(run->lease, rule->id);

	if (from_library)
		return from_library;
	for_each_qp(qp, &run->own)
		if (qp->no_wire && !strcmp(rule->plane, "wire"))
			return qp->no_wire;
	if (!run->own.count && !strncmp(rule->text, "tree ", strlen("tree ")))
		return "the command made no QP of its own; name a kernel ULP with 'owner', or a device with 'link'";
	return "no packet or work request met all its selectors";
}

/* This warns of each rule that never fired. Return: whether all the rules fired. */
static bool check_rules_fired(const struct run *run)
{
	bool all_fired = run->rules.count == args.rule_count;

	if (!all_fired)
		warning("warning: %zu of the rules were deleted while the command ran",
			args.rule_count - run->rules.count);
	array_for_each(rule, run->rules.rules, run->rules.count) {
		if (!rule->matched)
			warning("warning: rule %u matched nothing: %s", rule->id,
				explain_no_match(run, rule));
		else if (!rule->fired)
			warning("warning: rule %u matched %llu times, but never fired", rule->id,
				rule->matched);
		all_fired &= rule->fired > 0;
	}
	return all_fired;
}

static int run_command(int argc, char **argv)
{
	char **program = options_parse(argc, argv).program;
	struct qp_archive archive;
	struct run run = {};
	bool can_list;

	if (!program)
		die_usage("there is no command to run: put it after --");
	if (args.require_fired && !args.rule_count)
		die_usage("--require-fired needs a --rule");
	run.lease = lease_open(args.attach ? LEASE_ATTACHED_COMMAND : LEASE_COMMAND);
	/* Rules may fire at once, so we list first. Without the module, that needs the rules. */
	can_list = backend_is_available();
	if (can_list)
		archive_begin(&archive);
	lease_add(run.lease, args.rules, args.rule_count);
	if (!can_list)
		archive_begin(&archive);

	/* If the module has none of our rules it can be unloaded. We must still report. */
	module_allow_unload();
	run.status = program_run(program, archive_poll, &archive);

	run.rules = lease_fetch(run.lease);
	array_for_each(rule, run.rules.rules, run.rules.count)
		lease_delete(run.lease, rule->id);
	run.own = qps_fetch(own_tree_selector());
	run.reported = archive_finish(&archive);
	run.totals = qps_total(&run.reported);
	run.totals.measured[RDMAFAULT_C_INJECTED] = true;
	run.complete = !archive.incomplete && !module_was_unloaded();
	if (json_output)
		report_json(&run);
	else
		report_text(&run);
	if (module_was_unloaded())
		warning("warning: the module was unloaded while the command ran, and its counts are lost");
	else if (!run.complete)
		warning("warning: closed QPs were discarded before they could be read, so the counts may be too low; raise the limit on closed_qps");
	limits_warn();
	if (!check_rules_fired(&run) && args.require_fired && !run.status)
		run.status = STATUS_UNMET;

	lease_close(run.lease);
	return run.status;
}

const struct command command_run = {
	.name = "run",
	.run = run_command,
	.options = options,
	.program = PROGRAM_AFTER_OPTIONS,
	.returns_its_status = true,
	.summary = "run a command under faults, and report what they cost it",
	.help =
"Usage: rdmafault [-j] run [--rule RULE]... [--require-fired] [--attach] -- COMMAND...\n"
"\n"
"Arms the rules, runs the command, and reports on standard error which rules fired\n"
"and what they cost. With -j, the report is the last line of standard output.\n"
"\n"
"The rules end when rdmafault ends, even if it is killed; 'rdmafault rule flush' ends\n"
"them earlier. A rule that names no target applies only to the command's processes.\n"
"If a rule names a target, a note says which other processes and ULPs it hits.\n"
"'rdmafault rule --help' has the grammar.\n"
"\n"
"Faults in an application's own posts and polls come from a library that is preloaded\n"
"into it. The library needs neither the module nor root. Without them, it applies\n"
"every rule that can act at verbs.\n",
	.help_end =
"The exit status is the command's, or 125 if rdmafault itself fails.\n"
"\n"
"Examples:\n"
"  rdmafault run --rule 'drop prob 0.1%' -- ib_write_bw 192.0.2.2\n"
"  rdmafault run --rule 'at verbs delay 1ms' -- ib_write_lat 192.0.2.2\n"
"  rdmafault run --rule 'set retry_cnt 6' --rule 'drop after 100' -- ./client\n",
};
