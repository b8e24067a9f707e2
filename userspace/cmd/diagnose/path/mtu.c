// SPDX-License-Identifier: GPL-2.0
/*
 * Every packet of a message but the last must be exactly as long as the responder's path MTU. So
 * if the two QPs disagree, short messages work, and the first long one is refused at once.
 */
#include "history.h"

/* A connection that has only READs shows the least that its requester's MTU can be. */
static u32 requester_mtu(const struct path_history *history)
{
	u32 mtu = RF_MTU_MIN;

	while (mtu < history->request_mtu_min)
		mtu *= 2;
	return history->request_mtu ?: mtu;
}

static bool mtus_differ(const struct path_history *history)
{
	if (!history->response_mtu)
		return false;
	return history->request_mtu ? history->request_mtu != history->response_mtu :
				      history->request_mtu_min > history->response_mtu;
}

/* A SEND that is refused like this more probably met a short receive. */
static bool refuses_long_write(const struct connection *connection)
{
	const struct message *refused = &connection->refused;

	return connection->naks[RDMAFAULT_NAK_INVALID].count && refused->kinds & RF_KIND(WRITE) &&
	       refused->whole && refused->packets == 1 && refused->bytes > USUAL_MTU &&
	       connection->path->largest_delivered <= USUAL_MTU;
}

static bool refuses_full_packets(const struct connection *connection)
{
	const struct path_history *history = connection->path;
	const struct message *refused = &connection->refused;

	return connection->naks[RDMAFAULT_NAK_INVALID].count && refused->kinds &&
	       (refused->packets > 1 || !refused->whole) && !refused->accepted &&
	       !history->full_packet_accepted && history->request_mtu != history->response_mtu;
}

static struct finding *add_mismatch(struct report *report, const struct connection *connection)
{
	struct finding finding = finding_init(report, CAUSE_MTU_MISMATCH, "mismatched connection");
	const struct path_history *history = connection->path;
	bool send = connection->refused.kinds & RF_KIND(SEND);
	u32 mtu = requester_mtu(history);

	finding.capture = &report->captures[connection->capture];
	finding.subject = checked(strdup(connection_name(connection)));
	finding.fatal = true;
	if (mtus_differ(history)) {
		finding_set_verdict(&finding, "The two QPs of %s disagree on the path MTU: the requester uses %s%u bytes, and the responder %u.",
				    finding.subject, history->request_mtu ? "" : "at least ", mtu,
				    history->response_mtu);
		finding_add_evidence(&finding, "The requester %s packets of %u bytes, and the responder cuts its READ responses into packets of %u.",
				     history->request_mtu ? "cuts its messages into" :
				     "numbers its READs for", mtu, history->response_mtu);
	} else if (refuses_long_write(connection)) {
		finding_set_verdict(&finding, "The two QPs of %s probably disagree on the path MTU. The requester sent %u bytes in one packet, and the responder refused it.",
				    finding.subject, connection->refused.bytes);
		finding_add_evidence(&finding, "The responder called that WRITE invalid, and had accepted no packet of more than %u bytes before.%s",
				     USUAL_MTU,
				     finding_first_text(&finding,
							&connection->naks[RDMAFAULT_NAK_INVALID]));
		mtu = USUAL_MTU;
	} else {
		finding_set_verdict(&finding, "The two QPs of %s probably disagree on the path MTU. The requester uses %u bytes, and the responder refused the first packet of that size.",
				    finding.subject, mtu);
		finding_add_evidence(&finding, "The responder called the first packet of a %s invalid, and had accepted no full packet before.%s",
				     send ? "SEND" : "WRITE",
				     finding_first_text(&finding,
							&connection->naks[RDMAFAULT_NAK_INVALID]));
	}
	finding_add_advice(&finding, "Compare active_mtu in 'ibv_devinfo' on both hosts. It follows the MTU of the netdev. A program that connects without the RDMA CM must give both QPs the smaller value as path_mtu.");
	if (!mtus_differ(history))
		finding_add_advice(&finding, "If the MTUs agree, then %s.", send ?
				   temp_format("the receive buffer is shorter than %u bytes", mtu) :
				   "the responder's QP does not allow remote writes");
	finding_add_rule(&finding, "set path_mtu %u", mtu == RF_MTU_MIN ? RF_MTU_MIN :
									  LAB_PATH_MTU / 2);
	return finding_add(&finding);
}

/*
 * A requester with the smaller MTU fails at the first long READ response, and sends no NAK. Only
 * the PSN of its next request would show that it has accepted one.
 */
static void note_unconfirmed_reads(struct report *report)
{
	const struct connection *first = NULL;
	size_t count = 0, working = 0;

	array_for_each(each, report->connections, report->connection_count) {
		const struct path_history *history = (*each)->path;

		working += !!(*each)->last_progress;
		/* Of all findings, only a sequence NAK can come from such a mismatch. */
		if (!(*each)->last_progress ||
		    (report->finding_count && !connection_finding(*each, CAUSE_BIT(SEQUENCE))))
			continue;
		if (history && history->last_request &&
		    (history->last_read.bytes || history->request_mtu_min) &&
		    history->largest_read_response > requester_mtu(history) && !count++)
			first = *each;
	}
	if (!first)
		return;
	lines_add(&report->notes, "On %s, no later request shows that the requester accepted its largest READ responses. They have %u bytes on %s. If the READs failed, compare the path MTU at both ends.",
		  count_text(count, "connection"), first->path->largest_read_response,
		  connection_name(first));
	if (count == working && !report->verdict)
		report->verdict = "Found no fault, but the capture cannot show that the READs completed. A requester whose path MTU is smaller than the responder's fails without sending a packet.";
}

void explain_mtu_mismatches(struct report *report)
{
	struct finding *finding = NULL;

	array_for_each(each, report->connections, report->connection_count) {
		const struct connection *connection = *each;

		if (!connection->path || explained_finding(connection, CAUSE_BIT(INVALID)) ||
		    !(mtus_differ(connection->path) || refuses_full_packets(connection) ||
		      refuses_long_write(connection)))
			continue;
		finding = finding ?: add_mismatch(report, connection);
		finding->count++;
		finding_explain_connection(finding, connection,
					   CAUSE_BIT(INVALID) | CAUSES_OF_STALL);
	}
	if (!finding)
		note_unconfirmed_reads(report);
}
