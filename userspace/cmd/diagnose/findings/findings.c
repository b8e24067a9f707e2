// SPDX-License-Identifier: GPL-2.0
/* To add a finding, write a detector and give it a row in the table below. */
#include "findings.h"

#define HELP_COLUMN 17

#define CHECK_LINKS "Link errors: look for rising CRC and symbol error counters on each hop (ethtool -S, perfquery). Where they rise, replace the cable or the optic."
#define CHECK_BUFFERS "Buffers: look for discards on the switch ports and on the receiving NIC, and for many senders to one port (incast)."
#define CHECK_PFC "PFC: check that the traffic's priority is lossless on every hop, and that every hop maps DSCP and PCP to that priority in the same way."
#define CHECK_ECN "ECN: check that the switches mark packets before they pause or drop, and that the NICs answer the marks with CNPs and slow down."
#define POST_RECEIVES "The responder's receive queue is too shallow, or the application refills it too late. Post more receives in advance, or limit the sender with credits."

/* For one object, findings of equal time lost and severity keep the order of these rows. */
static const struct finding_type finding_types[] = {
	{ "invalid", SEVERITY_HIGH, detect_fatal_naks, "invalid-request NAK",
	  .argument = RDMAFAULT_NAK_INVALID,
	  .help = "The responder refused a request as invalid.",
	  .advice = { "Check that the receive buffer is at least as long as the SEND, that the responder's QP allows the operation, and that the requester's max_rd_atomic is not above the responder's max_dest_rd_atomic." } },
	{ "access", SEVERITY_HIGH, detect_fatal_naks, "remote-access NAK",
	  .argument = RDMAFAULT_NAK_ACCESS,
	  .help = "The responder refused access to its memory.",
	  .advice = { "Compare the request's rkey, address and length with the responder's MR. Check the MR's access flags, and that the MR was still registered." } },
	{ "operation", SEVERITY_HIGH, detect_fatal_naks, "remote-operation NAK",
	  .argument = RDMAFAULT_NAK_OPERATION,
	  .help = "The responder could not carry out a request.",
	  .advice = { "Look at the responder's own completions and asynchronous events. Often a posted receive has a bad lkey or address." } },
	{ "timeout", SEVERITY_HIGH, detect_timeouts, "ACK timeout", .packet_loss = true,
	  .help = "No ACK arrived in time, so the requester retransmitted." },
	{ "sequence", SEVERITY_HIGH, detect_sequence_naks, "sequence NAK", .packet_loss = true,
	  .help = "Requests were lost or reordered on the way to the responder." },
	{ "rnr", SEVERITY_HIGH, detect_rnr_naks, "RNR NAK",
	  .help = "The responder had no receive posted.", .advice = { POST_RECEIVES } },
	{ "implied", SEVERITY_HIGH, detect_implied_naks, "implied NAK", .packet_loss = true,
	  .help = "A READ or atomic response was lost or reordered." },
	{ "unknown", SEVERITY_HIGH, detect_unknown_retransmits, "unexplained retransmission",
	  .help = "The requester retransmitted, and the cause cannot be seen." },
	{ "slow", SEVERITY_HIGH, detect_slow_rtts, "slow round trip",
	  .help = "Round trips took 100ms or more, with no loss (captures only).",
	  .advice = { "Find what delays packets without dropping them: pause frames, a lack of link credits, long queues, or a stalled responder." } },
	{ "unanswered", SEVERITY_HIGH, detect_unanswered_request, "unanswered request",
	  .help = "A request got no response and no retry (captures only).",
	  .advice = { "If the application hung, check that the QP's timeout is not 0 or very long, and that the port is not paused. If it did not hang, then the QP was closed or the sniffer missed the response." } },
	{ "rnr_sent", SEVERITY_HIGH, detect_rnr_naks_sent, "refused request",
	  .help = "A QP on this host had no receive posted (live only).",
	  .advice = { POST_RECEIVES } },
	{ "sequence_sent", SEVERITY_HIGH, detect_sequence_naks_sent, "PSN gap", .packet_loss = true,
	  .help = "Requests to this host were lost or reordered (live only)." },
	{ "adaptive", SEVERITY_HIGH, detect_adaptive_retransmits, "adaptive retransmission",
	  .packet_loss = true,
	  .help = "The NIC retransmitted before the ACK timeout (live only)." },
	{ "error", SEVERITY_HIGH, detect_qp_error, "failed QP",
	  .help = "A post or a work request failed (live only).",
	  .advice = { "Read the kernel log on this host and on the peer, to see how the ULP handled the error." } },
	{ "icrc", SEVERITY_MEDIUM, detect_bad_icrcs, "bad ICRC",
	  .help = "Packets were damaged or rewritten on the way.",
	  .advice = { CHECK_LINKS, "If the links have no errors, look for a switch or middlebox that rewrites a field that the ICRC covers: addresses, UDP ports, the IPv4 ID or the payload." } },
	{ "icrc", SEVERITY_MEDIUM, detect_bad_icrcs_without_qp, "bad ICRC", FINDING_CAPTURE,
	  .advice = { CHECK_LINKS } },
	{ "pfc", SEVERITY_MEDIUM, detect_pauses, "PFC frame", FINDING_PAUSE_SOURCE,
	  .help = "PFC or link-level pause frames stopped the traffic.",
	  .advice = { "Buffers: the sender of the pause frames cannot forward traffic as fast as it arrives. If it is a NIC, check its PCIe link and the host's memory. If it is a switch, follow the pause frames downstream to the slow port.",
		      CHECK_ECN } },
	{ "ecn", SEVERITY_LOW, detect_congestion, "congestion signal",
	  .help = "CE marks or CNPs show that the path is congested.",
	  .advice = { "Use the switches' ECN counters to find the congested port. Look for many senders to that port (incast), or for traffic that is spread unevenly over the links." } },
	{ "tcp", SEVERITY_HIGH, detect_port_counter, "retransmitted TCP segment", FINDING_PORT,
	  DRIVER_RETRANSMITTED_SEGMENTS,
	  .help = "An iWARP device retransmitted TCP segments (live only).",
	  .advice = { CHECK_LINKS, CHECK_BUFFERS } },
	{ "link_down", SEVERITY_MEDIUM, detect_port_counter, "link failure", FINDING_PORT,
	  DRIVER_LINK_DOWNS, .help = "A port's link went down (live only).",
	  .advice = { CHECK_LINKS } },
	{ "link_errors", SEVERITY_MEDIUM, detect_port_counter, "link error", FINDING_PORT,
	  DRIVER_LINK_ERRORS, .help = "A port received damaged frames or symbols (live only).",
	  .advice = { CHECK_LINKS } },
	{ "icrc", SEVERITY_MEDIUM, detect_port_counter, "bad ICRC", FINDING_PORT,
	  DRIVER_ICRC_ERRORS, .advice = { CHECK_LINKS } },
	{ "discards", SEVERITY_MEDIUM, detect_port_counter, "discard", FINDING_PORT,
	  DRIVER_DISCARDS, .help = "A port discarded packets (live only).",
	  .advice = { CHECK_BUFFERS } },
	{ "pfc", SEVERITY_MEDIUM, detect_port_counter, "sent pause frame", FINDING_PORT,
	  DRIVER_PAUSES_SENT,
	  .advice = { "Buffers: this NIC cannot deliver traffic to the host as fast as it arrives. Check its PCIe link and the host's memory bandwidth." } },
	{ "pfc", SEVERITY_MEDIUM, detect_port_counter, "received pause frame", FINDING_PORT,
	  DRIVER_PAUSES_RECEIVED,
	  .advice = { "PFC: the switch is pausing this port. Follow the pause frames downstream to the slow port, and check that ECN marking starts before the pausing does." } },
	{}
};

void findings_print_help(void)
{
	const struct finding_type *type;

	puts("\nFindings, by their \"cause\" in JSON:");
	for (type = finding_types; type->cause; type++)
		if (type->help)
			help_print_row(type->cause, HELP_COLUMN, type->help);
}

/* These three return text with the lifetime of temp_text(). */
const char *finding_title(const struct finding *finding)
{
	const char *summary = count_text(finding->count, finding->noun);

	if (!finding->time_lost)
		return summary;
	return temp_format("%s: %s%s lost", summary, finding->estimated ? "about " : "",
			   duration_text(finding->time_lost));
}

const char *finding_frame_text(const struct finding *finding, struct frame_ref where)
{
	const struct capture *captures = finding->report->captures, *capture = finding->capture;
	bool two = finding->report->capture_count > 1;

	if (!where.frame)
		return clock_text(where.time);
	if (where.in_other_capture)
		capture = &captures[capture == captures];
	return temp_format("frame %llu%s%s at %.6fs", where.frame, two ? " of " : "",
			   two ? capture->label : "",
			   (double)(where.time - capture->start) / NSEC_PER_SEC);
}

/* This returns a space and a sentence that locates the first event, or "" for a bare count. */
const char *finding_first_text(const struct finding *finding, const struct event_count *events)
{
	if (!events->first.time)
		return "";
	return temp_format(" %s %s, PSN %u.",
			   events->count > 1 ? "The first is" : "See",
			   finding_frame_text(finding, events->first),
			   events->first.psn);
}

static void explain_packet_loss(struct finding *finding)
{
	const struct connection *connection = finding->connection;
	const char *local = connection_addr_text(connection, &connection->qp.local);
	const char *peer = connection_addr_text(connection, &connection->qp.peer);

	if (connection->compared && connection->requests_lost)
		finding_add_evidence(finding, "Between the two sniffers, the direction %s -> %s lost %s.",
				     local, peer, count_text(connection->requests_lost, "request"));
	if (connection->compared && connection->responses_lost)
		finding_add_evidence(finding, "Between the two sniffers, the direction %s -> %s lost %s.",
				     peer, local,
				     count_text(connection->responses_lost, "response"));
	if (connection->compared && !connection->requests_lost && !connection->responses_lost)
		finding_add_evidence(finding, "Both captures have the same packets, so nothing was lost between the sniffers. Packets were delayed or reordered, or were lost inside a host.");
	if (connection->bad_icrcs.count)
		finding_add_evidence(finding, "The connection also has %s.",
				     count_text(connection->bad_icrcs.count, "bad ICRC"));
	if (connection->ce_marks.count || connection_congestion_cnps(connection))
		finding_add_evidence(finding, "The path is congested: the connection has %s and %s.",
				     count_text(connection->ce_marks.count, "CE mark"),
				     count_text(connection->cnps.count, "CNP"));
	else if (connection->cnps.count)
		finding_add_evidence(finding, "The connection has %s, but no CE mark. The responder sends a CNP with each sequence NAK, so that is no sign of congestion.",
				     count_text(connection->cnps.count, "CNP"));
	finding_add_advice(finding, CHECK_LINKS);
	finding_add_advice(finding, CHECK_BUFFERS);
	/* InfiniBand uses link credits instead of PFC and ECN. */
	if (connection->infiniband)
		return;
	finding_add_advice(finding, CHECK_PFC);
	finding_add_advice(finding, CHECK_ECN);
}

/* @object names the port, connection, capture or pause source to examine. */
static void run_detectors(struct report *report, enum finding_scope scope, struct finding object)
{
	const struct finding_type *type;
	size_t i;

	for (type = finding_types; type->cause; type++) {
		struct finding finding = object;

		finding.type = type;
		finding.report = report;
		finding.noun = type->noun;
		finding.packet_loss = type->packet_loss;
		if (type->scope == scope)
			type->detect(&finding);
		if (!finding.count)
			continue;
		if (finding.connection)
			finding.subject = checked(strdup(connection_name(finding.connection)));
		if (finding.packet_loss)
			explain_packet_loss(&finding);
		for (i = 0; i < ARRAY_SIZE(type->advice) && type->advice[i]; i++)
			finding_add_advice(&finding, "%s", type->advice[i]);
		finding.order = report->finding_count;
		*array_append(report->findings, report->finding_count) = finding;
	}
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(b->time_lost, a->time_lost) ?:
	       COMPARE(b->type->severity, a->type->severity) ?: COMPARE(a->order, b->order);
}

void findings_detect(struct report *report)
{
	const struct capture *captures = report->captures;

	array_for_each(port, report->ports, report->port_count)
		run_detectors(report, FINDING_PORT, (struct finding){ .port = port });
	array_for_each(connection, report->connections, report->connection_count)
		run_detectors(report, FINDING_CONNECTION, (struct finding){
			.connection = *connection,
			.capture = &captures[(*connection)->capture] });
	array_for_each(capture, captures, report->capture_count)
		run_detectors(report, FINDING_CAPTURE, (struct finding){ .capture = capture });
	array_for_each(capture, captures, report->capture_count)
		array_for_each(source, capture->pause_sources, capture->pause_source_count)
			run_detectors(report, FINDING_PAUSE_SOURCE, (struct finding){
				.capture = capture, .pause_source = source });
	if (report->finding_count)
		qsort(report->findings, report->finding_count, sizeof(*report->findings),
		      compare_findings);
}
