// SPDX-License-Identifier: GPL-2.0
/*
 * This file reads the CM's messages, and gives each to its attempt. The layouts are those of the
 * kernel's include/rdma/ibta_vol1_c12.h.
 */
#include "cmd/diagnose/findings/reject.h"
#include "log.h"

#define MAD_TRANSACTION 8
#define MAD_ATTRIBUTE 16
#define BODY(offset) (24 + (offset))

#define REQ_SERVICE BODY(8)
#define REQ_TIMEOUT BODY(43)
#define REQ_RETRIES BODY(51)
#define REQ_DGID BODY(72)
#define ANSWERED_MESSAGE BODY(8)	/* A REJ and an MRA have this field. */
#define REJ_REASON BODY(10)
#define REJ_DATA BODY(84)
#define SIDR_REP_STATUS BODY(4)
#define SIDR_REP_SERVICE BODY(12)
/* The fields that a message is of no use without all end here. */
#define MAD_LEN_MIN BODY(16)

/* Linux's RDMA CM has these values. They stand in for those that the capture lacks. */
#define DEFAULT_TIMEOUT 20
#define DEFAULT_RETRIES 15
#define COPY_DELAY_MAX_NS (50 * NSEC_PER_MSEC)

enum attribute {
	ATTRIBUTE_REQ = 0x10,
	ATTRIBUTE_MRA,
	ATTRIBUTE_REJ,
	ATTRIBUTE_REP,
	ATTRIBUTE_RTU,
	ATTRIBUTE_DREQ,
	ATTRIBUTE_DREP,
	ATTRIBUTE_SIDR_REQ,
	ATTRIBUTE_SIDR_REP,
};

enum answered_message {
	ANSWERS_REQ,
	ANSWERS_REP,
};

struct mad {
	const struct frame *frame;
	struct rf_cm_message cm;
	enum attribute attribute;
	u8 bytes[MAD_LEN];	/* The bytes that were not captured are 0. */
};

static u64 read_be64(const u8 *bytes)
{
	return (u64)rf_be32(bytes) << 32 | rf_be32(bytes + 4);
}

static int compare_clients(const void *left, const void *right)
{
	const struct attempt *a = left, *b = right;

	return COMPARE(a->id, b->id) ?: memcmp(&a->client, &b->client, sizeof(a->client));
}

static int compare_transactions(const void *left, const void *right)
{
	const struct attempt *a = left, *b = right;

	return COMPARE(a->id, b->id) ?: COMPARE(a->transaction, b->transaction);
}

static struct attempt *find_by_client(const struct connect_log *log, const struct rf_addr *client,
				      u32 id)
{
	struct attempt **found = tfind(&(struct attempt){ .client = *client, .id = id },
				       &log->attempts_by_client, compare_clients);

	return found ? *found : NULL;
}

/* This finds the attempt of an answer that was sent to another address than the client's. */
static struct attempt *find_by_transaction(const struct connect_log *log, u64 transaction, u32 id)
{
	struct attempt **found = tfind(&(struct attempt){ .transaction = transaction, .id = id },
				       &log->attempts_by_transaction, compare_transactions);

	return found && transaction ? *found : NULL;
}

/* The attempt takes the place of any earlier one with its ID. Return: NULL if the log is full. */
static struct attempt *attempt_add(struct connect_log *log, const struct attempt *attempt)
{
	struct attempt *added;

	if (log->attempt_count == ATTEMPTS_MAX) {
		log->too_many_attempts = true;
		return NULL;
	}
	added = checked(malloc(sizeof(*added)));
	*added = *attempt;
	added->index = log->attempt_count;
	*array_append(log->attempts, log->attempt_count) = added;
	*(void **)checked(tsearch(added, &log->attempts_by_client, compare_clients)) = added;
	*(void **)checked(tsearch(added, &log->attempts_by_transaction,
				  compare_transactions)) = added;
	return added;
}

static struct attempt *attempt_start(struct connect_log *log, const struct mad *mad, u32 id,
				     bool from_client)
{
	const struct rf_packet *pkt = &mad->frame->pkt;

	return attempt_add(log, &(struct attempt){
		.client = from_client ? pkt->src : pkt->dst,
		.server = from_client ? pkt->dst : pkt->src,
		.id = id, .transaction = read_be64(mad->bytes + MAD_TRANSACTION),
		.infiniband = mad->frame->infiniband,
		.timeout = DEFAULT_TIMEOUT, .retries = DEFAULT_RETRIES,
	});
}

/* The CM retransmits only after its timeout, so a message that repeats far sooner is a copy. */
static void add_message(struct attempt *attempt, enum cm_message message, const struct frame *frame)
{
	struct sightings *seen = &attempt->messages[message];

	if (!seen->count ||
	    frame->time - seen->last > min(attempt_timeout_ns(attempt) / 2, COPY_DELAY_MAX_NS))
		sightings_add(seen, frame);
	attempt->seen_in[message] = BIT(0);
}

static bool is_same_request(const struct attempt *attempt, const struct rf_addr *server,
			    const struct request *request)
{
	const struct request *known = &attempt->request;

	return rf_addr_equal(&attempt->server, server) && known->service == request->service &&
	       (!known->mtu || !request->mtu ||
		(known->qpn == request->qpn && known->psn == request->psn));
}

static void add_request(struct connect_log *log, const struct mad *mad)
{
	const struct frame *frame = mad->frame;
	const struct rf_packet *pkt = &frame->pkt;
	struct attempt *attempt = find_by_client(log, &pkt->src, mad->cm.sender_id);
	bool whole = mad->attribute == ATTRIBUTE_REQ && frame->cm_len >= RF_CM_LEN;
	struct request request = {
		.service = read_be64(mad->bytes + REQ_SERVICE),
		.mtu = mad->cm.mtu, .psn = mad->cm.psn, .qpn = mad->cm.qpn,
		.vlan = frame_vlan(frame),
		.sport = pkt->src_port, .dscp = pkt->traffic_class >> 2,
		.protocol = frame_protocol(frame),
	};

	if (!attempt || (attempt_has(attempt, MESSAGE_REQ) &&
			 !is_same_request(attempt, &pkt->dst, &request)))
		attempt = attempt_start(log, mad, mad->cm.sender_id, true);
	if (!attempt)
		return;
	if (whole) {
		memcpy(&request.dgid, mad->bytes + REQ_DGID, sizeof(request.dgid));
		attempt->timeout = mad->bytes[REQ_TIMEOUT] >> 3 ?: DEFAULT_TIMEOUT;
		attempt->retries = mad->bytes[REQ_RETRIES] >> 4 ?: DEFAULT_RETRIES;
	}
	if (!attempt_has(attempt, MESSAGE_REQ))
		attempt->request = request;
	add_message(attempt, MESSAGE_REQ, frame);
}

static struct rejection read_rejection(const struct mad *mad)
{
	/* These are the statuses of the kernel's enum ib_cm_sidr_status. */
	static const u8 sidr_reasons[] = {
		[1] = REJECT_INVALID_SERVICE_ID, [2] = REJECT_CONSUMER_DEFINED, [3] = REJECT_NO_QP,
		[4] = REJECT_CM_REDIRECT, [5] = REJECT_INVALID_CLASS_VERSION,
	};
	struct rejection rejection = {};

	if (mad->attribute == ATTRIBUTE_SIDR_REP) {
		rejection.sidr_status = mad->bytes[SIDR_REP_STATUS];
		if (rejection.sidr_status < ARRAY_SIZE(sidr_reasons))
			rejection.reason = sidr_reasons[rejection.sidr_status];
	} else {
		rejection.reason = rf_be16(mad->bytes + REJ_REASON);
		memcpy(rejection.data, mad->bytes + REJ_DATA, sizeof(rejection.data));
	}
	return rejection;
}

/* An answer starts an attempt if the capture lacks the REQ, as one of a single direction does. */
static struct attempt *add_answer(struct connect_log *log, const struct mad *mad,
				  enum cm_message message, u32 id)
{
	const struct rf_packet *pkt = &mad->frame->pkt;
	struct attempt *attempt;

	attempt = find_by_client(log, &pkt->dst, id) ?:
		  find_by_transaction(log, read_be64(mad->bytes + MAD_TRANSACTION), id) ?:
		  attempt_start(log, mad, id, false);
	if (!attempt)
		return NULL;
	if (!rf_addr_is_set(&attempt->answer.src) || message == MESSAGE_REP)
		attempt->answer = (struct answer){ pkt->src, pkt->dst, frame_protocol(mad->frame),
						   mad->cm.qpn };
	if (message == MESSAGE_REJ && !attempt_has(attempt, message))
		attempt->rejection = read_rejection(mad);
	add_message(attempt, message, mad->frame);
	return attempt;
}

/* A SIDR exchange ends with its answer, so a good one stands for the RTU too. */
static void add_sidr_answer(struct connect_log *log, const struct mad *mad)
{
	bool refused = mad->bytes[SIDR_REP_STATUS];
	struct attempt *attempt = add_answer(log, mad, refused ? MESSAGE_REJ : MESSAGE_REP,
					     mad->cm.sender_id);

	if (attempt && !attempt_has(attempt, MESSAGE_REQ) &&
	    mad->frame->cm_len >= SIDR_REP_SERVICE + sizeof(u64))
		attempt->request.service = read_be64(mad->bytes + SIDR_REP_SERVICE);
	if (attempt && !refused)
		add_message(attempt, MESSAGE_RTU, mad->frame);
}

/* Either end may send a REJ. One that answers no message says only that its sender has left. */
static void add_rejection(struct connect_log *log, const struct mad *mad)
{
	const struct rf_packet *pkt = &mad->frame->pkt;
	struct attempt *own = find_by_client(log, &pkt->src, mad->cm.sender_id);
	enum answered_message answered = mad->bytes[ANSWERED_MESSAGE] >> 6;
	struct rejection rejection = read_rejection(mad);

	if (own && rf_addr_equal(&own->server, &pkt->dst) &&
	    (answered != ANSWERS_REQ || rejection.reason == REJECT_TIMEOUT)) {
		if (!attempt_has(own, MESSAGE_CLIENT_REJ))
			own->client_rejection = rejection;
		add_message(own, MESSAGE_CLIENT_REJ, mad->frame);
	} else if ((answered == ANSWERS_REQ && mad->cm.receiver_id) ||
		   find_by_client(log, &pkt->dst, mad->cm.receiver_id)) {
		add_answer(log, mad, MESSAGE_REJ, mad->cm.receiver_id);
	}
}

void attempts_add_message(struct connect_log *log, const struct frame *frame)
{
	const struct rf_packet *pkt = &frame->pkt;
	struct mad mad = { frame };
	struct attempt *attempt;

	if (frame->cm_len < MAD_LEN_MIN)
		return;
	memcpy(mad.bytes, frame->cm, min((size_t)frame->cm_len, sizeof(mad.bytes)));
	mad.attribute = rf_be16(mad.bytes + MAD_ATTRIBUTE);
	rf_cm_parse(&mad.cm, pkt, mad.bytes);
	switch (mad.attribute) {
	case ATTRIBUTE_REQ:
	case ATTRIBUTE_SIDR_REQ:
		add_request(log, &mad);
		break;
	case ATTRIBUTE_MRA:
		if (mad.bytes[ANSWERED_MESSAGE] >> 6 == ANSWERS_REQ)
			add_answer(log, &mad, MESSAGE_MRA, mad.cm.receiver_id);
		break;
	case ATTRIBUTE_REP:
		add_answer(log, &mad, MESSAGE_REP, mad.cm.receiver_id);
		break;
	case ATTRIBUTE_SIDR_REP:
		add_sidr_answer(log, &mad);
		break;
	case ATTRIBUTE_REJ:
		add_rejection(log, &mad);
		break;
	case ATTRIBUTE_RTU:
		attempt = find_by_client(log, &pkt->src, mad.cm.sender_id);
		if (attempt)
			add_message(attempt, MESSAGE_RTU, frame);
		break;
	case ATTRIBUTE_DREQ:
		attempt = find_by_client(log, &pkt->src, mad.cm.sender_id) ?:
			  find_by_client(log, &pkt->dst, mad.cm.receiver_id);
		if (attempt)
			add_message(attempt, MESSAGE_DREQ, frame);
		break;
	default:
		break;
	}
}

static struct attempt *find_twin(const struct connect_log *log, const struct attempt *attempt)
{
	struct attempt *twin = find_by_client(log, &attempt->client, attempt->id);

	return twin && (!attempt_has(twin, MESSAGE_REQ) || !attempt_has(attempt, MESSAGE_REQ) ||
			is_same_request(twin, &attempt->server, &attempt->request)) ? twin : NULL;
}

/* A message that both captures have equally often shows how far apart their clocks are. */
static u64 find_clock_offset(const struct connect_log *log, const struct connect_log *other)
{
	u64 guess = 0;
	int message;

	array_for_each(attempt, other->attempts, other->attempt_count) {
		const struct attempt *twin = find_twin(log, *attempt);

		for (message = 0; twin && message < MESSAGE_COUNT; message++) {
			const struct sightings *here = &twin->messages[message];
			const struct sightings *there = &(*attempt)->messages[message];

			if (here->count && here->count == there->count)
				return here->first - there->first;
			if (here->count && there->count)
				guess = here->first - there->first;
		}
	}
	return guess;
}

/* Each message is taken from the capture that has it more often, which is nearer to its sender. */
static void merge_attempt(struct attempt *into, const struct attempt *from)
{
	int message;

	if (!attempt_has(into, MESSAGE_REQ) && attempt_has(from, MESSAGE_REQ)) {
		into->request = from->request;
		into->timeout = from->timeout;
		into->retries = from->retries;
	}
	if (!attempt_has(into, MESSAGE_REP) && rf_addr_is_set(&from->answer.src))
		into->answer = from->answer;
	if (!attempt_has(into, MESSAGE_REJ))
		into->rejection = from->rejection;
	if (!attempt_has(into, MESSAGE_CLIENT_REJ))
		into->client_rejection = from->client_rejection;
	for (message = 0; message < MESSAGE_COUNT; message++) {
		into->seen_in[message] |= from->seen_in[message];
		if (from->messages[message].count > into->messages[message].count)
			into->messages[message] = from->messages[message];
	}
	/* Only while both sniffers run is a message sure to be seen. */
	into->capture_end = min(into->capture_end, from->capture_end);
}

/* Return: what to add to a time of the second capture, modulo 2^64, to get one of the first. */
u64 attempts_merge(struct connect_log *log, const struct connect_log *other)
{
	u64 clock_offset = find_clock_offset(log, other);
	int message;

	array_for_each(each, other->attempts, other->attempt_count) {
		struct attempt *attempt = *each, *twin = find_twin(log, attempt);

		attempt->capture_end = log->report->captures[1].end + clock_offset;
		for (message = 0; message < MESSAGE_COUNT; message++) {
			attempt->seen_in[message] <<= 1;
			if (attempt_has(attempt, message))
				sightings_move(&attempt->messages[message], clock_offset);
		}
		if (twin)
			merge_attempt(twin, attempt);
		else
			attempt_add(log, attempt);
	}
	return clock_offset;
}
