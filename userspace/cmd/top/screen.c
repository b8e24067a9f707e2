// SPDX-License-Identifier: GPL-2.0
/* This file draws the screen. Every string that a user chose is escaped first. */
#include <curses.h>
#include <locale.h>
#include <unistd.h>

#include "top.h"

#define HEADER_LINES 3
#define RULE_LINES_MAX 5
#define PFC_LINES_MAX 8
#define RULE_IDS_MAX 3
#define OWNER_WIDTH_MIN 12

enum { PAIR_RETRANSMITTING = 1, PAIR_FAULTED };

enum column {
	LINK, LQPN, STATE, PEER, PACKETS, RETRANSMITS, CAUSES,
	LOST = CAUSES + __RDMAFAULT_CAUSE_COUNT, RTT, FAULTS, RULES, OWNER, COLUMN_COUNT
};

static const struct {
	const char *title;
	const char *help;	/* NULL if the column is as in "stat show" */
	bool left;
} headings[COLUMN_COUNT] = {
	[LINK] = { "LINK", .left = true },
	[LQPN] = { "LQPN" },
	[STATE] = { "STATE", "STALL means no progress for 1s with work outstanding. FAILED means in error, and not by an orderly disconnect",
		    .left = true },
	[PEER] = { "PEER", .left = true },
	[PACKETS] = { "TX/s", "packets sent per second, in the last interval" },
	[RETRANSMITS] = { "RETX/s", "retransmits per second, in the last interval. TIMEOUT, SEQ, RNR, IMPL and UNKN count them by cause" },
	[CAUSES] = { "TIMEOUT" }, { "SEQ" }, { "RNR" }, { "IMPL" }, { "UNKN" },
	[LOST] = { "LOST", "time lost to retransmits" },
	[RTT] = { "P99", "the 99th percentile of the time from a request to its ACK, in the last interval" },
	[FAULTS] = { "FAULTS", "faults injected" },
	[RULES] = { "RULES", "the active rules that apply to the QP", .left = true },
	[OWNER] = { "OWNER", .left = true },
};

/* A narrow terminal drops these columns, in this order. */
static const enum column dispensable[] = { PEER, FAULTS, STATE, PACKETS, RTT, LOST };

static const struct {
	const char *name;
	enum column column;
} orders[ORDERS] = {
	[BY_RETRANSMITS] = { "retransmits", RETRANSMITS },
	[BY_TIME_LOST] = { "time lost", LOST },
	[BY_RTT] = { "RTT", RTT },
	[BY_PACKETS] = { "packets", PACKETS },
};

struct line {
	char *cells[COLUMN_COUNT];
	attr_t look;
};

/* A message on the curses screen would vanish with it, so stderr is buffered until the end. */
static FILE *real_stderr;
static char *messages;
static size_t messages_len;

void screen_print_help(void)
{
	int column;

	puts("\nColumns:");
	for (column = 0; column < COLUMN_COUNT; column++)
		if (headings[column].help)
			help_print_row(headings[column].title, 10, headings[column].help);
}

static void screen_close(void)
{
	endwin();
	fclose(stderr);
	stderr = real_stderr;
	fputs(messages, stderr);
	free(messages);
}

void screen_open(void)
{
	FILE *held = checked(open_memstream(&messages, &messages_len));
	SCREEN *screen;

	setlocale(LC_CTYPE, "");
	screen = newterm(NULL, stdout, stdin);
	real_stderr = stderr;
	stderr = held;
	atexit(screen_close);
	if (!screen || !tigetstr("cup"))
		die(STATUS_REFUSED, "top cannot draw on a terminal of type '%s'; set TERM, or use 'rdmafault stat show --interval 1s'",
		    getenv("TERM") ?: "");
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	curs_set(0);
	if (has_colors() && !getenv("NO_COLOR") && start_color() == OK) {
		use_default_colors();
		init_pair(PAIR_RETRANSMITTING, COLOR_RED, -1);
		init_pair(PAIR_FAULTED, COLOR_YELLOW, -1);
	}
}

/* The result has at most five characters. */
static char *format_amount(bool known, double amount, bool whole)
{
	const char *prefix = "kMGTPE";

	if (!known)
		return format_string("-");
	if (amount < 9999.5)
		return format_string("%.*f", !whole && amount && amount < 99.95, amount);
	for (amount /= 1000; amount >= 999.5; amount /= 1000)
		prefix++;
	return format_string("%.*f%c", amount < 99.95, amount, *prefix);
}

static char *format_rate(const struct top *top, bool known, u64 count)
{
	double seconds = (double)top->qps.elapsed_ns / NSEC_PER_SEC;

	return format_amount(known && seconds, (double)count / (seconds ?: 1), false);
}

static bool is_active(const struct top *top, u32 id)
{
	array_for_each(rule, top->rules.rules, top->rules.count)
		if (rule->id == id)
			return !rule->expired;
	return false;
}

static char *format_rules(const struct top *top, const struct qp_record *qp)
{
	char ids[64];
	struct rf_text text = rf_text_in(ids, sizeof(ids));
	size_t shown = 0, i;

	for (i = 0; i < qp->rule_count && shown <= RULE_IDS_MAX; i++) {
		if (!is_active(top, qp->rules[i]))
			continue;
		if (shown++ < RULE_IDS_MAX)
			rf_text_add(&text, "%s%u", text.len ? "," : "", qp->rules[i]);
		else
			rf_text_add(&text, "+");
	}
	return format_string("%s", shown ? ids : "-");
}

static void describe(const struct top *top, const struct row *row, char **cells)
{
	const struct qp_record *qp = row->qp;

	cells[LINK] = escaped(qp->link);
	cells[LQPN] = row->sharers ? format_string("%s", qp_scope(qp)) : qp_lqpn_text(qp);
	cells[STATE] = format_string("%s", qp->closed ? "closed" : qp->failed ? "FAILED" :
					   qp_is_stalled(qp) ? "STALL" : qp->state ?: "-");
	cells[PEER] = qp_peer_text(qp);
	cells[RULES] = format_rules(top, qp);
	cells[OWNER] = row->sharers ? format_string("(driver: %zu QPs)", row->sharers) :
				      qp_owner_text(qp);
}

static struct line make_line(const struct top *top, const struct row *row)
{
	const struct qp_record counts = row_counts(top, row), *qp = &counts;
	const struct qp_record since = qp_since(qp, &top->qps.earlier);
	const u64 *total = qp->counters.value, *recent = since.counters.value;
	u64 retransmits, p99 = rtt_percentile(&since.rtt, 99);
	bool counted = qp_retransmits(&since, &retransmits);
	struct line line = {};
	int i;

	describe(top, row, line.cells);
	line.cells[PACKETS] = format_rate(top, qp->measured[RDMAFAULT_C_TX_PACKETS],
					  recent[RDMAFAULT_C_TX_PACKETS]);
	line.cells[RETRANSMITS] = format_rate(top, counted, retransmits);
	for (i = 0; i < __RDMAFAULT_CAUSE_COUNT; i++) {
		int counter = RDMAFAULT_C_RETRANSMITS + i;
		bool known = qp->measured[counter];

		line.cells[CAUSES + i] = top->causes_as_rates ?
			format_rate(top, known, recent[counter]) :
			format_amount(known, (double)total[counter], true);
	}
	line.cells[LOST] = qp->measured[RDMAFAULT_C_RECOVERY_NS] ?
			   format_duration(total[RDMAFAULT_C_RECOVERY_NS]) : format_string("-");
	line.cells[RTT] = p99 ? format_duration(p99) : format_string("-");
	line.cells[FAULTS] = format_amount(!row->sharers, (double)total[RDMAFAULT_C_INJECTED],
					   true);
	if (qp_is_in_trouble(qp) || (top->qps.elapsed_ns && counted && retransmits))
		line.look = A_BOLD | COLOR_PAIR(PAIR_RETRANSMITTING);
	else if (top->qps.elapsed_ns && recent[RDMAFAULT_C_INJECTED])
		line.look = COLOR_PAIR(PAIR_FAULTED);
	else if (qp->closed)
		line.look = A_DIM;
	return line;
}

/* Sets @widths, to 0 for a column that is left out. The owner takes what remains. */
static void fit(const struct top *top, const struct line *lines, size_t count, int *widths)
{
	int needed = 0, column;
	size_t i;

	for (column = 0; column < COLUMN_COUNT; column++) {
		widths[column] = (int)strlen(headings[column].title);
		for (i = 0; i < count; i++)
			widths[column] = max(widths[column], (int)strlen(lines[i].cells[column]));
		needed += column == OWNER ? min(widths[column], OWNER_WIDTH_MIN) :
					    widths[column] + 1;
	}
	for (i = 0; i < ARRAY_SIZE(dispensable) && needed > COLS; i++) {
		if (dispensable[i] == orders[top->order].column)
			continue;
		needed -= widths[dispensable[i]] + 1;
		widths[dispensable[i]] = 0;
	}
}

static __printf(4, 5) void put(int y, int x, attr_t look, const char *format, ...)
{
	char buffer[2 * RF_LINE_MAX];
	struct rf_text text = rf_text_in(buffer, sizeof(buffer));
	va_list args;

	va_start(args, format);
	rf_text_vadd(&text, format, args);
	va_end(args);
	attrset(look);
	if (x < COLS)
		mvaddnstr(y, x, buffer, COLS - x);
}

/* If @line is NULL, this draws the headings. */
static void put_cells(const struct top *top, int y, const struct line *line, const int *widths)
{
	int x = 0, column;

	if (!line)
		put(y, 0, A_REVERSE, "%*s", COLS, "");
	for (column = 0; column < COLUMN_COUNT; column++) {
		bool sorted = column == (int)orders[top->order].column;

		if (!widths[column])
			continue;
		put(y, x, line ? line->look : A_REVERSE | (sorted ? A_BOLD | A_UNDERLINE : 0),
		    "%*s", headings[column].left ? -widths[column] : widths[column],
		    line ? line->cells[column] : headings[column].title);
		x += widths[column] + 1;
	}
}

/* Return: the lines for the rules and their heading, at most a third of the screen. */
static int rule_lines(const struct top *top)
{
	int shown = min((int)min(rules_count_active(&top->rules), RULE_LINES_MAX), LINES / 3 - 1);

	return shown > 0 ? shown + 1 : 0;
}

/* Return: the lines for PFC and its heading, at most a third of the screen. */
static int pfc_lines(const struct top *top)
{
	int shown = min((int)min(top->qps.pfc.count, PFC_LINES_MAX), LINES / 3 - 1);

	return shown > 0 ? shown + 1 : 0;
}

size_t screen_rows(const struct top *top)
{
	return max(LINES - HEADER_LINES - pfc_lines(top) - rule_lines(top) - 1, 0);
}

static const char *pfc_rate(const struct top *top, const struct pfc_record *since,
			    enum rdmafault_pfc counter)
{
	return temp_text(format_rate(top, true, since->value[counter]));
}

static void draw_pfc(const struct top *top)
{
	int lines = pfc_lines(top), y = LINES - 1 - rule_lines(top) - lines;
	double elapsed = (double)top->qps.elapsed_ns;

	if (!lines)
		return;
	put(y++, 0, A_REVERSE, "%-15s PRIO STATE  PAUSED SENT/s RCVD/s HEADROOM/s WATCHDOG/s%*s",
	    "PFC", COLS, "");
	array_for_each(since, top->priorities, lines - 1) {
		double paused = (double)since->value[RDMAFAULT_PFC_PAUSED_NS];

		put(y++, 0, since->paused ? A_BOLD | COLOR_PAIR(PAIR_RETRANSMITTING) : A_NORMAL,
		    "%-15s %4u %-6s %6s %6s %6s %10s %10s", temp_text(escaped(pfc_link(since))),
		    since->priority, since->paused ? "paused" : "open",
		    elapsed ? temp_format("%.0f%%", min(100 * paused / elapsed, 100)) : "-",
		    pfc_rate(top, since, RDMAFAULT_PFC_PAUSES_SENT),
		    pfc_rate(top, since, RDMAFAULT_PFC_PAUSES_RECEIVED),
		    pfc_rate(top, since, RDMAFAULT_PFC_HEADROOM_DROPS),
		    pfc_rate(top, since, RDMAFAULT_PFC_WATCHDOG_DROPS));
	}
}

static void draw_rules(const struct top *top)
{
	int y = LINES - 1 - rule_lines(top);

	if (!rule_lines(top))
		return;
	put(y++, 0, A_REVERSE, "%5s %9s %9s %-*s", "RULE", "MATCHED", "FIRED", COLS, "");
	array_for_each(rule, top->rules.rules, top->rules.count)
		if (!rule->expired && y < LINES - 1)
			put(y++, 0, A_NORMAL, "%5u %9llu %9llu %s", rule->id, rule->matched,
			    rule->fired, rule->text);
}

static void draw_summary(const struct top *top, size_t shown)
{
	size_t live = 0, stalled = 0, failed = 0, rules = rules_count_active(&top->rules);
	char trouble[64] = "";

	for_each_qp(qp, &top->qps.now) {
		live += !qp->closed;
		stalled += qp_is_stalled(qp);
		failed += qp->failed && !qp->closed;
	}
	if (stalled || failed)
		snprintf(trouble, sizeof(trouble), "  %zu stalled  %zu failed", stalled, failed);
	put(0, 0, A_BOLD, "rdmafault top  %.8s  %zu QP%s  %zu active rule%s%s%s",
	    clock_text(top->wall_time), live, live == 1 ? "" : "s", rules, rules == 1 ? "" : "s",
	    trouble, top->paused ? "  PAUSED" : "");
	put(1, 0, A_NORMAL, "rows %zu-%zu of %zu, by %s; causes %s", top->first_row + !!shown,
	    top->first_row + shown, top->row_count, orders[top->order].name,
	    top->causes_as_rates ? "per second" : "as totals");
	put(LINES - 1, 0, A_DIM,
	    "q quit  s sort  r rates or totals  c closed QPs  space pause  arrows scroll");
}

void screen_draw(struct top *top)
{
	size_t shown = min(screen_rows(top), top->row_count), i;
	struct line *lines = checked(calloc(shown + 1, sizeof(*lines)));
	int widths[COLUMN_COUNT], column;

	top->first_row = min(top->first_row, top->row_count - shown);
	for (i = 0; i < shown; i++)
		lines[i] = make_line(top, &top->rows[top->first_row + i]);
	fit(top, lines, shown, widths);

	erase();
	draw_summary(top, shown);
	put_cells(top, HEADER_LINES - 1, NULL, widths);
	for (i = 0; i < shown; i++) {
		put_cells(top, HEADER_LINES + (int)i, &lines[i], widths);
		for (column = 0; column < COLUMN_COUNT; column++)
			free(lines[i].cells[column]);
	}
	draw_pfc(top);
	draw_rules(top);
	refresh();
	free(lines);
}
