// SPDX-License-Identifier: GPL-2.0
/* This file reports the pauses of a live interval as a whole, from the module or from a driver. */
#include "samples.h"

/* To hold a link of 10 Gbit/s takes 300 frames a second, and a faster link takes more. */
#define HOLDING_FRAMES_PER_SECOND 250

/* These are the sums over the netdevs, for one priority. */
struct pauses {
	u32 priority;
	struct names paused, full, watched;
	u64 sent, received, longest_ns, headroom_drops, watchdog_drops;
};

static bool has_connection(const struct report *report, const char *link)
{
	array_for_each(connection, report->connections, report->connection_count)
		if (!strcmp((*connection)->qp.link, link))
			return true;
	return false;
}

static void pauses_add(struct pauses *sum, const struct report *report,
		       const struct pfc_record *total)
{
	const u64 *counts = total->value;

	if (pfc_was_paused(report, total) && has_connection(report, pfc_link(total))) {
		names_add(&sum->paused, pfc_name(total));
		sum->longest_ns = max(sum->longest_ns, counts[RDMAFAULT_PFC_PAUSED_NS]);
	}
	if (counts[RDMAFAULT_PFC_HEADROOM_DROPS])
		names_add(&sum->full, pfc_name(total));
	if (counts[RDMAFAULT_PFC_WATCHDOG_DROPS])
		names_add(&sum->watched, pfc_name(total));
	sum->sent += counts[RDMAFAULT_PFC_PAUSES_SENT];
	sum->received += counts[RDMAFAULT_PFC_PAUSES_RECEIVED];
	sum->headroom_drops += counts[RDMAFAULT_PFC_HEADROOM_DROPS];
	sum->watchdog_drops += counts[RDMAFAULT_PFC_WATCHDOG_DROPS];
}

/* Return: the links that the verdict names. */
static const struct names *describe(struct finding *finding, const struct pauses *sum)
{
	if (sum->watchdog_drops) {
		finding_set_verdict(finding, "The PFC watchdog of %s dropped %s, because priority %u stayed paused for too long. It has broken a deadlock or cut off a stuck receiver, and the senders had to retransmit.",
				    names_text(&sum->watched),
				    count_text(sum->watchdog_drops, "packet"), sum->priority);
		finding_add_advice(finding, "The watchdog does not remove the cause. If it acts on a host's port, check that host. If it acts between switches, look for a cycle in the routes.");
		finding_add_rule(finding, "link h5 dir rx rate 100kbit buffer 32kb pfc 25%%");
		finding_add_rule(finding, RULE_WATCHDOG);
		return &sum->watched;
	}
	if (sum->headroom_drops) {
		finding_set_verdict(finding, "%s dropped %s of priority %u in spite of PFC. Its senders do not obey its pause frames, or its buffer has too little headroom above XOFF.",
				    names_text(&sum->full),
				    count_text(sum->headroom_drops, "packet"), sum->priority);
		finding_add_advice(finding, "Check that the senders have PFC enabled for this priority: 'dcb pfc show dev INTERFACE'. If they have, lower the port's XOFF level.");
		finding_add_rule(finding, LAB_PORT "rate 5mbit buffer 64kb pfc 99%%");
		return &sum->full;
	}
	finding_set_verdict(finding, "Pause frames stopped priority %u on %s for up to %s, because a port further on cannot forward all that it gets.%s",
			    sum->priority, names_text(&sum->paused),
			    duration_text(sum->longest_ns),
			    pauses_without_ecn_text(finding->report));
	finding_add_advice(finding, "Follow the pause frames to the slow port: 'rdmafault stat show --pfc' lists the ports that send them.");
	finding_add_advice(finding, CHECK_ECN);
	finding_add_rule(finding, RULE_PAUSES);
	return &sum->paused;
}

static void add_pauses(struct report *report, const struct pauses *sum)
{
	struct finding finding = finding_init(report, CAUSE_PFC, "PFC frame"), *added;

	finding.count = max(max(sum->sent, sum->received), 1);
	finding.subject = format_string("priority %u on %s", sum->priority,
					names_text(describe(&finding, sum)));
	finding_add_evidence(&finding, "This machine's ports sent %s, and received %llu.",
			     count_text(sum->sent, "PFC frame"), sum->received);
	added = finding_add(&finding);
	/* A QP's path is not known, so the drops may have hit any of them. */
	if (sum->headroom_drops || sum->watchdog_drops)
		array_for_each(connection, report->connections, report->connection_count)
			finding_explain_connection(added, *connection, CAUSES_OF_STALL);
}

static void explain_module_pauses(struct report *report)
{
	u32 priority;

	for (priority = 0; priority < PRIORITIES; priority++) {
		struct pauses sum = { priority };

		for_each_pfc(total, &report->fabric->totals)
			if (total->priority == priority)
				pauses_add(&sum, report, total);
		if (sum.paused.count || sum.full.count || sum.watched.count)
			add_pauses(report, &sum);
		names_free(&sum.paused);
		names_free(&sum.full);
		names_free(&sum.watched);
	}
}

/* @pauses and @packets are counters of opposite directions. */
static bool is_held(const struct report *report, const struct qp_record *port,
		    enum driver_counter pauses, int packets)
{
	u64 frames = port->driver.value[pauses];

	return port->measured[packets] && frames >= HOLDING_FRAMES_PER_SECOND &&
	       frames / HOLDING_FRAMES_PER_SECOND >= (report->end - report->start) / NSEC_PER_SEC &&
	       port->counters.value[packets] <= frames / FRAMES_PER_PACKET;
}

/* The pause counters include the priorities of TCP, so an idle RDMA port may have high counts. */
static bool has_stalls(const struct report *report, const struct qp_record *port)
{
	array_for_each(connection, report->connections, report->connection_count)
		if (set_covers(port, &(*connection)->qp) &&
		    unexplained_finding(*connection, CAUSES_OF_STALL))
			return true;
	return false;
}

static bool explain_driver_storm(struct report *report, const struct qp_record *port)
{
	bool sends = is_held(report, port, DRIVER_PAUSES_SENT, RDMAFAULT_C_RX_PACKETS);
	struct stuck_pause pause = {
		"the RDMA traffic", report->end - report->start,
		port->driver.value[sends ? DRIVER_PAUSES_SENT : DRIVER_PAUSES_RECEIVED], true,
	};
	struct finding finding, *added;

	if ((!sends && !is_held(report, port, DRIVER_PAUSES_RECEIVED, RDMAFAULT_C_TX_PACKETS)) ||
	    !has_stalls(report, port))
		return false;
	finding = storm_init(report, &pause);
	finding.port = port;
	finding.subject = escaped(port->link);
	if (sends) {
		finding.culprit.device = finding.subject;
		storm_blame_nic(&finding, &pause, finding.subject);
	} else {
		storm_blame_unknown(&finding, &pause,
				    temp_format("The switch port of %s", finding.subject));
	}
	finding_add_evidence(&finding, "The driver counted %s %s, but only %s in the other direction.",
			     count_text(pause.frames, "pause frame"), sends ? "sent" : "received",
			     count_text(port->counters.value[sends ? RDMAFAULT_C_RX_PACKETS :
								     RDMAFAULT_C_TX_PACKETS],
					"packet"));
	added = finding_add(&finding);
	array_for_each(connection, report->connections, report->connection_count)
		if (set_covers(port, &(*connection)->qp))
			stuck_explain_connection(added, *connection);
	fabric_explain_port(added, 0);
	return true;
}

bool explain_live_pauses(struct report *report, const struct streams *streams)
{
	bool stuck = explain_jam(report, streams);

	if (!stuck && report->connection_count)
		explain_module_pauses(report);
	array_for_each(port, report->ports, report->port_count)
		stuck |= explain_driver_storm(report, port);
	return stuck;
}
