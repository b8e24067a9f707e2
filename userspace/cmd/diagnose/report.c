// SPDX-License-Identifier: GPL-2.0
/* Filling a report, and the words that its outputs share. */
#include "report.h"

#define SERIES_MAX 1024

const char *brief(char *allocated)
{
	static char *recent[16];
	static size_t next;

	next = (next + 1) % ARRAY_SIZE(recent);
	free(recent[next]);
	recent[next] = allocated;
	return allocated;
}

const char *duration(u64 ns)
{
	return brief(ns && ns < NSEC_PER_USEC ? format_string("%lluns", ns) : format_duration(ns));
}

const char *counted(u64 count, const char *noun)
{
	return brief(format_string("%llu %s%s", count, noun, count == 1 ? "" : "s"));
}

void lines_add(struct lines *lines, const char *format, ...)
{
	va_list args;
	char *line;

	va_start(args, format);
	line = vformat_string(format, args);
	va_end(args);
	lines->line = grown(lines->line, lines->count, sizeof(*lines->line));
	lines->line[lines->count++] = line;
}

void lines_free(struct lines *lines)
{
	while (lines->count)
		free(lines->line[--lines->count]);
	free(lines->line);
}

void series_add(struct series *series, struct point point)
{
	size_t i;

	if (series->offered++ & (BIT(series->halvings) - 1))
		return;
	if (series->count == SERIES_MAX) {
		series->count /= 2;
		series->halvings++;
		for (i = 0; i < series->count; i++)
			series->points[i] = series->points[2 * i];
	}
	series->points = grown(series->points, series->count, sizeof(point));
	series->points[series->count++] = point;
}

void connection_init(struct connection *connection)
{
	*connection = (struct connection){
		.timeout = NO_CODE, .retry_cnt = NO_CODE, .rnr_retry = NO_CODE,
		.rnr_timer = NO_CODE,
	};
}

void connection_add_episode(struct connection *connection, const struct episode *episode)
{
	struct episode *worst = connection->worst[episode->cause];
	int place = EXAMPLES_MAX;

	connection->last_cause = episode->cause;
	while (place && (!worst[place - 1].resend.time || worst[place - 1].stall < episode->stall))
		place--;
	if (place == EXAMPLES_MAX)
		return;
	memmove(worst + place + 1, worst + place, (EXAMPLES_MAX - 1 - place) * sizeof(*worst));
	worst[place] = *episode;
}

const char *addr_text(const struct connection *connection, const struct rf_addr *addr)
{
	char buffer[RF_ADDR_TEXT_MAX];
	struct rf_text text = rf_text_in(buffer, sizeof(buffer));

	if (!rf_addr_is_set(addr))
		return NULL;
	/* Without a GRH, the parser gives the LID. */
	if (connection->infiniband && !(addr->words[0] | addr->words[1] | addr->words[2]))
		rf_text_add(&text, "LID %u", ntohl(addr->words[3]));
	else
		rf_addr_print(&text, addr);
	return brief(checked(strdup(buffer)));
}

const char *finding_title(const struct finding *finding)
{
	if (!finding->lost)
		return finding->summary;
	return brief(format_string("%s: %s%s lost", finding->summary,
				   finding->estimated ? "about " : "", duration(finding->lost)));
}

static void add_end(struct rf_text *text, const char *addr, bool known, u32 qpn)
{
	rf_text_add(text, "%s", addr ?: "any");
	if (known)
		rf_text_word(text, "QP %#x", qpn);
}

static void add_live_name(struct rf_text *text, const struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;

	rf_text_add(text, "%s", brief(escaped(qp->link)));
	if (connection->sharing) {
		rf_text_add(text, ", %s together: the driver counts them as one %s",
			    counted(connection->sharing, "QP"), qp_scope(qp));
		return;
	}
	rf_text_word(text, "lqpn %s", brief(qp_lqpn_text(qp)));
	if (qp->connected)
		rf_text_word(text, "-> %s rqpn %u", addr_text(connection, &qp->peer) ?: "?",
			     qp->rqpn);
	rf_text_add(text, ", %s", brief(qp_owner_text(qp)));
}

/* QP numbers are as Wireshark shows them for a capture, and as 'rdma' does for the machine. */
char *connection_name(const struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;
	char name[512];
	struct rf_text text = rf_text_in(name, sizeof(name));

	if (qp->link) {
		add_live_name(&text, connection);
	} else {
		add_end(&text, addr_text(connection, &qp->local), connection->lqpn_known, qp->lqpn);
		rf_text_add(&text, " -> ");
		add_end(&text, addr_text(connection, &qp->peer), qp->connected, qp->rqpn);
	}
	return checked(strdup(name));
}

void report_add_connection(struct report *report, struct connection *connection)
{
	report->connections = grown(report->connections, report->connection_count,
				    sizeof(struct connection *));
	connection->index = report->connection_count;
	report->connections[report->connection_count++] = connection;
}

/* What the times of a connection count from. */
u64 report_start(const struct report *report, const struct connection *connection)
{
	return report->capture_count ? report->captures[connection->capture].start : report->start;
}

static void add_count(struct rf_text *text, u64 count, const char *noun)
{
	if (count)
		rf_text_add(text, "; %s", counted(count, noun));
}

static void describe_capture(struct lines *lines, const struct capture *capture)
{
	char extras[256];
	struct rf_text text = rf_text_in(extras, sizeof(extras));
	size_t i;

	add_count(&text, capture->bad_icrcs, "bad ICRC");
	add_count(&text, capture->ce_marks, "CE mark");
	add_count(&text, capture->cnps, "CNP");
	add_count(&text, capture->pfc_frames, "pause frame");
	lines_add(lines, "%s: %s in %s, over %s%s.", capture->label,
		  counted(capture->packets, "RDMA packet"), counted(capture->frames, "frame"),
		  duration(capture->end - capture->start), extras);
	for (i = 0; capture->part_count > 1 && i < capture->part_count; i++) {
		const struct part *part = &capture->parts[i];

		lines_add(lines, "  Frame %llu is frame %llu of %s.", part->first_frame,
			  part->repeated + 1, brief(escaped(part->path)));
	}
}

/* What was looked at, and the totals. */
struct lines report_overview(const struct report *report)
{
	const u64 *totals = report->totals.counters.value;
	char causes[256];
	struct rf_text text = rf_text_in(causes, sizeof(causes));
	struct lines lines = {};
	u64 episodes = 0;
	size_t i;

	for (i = 0; i < report->capture_count; i++)
		describe_capture(&lines, &report->captures[i]);
	if (!report->capture_count)
		lines_add(&lines, "This machine, for %s from %.8s.",
			  duration(report->end - report->start), clock_text(report->start));
	for_each_cause(i) {
		u64 count = totals[RDMAFAULT_C_RETRANSMITS + i];

		if (count)
			rf_text_add(&text, "%s%llu %s", episodes ? ", " : " (", count,
				    rf_cause_name(i));
		episodes += count;
	}
	if (episodes)
		rf_text_add(&text, ")");
	if (episodes && report->totals.measured[RDMAFAULT_C_RECOVERY_NS])
		rf_text_add(&text, ", %s sent again, %s lost",
			    counted(totals[RDMAFAULT_C_RETRANSMITTED_PACKETS], "packet"),
			    duration(totals[RDMAFAULT_C_RECOVERY_NS]));
	if (report->connection_count && report->totals.measured[RDMAFAULT_C_RETRANSMITS])
		lines_add(&lines, "%s: %s%s.", counted(report->connection_count, "connection"),
			  counted(episodes, "retransmission"), causes);
	return lines;
}
