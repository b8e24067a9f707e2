// SPDX-License-Identifier: GPL-2.0
/* This file explains what the ICMP errors say. All errors of one kind make one finding. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "core/packet/retx.h"
#include "effects.h"
#include "names.h"

#define ANY_CODE (-1)
#define ICMP6_DST_UNREACH_POLICY 5
#define ICMP6_DST_UNREACH_REJECT_ROUTE 6
/* No real path has more routers than this. */
#define HOPS_MAX 16
#define IMMEDIATE_LEN 4

enum error_kind {
	ERROR_FILTERED,
	ERROR_PORT,
	ERROR_HOP_LIMIT,
	ERROR_TOO_BIG,
	ERROR_SCOPE,
	ERROR_NO_HOST,
	ERROR_NO_ROUTE,
	ERROR_KINDS
};

/* The first row that matches applies. Errors that have no row are ignored. */
static const struct error_info {
	bool ipv6;
	u8 type;
	int code;
	enum error_kind kind;
	const char *name;
} errors[] = {
	{ false, ICMP_DEST_UNREACH, ICMP_NET_ANO, ERROR_FILTERED, "network prohibited" },
	{ false, ICMP_DEST_UNREACH, ICMP_HOST_ANO, ERROR_FILTERED, "host prohibited" },
	{ false, ICMP_DEST_UNREACH, ICMP_PKT_FILTERED, ERROR_FILTERED,
	  "administratively prohibited" },
	{ false, ICMP_DEST_UNREACH, ICMP_PROT_UNREACH, ERROR_FILTERED, "protocol unreachable" },
	{ false, ICMP_DEST_UNREACH, ICMP_PORT_UNREACH, ERROR_PORT, "port unreachable" },
	{ false, ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, ERROR_TOO_BIG, "fragmentation needed" },
	{ false, ICMP_DEST_UNREACH, ICMP_HOST_UNREACH, ERROR_NO_HOST, "host unreachable" },
	{ false, ICMP_DEST_UNREACH, ANY_CODE, ERROR_NO_ROUTE, "destination unreachable" },
	{ false, ICMP_TIME_EXCEEDED, ICMP_EXC_TTL, ERROR_HOP_LIMIT, "time exceeded" },
	{ true, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADMIN, ERROR_FILTERED,
	  "administratively prohibited" },
	{ true, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_POLICY, ERROR_FILTERED, "failed policy" },
	{ true, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_REJECT_ROUTE, ERROR_FILTERED, "reject route" },
	{ true, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOPORT, ERROR_PORT, "port unreachable" },
	{ true, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_BEYONDSCOPE, ERROR_SCOPE, "beyond scope" },
	{ true, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADDR, ERROR_NO_HOST, "address unreachable" },
	{ true, ICMP6_DST_UNREACH, ANY_CODE, ERROR_NO_ROUTE, "destination unreachable" },
	{ true, ICMP6_PACKET_TOO_BIG, ANY_CODE, ERROR_TOO_BIG, "packet too big" },
	{ true, ICMP6_TIME_EXCEEDED, ICMP6_TIME_EXCEED_TRANSIT, ERROR_HOP_LIMIT, "time exceeded" },
};

/* These are all errors of one kind. */
struct incident {
	struct connect_log *log;
	struct finding *finding;
	struct names senders, sources, destinations;
	const struct direction *direction;	/* These three are about the first error. */
	const struct icmp_record *record;
	const struct error_info *info;
	bool hit_data;
	u64 longest_stall;
};

static const struct error_info *error_info(const struct icmp_error *error)
{
	array_for_all(info, errors)
		if (info->ipv6 == error->ipv6 && info->type == error->type &&
		    (info->code == error->code || info->code == ANY_CODE))
			return info;
	return NULL;
}

static const char *packets_text(const struct incident *incident)
{
	return temp_format("RoCE packets from %s to %s", names_text(&incident->sources),
			   names_text(&incident->destinations));
}

static void describe_filtered(struct incident *incident)
{
	finding_set_verdict(incident->finding, "A firewall at %s refused the %s, with the ICMP error \"%s\".",
			    names_text(&incident->senders), packets_text(incident),
			    incident->info->name);
	finding_add_advice(incident->finding, "On %s, allow UDP port 4791 in both directions. List the rules with 'nft list ruleset' or 'iptables-save'. With firewalld, run 'firewall-cmd --add-port=4791/udp'.",
			   names_text(&incident->senders));
}

/* Only the destination itself can say that a port is closed. From any other host it is a filter. */
static void describe_port(struct incident *incident)
{
	describe_filtered(incident);
	if (!rf_addr_equal(&incident->record->error.sender, &incident->direction->dst))
		return;
	finding_set_verdict(incident->finding, "%s answered the RoCE packets of %s with the ICMP error \"port unreachable\". Either its firewall rejects UDP port 4791, or no RoCEv2 device serves that address.",
			    names_text(&incident->senders), names_text(&incident->sources));
	finding_add_advice(incident->finding, "If no rule rejects the port, run 'rdma link show' there. The interface with that address must have an ACTIVE device, and 'ibv_devinfo -v' must list the address as a RoCE v2 GID.");
}

static void describe_hop_limit(struct incident *incident)
{
	const struct direction *direction = incident->direction;
	struct hop_limits hops = incident->hit_data ? direction->data_hops : direction->cm_hops;
	struct finding *finding = incident->finding;
	const char *why = "The sender's hop limit is too low, or the routes form a loop.";
	bool too_low = hops.highest && hops.highest <= HOPS_MAX, loop = hops.lowest > HOPS_MAX;

	if (too_low)
		why = temp_format("They had a hop limit of %u, which is too low for this path.",
				  hops.highest);
	else if (loop)
		why = temp_format("They had a hop limit of %u, so the routes form a loop.",
				  hops.lowest);
	finding_set_verdict(finding, "The router at %s dropped the %s, because their TTL ran out. %s",
			    names_text(&incident->senders), packets_text(incident), why);
	if (!loop)
		finding_add_advice(finding, "Set grh.hop_limit to 64 in the application's address handle. For connected QPs, Linux takes the value from the route: see 'ip route get %s', and the sysctls net.ipv4.ip_default_ttl and net.ipv6.conf.DEV.hop_limit.",
				   addr_text(&direction->dst));
	if (!too_low)
		finding_add_advice(finding, "Run 'traceroute %s' on %s, and look for routers that repeat.",
				   addr_text(&direction->dst), addr_text(&direction->src));
}

static void describe_too_big(struct incident *incident)
{
	const struct icmp_error *error = &incident->record->error;
	u32 overhead = headers_len(&incident->direction->dst) + IMMEDIATE_LEN;
	u32 fits = RF_MTU_MAX, needed = RF_MTU_MIN;
	struct finding *finding = incident->finding;

	while (fits >= RF_MTU_MIN && fits + overhead > error->mtu)
		fits /= 2;
	while (needed < RF_MTU_MAX && needed + overhead < incident->record->shortest)
		needed *= 2;
	finding->differs_by = TRAIT_SIZE;
	finding_set_verdict(finding, "%s dropped the large %s: they have %u bytes or more, and %s. RoCE neither fragments packets nor lowers its path MTU.",
			    names_text(&incident->senders), packets_text(incident),
			    incident->record->shortest,
			    error->mtu ? temp_format("its next link has an MTU of %u", error->mtu) :
					 "the MTU of its next link is lower");
	finding_add_advice(finding, "Raise the MTU of every link on the path to at least %u.",
			   needed + overhead);
	if (fits >= RF_MTU_MIN)
		finding_add_advice(finding, "Or lower the QPs' path MTU to %u, with 'ip link set DEV mtu %u' on both hosts.",
				   fits, error->mtu);
	/* The rule must not spare the lab's largest packets. */
	finding_add_rule(finding, "dir both len %u-%u drop", min(fits + 1, (u32)LAB_PATH_MTU),
			 RF_MTU_MAX);
}

static void describe_scope(struct incident *incident)
{
	finding_set_verdict(incident->finding, "%s uses a link-local GID, which cannot cross a router, so the router at %s dropped its packets to %s.",
			    names_text(&incident->sources), names_text(&incident->senders),
			    names_text(&incident->destinations));
	finding_add_advice(incident->finding, CHOOSE_GIDS);
	incident->finding->culprit.address = names_only(&incident->sources);
}

/* The cause is named after what the application saw. */
static void describe_unroutable(struct incident *incident)
{
	const char *destination = addr_text(&incident->direction->dst);
	struct finding *finding = incident->finding;

	finding_set_verdict(finding, "%s could not deliver the %s, and sent the ICMP error \"%s\". %s",
			    names_text(&incident->senders), packets_text(incident),
			    incident->info->name, incident->info->kind == ERROR_NO_HOST ?
			    "The destination does not answer on its link, or the route to it is marked unreachable." :
			    "It has no route to the destination.");
	finding_add_advice(finding, "On %s, run 'ip route get %s' and 'ip neighbour show %s', or the router's own commands. Check that the destination is up, and has that address.",
			   names_text(&incident->senders), destination, destination);
	if (!incident->hit_data) {
		finding->cause = CAUSE_UNREACHABLE;
		finding_add_rule(finding, "opcode cm_req drop");
	} else if (!finding->fatal && incident->longest_stall) {
		finding->cause = CAUSE_OUTAGE;
		finding->duration = incident->longest_stall;
		finding_add_rule(finding, "dir both drop for %llums",
				 finding->duration / NSEC_PER_MSEC + 1);
	}
	/* The router only reports a host that is down. */
	if (incident->info->kind == ERROR_NO_HOST)
		finding->culprit.address = NULL;
}

static const struct {
	enum finding_cause cause;
	void (*describe)(struct incident *incident);
} kinds[ERROR_KINDS] = {
	[ERROR_FILTERED] = { CAUSE_FILTERED, describe_filtered },
	[ERROR_PORT] = { CAUSE_FILTERED, describe_port },
	[ERROR_HOP_LIMIT] = { CAUSE_HOP_LIMIT, describe_hop_limit },
	[ERROR_TOO_BIG] = { CAUSE_BLACKHOLE, describe_too_big },
	[ERROR_SCOPE] = { CAUSE_GID_MISMATCH, describe_scope },
	[ERROR_NO_HOST] = { CAUSE_BLACKHOLE, describe_unroutable },
	[ERROR_NO_ROUTE] = { CAUSE_BLACKHOLE, describe_unroutable },
};

static void add_record(struct incident *incident, const struct direction *direction,
		       struct icmp_record *record, const struct error_info *info)
{
	struct finding *finding = incident->finding;
	struct icmp_effects effects;

	if (!finding) {
		struct finding first = finding_init(incident->log->report, kinds[info->kind].cause,
						    "ICMP error");

		finding = finding_add(&first);
		*incident = (struct incident){
			.log = incident->log, .finding = finding, .direction = direction,
			.record = record, .info = info,
		};
	}
	record->finding = finding;
	effects = icmp_claim_connections(direction, record, info->kind == ERROR_TOO_BIG);
	finding->count += record->seen.count;
	finding->fatal |= effects.stuck || (!effects.recovered && record->quotes_data);
	incident->longest_stall = max(incident->longest_stall, effects.longest_stall);
	incident->hit_data |= record->quotes_data || effects.stuck || effects.recovered;
	names_add(&incident->senders, addr_text(&record->error.sender));
	names_add(&incident->sources, addr_text(&direction->src));
	names_add(&incident->destinations, addr_text(&direction->dst));
	if (finding->evidence.count < EXAMPLES_MAX)
		finding_add_evidence(finding, "%s sent the %s error \"%s\" (type %u, code %u) %s, about packets from %s to %s. The first is %s.",
				     addr_text(&record->error.sender),
				     info->ipv6 ? "ICMPv6" : "ICMP", info->name, record->error.type,
				     record->error.code, times_text(record->seen.count),
				     addr_text(&direction->src), addr_text(&direction->dst),
				     finding_frame_text(finding, record->seen.where));
}

static void finish_incident(struct incident *incident)
{
	struct finding *finding = incident->finding;

	finding->subject = format_string("%s -> %s", names_text(&incident->sources),
					 names_text(&incident->destinations));
	finding->culprit.address = names_only(&incident->senders);
	kinds[incident->info->kind].describe(incident);
	/* No rule forges an ICMP error, but the application sees only the loss. */
	if (!finding->reproduce.count)
		finding_add_rule(finding, incident->hit_data ? "drop" : "opcode cm_req drop");
	names_free(&incident->senders);
	names_free(&incident->sources);
	names_free(&incident->destinations);
}

/*
 * traceroute's probes to port 4791 draw errors too, but are not RoCE packets. A short quote cannot
 * show that, so it counts only if its direction has RoCE packets, or if the capture has none.
 */
static bool is_about_roce(const struct connect_log *log, const struct direction *direction,
			  const struct icmp_record *record)
{
	const struct capture *captures = log->report->captures;

	return record->quotes_cm || record->quotes_data ||
	       direction->protocols || !(captures[0].packets + captures[1].packets);
}

static bool is_from_an_end(const struct direction *direction, const struct icmp_record *record)
{
	return rf_addr_equal(&record->error.sender, &direction->src) ||
	       rf_addr_equal(&record->error.sender, &direction->dst);
}

/* A host that has learnt a path's MTU from a router then refuses its own large packets. */
static bool repeats_a_router(const struct direction *direction, const struct icmp_record *record)
{
	if (!record->error.mtu || !is_from_an_end(direction, record))
		return false;
	array_for_each(other, direction->errors, direction->error_count)
		if (other->error.mtu && !is_from_an_end(direction, other))
			return true;
	return false;
}

void explain_icmp_errors(struct connect_log *log)
{
	struct incident incidents[ERROR_KINDS] = {};

	array_for_each(direction, log->directions, log->direction_count) {
		array_for_each(record, (*direction)->errors, (*direction)->error_count) {
			const struct error_info *info = error_info(&record->error);

			if (!info || !is_about_roce(log, *direction, record) ||
			    repeats_a_router(*direction, record))
				continue;
			incidents[info->kind].log = log;
			add_record(&incidents[info->kind], *direction, record, info);
		}
	}
	icmp_claim_attempts(log);
	array_for_all(incident, incidents)
		if (incident->finding)
			finish_incident(incident);
}
