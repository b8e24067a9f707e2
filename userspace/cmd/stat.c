// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"
#include "util/loop.h"
#include "util/options.h"

static struct {
	bool verbs;
	bool pfc;
	u64 interval;
	u64 count;
} args;

static const struct cli_option options[] = {
	{ "verbs", 0, NULL,
	  "show posts, completions and the first error instead. They are counted for kernel QPs, and for attached jobs' QPs that a rule selects",
	  .flag = &args.verbs, .only = WORDS("show") },
	{ "pfc", 0, NULL, "show only the counters of PFC. With -j, only this option shows them",
	  .flag = &args.pfc, .only = WORDS("show") },
	{ "interval", 'i', "TIME", "repeat; tables after the first count only their interval",
	  .time = &args.interval, .only = WORDS("show") },
	{ "count", 'c', "N", "stop after N tables", .number = &args.count, .min = 1,
	  .only = WORDS("show") },
	{}
};

static void print_qps(const struct qp_list *list, const struct qp_list *earlier)
{
	enum qp_output columns = args.verbs ? QP_VERBS_TABLE : QP_WIRE_TABLE;
	struct table table;

	qp_table_begin(&table, columns);
	for_each_qp(qp, list) {
		struct qp_record since = qp_since(qp, earlier);

		if (!qp_was_closed(&since, earlier))
			qp_table_add(&table, columns, &since);
	}
	table_print(&table, stdout);
}

static void print_tables(const struct qp_sampler *sampler)
{
	bool pfc_follows = !args.pfc && !args.verbs && sampler->pfc.count;

	if (!args.pfc)
		print_qps(&sampler->now, &sampler->earlier);
	if (pfc_follows)
		putchar('\n');
	if (args.pfc || pfc_follows)
		pfc_print_table(&sampler->pfc, &sampler->earlier_pfc);
}

static void print_array(const struct qp_sampler *sampler)
{
	size_t count = args.pfc ? sampler->pfc.count : sampler->now.count, i;

	for (i = 0; i < count; i++)
		json_print_element(args.pfc ? pfc_json(&sampler->pfc.records[i], NULL) :
					      qp_json(&sampler->now.qps[i]), i);
	json_end_array(count);
}

static void print_pfc_lines(const struct qp_sampler *sampler, u64 now)
{
	for_each_pfc(record, &sampler->pfc) {
		json_object *object = pfc_json(record, &sampler->earlier_pfc);

		json_add_time(object, now);
		json_print_line(object);
	}
}

static void print_qp_lines(const struct qp_list *list, const struct qp_list *earlier, u64 now)
{
	for_each_qp(qp, list) {
		struct qp_record since = qp_since(qp, earlier);
		json_object *object;

		if (qp_was_closed(&since, earlier))
			continue;
		object = qp_json(qp);
		json_add_time(object, now);
		qp_add_json(json_add_object(object, "delta"), &since, QP_COUNTS);
		json_print_line(object);
	}
}

static void show_sample(const struct qp_sampler *sampler)
{
	u64 now = realtime_ns();

	if (!json_output) {
		printf("%s%s\n", sampler->elapsed_ns ? "\n" : "", clock_text(now));
		print_tables(sampler);
	} else if (args.pfc) {
		print_pfc_lines(sampler, now);
	} else {
		print_qp_lines(&sampler->now, &sampler->earlier, now);
	}
}

static void take_sample(struct qp_sampler *sampler)
{
	sampler_take(sampler);
	/* An empty table would say that nothing was paused. */
	if (args.pfc && !sampler->pfc.measured)
		die(STATUS_REFUSED, "PFC cannot be counted: " PFC_NEEDS_MODULE);
}

static void show_repeatedly(struct qp_sampler *sampler)
{
	u64 deadline = monotonic_ns(), left = args.count ?: U64_MAX;

	loop_begin();
	do {
		take_sample(sampler);
		show_sample(sampler);
		deadline = loop_next(deadline, args.interval);
	} while (--left && !fflush(stdout) && loop_wait(-1, deadline) != WAKE_STOP);
}

static int stat_show(int argc, char **argv)
{
	struct arguments rest = options_parse(argc, argv);
	struct qp_sampler sampler = {};

	if (args.count && !args.interval)
		die_usage("--count needs --interval");
	if (args.pfc && args.verbs)
		die_usage("give either --pfc or --verbs");
	sampler.filter = filter_from_words(rest.count, rest.words);
	limits_warn();
	if (args.interval) {
		show_repeatedly(&sampler);
		return 0;
	}
	take_sample(&sampler);
	(json_output ? print_array : print_tables)(&sampler);
	return 0;
}

static int stat_reset(int argc, char **argv)
{
	expect_no_arguments(argc, argv);
	qps_reset();
	return 0;
}

static const struct command subcommands[] = {
	{ "show", stat_show, .complete = filter_complete }, { "reset", stat_reset }, {}
};

static void print_more_help(void)
{
	filter_print_help();
	qp_fields_print_help();
	pfc_print_help();
}

const struct command command_stat = {
	.name = "stat",
	.subcommands = subcommands,
	.options = options,
	.print_more_help = print_more_help,
	.summary = "show each QP's traffic, and its retransmits by cause",
	.help =
"Usage: rdmafault [-j] stat show [SELECTOR...] [--verbs | --pfc]\n"
"                                [--interval TIME [--count N]]\n"
"       rdmafault stat reset\n"
"\n"
"'stat show' lists live and recently closed QPs. With -j it prints more counters.\n"
"If PFC has counted anything, a second table has each priority of each netdev. Of the\n"
"selectors, only 'link' and 'netdev' apply to that table.\n"
"'stat reset' zeroes the counters and forgets the closed QPs.\n"
"\n"
"A '-' means that the value cannot be measured; 'link show' says why.\n",
};
