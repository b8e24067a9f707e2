// SPDX-License-Identifier: GPL-2.0
/* This file samples and ranks what "rdmafault top" shows, and takes the keys. */
#include <curses.h>
#include <unistd.h>

#include "top.h"
#include "util/loop.h"
#include "util/options.h"

static u64 interval = NSEC_PER_SEC;

bool qp_is_in_trouble(const struct qp_record *qp)
{
	return !qp->closed && (qp->failed || qp_is_stalled(qp));
}

/* Return: the listing whose closed QPs have no row. */
static const struct qp_list *listing_of_gone(const struct top *top)
{
	static const struct qp_list none;

	/* A QP that has just closed stays for the interval in which it last counted. */
	return top->show_closed ? &none : top->qps.elapsed_ns ? &top->qps.earlier : &top->qps.now;
}

/* A shared count is shown only once, in the row of its set. */
struct qp_record row_counts(const struct top *top, const struct row *row)
{
	return row->sharers ? qps_shared_part(&top->qps.now, row->qp, listing_of_gone(top)) :
			      qp_part(row->qp, SCOPE_QP);
}

static void add_row(struct top *top, const struct qp_record *qp, size_t sharers)
{
	struct row row = { qp, sharers };
	struct qp_record counts = row_counts(top, &row);
	struct qp_record since = qp_since(&counts, &top->qps.earlier);
	u64 keys[ORDERS] = {
		[BY_TIME_LOST] = qp->counters.value[RDMAFAULT_C_RECOVERY_NS],
		[BY_RTT] = rtt_percentile(&since.rtt, 99),
		[BY_PACKETS] = since.counters.value[RDMAFAULT_C_TX_PACKETS],
	};

	qp_retransmits(&since, &keys[BY_RETRANSMITS]);
	row.rank[0] = keys[top->order];
	qp_retransmits(&counts, &row.rank[1]);
	row.rank[2] = keys[BY_PACKETS];
	top->rows[top->row_count++] = row;
}

static int compare_rows(const void *first, const void *second)
{
	const struct row *a = first, *b = second;
	size_t i;

	/* A stalled or failed QP has no rate to rank it by, so it goes first. */
	if (qp_is_in_trouble(a->qp) != qp_is_in_trouble(b->qp))
		return qp_is_in_trouble(a->qp) ? -1 : 1;
	for (i = 0; i < ARRAY_SIZE(a->rank); i++)
		if (a->rank[i] != b->rank[i])
			return a->rank[i] < b->rank[i] ? 1 : -1;
	return qp_compare_ids(a->qp, b->qp);
}

static void rank_rows(struct top *top)
{
	const struct qp_list *now = &top->qps.now, *gone = listing_of_gone(top);

	free(top->rows);
	top->rows = checked(calloc(now->count + now->set_count + 1, sizeof(*top->rows)));
	top->row_count = 0;
	array_for_each(set, now->sets, now->set_count) {
		size_t sharers = qps_sharing(now, set, gone);

		if (sharers)
			add_row(top, set, sharers);
	}
	for_each_qp(qp, now)
		if (!qp_was_closed(qp, gone))
			add_row(top, qp, 0);
	qsort(top->rows, top->row_count, sizeof(*top->rows), compare_rows);
}

static int compare_priorities(const void *first, const void *second)
{
	static const enum rdmafault_pfc worst_first[] = {
		RDMAFAULT_PFC_WATCHDOG_DROPS, RDMAFAULT_PFC_HEADROOM_DROPS, RDMAFAULT_PFC_PAUSED_NS,
		RDMAFAULT_PFC_PAUSES_SENT, RDMAFAULT_PFC_PAUSES_RECEIVED
	};
	const struct pfc_record *a = first, *b = second;

	array_for_all(counter, worst_first)
		if (a->value[*counter] != b->value[*counter])
			return COMPARE(b->value[*counter], a->value[*counter]);
	return pfc_compare(a, b);
}

static void rank_priorities(struct top *top)
{
	const struct pfc_list *now = &top->qps.pfc;
	size_t i;

	free(top->priorities);
	top->priorities = checked(calloc(now->count + 1, sizeof(*top->priorities)));
	for (i = 0; i < now->count; i++)
		top->priorities[i] = pfc_since(&now->records[i], &top->qps.earlier_pfc);
	qsort(top->priorities, now->count, sizeof(*top->priorities), compare_priorities);
}

static void sample(struct top *top)
{
	sampler_take(&top->qps);
	rules_free(&top->rules);
	top->rules = rules_fetch(0, U32_MAX);
	top->wall_time = realtime_ns();
	rank_rows(top);
	rank_priorities(top);
}

static void scroll_by(struct top *top, long rows)
{
	top->first_row = max((long)top->first_row + rows, 0);
}

/* Return: false if the key quits. */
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
	u64 deadline = top->qps.time + interval;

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
		deadline = loop_next(deadline, interval);
	}
}

static const struct cli_option options[] = {
	{ "interval", 'i', "TIME", "the time between updates (default 1s)", .time = &interval,
	  .min = INTERVAL_MIN },
	{}
};

static int run(int argc, char **argv)
{
	struct arguments selectors = options_parse(argc, argv);
	static struct top top;

	top.qps.filter = filter_from_words(selectors.count, selectors.words);
	if (json_output || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		die_usage("top is for a terminal; for a file or a script use 'rdmafault [-j] stat show --interval 1s'");
	sample(&top);
	loop_begin();
	screen_open();
	interact(&top);
	return 0;
}

const struct command command_top = {
	.name = "top",
	.run = run,
	.complete = filter_complete,
	.summary = "show the QPs that retransmit most, with causes, owners and rules",
	.help =
"Usage: rdmafault top [SELECTOR...] [--interval TIME]\n"
"\n"
"Lists QPs by their retransmit rate, and below them the active rules. Stalled and\n"
"failed QPs come first. The selectors are those of 'stat show'. A row whose LQPN is\n"
"'port' or 'group' has the driver's counts for several QPs. A narrow terminal omits\n"
"some columns. If PFC has counted anything, a table shows the worst priorities, with the\n"
"share of the last interval for which each was paused.\n",
	.options = options,
	.print_more_help = screen_print_help,
	.help_end =
"Keys: q quits; s sorts by time lost, RTT or packets; r shows the causes per second;\n"
"c shows closed QPs; space pauses; the arrows, PgUp, PgDn, Home and End scroll.\n",
};
