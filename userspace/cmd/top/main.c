// SPDX-License-Identifier: GPL-2.0
#include <curses.h>
#include <getopt.h>
#include <unistd.h>

#include "backend/backend.h"
#include "util/loop.h"
#include "top.h"

static void add_row(struct top *top, const struct qp_record *qp, size_t sharers)
{
	struct qp_record since = qp_since(qp, &top->earlier);
	struct row row = { qp, sharers };
	u64 keys[ORDERS] = {
		[BY_TIME_LOST] = qp->counters.value[RDMAFAULT_C_RECOVERY_NS],
		[BY_RTT] = rtt_percentile(&since.rtt, 99),
		[BY_PACKETS] = since.counters.value[RDMAFAULT_C_TX_PACKETS],
	};

	if (sharers || qp->scope == SCOPE_QP) {
		qp_retransmits(&since, &keys[BY_RETRANSMITS]);
		row.rank[0] = keys[top->order];
		qp_retransmits(qp, &row.rank[1]);
		row.rank[2] = keys[BY_PACKETS];
	}
	top->rows[top->row_count++] = row;
}

static int compare_rows(const void *first, const void *second)
{
	const struct row *a = first, *b = second;
	size_t i;

	/* A QP that has stopped has no rate to rank it by. */
	if (qp_is_in_trouble(a->qp) != qp_is_in_trouble(b->qp))
		return qp_is_in_trouble(a->qp) ? -1 : 1;
	for (i = 0; i < ARRAY_SIZE(a->rank); i++)
		if (a->rank[i] != b->rank[i])
			return a->rank[i] < b->rank[i] ? 1 : -1;
	return (a->qp->id > b->qp->id) - (a->qp->id < b->qp->id);
}

static void rank_rows(struct top *top)
{
	const struct qp_list *now = &top->now, none = {};
	/* A QP that has just closed stays for the interval in which it last counted. */
	const struct qp_list *gone = top->show_closed ? &none : top->seconds ? &top->earlier : now;
	size_t i;

	free(top->rows);
	top->rows = checked(calloc(now->count + now->set_count + 1, sizeof(*top->rows)));
	top->row_count = 0;
	for (i = 0; i < now->set_count; i++) {
		size_t sharers = qps_sharing(now, &now->sets[i], gone);

		if (sharers)
			add_row(top, &now->sets[i], sharers);
	}
	for (i = 0; i < now->count; i++)
		if (!qp_was_closed(&now->qps[i], gone))
			add_row(top, &now->qps[i], 0);
	qsort(top->rows, top->row_count, sizeof(*top->rows), compare_rows);
}

static void sample(struct top *top)
{
	u64 now = monotonic_ns();

	qps_free(&top->earlier);
	rules_free(&top->rules);
	top->earlier = top->now;
	top->now = qps_fetch(top->filter);
	top->rules = rules_fetch(0, U32_MAX);
	top->seconds = top->sampled_at ? (double)(now - top->sampled_at) / NSEC_PER_SEC : 0;
	top->sampled_at = now;
	top->wall_time = realtime_ns();
	rank_rows(top);
}

static void scroll_by(struct top *top, long rows)
{
	top->first_row = max((long)top->first_row + rows, 0);
}

/* Return: whether to go on. */
static bool take_key(struct top *top, int key)
{
	switch (key < KEY_MIN ? tolower(key) : key) {
	case 'q':
		return false;
	case 's':
		top->order = (top->order + 1) % ORDERS;
		rank_rows(top);
		break;
	case 'c':
		top->show_closed = !top->show_closed;
		rank_rows(top);
		break;
	case 'r':
		top->causes_as_rates = !top->causes_as_rates;
		break;
	case ' ':
		top->paused = !top->paused;
		break;
	case KEY_UP:
	case KEY_DOWN:
		scroll_by(top, key == KEY_UP ? -1 : 1);
		break;
	case KEY_PPAGE:
	case KEY_NPAGE:
		scroll_by(top, (key == KEY_PPAGE ? -1 : 1) * (long)screen_rows(top));
		break;
	case KEY_HOME:
	case KEY_END:
		top->first_row = key == KEY_HOME ? 0 : top->row_count;
		break;
	}
	return true;
}

static void interact(struct top *top)
{
	u64 deadline = top->sampled_at + top->interval;

	for (;;) {
		enum wake wake;
		int key;

		screen_draw(top);
		wake = loop_wait(STDIN_FILENO, deadline);
		if (wake == WAKE_STOP)
			return;
		while ((key = getch()) != ERR)
			if (!take_key(top, key))
				return;
		if (wake != WAKE_DEADLINE)
			continue;
		if (!top->paused)
			sample(top);
		deadline = loop_next(deadline, top->interval);
	}
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "interval", required_argument, NULL, 'i' }, {} };
	struct top top = { .interval = NSEC_PER_SEC };
	char *filter;
	int option;

	while ((option = getopt_long(argc, argv, ":i:", options, NULL)) != -1)
		if (option == 'i')
			top.interval = parse_interval(optarg);
		else
			die_bad_option(option, argv);
	filter = filter_from_words(argc - optind, argv + optind);
	if (json_output || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		die_usage("top is for a terminal; for a file or a script use 'rdmafault [-j] stat show --interval 1s'");

	top.filter = filter;
	sample(&top);
	loop_begin();
	screen_open();
	interact(&top);

	qps_free(&top.now);
	qps_free(&top.earlier);
	rules_free(&top.rules);
	free(top.rows);
	free(filter);
	return 0;
}

const struct command command_top = {
	.name = "top",
	.run = run,
	.summary = "show the QPs that retransmit most, with causes, owners and rules",
	.help =
"Usage: rdmafault top [SELECTOR...] [--interval TIME]\n"
"\n"
"Lists QPs by their rate of retransmission, and below them the active rules. QPs that\n"
"are stalled or have failed come first. The selectors are those of 'stat show'.\n"
"\n"
"  STATE          STALL: no progress for 1s with work outstanding. FAILED: in error,\n"
"                 and not by an orderly disconnect\n"
"  TX/s, RETX/s   packets and retransmissions a second, in the last interval\n"
"  TIMEOUT, SEQ, RNR, IMPL, UNKN   retransmissions by cause\n"
"  LOST           time lost to recovery\n"
"  P99            of the time from a request to its ACK, in the last interval\n"
"  FAULTS, RULES  faults injected, and the active rules that apply to the QP\n"
"\n"
"A row whose LQPN is 'port' or 'group' has the driver's counts for several QPs.\n"
"A narrow terminal leaves some columns out.\n"
"\n"
"  -i, --interval TIME   between updates (default 1s)\n"
"\n"
"Keys: q quits; s sorts by time lost, RTT or packets; r shows the causes per second;\n"
"c shows closed QPs; space pauses; the arrows, PgUp, PgDn, Home and End scroll.\n",
};
