// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>

#include "backend/library.h"
#include "backend/control.h"
#include "util/loop.h"

static enum qp_output columns = QP_WIRE_TABLE;

static void show_once(const struct qp_list *list)
{
	struct table table;
	size_t i;

	if (json_output) {
		for (i = 0; i < list->count; i++)
			json_print_element(qp_json(&list->qps[i]), i);
		json_end_array(list->count);
		return;
	}
	qp_table_begin(&table, columns);
	for (i = 0; i < list->count; i++)
		qp_table_add(&table, columns, &list->qps[i]);
	table_print(&table, stdout);
}

static void print_sample_json(const struct qp_record *qp, const struct qp_record *since, u64 now)
{
	json_object *object = qp_json(qp);

	json_add_time(object, now);
	counters_add_json(json_add_object(object, "delta"), since);
	json_print_line(object);
}

static void show_sample(const struct qp_list *list, const struct qp_list *earlier)
{
	u64 now = realtime_ns();
	struct table table;
	size_t i;

	if (!json_output)
		qp_table_begin(&table, columns);
	for (i = 0; i < list->count; i++) {
		const struct qp_record *qp = &list->qps[i];
		struct qp_record since = qp_since(qp, earlier);

		if (qp_was_closed(qp, earlier))
			continue;
		if (json_output)
			print_sample_json(qp, &since, now);
		else
			qp_table_add(&table, columns, &since);
	}
	if (!json_output) {
		printf("%s%s\n", earlier->count ? "\n" : "", clock_text(now));
		table_print(&table, stdout);
	}
}

static void show_repeatedly(const char *filter, u64 interval, u64 count)
{
	struct qp_list earlier = {};
	u64 deadline = monotonic_ns();

	loop_begin();
	for (;;) {
		struct qp_list list = qps_fetch(filter);

		show_sample(&list, &earlier);
		qps_free(&earlier);
		earlier = list;
		if (!--count || fflush(stdout))
			break;
		deadline = loop_next(deadline, interval);
		if (loop_wait(-1, deadline) == WAKE_STOP)
			break;
	}
	qps_free(&earlier);
}

static int stat_show(int argc, char **argv)
{
	static const struct option options[] = {
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{ "verbs", no_argument, NULL, 'v' },
		{}
	};
	u64 interval = 0, count = 0;
	char *filter;
	int option;

	while ((option = getopt_long(argc, argv, ":i:c:", options, NULL)) != -1) {
		if (option == 'i') {
			interval = parse_time_argument("--interval", optarg);
		} else if (option == 'c') {
			count = parse_count_argument("--count", optarg, 1);
		} else if (option == 'v') {
			columns = QP_VERBS_TABLE;
		} else {
			die_bad_option(option, argv);
		}
	}
	if (count && !interval)
		die_usage("--count needs --interval");

	filter = filter_from_words(argc - optind, argv + optind);
	limits_warn();
	if (interval) {
		show_repeatedly(filter, interval, count ?: U64_MAX);
	} else {
		struct qp_list list = qps_fetch(filter);

		show_once(&list);
		qps_free(&list);
	}
	free(filter);
	return 0;
}

static int stat_reset(int argc, char **argv)
{
	struct users_shm *each;
	struct shms shms;

	expect_no_arguments(argc, argv);
	if (module_is_wanted())
		control_write("qps", "reset\n");
	shms = library_open();
	for_each_shm(each, &shms)
		shm_reset_qps(&each->shm);
	library_close(&shms);
	return 0;
}

static int run(int argc, char **argv)
{
	static const struct command subcommands[] = {
		{ "show", stat_show }, { "reset", stat_reset }, {}
	};

	return run_subcommand(subcommands, argc, argv);
}

const struct command command_stat = {
	.name = "stat",
	.run = run,
	.summary = "show each QP's traffic, and its retransmissions by cause",
	.help =
"Usage: rdmafault [-j] stat show [SELECTOR...] [--verbs] [--interval TIME [--count N]]\n"
"       rdmafault stat reset\n"
"\n"
"Shows live and recently closed QPs. The selectors are a rule's: link, lqpn, rqpn,\n"
"type, state, pid, tree, comm, cgroup, owner, peer. -j has more counters.\n"
"\n"
"  SOURCE       wire; driver; group or port: the driver's counts for several QPs; none\n"
"  TX, RX       packets\n"
"  FAULTS       faults injected\n"
"  TIMEOUT ... UNKNOWN   how often the QP went back and sent again, by cause\n"
"  RESENT       packets sent again\n"
"  LOST         time lost to recovery\n"
"  -            cannot be measured; 'link show' says why\n"
"\n"
"  --verbs               instead, posts, completions and the first error, of kernel\n"
"                        QPs and of attached jobs' QPs that a rule selects\n"
"  -i, --interval TIME   repeat; after the first, tables count the interval alone\n"
"  -c, --count N         stop after N\n"
"\n"
"'stat reset' zeroes the counters and forgets the closed QPs.\n",
};
