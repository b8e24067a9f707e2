// SPDX-License-Identifier: GPL-2.0
/* Findings and advice about the network, in the order link errors, buffers, PFC, ECN. */
#include "findings.h"

/* Fewer marks and CNPs than either of these are congestion control at its ordinary work. */
#define CONGESTION_SIGNALS_MIN 10
#define CONGESTION_PERCENT_MIN 1
/* Less than one full pause in all is flow control at its ordinary work. */
#define PAUSE_QUANTA_MIN 0xffff
#define PAUSE_QUANTUM_BITS 512
#define EXAMPLE_GBITS 100

#define CHECK_LINKS "Link errors: look for rising CRC and symbol error counts on each hop (ethtool -S, perfquery), and change the cable or optic there."
#define CHECK_BUFFERS "Buffers: look for discards on the switches' ports and the receiving NIC, and for many senders to one port."
#define CHECK_PFC "PFC: check that the traffic's priority is lossless on every hop, and that all map DSCP and PCP to it alike."
#define CHECK_ECN "ECN: check that the switches mark before they pause or drop, and that the NICs answer with CNPs and slow down."

static void add_directions(const struct report *report, struct finding *finding)
{
	const struct connection *connection = finding->connection;
	u64 requests = connection->requests_lost, responses = connection->responses_lost;
	const char *local = addr_text(connection, &connection->qp.local);
	const char *peer = addr_text(connection, &connection->qp.peer);

	if (requests)
		lines_add(&finding->evidence, "Between the two captures, the direction %s -> %s lost %s.",
			  local, peer, counted(requests, "request"));
	if (responses)
		lines_add(&finding->evidence, "Between the two captures, the direction %s -> %s lost %s.",
			  peer, local, counted(responses, "response"));
	if (!requests && !responses)
		lines_add(&finding->evidence, "Both captures hold the same packets: they were delayed or reordered, or lost in a host, beyond the sniffers.");
}

void fabric_explain_loss(const struct report *report, struct finding *finding)
{
	const struct connection *connection = finding->connection;
	bool timeout = finding->episodes == connection->worst[RDMAFAULT_CAUSE_TIMEOUT];

	if (connection->compared)
		add_directions(report, finding);
	if (connection->bad_icrcs.count)
		lines_add(&finding->evidence, "The connection also has %s.",
			  counted(connection->bad_icrcs.count, "bad ICRC"));
	if (connection->ce_marks.count || connection->cnps.count)
		lines_add(&finding->evidence, "The path is congested: the connection has %s and %s.",
			  counted(connection->ce_marks.count, "CE mark"),
			  counted(connection->cnps.count, "CNP"));
	if (timeout && !connection->compared)
		lines_add(&finding->advice, "From one end, a lost request and a lost ACK look alike. To learn which direction loses packets, capture at both ends and give diagnose both files.");
	lines_add(&finding->advice, CHECK_LINKS);
	lines_add(&finding->advice, CHECK_BUFFERS);
	/* InfiniBand has credits in their place. */
	if (connection->infiniband)
		return;
	lines_add(&finding->advice, CHECK_PFC);
	lines_add(&finding->advice, CHECK_ECN);
}

static void find_damage(struct report *report, const struct connection *connection)
{
	const struct tally *bad = &connection->bad_icrcs;
	struct finding *finding = finding_add(report, connection, "icrc", bad->count, "bad ICRC");

	lines_add(&finding->evidence, "A receiver discards such a packet without a word%s.",
		  first_text(report, connection, bad));
	lines_add(&finding->advice, CHECK_LINKS);
	lines_add(&finding->advice, "If the links are clean, look for a switch or middlebox that rewrites what the ICRC covers: addresses, ports, the IPv4 ID or the payload.");
}

static void find_strays(struct report *report, u8 capture)
{
	const struct tally *strays = &report->captures[capture].strays;
	struct finding *finding = finding_add(report, NULL, "icrc", strays->count, "bad ICRC");

	finding->subject = format_string("to no known QP");
	lines_add(&finding->evidence, "The damage may be in the address or QP number; the first is %s.",
		  moment_text(report, capture, strays->first));
	lines_add(&finding->advice, CHECK_LINKS);
}

static bool is_congested(const struct connection *connection)
{
	u64 signals = max(connection->ce_marks.count, connection->cnps.count);

	return signals >= CONGESTION_SIGNALS_MIN &&
	       100 * signals >= CONGESTION_PERCENT_MIN *
				(counter_of(connection, RDMAFAULT_C_TX_PACKETS) +
				 counter_of(connection, RDMAFAULT_C_RX_PACKETS));
}

static void find_congestion(struct report *report, const struct connection *connection)
{
	const struct tally *marks = &connection->ce_marks, *cnps = &connection->cnps;
	struct finding *finding = finding_add(report, connection, "ecn", marks->count + cnps->count,
					      "congestion signal");

	if (marks->count)
		lines_add(&finding->evidence, "A switch with a long queue set %s%s.",
			  counted(marks->count, "CE mark"), first_text(report, connection, marks));
	if (cnps->count)
		lines_add(&finding->evidence, "The sender was told to slow down by %s%s.",
			  counted(cnps->count, "CNP"), first_text(report, connection, cnps));
	lines_add(&finding->advice, "Find the congested port by the switches' ECN counters, and look for many senders to it or an uneven spread over the links.");
	if (!cnps->count && !report->captures[connection->capture].cnps && !connection->one_way &&
	    !counter_of(connection, RDMAFAULT_C_CNPS_SENT))
		lines_add(&finding->advice, "No CNP answers the marks. Enable congestion control for this priority on both NICs.");
}

static void find_pauses(struct report *report, const struct pauser *pauser)
{
	struct finding *finding = finding_add(report, NULL, "pfc", pauser->frames.count,
					      pauser->priorities ? "PFC frame" : "pause frame");
	const u8 *mac = pauser->mac;
	char what[128];
	struct rf_text text = rf_text_in(what, sizeof(what));
	int priority;

	finding->subject = format_string("from %02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1],
					 mac[2], mac[3], mac[4], mac[5]);
	if (pauser->whole_link)
		rf_text_add(&text, "the whole link");
	for (priority = 0; priority < 8; priority++)
		if (pauser->priorities & BIT(priority))
			rf_text_add(&text, "%spriority %d", text.len ? ", " : "", priority);
	lines_add(&finding->evidence, "They stop %s; the first is %s.", what,
		  moment_text(report, pauser->capture, pauser->frames.first));
	lines_add(&finding->evidence, "They ask for %llu quanta, which is up to %s at %d Gbit/s.",
		  pauser->quanta, duration(pauser->quanta * PAUSE_QUANTUM_BITS / EXAMPLE_GBITS),
		  EXAMPLE_GBITS);
	lines_add(&finding->advice, "Buffers: their sender cannot pass traffic on as fast as it comes. If it is a NIC, check its PCIe link and host memory; if a switch, follow the pauses downstream to the slow port.");
	if (pauser->whole_link)
		lines_add(&finding->advice, "PFC: link-level pause stops all traffic. Use PFC on the RDMA priority in its place.");
	lines_add(&finding->advice, CHECK_ECN);
}

/* A port's counters, in the order in which to suspect them. */
static const struct port_sign {
	enum driver_counter counter;
	const char *cause;
	const char *noun;
	const char *advice;
} port_signs[] = {
	{ DRIVER_LINK_DOWNS, "link_down", "link failure", CHECK_LINKS },
	{ DRIVER_LINK_ERRORS, "link_errors", "link error", CHECK_LINKS },
	{ DRIVER_ICRC_ERRORS, "icrc", "bad ICRC", CHECK_LINKS },
	{ DRIVER_DISCARDS, "discards", "discard", CHECK_BUFFERS },
	{ DRIVER_PAUSES_SENT, "pfc", "sent pause frame",
	  "Buffers: this NIC cannot pass traffic on as fast as it comes. Check its PCIe link and the host's memory bandwidth." },
	{ DRIVER_PAUSES_RECEIVED, "pfc", "received pause frame",
	  "PFC: the switch stops this port. Follow the pauses downstream to the slow port, and check that ECN marks before they start." },
};

static void find_port_signs(struct report *report, const struct qp_record *port)
{
	const struct port_sign *sign;

	for (sign = port_signs; sign < port_signs + ARRAY_SIZE(port_signs); sign++) {
		u64 count = port->driver.value[sign->counter];
		struct finding *finding;

		if (!count)
			continue;
		finding = finding_add(report, NULL, sign->cause, count, sign->noun);
		finding->subject = format_string("%s, the whole port", brief(escaped(port->link)));
		lines_add(&finding->evidence, "%s, by the driver's count: %llu.",
			  driver_counters[sign->counter].meaning, count);
		lines_add(&finding->advice, "%s", sign->advice);
	}
}

void fabric_find(struct report *report)
{
	size_t i;

	for (i = 0; i < report->port_count; i++)
		find_port_signs(report, &report->ports[i]);
	for (i = 0; i < report->connection_count; i++)
		if (report->connections[i]->bad_icrcs.count)
			find_damage(report, report->connections[i]);
	for (i = 0; i < report->capture_count; i++)
		if (report->captures[i].strays.count)
			find_strays(report, i);
	for (i = 0; i < report->pauser_count; i++)
		if (report->pausers[i].quanta >= PAUSE_QUANTA_MIN)
			find_pauses(report, &report->pausers[i]);
	for (i = 0; i < report->connection_count; i++)
		if (is_congested(report->connections[i]))
			find_congestion(report, report->connections[i]);
}
