// SPDX-License-Identifier: GPL-2.0
/*
 * This file finds ends whose GIDs do not fit each other. Odd GIDs alone prove nothing: a link-local
 * GID does reach a global one on the same link. So it looks only at traffic that never worked.
 */
#include "names.h"

/* The search for the other half of a pair compares each dead direction with this many others. */
#define ONE_WAY_MAX 1024

#define CHECK_SOURCE "On the responder, compare 'ip route get' for the requester's address with the GID that its QP uses ('ibv_devinfo -v'). Each end must tell the other the GID that it really uses, and no NAT may change it."

enum mismatch {
	MISMATCH_VERSION,
	MISMATCH_SCOPE,
	MISMATCH_FAMILY,
	MISMATCH_ADDRESS,
	MISMATCH_COUNT
};

/* Each kind of mismatch makes one finding, which counts the pairs of hosts. */
struct search {
	struct connect_log *log;
	struct finding *findings[MISMATCH_COUNT];
	struct names link_local;
	struct direction *one_way[ONE_WAY_MAX];
	size_t one_way_count;
};

/* The text is about @direction. That of the first pair becomes the verdict. */
static __printf(4, 5) struct finding *add_mismatch(struct search *search, enum mismatch mismatch,
						   struct direction *direction,
						   const char *format, ...)
{
	struct finding **finding = &search->findings[mismatch];
	const char *text;
	va_list args;

	va_start(args, format);
	text = temp_text(vformat_string(format, args));
	va_end(args);
	if (!*finding) {
		struct finding first = finding_init(search->log->report, CAUSE_GID_MISMATCH,
						    "mismatched GID pair");

		first.subject = format_string("%s -> %s", addr_text(&direction->src),
					      addr_text(&direction->dst));
		finding_set_verdict(&first, "%s", text);
		finding_add_advice(&first, mismatch == MISMATCH_ADDRESS ? CHECK_SOURCE :
									  CHOOSE_GIDS);
		/* No rule chooses a GID, but the application sees only the loss. */
		finding_add_rule(&first, "%sdrop",
				 direction->connection_count ? "" : "opcode cm_req ");
		*finding = finding_add(&first);
	}
	if (direction->gid_mismatch != *finding &&
	    !(direction->reverse && direction->reverse->gid_mismatch == *finding) &&
	    (*finding)->count++ < EXAMPLES_MAX)
		finding_add_evidence(*finding, "%s", text);
	direction->gid_mismatch = *finding;
	return *finding;
}

static struct finding *add_versions(struct search *search, struct direction *direction, bool v1)
{
	return add_mismatch(search, MISMATCH_VERSION, direction,
			    "%s sends %s, but %s sends %s. The two ends chose GIDs of different RoCE versions, so each ignores the other's packets.",
			    addr_text(&direction->src),
			    protocol_text(v1 ? PROTOCOL_ROCE_V1 : PROTOCOL_ROCE_V2),
			    addr_text(&direction->dst),
			    protocol_text(v1 ? PROTOCOL_ROCE_V2 : PROTOCOL_ROCE_V1));
}

static struct finding *add_wrong_address(struct search *search, struct direction *direction,
					 const struct rf_addr *src, const struct rf_addr *dst)
{
	return add_mismatch(search, MISMATCH_ADDRESS, direction,
			    "%s sends to %s, but the answers go from %s to %s, and it retransmits in spite of them. The responder uses other GIDs than the two ends agreed on.",
			    addr_text(&direction->src), addr_text(&direction->dst), addr_text(src),
			    addr_text(dst));
}

/* @sent and @received are the sets of protocols in @direction and in its reverse. */
static struct finding *check_gids(struct search *search, struct direction *direction, u8 sent,
				  u8 received)
{
	const u8 v1 = BIT(PROTOCOL_ROCE_V1), v2 = BIT(PROTOCOL_ROCE_V2);
	bool local = addr_is_link_local(&direction->src);
	const char *link_local;

	if ((sent == v1 && received == v2) || (sent == v2 && received == v1))
		return add_versions(search, direction, sent == v1);
	if (sent != v2 || received || local == addr_is_link_local(&direction->dst))
		return NULL;
	link_local = addr_text(local ? &direction->src : &direction->dst);
	names_add(&search->link_local, link_local);
	return add_mismatch(search, MISMATCH_SCOPE, direction,
			    "One end uses the link-local GID %s and the other the global GID %s, and nothing is answered. A link-local GID cannot cross a router, and is usually the result of GID index 0 or 1.",
			    link_local, addr_text(local ? &direction->dst : &direction->src));
}

/* Linux accepts a REP from any address, so only a failed attempt shows a wrong one. */
static struct finding *check_attempt(struct search *search, const struct attempt *attempt)
{
	struct direction *direction = direction_of_attempt(search->log, attempt);
	const struct answer *answer = &attempt->answer;
	u8 received;

	if (!direction || !attempt_has(attempt, MESSAGE_REQ))
		return NULL;
	received = direction->reverse ? direction->reverse->protocols : 0;
	if (attempt_has(attempt, MESSAGE_REP)) {
		if (!rf_addr_equal(&answer->src, &attempt->server) ||
		    !rf_addr_equal(&answer->dst, &attempt->client))
			return add_wrong_address(search, direction, &answer->src, &answer->dst);
		received = BIT(answer->protocol);
	}
	return check_gids(search, direction, BIT(attempt->request.protocol), received);
}

/*
 * Return: true if the requester never made progress. It may have been paired with responses that it
 * did not accept, but then it has retransmitted more than once in spite of them.
 */
static bool is_dead(const struct connection *connection)
{
	u64 repeats = connection_counter(connection, RDMAFAULT_C_RETRANSMITTED_PACKETS);

	return connection->stall.tries > 1 &&
	       2 * repeats >= connection_counter(connection, RDMAFAULT_C_TX_PACKETS);
}

static const struct connection *find_dead_connection(const struct direction *direction)
{
	array_for_each(connection, direction->connections, direction->connection_count)
		if (is_dead(*connection) && !explained_finding(*connection, ALL_CAUSES))
			return *connection;
	return NULL;
}

/* Return: true if @other ends with a response to the dead connection, and shares one address. */
static bool answers_astray(const struct direction *direction, const struct connection *dead,
			   const struct direction *other)
{
	s32 distance = rf_psn_diff(other->last_psn, dead->first_psn);
	u64 sent = connection_counter(dead, RDMAFAULT_C_TX_PACKETS) -
		   connection_counter(dead, RDMAFAULT_C_RETRANSMITTED_PACKETS);

	return other->last_response_time && distance >= 0 && (u64)distance < sent &&
	       (rf_addr_equal(&other->dst, &direction->src) ||
		rf_addr_equal(&other->src, &direction->dst));
}

/* The MAC addresses show that two directions join the same hosts, whatever their GIDs are. */
static bool crosses(const struct direction *direction, const struct direction *other)
{
	static const u8 unknown[ETH_ALEN];

	return memcmp(direction->dst_mac, unknown, ETH_ALEN) &&
	       !memcmp(direction->src_mac, other->dst_mac, ETH_ALEN) &&
	       !memcmp(direction->dst_mac, other->src_mac, ETH_ALEN) &&
	       addr_family(&direction->src) != addr_family(&other->src);
}

static void claim_dead_connections(struct finding *finding, const struct direction *direction)
{
	finding->fatal = true;
	array_for_each(connection, direction->connections, direction->connection_count)
		if (is_dead(*connection))
			finding_explain_connection(finding, *connection, CAUSES_OF_STALL);
}

/* Nothing comes back in @direction. The peer's packets may have other addresses. */
static struct finding *check_other_addresses(struct search *search, struct direction *direction,
					     const struct connection *dead)
{
	array_for_each(each, search->one_way, search->one_way_count) {
		const struct direction *other = *each;
		struct finding *finding;

		if (answers_astray(direction, dead, other))
			return add_wrong_address(search, direction, &other->src, &other->dst);
		if (!crosses(direction, other) || !find_dead_connection(other))
			continue;
		finding = add_mismatch(search, MISMATCH_FAMILY, direction,
				       "One end sends from its %s GID %s and the other from its %s GID %s, and neither gets an answer. The two ends chose GIDs of different address families.",
				       family_text(&direction->src), addr_text(&direction->src),
				       family_text(&other->src), addr_text(&other->src));
		claim_dead_connections(finding, other);
		return finding;
	}
	return NULL;
}

static void check_direction(struct search *search, struct direction *direction)
{
	const struct connection *dead = find_dead_connection(direction);
	const struct direction *reverse = direction->reverse;
	struct finding *finding;

	if (!dead)
		return;
	finding = check_gids(search, direction, direction->data_protocols,
			     reverse ? reverse->data_protocols ?: U8_MAX : 0);
	if (!finding && !(reverse && reverse->data_protocols))
		finding = check_other_addresses(search, direction, dead);
	if (finding)
		claim_dead_connections(finding, direction);
}

void explain_gids(struct connect_log *log)
{
	struct search search = { log };

	array_for_each(each, log->attempts, log->attempt_count) {
		struct attempt *attempt = *each;

		if (!attempt_was_lost(attempt) || attempt->cause)
			continue;
		attempt->cause = check_attempt(&search, attempt);
		if (attempt->cause && !attempt->succeeded_later)
			attempt->cause->fatal = true;
	}
	array_for_each(each, log->directions, log->direction_count)
		if ((*each)->data_protocols && search.one_way_count < ONE_WAY_MAX &&
		    !((*each)->reverse && (*each)->reverse->data_protocols))
			search.one_way[search.one_way_count++] = *each;
	array_for_each(direction, log->directions, log->direction_count)
		check_direction(&search, *direction);
	if (search.findings[MISMATCH_SCOPE])
		search.findings[MISMATCH_SCOPE]->culprit.address = names_only(&search.link_local);
	names_free(&search.link_local);
}
