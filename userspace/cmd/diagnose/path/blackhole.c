// SPDX-License-Identifier: GPL-2.0
/* The stuck connections that differ from the working ones in the same way make one finding. */
#include "compare.h"

#define LISTED_MAX 6
/* With this many bytes more than a payload, a ping is as long as the RoCE packet. */
#define PING_EXTRA (TRANSPORT_LEN - 8)
#define REPLAY_AFTER_MAX 100

#define PEER_QP_GONE "Check that the peer's process is alive and that its QP is in the state RTR or RTS (rdma resource show qp, on the peer). A QP that is destroyed or in error drops requests silently."

struct black_hole {
	struct finding finding;
	const struct comparison *comparison;
	const struct stuck *stuck;	/* The first of these @finding.count is the example. */
	char *local, *peer;		/* These are the example's addresses. */
	struct common_hosts hosts;
};

#define for_each_stuck(each, hole) array_for_each(each, (hole)->stuck, (hole)->finding.count)

static const char *const family_names[] = {
	[FAMILY_IPV4] = "IPv4", [FAMILY_IPV6] = "IPv6", [FAMILY_LINK_LOCAL] = "link-local IPv6",
};

static void describe_size(struct black_hole *hole)
{
	const struct stuck *stuck = hole->stuck;
	const struct connection *connection = stuck->connection;
	struct finding *finding = &hole->finding;
	u32 passes = stuck->working_value, mtu = RF_MTU_MIN, fails = stuck->value;
	bool read = connection->path->stalled_on_read;

	while (2 * mtu <= passes)
		mtu *= 2;
	finding_set_verdict(finding, "%s from %s to %s never arrive, but %s do. The MTU of a hop on the way is too small for the QPs' path MTU.",
			    fails ? temp_format("Packets with %u bytes of payload", fails) :
				    "Full-size packets",
			    read ? hole->peer : hole->local, read ? hole->local : hole->peer,
			    passes ? temp_format("those with %u bytes", passes) : "smaller ones");
	if (connection->path->tail_only)
		finding_add_evidence(finding, "The capture has only the short packets of that connection, so the full-size ones are lost before the sniffer.");
	fails = fails ?: 2 * mtu;
	finding_add_advice(finding, "Find the hop with 'ping -M do -s %u %s' or tracepath, and give every port on the path an MTU of at least %u. A switch drops a frame that is too long, and sends no error.",
			   fails + PING_EXTRA, hole->peer,
			   fails + headers_len(&connection->qp.peer));
	if (passes >= RF_MTU_MIN)
		finding_add_advice(finding, "Until then, a path MTU of %u works.", mtu);
	/* The rule must not spare the lab's largest packets. */
	finding_add_rule(finding, "dir both len %u-%u drop", min(fails, LAB_PATH_MTU), RF_MTU_MAX);
}

static void describe_family(struct black_hole *hole)
{
	const char *fails = family_names[hole->stuck->value];
	static const char *const ranges[] = {
		[FAMILY_IPV4] = "0.0.0.0/0", [FAMILY_IPV6] = "2000::/3,fc00::/7",
		[FAMILY_LINK_LOCAL] = "fe80::/10",
	};

	finding_set_verdict(&hole->finding, "Connections over %s get no answer, but those over %s work. The QPs use a GID that this network does not carry.",
			    fails, family_names[hole->stuck->working_value]);
	finding_add_advice(&hole->finding, "Choose the GID index of the %s address on both hosts (ibv_devinfo -v lists them; NCCL_IB_GID_INDEX, UCX_IB_GID_INDEX, or -x for perftest). Or make the network carry %s%s.",
			   family_names[hole->stuck->working_value], fails,
			   hole->stuck->value == FAMILY_LINK_LOCAL ?
			   ", which works only within one subnet" : "");
	finding_add_rule(&hole->finding, "peer %s drop", ranges[hole->stuck->value]);
}

static const char *vlan_text(u32 vlan)
{
	return vlan == NO_VLAN ? "with no VLAN tag" : temp_format("on VLAN %u", vlan);
}

static void describe_vlan(struct black_hole *hole)
{
	const struct stuck *stuck = hole->stuck;

	finding_set_verdict(&hole->finding, "Packets %s get no answer, but those %s do. A switch port on the way does not carry them.",
			    vlan_text(stuck->value), vlan_text(stuck->working_value));
	finding_add_advice(&hole->finding, "Check the VLANs that each port and trunk between %s and %s allows, and that both QPs use a GID of the same VLAN interface.",
			   hole->local, hole->peer);
	if (stuck->value == NO_VLAN)
		finding_add_rule(&hole->finding, "not vlan %u drop", stuck->working_value);
	else
		finding_add_rule(&hole->finding, "vlan %u drop", stuck->value);
}

static void describe_dscp(struct black_hole *hole)
{
	const struct stuck *stuck = hole->stuck;

	finding_set_verdict(&hole->finding, "Packets with DSCP %u get no answer, but those with DSCP %u do. A hop drops that traffic class, or its queue is stuck.",
			    stuck->value, stuck->working_value);
	finding_add_advice(&hole->finding, "On each switch and NIC, check the priority that DSCP %u maps to, its ACLs and buffer, and its PFC watchdog. A QP's traffic class is 4 times its DSCP, so %u works (NCCL_IB_TC, UCX_IB_TRAFFIC_CLASS).",
			   stuck->value, 4 * stuck->working_value);
	finding_add_rule(&hole->finding, "dscp %u drop", stuck->value);
}

/* The culprit is in every stuck connection and in no working one, and is the only such host. */
static const char *find_culprit(struct black_hole *hole)
{
	const struct connection *example = hole->stuck->connection;
	const struct rf_addr *local = &example->qp.local, *peer = &example->qp.peer;
	const struct comparison *comparison = hole->comparison;
	bool blame_local = hole->hosts.local && !address_works(comparison, local, example);
	bool blame_peer = hole->hosts.peer && !address_works(comparison, peer, example);

	if (blame_local != blame_peer)
		hole->finding.culprit.address = blame_local ? hole->local : hole->peer;
	return hole->finding.culprit.address;
}

static void add_peer_advice(struct black_hole *hole, const char *host)
{
	finding_add_advice(&hole->finding, "Run 'ping %s'. If that fails too, check that host's link and routes. If it works, look for a filter on UDP port 4791, and check the GID index and the MTU at both ends.",
			   host);
	finding_add_advice(&hole->finding, PEER_QP_GONE);
}

/* A path that died in mid-run is replayed after some packets have passed. */
static const char *replay_trigger(const struct black_hole *hole)
{
	const struct connection *connection = hole->stuck->connection;
	u64 answered = connection_counter(connection, RDMAFAULT_C_RX_PACKETS);

	if (!connection->last_progress)
		return "";
	return temp_format(" after %llu", min(max(answered, 10), REPLAY_AFTER_MAX));
}

static void describe_peer(struct black_hole *hole)
{
	const char *culprit = find_culprit(hole);

	if (culprit)
		finding_set_verdict(&hole->finding, "No connection with %s gets an answer, but those between other hosts do. That host, its NIC or the path to it is down.",
				    culprit);
	else
		finding_set_verdict(&hole->finding, "Requests from %s to %s get no answer, but those between other hosts do. The route between those two is broken, or the peer's QPs are gone.",
				    hole->local, hole->peer);
	add_peer_advice(hole, culprit ?: hole->peer);
	finding_add_rule(&hole->finding, "drop%s", replay_trigger(hole));
}

static void describe_sport(struct black_hole *hole)
{
	struct finding *finding = &hole->finding;
	char ports[LISTED_MAX * sizeof(", 65535")];
	struct rf_text text = rf_text_in(ports, sizeof(ports));

	array_for_each(stuck, hole->stuck, min(finding->count, LISTED_MAX))
		rf_text_add(&text, "%s%u", text.len ? ", " : "", stuck->value);
	finding_set_verdict(finding, "%s from %s to %s get%s no answer, but QPs with other UDP source ports work%s. Probably one of several ECMP or LAG paths drops every packet%s.",
			    count_text(finding->count, "QP"), hole->local, hole->peer,
			    finding->count == 1 ? "s" : "",
			    hole->stuck->worked_only_before ? "ed earlier" : "",
			    finding->count == 1 ? ", unless the peer's QP is gone" : "");
	finding_add_evidence(finding, "The source port%s %s%s. Switches choose a path by a hash of that port.",
			     finding->count == 1 ? " that fails is" : "s that fail are", ports,
			     finding->count > LISTED_MAX ? " and more" : "");
	finding_add_advice(finding, "Find the link with 'traceroute -U -p 4791 --sport=%u %s', and compare the route with that of port %u, which works. Then check each member of the LAG or ECMP group there.",
			   hole->stuck->value, hole->peer, hole->stuck->working_value);
	finding_add_advice(finding, PEER_QP_GONE);
	/* The ports differ from run to run, so the rule takes the first QP instead. */
	finding_add_rule(finding, "drop%s times 1 burst 0xffffffff", replay_trigger(hole));
}

static bool loses_responses(const struct connection *connection)
{
	return (connection->path && connection->path->answered) ||
	       connection_lost_only_responses(connection);
}

static void describe_no_difference(struct black_hole *hole)
{
	const struct connection *connection = hole->stuck->connection;
	const struct path_history *history = connection->path;
	bool return_path = loses_responses(connection);
	const char *culprit = hole->stuck->witness ? NULL : find_culprit(hole);
	struct finding *finding = &hole->finding;

	if (return_path)
		finding_set_verdict(finding, "Requests from %s reach %s, but its responses never get back. The return path drops every packet.",
				    hole->local, hole->peer);
	else if (culprit)
		finding_set_verdict(finding, "No connection with %s gets an answer. That host, its NIC or its link is down.",
				    culprit);
	else if (hole->stuck->worked_only_after)
		finding_set_verdict(finding, "%s stopped answering the requests of %s until the QPs gave up, but other QPs worked afterwards. The peer's process was restarted, or the path was down for longer than the retries last.",
				    hole->peer, hole->local);
	else if (hole->stuck->witness && !hole->stuck->worked_only_before)
		finding_set_verdict(finding, "Requests from %s to %s get no answer on %s, but other QPs between them work. The peer's QP is gone or was connected wrongly, or one of several paths is dead.",
				    hole->local, hole->peer, count_text(finding->count, "QP"));
	else if (connection->last_progress || hole->stuck->witness)
		finding_set_verdict(finding, "%s stopped answering the requests of %s, and did not start again. The peer's process or host has died, or the path now drops every packet.",
				    hole->peer, hole->local);
	else
		finding_set_verdict(finding, "No request from %s to %s was ever answered%s. The path drops every packet, or the peer has no such QP.",
				    hole->local, hole->peer, connection->one_way ?
				    ", unless the capture lacks that direction" : "");
	add_peer_advice(hole, culprit ?: hole->peer);
	if (history && !history->udp && !connection->infiniband)
		finding_add_advice(finding, "These packets are RoCEv1, which crosses no router. Check that the peer chose a RoCEv1 GID too.");
	if (!return_path && !connection->compared)
		finding_add_advice(finding, "To learn which direction drops the packets, capture at both ends and give both files to 'rdmafault diagnose'.");
	finding_add_rule(finding, "%sdrop%s", return_path ? "dir rx " : "", replay_trigger(hole));
}

static const struct {
	void (*describe)(struct black_hole *hole);
	bool by_value;		/* Each value that fails gets a finding of its own. */
} traits[TRAIT_COUNT] = {
	[TRAIT_SIZE] = { describe_size },
	[TRAIT_FAMILY] = { describe_family, true },
	[TRAIT_VLAN] = { describe_vlan, true },
	[TRAIT_DSCP] = { describe_dscp, true },
	[TRAIT_PEER] = { describe_peer },
	[TRAIT_SPORT] = { describe_sport },
	[TRAIT_NONE] = { describe_no_difference },
};

static void add_example(struct black_hole *hole)
{
	const struct connection *connection = hole->stuck->connection;
	const struct connection *witness = hole->stuck->witness;
	const struct stall *stall = &connection->stall;
	struct finding *finding = &hole->finding;

	if (stall->tries)
		finding_add_evidence(finding, "%s retransmitted PSN %u %s in %s, and never got past it. The first retransmission is %s.",
				     connection_name(connection), stall->last.psn,
				     count_text(stall->tries, "time"),
				     duration_text(stall->last.time - stall->start),
				     finding_frame_text(finding, stall->first));
	else
		finding_add_evidence(finding, "%s used up its retries.",
				     connection_name(connection));
	if (witness && witness != connection)
		finding_add_evidence(finding, "%s got answers%s.", connection_name(witness),
				     hole->stuck->worked_only_before ?
				     ", but only before that. So the whole path may have died in between" : "");
	finding_add_losses(finding, connection);
}

static void add_doubt_about_size(struct black_hole *hole)
{
	struct finding *finding = &hole->finding;

	for_each_stuck(stuck, hole)
		if (!stuck->also_larger)
			return;
	finding_extend_verdict(finding, "But the lost packets are also larger than any that got through, so the cause may be a hop's MTU instead.");
	finding_add_advice(finding, "To rule out the MTU, run 'ping -M do -s %u %s'.",
			   hole->stuck->connection->path->stalled_size + PING_EXTRA, hole->peer);
}

static void add_black_hole(struct report *report, const struct comparison *comparison,
			   const struct stuck *stuck, size_t count)
{
	const struct connection *example = stuck->connection;
	struct black_hole hole = {
		finding_init(report, CAUSE_BLACKHOLE, "stuck connection"), comparison, stuck,
		checked(strdup(connection_host_text(example, &example->qp.local))),
		checked(strdup(connection_host_text(example, &example->qp.peer))),
	};
	struct finding *finding = &hole.finding;

	finding->count = count;
	finding->fatal = true;
	finding->capture = &report->captures[example->capture];
	finding->differs_by = stuck->trait;
	for_each_stuck(each, &hole)
		common_hosts_add(&hole.hosts, each->connection);
	finding->subject = format_string("%s -> %s%s", hole.local, hole.peer,
					 hole.hosts.local && hole.hosts.peer ? "" :
					 ", and other hosts");
	add_example(&hole);
	traits[stuck->trait].describe(&hole);
	add_doubt_about_size(&hole);
	if (stuck->trait != TRAIT_SIZE && stuck->trait != TRAIT_NONE && loses_responses(example))
		finding_extend_verdict(finding, "The requests do arrive, so the fault is on the return path.");
	finding = finding_add(finding);
	for_each_stuck(each, &hole)
		finding_explain_connection(finding, each->connection,
					   CAUSES_OF_STALL | CAUSE_BIT(ERROR));
}

static int compare_groups(const struct stuck *a, const struct stuck *b)
{
	return COMPARE(a->trait, b->trait) ?:
	       (traits[a->trait].by_value ? COMPARE(a->value, b->value) : 0);
}

/* The example is the connection that stalled first, because later ones may be its victims. */
static int compare_stuck(const void *left, const void *right)
{
	const struct stuck *a = left, *b = right;

	return compare_groups(a, b) ?:
	       COMPARE(a->connection->stall.start, b->connection->stall.start) ?:
	       COMPARE(a->connection->index, b->connection->index);
}

void explain_black_holes(struct report *report)
{
	struct comparison comparison = connections_compare(report);
	const struct stuck *stuck = comparison.stuck;
	size_t first, end;

	if (!stuck)
		return;
	qsort(comparison.stuck, comparison.count, sizeof(*stuck), compare_stuck);
	for (first = 0; first < comparison.count; first = end) {
		for (end = first; end < comparison.count; end++)
			if (compare_groups(stuck + first, stuck + end))
				break;
		add_black_hole(report, &comparison, stuck + first, end - first);
	}
	tdestroy(comparison.working, free);
	free(comparison.stuck);
}
