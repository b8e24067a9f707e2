// SPDX-License-Identifier: GPL-2.0
/* These findings are about a port that went down, lost a GID, or raised another event. */
#include "state.h"

/* A stall may begin just after a port has come back, while the switch still drops packets. */
#define SLACK_NS (200 * NSEC_PER_MSEC)
/* Linux may report a lost carrier this late, and a GID table may be read as rarely. */
#define LATE_EVENT_NS NSEC_PER_SEC
/* A QP that fails later than this after a port came back has some other trouble. */
#define FAILURE_DELAY_NS (5 * NSEC_PER_SEC)
/* A replay takes the port down for about as long, within these bounds. */
#define REPLAY_MIN_MS 10
#define REPLAY_MAX_MS 10000

static bool spans_meet(u64 start, u64 end, u64 from, u64 to)
{
	return end + LATE_EVENT_NS >= from && start <= to + SLACK_NS;
}

/* Return: whether @finding may have lost part of its time between @from and @to. */
static bool overlaps(const struct finding *finding, u64 from, u64 to)
{
	const struct connection *connection = finding->connection;

	if (!finding->episodes || !finding->episodes->retransmit.time)
		return true;
	array_for_each(episode, finding->episodes, EXAMPLES_MAX)
		if (spans_meet(episode->retransmit.time - episode->stall, episode->retransmit.time,
			       from, to))
			return true;
	/* A long stall has many timeouts of one length, and the examples may miss the time. */
	array_for_each(stall, connection->stalls, connection->stall_count)
		if (finding->cause == CAUSE_TIMEOUT &&
		    spans_meet(stall->start, stall->last.time, from, to))
			return true;
	return false;
}

static bool gid_carries(const struct gid *gid, const struct qp_record *qp)
{
	return rf_addr_equal(&gid->addr, &qp->local) || rf_addr_equal(&gid->addr, &qp->peer);
}

/* @gid is NULL if all of the port's QPs were cut off. Return: how many QPs have symptoms. */
static size_t claim(struct host_state *host, struct finding *cause, const struct port *port,
		    const struct gid *gid, u64 from, u64 to)
{
	const struct report *report = host->report;
	size_t count = 0, failed = 0;

	for_each_end(end, host) {
		const struct qp_record *qp = &end->connection->qp;
		bool hit = qp_is_stalled(qp) && to >= report->end, ended;

		if (!(gid ? gid_carries(gid, qp) : port_carries(port, qp)))
			continue;
		for_each_finding_of(each, end->connection)
			if (finding_is_one_of(each, CAUSES_OF_STALL) && overlaps(each, from, to)) {
				finding_explain(cause, each);
				hit = true;
			}
		ended = end_has_failed(host, end) &&
			(hit || spans_meet(qp_failure_time(host, qp) - FAILURE_DELAY_NS,
					   qp_failure_time(host, qp), from, to));
		if (ended)
			end_blame(end, cause, 0);
		count += (hit || ended) && !qp->in_line;
		failed += ended;
	}
	if (!gid || count)
		claim_shared_counts(host, cause, port);
	cause->fatal |= failed;
	if (count)
		finding_add_evidence(cause, "%s that used it stalled or failed at that time.",
				     count_text(count, "QP"));
	return count;
}

static struct finding *add_finding(struct host_state *host, const struct port *port,
				   enum finding_cause cause, const char *noun, u64 count)
{
	struct finding finding = finding_init(host->report, cause, noun);

	finding.subject = port->name;
	finding.count = count;
	finding_blame_host(&finding, port->link);
	return finding_add(&finding);
}

/* Hosts often have a second port without a cable. Return: whether anything needs this port. */
static bool is_needed(const struct host_state *host, const struct port *port)
{
	for_each_end(end, host)
		if (port_carries(port, &end->connection->qp) && end_is_stuck(host, end))
			return true;
	for_each_port(other, host)
		if (port_is_selected(host, other) && !other->down)
			return false;
	return port->down;
}

static const char *down_text(const struct port *port)
{
	const char *time = duration_text(port->time_down), *first = clock_text(port->first_down);

	if (port->downs > 1)
		return temp_format("went down %llu times from %.12s on, for %s in all%s",
				   port->downs, first, time,
				   port->down ? ", and is still down" : "");
	if (port->began_down)
		return port->down ? "was down for the whole interval" :
				    temp_format("was down for the first %s of the interval", time);
	return port->down ? temp_format("went down at %.12s, and is still down", first) :
			    temp_format("went down at %.12s for %s", first, time);
}

static void describe_down(struct finding *finding, const struct port *port, size_t qps)
{
	const char *netdev = temp_text(escaped(port->netdev));
	u64 ms = min(max(port->time_down / port->downs / NSEC_PER_MSEC, REPLAY_MIN_MS),
		     REPLAY_MAX_MS);
	const char *reason = port->set_down ? "was set down on this host" :
			     port->no_carrier ? "had no carrier" : NULL;

	finding_set_verdict(finding, "The port %s %s%s.%s", port->name, down_text(port),
			    reason ? temp_format(": its interface %s %s", netdev, reason) : "",
			    qps ? temp_format(" That %s %s.", finding->fatal ? "broke" : "stalled",
					      count_text(qps, "QP")) : "");
	finding_add_evidence(finding, "The port was down for %s of the interval.",
			     duration_text(port->time_down));
	if (port->set_down)
		finding_add_advice(finding, "Find what set %s down: a network manager, a script or a person. Start with 'journalctl -g %s'.",
				   netdev, netdev);
	else
		finding_add_advice(finding, "Look for the link's messages in the kernel log (dmesg), and at the same time in the switch's log. Then check the cable and the optics%s.",
				   *netdev ? temp_format(" with 'ethtool -m %s'", netdev) : "");
	if (port->down)
		finding_add_rule(finding, "down");
	else
		finding_add_rule(finding, "down for %llums", ms);
}

static void explain_down(struct host_state *host, struct port *port)
{
	const struct report *report = host->report;
	struct finding *finding;

	if (port->began_down && port->downs == 1 && !is_needed(host, port)) {
		lines_add(&host->report->notes, "The port %s %s. No QP was seen to need it.",
			  port->name, down_text(port));
		return;
	}
	finding = add_finding(host, port, CAUSE_LINK_DOWN, "link failure", port->downs);
	port->finding = finding;
	finding->duration = port->time_down;
	describe_down(finding, port, claim(host, finding, port, NULL, port->first_down,
					   port->down ? report->end : port->changed));
	finding->fatal |= port->down;
	/* The driver counts the same failures, and the errors of a link that is coming up. */
	array_for_each(each, report->findings, report->finding_count)
		if ((*each)->port && !strcmp((*each)->port->link, port->link) &&
		    finding_is_one_of(*each, CAUSE_BIT(LINK_DOWN) | CAUSE_BIT(LINK_ERRORS) |
					     CAUSE_BIT(DISCARDS)))
			finding_explain(finding, *each);
}

static void explain_lost_gids(struct host_state *host, const struct port *port)
{
	struct finding *finding = NULL;
	size_t most = 0;

	for_each_gid(gid, port) {
		const char *came_back = gid->present ? ", and came back" : "";
		size_t qps;

		if (!gid->removed)
			continue;
		finding = finding ?: add_finding(host, port, CAUSE_EVENT, "removed GID", 0);
		finding->count++;
		finding_add_evidence(finding, "GID %u (%s) was gone at %s%s.", gid->index,
				     addr_text(&gid->addr), clock_text(gid->removed), came_back);
		/* RoCEv1 and RoCEv2 each have a GID for the address, and it has the same QPs. */
		if (port_find_gid(port, &gid->addr) != gid && finding->verdict)
			continue;
		qps = claim(host, finding, port, gid, gid->removed, host->report->end);
		if (finding->verdict && qps <= most)
			continue;
		most = qps;
		finding_set_verdict(finding, "The GID table of %s changed (GID_CHANGE): the address %s was removed at %.12s%s. %s",
				    port->name, addr_text(&gid->addr), clock_text(gid->removed),
				    came_back,
				    qps ? temp_format("That cut off %s.", count_text(qps, "QP")) :
					  "No QP was seen to suffer from it.");
	}
	if (!finding)
		return;
	finding_add_advice(finding, "Run 'ip monitor address' to see when addresses change. The usual causes are a DHCP lease, a network manager and a container's interface.");
	finding_add_advice(finding, "An address that comes back may get another GID index, so do not keep the index in a script.");
	finding_add_rule(finding, "event GID_CHANGE");
}

/* Return: whether the table was seen to differ. A new GID harms no QP, so it is only a note. */
static bool note_new_gids(struct host_state *host, const struct port *port)
{
	const struct gid *first = NULL;
	bool changed = false;
	size_t added = 0;

	for_each_gid(gid, port) {
		changed |= gid->added || gid->removed;
		if (gid->added && !added++)
			first = gid;
	}
	if (first)
		lines_add(&host->report->notes, "The GID table of %s gained %s. The first is %s, at index %u.",
			  port->name, count_text(added, "GID"), addr_text(&first->addr),
			  first->index);
	return changed;
}

static void explain_event(struct host_state *host, const struct port *port, enum async_event type)
{
	const struct event_count *raised = &port->events[type];
	const char *name = rf_async_events[type].name;
	struct finding *finding = add_finding(host, port, CAUSE_EVENT,
					      format_string("%s event", name), raised->count);

	finding_set_verdict(finding, "The port %s raised %s at %.12s: %s.", port->name, name,
			    clock_text(raised->first.time), event_meaning(type));
	finding_add_evidence(finding, "The first event came at %s.",
			     clock_text(raised->first.time));
	finding_set_event(finding, type);
	finding->fatal = type == EVENT_DEVICE_FATAL;
	if (finding->fatal || type == EVENT_LID_CHANGE)
		claim(host, finding, port, NULL, raised->first.time, host->report->end);
}

static void explain_removal(struct host_state *host, const struct port *port)
{
	struct finding *finding = add_finding(host, port, CAUSE_EVENT, "device removal", 1);

	finding->fatal = true;
	finding_set_verdict(finding, "The device %s was removed at about %.12s (DEVICE_REMOVAL), which ends all of its QPs.",
			    device_text(port->link), clock_text(port->removed));
	finding_add_evidence(finding, "Its directory in sysfs went away.");
	finding_add_advice(finding, "Read the kernel log (dmesg) for a reload of the driver, a reset of the firmware or a PCIe error.");
	finding_add_rule(finding, "event DEVICE_REMOVAL");
	/* The removal waits for the device's users, so it began at some earlier time. */
	claim(host, finding, port, NULL, host->report->start, host->report->end);
}

static void explain_port(struct host_state *host, struct port *port)
{
	bool went_down = port->seen_down || (port->downs && port->events[EVENT_PORT_ACTIVE].count);
	bool gids_differ;
	int type;

	if (port->events[EVENT_DEVICE_FATAL].count) {
		explain_event(host, port, EVENT_DEVICE_FATAL);
		return;
	}
	if (port->removed) {
		explain_removal(host, port);
		return;
	}
	/* A port that goes down and up loses and regains its GIDs, its LID and its partitions. */
	if (went_down) {
		explain_down(host, port);
		return;
	}
	explain_lost_gids(host, port);
	gids_differ = note_new_gids(host, port);
	for (type = 0; type < EVENT_COUNT; type++)
		if (port->events[type].count && event_meaning(type) &&
		    !(type == EVENT_GID_CHANGE && gids_differ))
			explain_event(host, port, type);
}

void links_explain(struct host_state *host)
{
	for_each_port(port, host) {
		bool carries = false;

		/* The selected QPs may have their peers on a port that is not selected. */
		for_each_end(end, host)
			carries |= port_carries(port, &end->connection->qp);
		if (carries || port_is_selected(host, port))
			explain_port(host, port);
	}
}
