// SPDX-License-Identifier: GPL-2.0
/* This file fills a capture's log, and then joins the logs of two captures into one. */
#include "log.h"

struct qp_entry {
	struct rf_addr src, dst;
	u32 dest_qpn;
	const struct connection *connection;
};

static int compare_directions(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct direction, protocols));
}

static int compare_qp_entries(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct qp_entry, dest_qpn) + sizeof(u32));
}

void sightings_add(struct sightings *seen, const struct frame *frame)
{
	if (!seen->count++) {
		seen->where = frame_to_ref(frame);
		seen->first = frame->time;
	}
	seen->last = frame->time;
}

/* This makes sightings of the second capture comparable with those of the first. */
void sightings_move(struct sightings *seen, u64 clock_offset)
{
	seen->where.in_other_capture = true;
	seen->first += clock_offset;
	seen->last += clock_offset;
}

struct direction *direction_find(const struct connect_log *log, const struct rf_addr *src,
				 const struct rf_addr *dst)
{
	const struct direction key = { *src, *dst };
	struct direction **found = tfind(&key, &log->direction_tree, compare_directions);

	return found ? *found : NULL;
}

/* Return: the direction from the client to the server, or NULL if no packet took it. */
struct direction *direction_of_attempt(const struct connect_log *log,
				       const struct attempt *attempt)
{
	return direction_find(log, &attempt->client, &attempt->server);
}

/* This returns NULL if the log is full. */
static struct direction *direction_get(struct connect_log *log, const struct rf_addr *src,
				       const struct rf_addr *dst)
{
	struct direction *direction = direction_find(log, src, dst);

	if (direction)
		return direction;
	if (log->direction_count == DIRECTIONS_MAX) {
		log->too_many_directions = true;
		return NULL;
	}
	direction = tree_get(&log->direction_tree, &(struct direction){ *src, *dst },
			     sizeof(*direction), compare_directions);
	*array_append(log->directions, log->direction_count) = direction;
	return direction;
}

/* Every packet comes here, so a cache saves the search of the tree. */
static struct direction *direction_of_packet(struct connect_log *log, const struct rf_packet *pkt)
{
	u32 hash = (ntohl(pkt->src.words[3]) * GOLDEN_RATIO + ntohl(pkt->dst.words[3])) *
		   GOLDEN_RATIO;
	struct direction **cached = &log->direction_cache[hash >> (32 - DIRECTION_CACHE_BITS)];

	if (!*cached || !rf_addr_equal(&(*cached)->src, &pkt->src) ||
	    !rf_addr_equal(&(*cached)->dst, &pkt->dst))
		*cached = direction_get(log, &pkt->src, &pkt->dst);
	return *cached;
}

static void hop_limits_add(struct hop_limits *limits, u8 lowest, u8 highest)
{
	if (!limits->highest || (highest && lowest < limits->lowest))
		limits->lowest = lowest;
	limits->highest = max(limits->highest, highest);
}

static void add_packet(struct direction *direction, const struct frame *frame)
{
	const struct rf_packet *pkt = &frame->pkt;
	bool cm = pkt->dest_qpn == GSI_QPN;

	if (!direction->protocols) {
		memcpy(direction->src_mac, frame->src_mac, ETH_ALEN);
		memcpy(direction->dst_mac, frame->dst_mac, ETH_ALEN);
	}
	direction->protocols |= BIT(frame_protocol(frame));
	hop_limits_add(cm ? &direction->cm_hops : &direction->data_hops, frame->hop_limit,
		       frame->hop_limit);
	if (cm)
		return;
	direction->data_protocols |= BIT(frame_protocol(frame));
	direction->longest_payload = max(direction->longest_payload, pkt->payload_len);
	if (pkt->flags & RF_PKT_RESPONSE) {
		direction->last_psn = pkt->psn;
		direction->last_response_time = frame->time;
	}
}

/* This returns NULL if the direction has too many other errors. */
static struct icmp_record *icmp_record_get(struct direction *direction,
					   const struct icmp_error *error)
{
	struct icmp_record *added;

	array_for_each(record, direction->errors, direction->error_count)
		if (rf_addr_equal(&record->error.sender, &error->sender) &&
		    record->error.type == error->type && record->error.code == error->code)
			return record;
	if (direction->error_count == DIRECTION_ERRORS_MAX)
		return NULL;
	added = array_append(direction->errors, direction->error_count);
	*added = (struct icmp_record){ .error = *error, .shortest = U32_MAX };
	return added;
}

static void add_icmp_error(struct direction *direction, const struct frame *frame)
{
	struct icmp_record *record = icmp_record_get(direction, &frame->icmp);
	u64 fingerprint = frame_fingerprint(frame) ^ (u64)frame->pkt.dest_qpn << 40;

	if (!record || (record->seen.count && record->last_fingerprint == fingerprint &&
			frame->time - record->seen.last < frame_copy_delay(frame)))
		return;
	sightings_add(&record->seen, frame);
	record->last_fingerprint = fingerprint;
	record->shortest = min(record->shortest, frame->pkt.ip_len);
	if (frame->icmp.has_bth)
		*(frame->pkt.dest_qpn == GSI_QPN ? &record->quotes_cm : &record->quotes_data) =
			true;
}

void connect_add_frame(struct capture *capture, const struct frame *frame)
{
	struct direction *direction;

	if (frame->kind != FRAME_RDMA && frame->kind != FRAME_ICMP)
		return;
	if (!capture->connects)
		capture->connects = checked(calloc(1, sizeof(*capture->connects)));
	direction = direction_of_packet(capture->connects, &frame->pkt);
	if (direction && frame->kind == FRAME_ICMP)
		add_icmp_error(direction, frame);
	else if (direction)
		add_packet(direction, frame);
	if (frame->kind == FRAME_RDMA && frame->cm)
		attempts_add_message(capture->connects, frame);
}

/* An error that both captures have is taken from the one that has it more often. */
static void merge_direction(struct direction *into, const struct direction *from, u64 clock_offset)
{
	into->protocols |= from->protocols;
	into->data_protocols |= from->data_protocols;
	into->longest_payload = max(into->longest_payload, from->longest_payload);
	/* The higher value is from the sniffer that is nearer to the sender. */
	if (from->cm_hops.highest > into->cm_hops.highest)
		into->cm_hops = from->cm_hops;
	if (from->data_hops.highest > into->data_hops.highest)
		into->data_hops = from->data_hops;
	if (!into->last_response_time) {
		into->last_psn = from->last_psn;
		into->last_response_time = from->last_response_time;
	}
	array_for_each(other, from->errors, from->error_count) {
		struct icmp_record *record = icmp_record_get(into, &other->error);

		if (record && other->seen.count > record->seen.count) {
			*record = *other;
			sightings_move(&record->seen, clock_offset);
		}
	}
}

static void merge_logs(struct connect_log *log, const struct connect_log *other)
{
	u64 clock_offset = attempts_merge(log, other);

	array_for_each(from, other->directions, other->direction_count) {
		struct direction *into = direction_get(log, &(*from)->src, &(*from)->dst);

		if (into)
			merge_direction(into, *from, clock_offset);
	}
	log->too_many_attempts |= other->too_many_attempts;
	log->too_many_directions |= other->too_many_directions;
}

static void index_connection(struct connect_log *log, struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;
	struct direction *direction = direction_find(log, &qp->local, &qp->peer);
	struct qp_entry key = { qp->local, qp->peer, qp->rqpn }, *entry;

	if (!direction || !qp->connected)
		return;
	*array_append(direction->connections, direction->connection_count) = connection;
	entry = tree_get(&log->connections_by_qp, &key, sizeof(key), compare_qp_entries);
	entry->connection = connection;
}

/* If the QP number was used several times, this returns the last connection. */
const struct connection *connection_find(const struct connect_log *log, const struct rf_addr *src,
					 const struct rf_addr *dst, u32 dest_qpn)
{
	const struct qp_entry key = { *src, *dst, dest_qpn };
	struct qp_entry **found = tfind(&key, &log->connections_by_qp, compare_qp_entries);

	return found ? (*found)->connection : NULL;
}

/*
 * Return: true if the requester was still retransmitting in vain when it was last seen. Without
 * responses, that shows only in its sending mostly the same packets again.
 */
bool connection_ends_stalled(const struct connection *connection)
{
	u64 repeats = connection_counter(connection, RDMAFAULT_C_RETRANSMITTED_PACKETS);

	if (connection->last_progress)
		return connection->episodes_since_progress.count;
	return repeats && 3 * repeats >= connection_counter(connection, RDMAFAULT_C_TX_PACKETS);
}

/* The first capture's log becomes that of both. Return: that log, or NULL if there is no packet. */
struct connect_log *connect_log_finish(struct report *report)
{
	struct connect_log *log = report->captures[0].connects;
	const struct connect_log *other = report->captures[1].connects;

	if (!log && !other)
		return NULL;
	log = log ?: checked(calloc(1, sizeof(*log)));
	report->captures[0].connects = log;
	log->report = report;
	array_for_each(attempt, log->attempts, log->attempt_count)
		(*attempt)->capture_end = report->captures[0].end;
	if (other)
		merge_logs(log, other);
	array_for_each(each, log->directions, log->direction_count) {
		struct direction *reverse = direction_find(log, &(*each)->dst, &(*each)->src);

		(*each)->reverse = reverse && reverse->protocols ? reverse : NULL;
	}
	array_for_each(connection, report->connections, report->connection_count)
		index_connection(log, *connection);
	return log;
}
