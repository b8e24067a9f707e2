// SPDX-License-Identifier: GPL-2.0
#include "compare.h"

/* No network's MTU is so small that it stops a smaller payload. */
#define SIZE_SUSPECT_MIN 512
/* The headers of different opcodes differ by less than this. */
#define SIZE_MARGIN 64
/* A path is lossy if it has more than one timeout in this many requests. */
#define LOSSY_PACKETS 1000
#define UNKNOWN U32_MAX

/* The key is a value of a trait, on one path, on one host (@ends[1] is 0) or anywhere (both). */
struct working {
	struct rf_addr ends[2];
	u32 trait, value;
	/* This is the one with the latest progress, or for TRAIT_SIZE with the largest packet. */
	const struct connection *connection;
	u32 count;
	u64 packets, timeouts;	/* These are sums over all of them. */
};

static const struct rf_addr anywhere[2];

static int compare_working(const void *left, const void *right)
{
	return memcmp(left, right, offsetof(struct working, connection));
}

static u32 value_of(const struct connection *connection, enum trait trait)
{
	const struct path_history *history = connection->path;

	if (trait == TRAIT_FAMILY && !connection->infiniband)
		return addr_family(&connection->qp.peer);
	if (!history || !history->last_request || connection->infiniband)
		return UNKNOWN;
	if (trait == TRAIT_VLAN)
		return history->vlan;
	if (trait == TRAIT_DSCP)
		return history->dscp;
	return trait == TRAIT_SPORT && history->udp ? history->sport : UNKNOWN;
}

static struct working key_of(const struct rf_addr *a, const struct rf_addr *b, enum trait trait,
			     u32 value)
{
	bool swap = rf_addr_is_set(b) && memcmp(a, b, sizeof(*a)) > 0;

	return (struct working){ { swap ? *b : *a, swap ? *a : *b }, trait, value };
}

/* READ data that is asked for again and again has passed the sniffer, but has not arrived. */
static u32 largest_delivered(const struct connection *connection)
{
	const struct path_history *history = connection->path;

	if (history->stalled_on_read && history->answered_tries && !history->sent_more &&
	    rf_psn_diff(history->largest_response_psn, connection->stall.last.psn) >= 0 &&
	    rf_psn_diff(history->largest_response_psn, history->high) < 0)
		return history->delivered_before;
	return history->largest_delivered;
}

static u64 merit(const struct connection *connection, enum trait trait)
{
	return trait == TRAIT_SIZE ? largest_delivered(connection) : connection->last_progress;
}

static void add_working(struct comparison *comparison, const struct connection *connection,
			struct working key)
{
	struct working *known = tree_get(&comparison->working, &key, sizeof(key), compare_working);

	known->packets += connection_counter(connection, RDMAFAULT_C_TX_PACKETS);
	known->timeouts += connection_timeouts(connection);
	if (!known->count++ || merit(connection, key.trait) > merit(known->connection, key.trait))
		known->connection = connection;
}

static void add_witness(struct comparison *comparison, const struct connection *connection)
{
	const struct rf_addr *local = &connection->qp.local, *peer = &connection->qp.peer;
	enum trait trait;

	for (trait = TRAIT_FAMILY; trait <= TRAIT_NONE; trait++) {
		u32 value = value_of(connection, trait);

		add_working(comparison, connection, key_of(local, peer, trait, value));
		if (trait != TRAIT_SPORT)
			add_working(comparison, connection,
				    key_of(anywhere, anywhere, trait, value));
	}
	add_working(comparison, connection, key_of(local, anywhere, TRAIT_NONE, UNKNOWN));
	add_working(comparison, connection, key_of(peer, anywhere, TRAIT_NONE, UNKNOWN));
}

/* A sniffer at the responder sees responses even if none of them ever arrived. */
static bool worked_at_first(const struct connection *stuck)
{
	return stuck->last_progress && !(stuck->path && stuck->stall.last.psn == stuck->first_psn);
}

/*
 * A connection that never worked is compared with all that did. If it worked at first, then
 * something has changed, and only what worked well after that moment is a witness.
 */
static const struct working *find_working(const struct comparison *comparison, struct working key,
					  const struct connection *stuck)
{
	struct working **found = tfind(&key, &comparison->working, compare_working);

	if (!found || (key.trait != TRAIT_SIZE && worked_at_first(stuck) &&
		       ((*found)->connection->capture != stuck->capture ||
			(*found)->connection->last_progress <= stuck->stall.first.time)))
		return NULL;
	return *found;
}

bool address_works(const struct comparison *comparison, const struct rf_addr *addr,
		   const struct connection *stuck)
{
	return find_working(comparison, key_of(addr, anywhere, TRAIT_NONE, UNKNOWN), stuck);
}

/* A sequence NAK shows that a later packet got through, and so does a READ repeated at once. */
static bool was_overtaken(const struct connection *connection)
{
	const struct episode *implied = connection->longest[RDMAFAULT_CAUSE_IMPLIED];

	return connection->naks[RDMAFAULT_NAK_SEQUENCE].count ||
	       (implied->retransmit.time && implied->stall < ADAPTIVE_MIN_NS);
}

static bool differs_by_size(const struct comparison *comparison, struct stuck *stuck)
{
	const struct connection *connection = stuck->connection;
	const struct path_history *history = connection->path;
	const struct working *largest;
	u32 passed;

	if (!history || (history->answered && !history->stalled_on_read))
		return false;
	largest = find_working(comparison, key_of(&connection->qp.local, &connection->qp.peer,
						  TRAIT_SIZE, UNKNOWN), connection);
	passed = largest ? largest_delivered(largest->connection) : 0;
	stuck->witness = largest ? largest->connection : connection;
	/* The sniffer is beyond the hop that drops the large packets, and sees only the rest. */
	if (history->tail_only && history->stalled_on_read) {
		stuck->working_value = passed;
		return !history->response_mtu && passed < RF_MTU_MAX;
	}
	if (history->tail_only) {
		stuck->working_value = max(passed, (u32)history->stalled_size);
		return !history->request_mtu && stuck->working_value < RF_MTU_MAX;
	}
	stuck->value = history->stalled_size;
	stuck->working_value = passed;
	return stuck->value >= max(SIZE_SUSPECT_MIN, passed + SIZE_MARGIN) &&
	       (passed || (largest && !history->answered) || was_overtaken(connection));
}

/* @ends are the two hosts, if other QPs between them work, and are else "anywhere". */
static bool differs_by(const struct comparison *comparison, struct stuck *stuck, enum trait trait,
		       const struct rf_addr *ends)
{
	u32 value = value_of(stuck->connection, trait), other = value_of(stuck->witness, trait);

	if (value == UNKNOWN || other == UNKNOWN ||
	    find_working(comparison, key_of(ends, ends + 1, trait, value), stuck->connection))
		return false;
	stuck->value = value;
	stuck->working_value = other;
	return true;
}

static enum trait find_header_difference(const struct comparison *comparison, struct stuck *stuck)
{
	const struct connection *connection = stuck->connection;
	const struct rf_addr hosts[] = { connection->qp.local, connection->qp.peer }, *ends = hosts;
	const struct working *nearest;
	enum trait trait;

	nearest = find_working(comparison, key_of(ends, ends + 1, TRAIT_NONE, UNKNOWN), connection);
	if (!nearest) {
		ends = anywhere;
		nearest = find_working(comparison, key_of(ends, ends, TRAIT_NONE, UNKNOWN),
				       connection);
	}
	if (!nearest)
		return TRAIT_NONE;
	stuck->witness = nearest->connection;
	stuck->worked_only_before = stuck->witness->last_progress <= connection->stall.start;
	for (trait = TRAIT_FAMILY; trait < TRAIT_PEER; trait++)
		if (differs_by(comparison, stuck, trait, ends))
			return trait;
	if (ends == anywhere)
		return TRAIT_PEER;
	/* Each QP has its own port, so one earlier witness may only mean that the path died. */
	if (stuck->worked_only_before && nearest->count < 2)
		return TRAIT_NONE;
	/* If all went silent at once, then a later QP shows only that the path came back. */
	stuck->worked_only_after = worked_at_first(connection) && connection->path &&
				   connection->path->path_was_silent;
	if (stuck->worked_only_after)
		return TRAIT_NONE;
	return differs_by(comparison, stuck, TRAIT_SPORT, ends) ? TRAIT_SPORT : TRAIT_NONE;
}

static void note_small_stall(const struct comparison *comparison,
			     const struct connection *connection)
{
	struct path *path = connection->path ? connection->path->path : NULL;

	if (path && !differs_by_size(comparison, &(struct stuck){ connection }) &&
	    (!path->small_stall || connection->stall.start < path->small_stall->start))
		path->small_stall = &connection->stall;
}

/* A stall that begins only after this QP has given up may be an effect of that. */
static bool small_packets_fail_too(const struct connection *connection)
{
	const struct path *path = connection->path->path;
	const struct stall *small = path->small_stall, *own = &connection->stall;

	return small && !connection->path->tail_only && !was_overtaken(connection) &&
	       small->start < own->last.time &&
	       (small->last.time > own->start || path->last_response < small->first.time);
}

/* Small packets that pass in another VLAN or traffic class say little about this one. */
static void find_difference(const struct comparison *comparison, struct stuck *stuck)
{
	const struct connection *connection = stuck->connection;
	struct stuck by_size = { connection, TRAIT_SIZE };

	stuck->trait = find_header_difference(comparison, stuck);
	if (!differs_by_size(comparison, &by_size) || small_packets_fail_too(connection))
		return;
	if ((stuck->trait == TRAIT_VLAN || stuck->trait == TRAIT_DSCP) &&
	    !connection_counter(connection, RDMAFAULT_C_RX_PACKETS))
		stuck->also_larger = true;
	else
		*stuck = by_size;
}

/* Where the working connections time out all the time too, one of them can starve by chance. */
static bool is_on_lossy_path(const struct comparison *comparison, const struct stuck *stuck)
{
	const struct qp_record *qp = &stuck->connection->qp;
	const struct working *others;

	others = find_working(comparison, key_of(&qp->local, &qp->peer, TRAIT_NONE, UNKNOWN),
			      stuck->connection);
	return stuck->trait >= TRAIT_SPORT && others && others->timeouts > others->count &&
	       others->timeouts >= stuck->connection->stall.tries &&
	       LOSSY_PACKETS * others->timeouts > others->packets;
}

/* A hardware QP may have no finding but its error. The QP's own timeouts do not explain that. */
static bool is_explained(const struct connection *connection)
{
	const struct finding *error = explained_finding(connection, CAUSE_BIT(ERROR));

	return explained_finding(connection, CAUSES_OF_LOSS) ||
	       (error && !error->caused_by->connection);
}

struct comparison connections_compare(const struct report *report)
{
	struct comparison comparison = {};
	size_t kept = 0;

	array_for_each(each, report->connections, report->connection_count)
		if (connection_is_stuck(report, *each) && !is_explained(*each))
			*array_append(comparison.stuck, comparison.count) = (struct stuck){ *each };
	if (!comparison.count)
		return comparison;
	array_for_each(each, report->connections, report->connection_count) {
		const struct qp_record *qp = &(*each)->qp;

		if (!(*each)->last_progress || !rf_addr_is_set(&qp->peer))
			continue;
		if ((*each)->path)
			add_working(&comparison, *each,
				    key_of(&qp->local, &qp->peer, TRAIT_SIZE, UNKNOWN));
		if (!connection_is_stuck(report, *each))
			add_witness(&comparison, *each);
	}
	array_for_each(stuck, comparison.stuck, comparison.count)
		note_small_stall(&comparison, stuck->connection);
	array_for_each(stuck, comparison.stuck, comparison.count) {
		find_difference(&comparison, stuck);
		if (!is_on_lossy_path(&comparison, stuck))
			comparison.stuck[kept++] = *stuck;
	}
	comparison.count = kept;
	return comparison;
}
