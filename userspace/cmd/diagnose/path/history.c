// SPDX-License-Identifier: GPL-2.0
/* This file sees every packet of a capture, so it does little for one that is not unusual. */
#include "history.h"

/* Responses may still be on their way for this many round trips after a path has stopped. */
#define DRAIN_RTTS 4

static int compare_paths(const void *left, const void *right)
{
	const struct path *a = left, *b = right;

	return memcmp(a->ends, b->ends, sizeof(a->ends));
}

struct path path_key(const struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;

	if (memcmp(&qp->local, &qp->peer, sizeof(qp->local)) < 0)
		return (struct path){ { qp->local, qp->peer } };
	return (struct path){ { qp->peer, qp->local } };
}

/* This returns NULL if @capture has no traffic between the connection's hosts. */
struct path *path_find(const struct capture *capture, const struct connection *connection)
{
	struct path key = path_key(connection), **found;

	found = tfind(&key, &capture->paths, compare_paths);
	return found ? *found : NULL;
}

static struct path_history *history_new(struct capture *capture, struct connection *connection)
{
	struct path_history *history = checked(calloc(1, sizeof(*history)));
	struct path key = path_key(connection);

	history->path = tree_get(&capture->paths, &key, sizeof(key), compare_paths);
	return history;
}

static void add_size_in_flight(struct path_history *history, const struct rf_packet *pkt)
{
	u8 count = history->in_flight_count;

	if (pkt->payload_len <= (count ? history->in_flight[count - 1].size :
					 history->largest_delivered))
		return;
	count = min(count, SIZES_IN_FLIGHT - 1);
	history->in_flight[count].psn = pkt->psn;
	history->in_flight[count].size = pkt->payload_len;
	history->in_flight_count = count + 1;
}

static void add_sizes_delivered(struct path_history *history, u32 acked)
{
	while (history->in_flight_count && rf_psn_diff(acked, history->in_flight->psn) > 0) {
		history->largest_delivered = history->in_flight->size;
		history->delivered_before = history->largest_delivered;
		memmove(history->in_flight, history->in_flight + 1,
			--history->in_flight_count * sizeof(*history->in_flight));
	}
	history->full_packet_accepted |= history->request_mtu &&
					 history->largest_delivered >= history->request_mtu;
}

static void add_message(struct path_history *history, const struct rf_packet *pkt)
{
	struct message *message;

	if (!(pkt->flags & RF_PKT_LAST))
		history->request_mtu = pkt->payload_len;
	if (pkt->flags & RF_PKT_FIRST) {
		message = &history->messages[history->message_count++ % RECENT_MESSAGES];
		*message = (struct message){ .psn = pkt->psn, .kinds = pkt->kinds };
	} else if (history->message_count) {
		message = &history->messages[(history->message_count - 1) % RECENT_MESSAGES];
	} else {
		return;
	}
	message->bytes += pkt->payload_len + pkt->read_len;
	message->packets++;
	message->whole = pkt->flags & RF_PKT_LAST;
}

/* A READ takes one PSN for each packet of its response. A retransmitted part of it is shorter. */
static void add_read(struct path_history *history, const struct rf_packet *pkt)
{
	const struct message *last = &history->last_read;
	s32 psns = rf_psn_diff(pkt->psn, last->psn);

	if (psns > 0 && (!pkt->read_len || pkt->read_len >= last->bytes))
		history->request_mtu_min = max(history->request_mtu_min,
					       min((last->bytes + psns - 1ULL) / psns, RF_MTU_MAX));
	history->last_read = (struct message){ .psn = pkt->psn, .bytes = pkt->read_len };
}

/*
 * The first QP to retransmit ends a silence, but the others lost their requests in it too. This
 * returns NULL for a stall that began long before the last response.
 */
static struct silence *silence_of_timeout(const struct connection *connection, bool answered)
{
	const struct stall *stall = &connection->stall;
	struct path *path = connection->path->path;
	u64 sent = connection->path->last_request;
	size_t count = path->silence_count;
	struct silence *last = count ? &path->silences[count - 1] : NULL;

	if (last && !answered && connection->last_progress <= last->last_response &&
	    sent < last->end &&
	    sent + DRAIN_RTTS * connection->fastest_rtt >= last->last_response)
		return last;
	return stall->tries > 1 && stall->lost_until < path->last_response ? NULL : &path->current;
}

static void add_timeout(struct connection *connection, const struct frame *frame,
			const struct rf_retx_tracker *retx)
{
	struct path_history *history = connection->path;
	const struct stall *stall = &connection->stall;
	const struct rf_packet *pkt = &frame->pkt;
	bool answered = stall->tries > 1 ? history->answered :
			!connection->one_way && rf_psn_diff(pkt->psn, history->acked) < 0;
	struct silence *silence;
	bool tried_before;

	history->answered_tries += history->answered;
	if (stall->tries == 1)
		history->answered_tries = 0;
	history->answered = false;
	history->sent_more = false;
	history->got_first_response = false;
	history->path_was_silent = history->path->last_response < stall->first.time;
	history->last_gap = frame->time - stall->lost_until;
	history->stalled_on_read = pkt->kinds & RF_KIND(READ);
	history->stalled_size = pkt->read_len ? min(pkt->read_len, retx->mtu) : pkt->payload_len;
	history->tail_only = connection->naks[RDMAFAULT_NAK_SEQUENCE].count &&
			     rf_psn_diff(pkt->psn, history->acked) > 0;
	history->tail_only |= !(pkt->flags & RF_PKT_FIRST) && pkt->flags & RF_PKT_LAST &&
			      pkt->psn == connection->first_psn && !connection->last_progress;

	if (connection->last_cause != RDMAFAULT_CAUSE_TIMEOUT)
		return;
	connection->answered_timeouts += answered;
	history->path->timeouts++;
	silence = silence_of_timeout(connection, answered);
	if (!silence)
		return;
	if (!silence->timeouts++)
		silence->start = max(stall->start, history->path->last_response);
	silence->answered += answered;
	silence->lost_until = max(silence->lost_until, stall->lost_until);
	/* If the silence began just before this try, the earlier ones were lost on a live path. */
	tried_before = stall->lost_until > silence->start + history->last_gap / 8;
	silence->most_tries = max(silence->most_tries, tried_before ? stall->tries : 1);
	silence->connections += history->silence_start != silence->start;
	history->silence_start = silence->start;
}

static void add_request(struct connection *connection, const struct frame *frame,
			const struct rf_retx_tracker *retx)
{
	struct path_history *history = connection->path;
	const struct rf_packet *pkt = &frame->pkt;

	if (!history->last_request) {
		history->udp = pkt->flags & RF_PKT_UDP;
		history->sport = pkt->src_port;
		history->dscp = pkt->traffic_class >> 2;
		history->vlan = frame_vlan(frame);
		history->acked = retx->requester.acked;
	}
	history->path->requests++;
	if (pkt->flags & RF_PKT_RELIABLE) {
		gaps_add_request(history, frame);
		if (pkt->read_len || history->last_read.bytes)
			add_read(history, pkt);
		if (connection->stall.last.frame == frame->number)
			add_timeout(connection, frame, retx);
		if (!history->last_request || rf_psn_diff(pkt->psn, history->high) >= 0) {
			history->sent_more = true;
			add_size_in_flight(history, pkt);
			add_message(history, pkt);
		}
		if (pkt->psn == connection->pending_rnr_nak.psn)
			connection->pending_rnr_nak.time = 0;
	}
	history->last_request = frame->time;
}

static void end_silence(struct path *path, u64 now)
{
	u64 last_response = path->last_response;
	size_t count = path->silence_count;

	path->last_response = now;
	if (!path->current.timeouts)
		return;
	path->current.last_response = last_response;
	path->current.end = now;
	/* One timeout is one lost packet, and there may be millions of those. */
	if (count && path->silences[count - 1].timeouts == 1)
		path->silences[count - 1] = path->current;
	else if (count < SILENCES_MAX)
		*array_append(path->silences, path->silence_count) = path->current;
	path->current = (struct silence){};
}

static void add_nak(struct connection *connection, const struct frame *frame)
{
	struct path_history *history = connection->path;
	enum rdmafault_nak kind = rf_packet_nak(&frame->pkt);
	u32 psn = frame->pkt.psn;

	if (kind == RDMAFAULT_NAK_RNR) {
		connection->pending_rnr_nak = frame_to_ref(frame);
	} else if (kind == RDMAFAULT_NAK_SEQUENCE) {
		gaps_add_nak(history, psn);
	} else if (!connection->refused.kinds) {
		array_for_each(message, history->messages,
			       min(history->message_count, RECENT_MESSAGES))
			if ((u32)rf_psn_diff(psn, message->psn) < message->packets)
				connection->refused = *message;
		connection->refused.accepted = rf_psn_diff(psn, connection->refused.psn) *
					       history->request_mtu;
	}
}

/* The sniffer may be before a hop that drops a READ's data, or beyond one that drops a part. */
static void add_read_response(struct connection *connection, const struct rf_packet *pkt)
{
	struct path_history *history = connection->path;

	if (!(pkt->flags & RF_PKT_LAST))
		history->response_mtu = pkt->payload_len;
	history->largest_read_response = max(history->largest_read_response, pkt->payload_len);
	if (history->stalled_on_read && !history->sent_more) {
		if (pkt->psn == connection->stall.last.psn) {
			history->got_first_response = true;
			history->stalled_size = pkt->payload_len;
		}
		history->tail_only = !history->got_first_response &&
				     (history->tail_only || !(pkt->flags & RF_PKT_FIRST));
	}
	if (pkt->payload_len <= history->largest_delivered)
		return;
	history->delivered_before = history->largest_delivered;
	history->largest_delivered = pkt->payload_len;
	history->largest_response_psn = pkt->psn;
}

static void add_response(struct connection *connection, const struct frame *frame, u32 acked)
{
	struct path_history *history = connection->path;
	const struct rf_packet *pkt = &frame->pkt;

	end_silence(history->path, frame->time);
	if (pkt->kinds & RF_KINDS_NAK)
		add_nak(connection, frame);
	else if (connection->stall.tries && rf_psn_diff(pkt->psn, connection->stall.last.psn) >= 0)
		history->answered |= rf_psn_diff(acked, connection->stall.last.psn) > 0;
	if (pkt->kinds & RF_KIND(READ_RESP))
		add_read_response(connection, pkt);
	if (history->last_request ? rf_psn_diff(acked, history->acked) > 0 :
				    !(pkt->kinds & RF_KINDS_NAK)) {
		connection->last_progress = frame->time;
		if (rf_psn_diff(acked, connection->pending_rnr_nak.psn) > 0)
			connection->pending_rnr_nak.time = 0;
		if (rf_psn_diff(acked, connection->stall.last.psn) > 0)
			history->answered = true;
		add_sizes_delivered(history, acked);
	}
}

void path_add_packet(struct capture *capture, struct connection *connection,
		     const struct frame *frame, const struct rf_retx_tracker *retx)
{
	if (!connection->path)
		connection->path = history_new(capture, connection);
	if (frame->pkt.flags & RF_PKT_REQUEST)
		add_request(connection, frame, retx);
	else
		add_response(connection, frame, retx->requester.acked);
	connection->path->acked = retx->requester.acked;
	connection->path->high = retx->requester.high;
	capture->last_packet = frame->time;
}
