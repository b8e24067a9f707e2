// SPDX-License-Identifier: GPL-2.0
/*
 * This file traces the live host's stuck ports to their origin, or finds that they have none.
 * No counter says which netdevs share a link, but one end receives each frame that the other sends.
 */
#include "samples.h"

/* Return: whether @sender sent as many frames as @stuck received, but for one on its way. */
static bool may_hold(const struct pfc_record *sender, const struct pfc_record *stuck)
{
	u64 sent = sender->value[RDMAFAULT_PFC_PAUSES_SENT];
	u64 received = stuck->value[RDMAFAULT_PFC_PAUSES_RECEIVED];

	return sender != stuck && sender->priority == stuck->priority && sent &&
	       sent <= received + 1 && received <= sent + 1;
}

/* A switch is a network namespace. It passes a pause on if one of its own ports is paused. */
static bool passes_pause_on(const struct pfc_list *list, const struct pfc_record *sender)
{
	if (pfc_is_of_host(sender))
		return false;
	for_each_pfc(port, list)
		if (!pfc_is_of_host(port) && port->netns == sender->netns &&
		    port->priority == sender->priority && port->held_ns >= STUCK_NS / 2)
			return true;
	return false;
}

/* This is what one sample shows of the priority that is stuck for longest. */
struct jam {
	const struct pfc_record *longest;
	const struct pfc_record *origin;	/* It pauses, and no pause makes it do so. */
	size_t stuck, holders;
	size_t dropping;			/* A watchdog empties this many stuck ports. */
	struct names hosts, ports;
};

/* Return: the counts of the whole interval, or @record if its netdev has gone. */
static const struct pfc_record *total_of(const struct fabric_samples *samples,
					 const struct pfc_record *record)
{
	return bsearch(record, samples->totals.records, samples->totals.count, sizeof(*record),
		       pfc_compare) ?: record;
}

static struct jam jam_examine(const struct fabric_samples *samples)
{
	const struct pfc_list *list = &samples->worst;
	struct jam jam = { list->records };

	for_each_pfc(record, list)
		if (record->held_ns > jam.longest->held_ns)
			jam.longest = record;
	for_each_pfc(record, list) {
		if (pfc_is_stuck(record) && record->priority == jam.longest->priority) {
			jam.stuck++;
			jam.dropping +=
				!!total_of(samples, record)->value[RDMAFAULT_PFC_WATCHDOG_DROPS];
			names_add(pfc_is_of_host(record) ? &jam.hosts : &jam.ports,
				  pfc_name(record));
		}
		if (!may_hold(record, jam.longest))
			continue;
		jam.holders++;
		if (!passes_pause_on(list, record) && (!jam.origin || pfc_is_of_host(record)))
			jam.origin = record;
	}
	return jam;
}

static void blame(struct finding *finding, const struct pfc_record *origin)
{
	const char *link = pfc_link(origin);

	finding->culprit.device = escaped(link);
	array_for_each(each, finding->report->connections, finding->report->connection_count) {
		const struct qp_record *qp = &(*each)->qp;

		if (!strcmp(qp->link, link) && rf_addr_is_set(&qp->local)) {
			finding->culprit.address =
				checked(strdup(connection_addr_text(*each, &qp->local)));
			return;
		}
	}
}

/* The pauses stop at the port before the NIC, so they are no storm. */
static struct finding contained_storm(struct report *report, const struct jam *jam,
				      const struct stuck_pause *pause)
{
	struct finding finding = finding_init(report, CAUSE_PFC, "pause frame");

	finding.count = pause->frames;
	finding.fatal = pause->lasts;
	finding_set_verdict(&finding, "%s stopped taking packets, and paused %s without a break for %s. The watchdog of %s drops the packets for it, so other flows go on.",
			    jam->origin ? pfc_name(jam->origin) : "A receiver", pause->priority,
			    stuck_time_text(pause), names_text(&jam->ports));
	finding_add_advice(&finding, "On that receiver, run 'dmesg'. Look for PCIe and firmware errors, or a hung kernel.");
	finding_add_rule(&finding, "link h5 dir rx rate 1kbit buffer 32kb pfc 25%%");
	finding_add_rule(&finding, RULE_WATCHDOG);
	return finding;
}

static struct finding judge(struct report *report, const struct jam *jam,
			    const struct stuck_pause *pause)
{
	struct finding finding;

	if (jam->dropping == jam->stuck)
		return contained_storm(report, jam, pause);
	/* If a stuck port has no holder here, its pause comes from beyond this machine. */
	if (!jam->origin && jam->ports.count > 1 && jam->holders + 1 >= jam->stuck)
		return deadlock_init(report, pause,
				     temp_format("the switch ports %s pause each other in a cycle",
						 names_text(&jam->ports)));
	finding = storm_init(report, pause);
	if (jam->origin)
		storm_blame_nic(&finding, pause, pfc_name(jam->origin));
	else
		storm_blame_unknown(&finding, pause,
				    temp_format("The port at the other end of %s",
						pfc_name(jam->longest)));
	return finding;
}

/* A QP's path is not known, so only its own link and its peer's address can tie it to the jam. */
static bool is_hit(const struct finding *jam, const struct connection *connection)
{
	if (!connection)
		return false;
	for_each_pfc(record, &jam->report->fabric->worst)
		if ((record->held_ns || record->value[RDMAFAULT_PFC_PAUSES_SENT]) &&
		    !strcmp(pfc_link(record), connection->qp.link))
			return true;
	return jam->culprit.address &&
	       !strcmp(connection_addr_text(connection, &connection->qp.peer) ?: "",
		       jam->culprit.address);
}

static struct finding *add_jam(struct report *report, const struct jam *jam)
{
	const struct pfc_record *longest = jam->longest, *total = total_of(report->fabric, longest);
	char priority[32];
	struct stuck_pause pause = {
		priority, longest->held_ns, max(total->value[RDMAFAULT_PFC_PAUSES_RECEIVED], 1),
		total != longest && total->held_ns >= longest->held_ns,
	};
	struct finding finding;

	snprintf(priority, sizeof(priority), "priority %u", longest->priority);
	finding = judge(report, jam, &pause);
	finding.subject = jam->origin ? format_string("from %s", pfc_name(jam->origin)) :
					format_string("to %s", pfc_name(longest));
	if (jam->origin)
		blame(&finding, jam->origin);
	if (jam->ports.count)
		finding_add_evidence(&finding, "Switch ports that stayed paused: %s.",
				     names_text(&jam->ports));
	if (jam->hosts.count)
		finding_add_evidence(&finding, "Hosts' links that stayed paused: %s.",
				     names_text(&jam->hosts));
	return finding_add(&finding);
}

bool explain_jam(struct report *report, const struct streams *streams)
{
	struct finding *finding = NULL;
	struct jam jam;

	if (!report->fabric->worst_ns)
		return false;
	jam = jam_examine(report->fabric);
	/* A switch that nobody pauses is merely slow, or other senders keep its buffer full. */
	if (!jam.origin || pfc_is_of_host(jam.origin))
		finding = add_jam(report, &jam);
	names_free(&jam.hosts);
	names_free(&jam.ports);
	if (!finding)
		return false;
	array_for_each(connection, report->connections, report->connection_count)
		if (is_hit(finding, *connection))
			stuck_explain_connection(finding, *connection);
	array_for_each(stream, streams->all, streams->count)
		if (is_hit(finding, stream->sender))
			stream_explain(finding, stream, QUEUE_EFFECTS);
	return true;
}
