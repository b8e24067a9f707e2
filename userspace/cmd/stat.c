// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"
#include "util/loop.h"
#include "util/options.h"

static struct {
	bool verbs;
	u64 interval;
	u64 count;
} args;

static const struct cli_option options[] = {
	{ "verbs", 0, NULL,
	  "show posts, completions and the first error instead. They are counted for kernel QPs, and for attached jobs' QPs that a rule selects",
	  .flag = &args.verbs, .only = WORDS("show") },
	{ "interval", 'i', "TIME", "repeat; tables after the first count only their interval",
	  .time = &args.interval, .only = WORDS("show") },
	{ "count", 'c', "N", "stop after N tables", .number = &args.count, .min = 1,
	  .only = WORDS("show") },
	{}
};

static void print_table(const struct qp_list *list, const struct qp_list *earlier)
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

static void show_once(struct qp_list list)
{
	size_t i;

	if (!json_output) {
		print_table(&list, &(struct qp_list){});
		return;
	}
	for (i = 0; i < list.count; i++)
		json_print_element(qp_json(&list.qps[i]), i);
	json_end_array(list.count);
}

static void show_sample(const struct qp_list *list, const struct qp_list *earlier)
{
	u64 now = realtime_ns();

	if (!json_output) {
		printf("%s%s\n", earlier->count ? "\n" : "", clock_text(now));
		print_table(list, earlier);
		return;
	}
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

static void show_repeatedly(struct qp_sampler *sampler)
{
	u64 deadline = monotonic_ns(), left = args.count ?: U64_MAX;

	loop_begin();
	do {
		sampler_take(sampler);
		show_sample(&sampler->now, &sampler->earlier);
		deadline = loop_next(deadline, args.interval);
	} while (--left && !fflush(stdout) && loop_wait(-1, deadline) != WAKE_STOP);
}

static int stat_show(int argc, char **argv)
{
	struct arguments rest = options_parse(argc, argv);
	struct qp_sampler sampler = {};

	if (args.count && !args.interval)
		die_usage("--count needs --interval");
	sampler.filter = filter_from_words(rest.count, rest.words);
	limits_warn();
	if (args.interval)
		show_repeatedly(&sampler);
	else
		show_once(qps_fetch(sampler.filter));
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

static void print_tables(void)
{
	filter_print_help();
	qp_fields_print_help();
}

const struct command command_stat = {
	.name = "stat",
	.subcommands = subcommands,
	.options = options,
	.print_more_help = print_tables,
	.summary = "show each QP's traffic, and its retransmits by cause",
	.help =
"Usage: rdmafault [-j] stat show [SELECTOR...] [--verbs] [--interval TIME [--count N]]\n"
"       rdmafault stat reset\n"
"\n"
"'stat show' lists live and recently closed QPs. With -j it prints more counters.\n"
"'stat reset' zeroes the counters and forgets the closed QPs.\n"
"\n"
"A '-' means that the value cannot be measured; 'link show' says why.\n",
};
