// SPDX-License-Identifier: GPL-2.0
/* A responder cannot tell a late request from a lost one, but a sniffer sees it arrive. */
#include "history.h"

/* The IPv4 IDs of one sender count up, but other traffic uses some of them. */
#define ID_SPAN_MAX 512
#define REPLAY_EVERY_MAX 100

#define for_each_gap(each, history) \
	array_for_each(each, (history)->gaps, min((history)->gap_count, RECENT_GAPS))

static bool gap_has(const struct gap *gap, u32 psn)
{
	return rf_psn_diff(psn, gap->psns.start) >= 0 && rf_psn_diff(psn, gap->psns.end) < 0;
}

/* The NAK and the sign that the request was late may come in either order. */
static void gap_mark(struct path_history *history, struct gap *gap, bool with_nak, bool late)
{
	struct gap_counts *counts[] = { &history->gap_counts, &history->path->gap_counts };

	with_nak |= gap->with_nak;
	late |= gap->late;
	array_for_all(each, counts) {
		(*each)->with_nak += with_nak && !gap->with_nak;
		(*each)->late += with_nak && late && !(gap->with_nak && gap->late);
	}
	gap->with_nak = with_nak;
	gap->late = late;
}

/* A retransmission gets a new IPv4 ID, but a late original has one from between its neighbours. */
static bool has_original_id(const struct gap *gap, const struct frame *frame)
{
	u16 span = gap->id_after - gap->id_before, id = frame->ip_id - gap->id_before;
	u32 psn = frame->pkt.psn;

	/* Each PSN of the gap has used up at least one ID. */
	return gap_has(gap, psn) && span <= ID_SPAN_MAX && id > rf_psn_diff(psn, gap->psns.start) &&
	       span - id >= rf_psn_diff(gap->psns.end, psn);
}

/*
 * A requester that goes back to the start of a gap sends its end again too. So if the start comes
 * twice before the end comes again, one of the two was the original.
 */
void gaps_add_request(struct path_history *history, const struct frame *frame)
{
	u32 psn = frame->pkt.psn;
	s32 ahead = history->last_request ? rf_psn_diff(psn, history->high) : 0;

	if (ahead > 0)
		history->gaps[history->gap_count++ % RECENT_GAPS] = (struct gap){
			{ history->high, psn }, history->last_id, frame->ip_id };
	if (ahead >= 0) {
		history->last_id = frame->ip_id;
		return;
	}
	for_each_gap(gap, history) {
		gap->balance += (psn == gap->psns.start) - (psn == gap->psns.end);
		if (gap->balance == 2 || has_original_id(gap, frame))
			gap_mark(history, gap, false, true);
	}
}

void gaps_add_nak(struct path_history *history, u32 psn)
{
	for_each_gap(gap, history)
		if (gap_has(gap, psn))
			gap_mark(history, gap, true, false);
}

/* The capture that is reported may have been made before the place where packets overtake. */
static struct gap_counts count_gaps(const struct report *report,
				    const struct connection *connection)
{
	const struct path *far;

	if (!connection->compared)
		return connection->path->gap_counts;
	if (connection->requests_lost)
		return (struct gap_counts){};
	far = path_find(&report->captures[!connection->capture], connection);
	return far && !connection->path->gap_counts.with_nak ? far->gap_counts :
							    connection->path->gap_counts;
}

static struct finding *add_reordering(struct report *report, const struct connection *connection,
				      struct gap_counts gaps)
{
	struct finding finding = finding_init(report, CAUSE_REORDERING, "reordered connection");
	u64 naks = connection->naks[RDMAFAULT_NAK_SEQUENCE].count;

	finding.capture = &report->captures[connection->capture];
	finding.subject = format_string("%s -> %s",
					connection_host_text(connection, &connection->qp.local),
					connection_host_text(connection, &connection->qp.peer));
	finding_set_verdict(&finding, "Requests on the path %s arrive out of order, and are not lost. The responder takes each gap for a loss, so the requester retransmits.",
			    finding.subject);
	finding_add_evidence(&finding, "%s has %s. Of %s in the PSNs that drew one, %llu were filled by the original request, which came late.",
			     connection_name(connection), count_text(naks, "sequence NAK"),
			     count_text(gaps.with_nak, "gap"), gaps.late);
	if (connection->compared)
		finding_add_evidence(&finding, "Both captures have the same requests, so none was lost between the sniffers.");
	finding_add_advice(&finding, "Keep each QP on one path. Look for per-packet load balancing in bonds (balance-rr), ECMP and adaptive routing, and for a queue that changes with a packet's size or ECN mark.");
	finding_add_rule(&finding, "round 1 reorder 2 every %llu",
			 min(max(connection_counter(connection, RDMAFAULT_C_TX_PACKETS) / naks, 20),
			     REPLAY_EVERY_MAX));
	return finding_add(&finding);
}

/* Reordering is the cause if it accounts for at least half of the gaps that drew a NAK. */
void explain_reordering(struct report *report)
{
	struct finding *finding = NULL;

	array_for_each(each, report->connections, report->connection_count) {
		const struct connection *connection = *each;
		u64 naks = connection->naks[RDMAFAULT_NAK_SEQUENCE].count;
		struct gap_counts gaps;

		if (!naks || !connection->path || !unexplained_finding(connection, CAUSES_OF_LOSS))
			continue;
		gaps = count_gaps(report, connection);
		if (!gaps.late || 2 * gaps.late < gaps.with_nak)
			continue;
		finding = finding ?: add_reordering(report, connection, gaps);
		finding->count++;
		finding_explain_connection(finding, connection, CAUSES_OF_LOSS);
	}
}
