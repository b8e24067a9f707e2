// SPDX-License-Identifier: GPL-2.0
/* This file records connections, and has the wording that all parts of a report share. */
#include "report.h"

#define SERIES_MAX 1024

void connection_init(struct connection *connection, bool wants_plot)
{
	*connection = (struct connection){
		.timeout = NO_CODE, .retry_cnt = NO_CODE, .rnr_retry = NO_CODE,
		.rnr_timer = NO_CODE, .wants_plot = wants_plot,
	};
}

static void series_add(struct series *series, struct point point)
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
	*array_append(series->points, series->count) = point;
}

void connection_plot(struct connection *connection, enum trace trace, struct frame_ref where,
		     u64 stall)
{
	s64 *psn = &connection->last_plotted_psn;

	if (!connection->wants_plot)
		return;
	*psn += rf_psn_diff(where.psn, connection->first_psn + *psn);
	series_add(&connection->plot[trace],
		   (struct point){ where.time, *psn, stall, where.frame });
}

/* A timer fires a little late, but a NIC's adaptive timer is off by more than this. */
static bool is_nominal_timeout(u64 wait)
{
	u64 nominal = rf_ack_timeout_ns(1);

	while (nominal < wait / 2 + wait / 4 && nominal < rf_ack_timeout_ns(TIMEOUT_MAX))
		nominal *= 2;
	return wait >= nominal - nominal / 25 && wait <= nominal + nominal / 25;
}

static void add_first_wait(struct first_waits *waits, u64 wait)
{
	waits->shortest = waits->count++ ? min(waits->shortest, wait) : wait;
	waits->longest = max(waits->longest, wait);
	waits->irregular += !is_nominal_timeout(wait);
}

static void add_timeout(struct connection *connection, const struct episode *episode)
{
	struct stall *stall = &connection->stall;
	u64 start = episode->retransmit.time - episode->stall;

	if (stall->tries && stall->last.psn == episode->retransmit.psn) {
		connection->growing_waits += (episode->retransmit.time - stall->last.time) / 7 >
					     (stall->last.time - stall->lost_until) / 5;
		stall->lost_until = stall->last.time;
	} else {
		*stall = (struct stall){ start, start, episode->retransmit };
		add_first_wait(&connection->first_waits, episode->stall);
	}
	stall->last = episode->retransmit;
	stall->tries++;
	connection->most_tries = max(connection->most_tries, stall->tries);
	connection->longest_stall = max(connection->longest_stall, stall->last.time - stall->start);
	if (episode->retransmit.frame)
		return;
	if (stall->tries == 1 && connection->stall_count < STALLS_MAX)
		*array_append(connection->stalls, connection->stall_count) = *stall;
	else if (connection->stalls[connection->stall_count - 1].start == stall->start)
		connection->stalls[connection->stall_count - 1] = *stall;
}

/* Only the episodes with the longest stalls are kept, in falling order. */
void connection_add_episode(struct connection *connection, const struct episode *episode)
{
	struct episode *longest = connection->longest[episode->cause];
	int i = EXAMPLES_MAX;

	connection->last_cause = episode->cause;
	if (episode->cause == RDMAFAULT_CAUSE_TIMEOUT || episode->cause == RDMAFAULT_CAUSE_UNKNOWN)
		add_timeout(connection, episode);
	connection_plot(connection, TRACE_EPISODES + episode->cause, episode->retransmit,
			episode->stall);
	while (i && (!longest[i - 1].retransmit.time || longest[i - 1].stall < episode->stall))
		i--;
	if (i == EXAMPLES_MAX)
		return;
	memmove(longest + i + 1, longest + i, (EXAMPLES_MAX - 1 - i) * sizeof(*longest));
	longest[i] = *episode;
}

/*
 * Some NICs send a CNP with each sequence NAK. Without a profile, that is assumed if there are NAKs
 * and no CE marks. A NAK may be lost while its CNP arrives, and the requester then has a timeout.
 */
u64 connection_congestion_cnps(const struct connection *connection)
{
	u64 cnps = connection->cnps.count;
	u64 losses = connection->naks[RDMAFAULT_NAK_SEQUENCE].count +
		     connection_timeouts(connection);

	if (connection->cnp_with_nak ||
	    (connection->naks[RDMAFAULT_NAK_SEQUENCE].count && !connection->ce_marks.count &&
	     !connection->qp.driver.measured[DRIVER_SLOW_RESTART_CNPS]))
		return cnps - min(cnps, losses);
	return cnps;
}

/* This needs a profile and the timeout, and else returns 0. */
u64 connection_time_to_failure(const struct connection *connection)
{
	if (!connection->qp.nic || connection->timeout <= 0)
		return 0;
	return rf_nic_time_to_failure(connection->qp.nic, connection->timeout,
				      connection_retry_cnt(connection));
}

static bool has_host(const struct connection *connection, const struct rf_addr *addr)
{
	return rf_addr_equal(&connection->qp.local, addr) ||
	       rf_addr_equal(&connection->qp.peer, addr);
}

/* @common starts as zeros. */
void common_hosts_add(struct common_hosts *common, const struct connection *connection)
{
	if (!common->first)
		*common = (struct common_hosts){ connection, true, true };
	common->local &= has_host(connection, &common->first->qp.local);
	common->peer &= has_host(connection, &common->first->qp.peer);
}

/* Return: NULL unless the connections have exactly one address in common. */
const struct rf_addr *common_host(const struct common_hosts *common)
{
	if (common->local == common->peer)
		return NULL;
	return common->local ? &common->first->qp.local : &common->first->qp.peer;
}

void report_add_connection(struct report *report, struct connection *connection)
{
	const u64 *completions = connection->qp.counters.value + RDMAFAULT_C_COMPLETIONS;

	/* A live QP's counts do not say when it made progress, so this is the earliest time. */
	if (report->live && (rtt_samples(&connection->qp.rtt) || *completions))
		connection->last_progress = report->start;
	connection->index = report->connection_count;
	*array_append(report->connections, report->connection_count) = connection;
}

const char *duration_text(u64 ns)
{
	return temp_text(ns && ns < NSEC_PER_USEC ? format_string("%lluns", ns) :
						    format_duration(ns));
}

const char *count_text(u64 count, const char *noun)
{
	return temp_format("%llu %s%s", count, noun, count == 1 ? "" : "s");
}

void lines_add(struct lines *lines, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	*array_append(lines->line, lines->count) = vformat_string(format, args);
	va_end(args);
}

/* The result is NULL if the address is not set. */
const char *connection_addr_text(const struct connection *connection, const struct rf_addr *addr)
{
	if (!rf_addr_is_set(addr))
		return NULL;
	/* For a packet without a GRH, the parser puts the LID in the last word. */
	if (connection->infiniband && !(addr->words[0] | addr->words[1] | addr->words[2]))
		return temp_format("LID %u", ntohl(addr->words[3]));
	return addr_text(addr);
}

/* A live QP's address may be unknown, and then its link stands for the local end. */
const char *connection_host_text(const struct connection *connection, const struct rf_addr *addr)
{
	const struct qp_record *qp = &connection->qp;

	return connection_addr_text(connection, addr) ?:
	       addr == &qp->local && qp->link ? temp_text(escaped(qp->link)) : "the peer";
}

/* QPNs are hexadecimal for a capture, as in Wireshark, and decimal for a live QP, as in 'rdma'. */
const char *connection_name(const struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;
	const char *peer = connection_addr_text(connection, &qp->peer);
	char name[512];
	struct rf_text text = rf_text_in(name, sizeof(name));

	if (!qp->link) {
		rf_text_add(&text, "%s", connection_addr_text(connection, &qp->local) ?: "any");
		if (connection->lqpn_known)
			rf_text_word(&text, "QP %#x", qp->lqpn);
		rf_text_word(&text, "-> %s", peer ?: "any");
		if (qp->connected)
			rf_text_word(&text, "QP %#x", qp->rqpn);
	} else if (connection->shared_by) {
		rf_text_add(&text, "%s, %s together: the driver counts them as one %s",
			    temp_text(escaped(qp->link)), count_text(connection->shared_by, "QP"),
			    qp_scope(qp));
	} else {
		rf_text_add(&text, "%s lqpn %s", temp_text(escaped(qp->link)),
			    temp_text(qp_lqpn_text(qp)));
		if (qp->connected)
			rf_text_word(&text, "-> %s rqpn %u", peer ?: "?", qp->rqpn);
		rf_text_add(&text, ", %s", temp_text(qp_owner_text(qp)));
	}
	return temp_text(checked(strdup(name)));
}

static const char *optional_count_text(u64 count, const char *noun)
{
	return count ? temp_format("; %s", count_text(count, noun)) : "";
}

static void describe_capture(struct lines *lines, const struct capture *capture)
{
	size_t i;

	lines_add(lines, "%s: %s in %s, over %s%s%s%s%s.", capture->label,
		  count_text(capture->packets, "RDMA packet"), count_text(capture->frames, "frame"),
		  duration_text(capture->end - capture->start),
		  optional_count_text(capture->bad_icrcs, "bad ICRC"),
		  optional_count_text(capture->ce_marks, "CE mark"),
		  optional_count_text(capture->cnps, "CNP"),
		  optional_count_text(capture->pfc_frames, "pause frame"));
	for (i = 0; capture->file_count > 1 && i < capture->file_count; i++)
		lines_add(lines, "  Frame %llu is frame %llu of %s.", capture->files[i].first_frame,
			  capture->files[i].repeated + 1,
			  temp_text(escaped(capture->files[i].path)));
}

/* The overview says what was examined, and gives the totals. */
void report_add_overview(struct report *report)
{
	const u64 *totals = report->totals.counters.value;
	char causes[256];
	struct rf_text text = rf_text_in(causes, sizeof(causes));
	u64 episodes = 0;
	size_t i;

	array_for_each(capture, report->captures, report->capture_count)
		describe_capture(&report->overview, capture);
	if (report->live)
		lines_add(&report->overview, "Watched this host for %s, starting at %.8s.",
			  duration_text(report->end - report->start), clock_text(report->start));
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
		rf_text_add(&text, ", %s retransmitted, %s lost",
			    count_text(totals[RDMAFAULT_C_RETRANSMITTED_PACKETS], "packet"),
			    duration_text(totals[RDMAFAULT_C_RECOVERY_NS]));
	if (report->connection_count && report->totals.measured[RDMAFAULT_C_RETRANSMITS])
		lines_add(&report->overview, "%s: %s%s.",
			  count_text(report->connection_count, "connection"),
			  count_text(episodes, "retransmission"), causes);
}
