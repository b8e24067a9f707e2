// SPDX-License-Identifier: GPL-2.0
#include "retx.h"

/*
 * Forgets the connection and keeps the counters. PSNs are learned from the next
 * packets. @mtu is 0 if it is not known.
 */
void rf_retx_restart(struct rf_retx_tracker *retx, u32 mtu)
{
	memset(&retx->requester, 0, sizeof(retx->requester));
	retx->ack_timeout_ns = RF_NEVER;
	retx->mtu = mtu ?: RF_MTU_MAX;
	retx->mtu_known = mtu;
	retx->expecting = false;
}

/*
 * A requester that goes back a whole ACK timeout after a sequence NAK or a
 * skipped response did not act on it. Its timer may be @timer_slack early, and a
 * long one more: the tick that it counts from lags when a CPU stalls.
 */
void rf_retx_set_timeout(struct rf_retx_tracker *retx, u8 code, u64 timer_slack)
{
	u64 timeout = rf_ack_timeout_ns(code);

	timer_slack = max(timer_slack, code ? timeout / 16 : 0);
	retx->ack_timeout_ns = timeout - min(timer_slack, timeout / 2);
}

void rf_retx_expect(struct rf_retx_tracker *retx, u32 psn)
{
	retx->expected = psn;
	retx->expecting = true;
}

static struct rf_psn_range *owed_at(struct rf_requester *req, u32 index)
{
	return &req->owed[(req->owed_first + index) % RF_OWED_MAX];
}

static void forget_first_owed(struct rf_requester *req)
{
	req->owed_first = (req->owed_first + 1) % RF_OWED_MAX;
	req->owed_count--;
}

static void owe(struct rf_requester *req, u32 start, u32 end)
{
	if (req->owed_count && owed_at(req, req->owed_count - 1)->end == start) {
		owed_at(req, req->owed_count - 1)->end = end;
	} else if (req->owed_count < RF_OWED_MAX) {
		*owed_at(req, req->owed_count++) = (struct rf_psn_range){ start, end };
	} else {
		req->blind = true;
		req->blind_end = end;
	}
}

/* For a PSN in flight. Return: false if it is certain to be that of a WRITE or a SEND. */
bool rf_retx_may_await_data(const struct rf_retx_tracker *retx, u32 psn)
{
	const struct rf_requester *req = &retx->requester;
	u32 i;

	for (i = 0; i < req->owed_count; i++) {
		const struct rf_psn_range *owed = &req->owed[(req->owed_first + i) % RF_OWED_MAX];

		if (rf_psn_diff(psn, owed->start) >= 0 && rf_psn_diff(psn, owed->end) < 0)
			return true;
	}
	return req->blind && rf_psn_diff(psn, req->blind_end) < 0;
}

static void lengthen_guessed_read(struct rf_requester *req, u32 end)
{
	struct rf_psn_range *last = req->owed_count ? owed_at(req, req->owed_count - 1) : NULL;

	if (rf_psn_diff(end, req->high) > 0) {
		if (last && last->end == req->high)
			last->end = end;
		if (req->next == req->high)
			req->next = end;
		req->high = end;
	}
	req->guessed_len = 0;
}

void rf_retx_learn_mtu(struct rf_retx_tracker *retx, u32 mtu)
{
	struct rf_requester *req = &retx->requester;

	if (retx->mtu_known || mtu < RF_MTU_MIN || mtu > RF_MTU_MAX || mtu & (mtu - 1))
		return;
	retx->mtu = mtu;
	retx->mtu_known = true;
	if (req->guessed_len)
		lengthen_guessed_read(req, rf_psn_add(req->guessed_read,
						      (req->guessed_len - 1) / mtu + 1));
}

/* The response may be ours or another's. If it could cause an episode, the next one is unknown. */
void rf_retx_doubt(struct rf_retx_tracker *retx, const struct rf_packet *response)
{
	if (response->kinds & RF_KINDS_NAK || retx->requester.owed_count)
		retx->requester.doubtful = true;
}

/* Return: how many response packets before @psn were owed, and no longer are. */
static u32 write_off(struct rf_requester *req, u32 psn)
{
	u32 packets = 0;

	while (req->owed_count && rf_psn_diff(psn, owed_at(req, 0)->start) > 0) {
		struct rf_psn_range *owed = owed_at(req, 0);
		u32 end = rf_psn_diff(owed->end, psn) > 0 ? psn : owed->end;

		packets += rf_psn_diff(end, owed->start);
		owed->start = end;
		if (owed->start == owed->end)
			forget_first_owed(req);
	}
	return packets;
}

/* Before the first response that is known to be ours: those in doubt may have paid what is owed. */
void rf_retx_start_hearing(struct rf_retx_tracker *retx, const struct rf_packet *response)
{
	struct rf_requester *req = &retx->requester;

	req->timing &= req->timed == response->psn;
	if (req->doubtful)
		write_off(req, response->psn);
}

/* Takes over what @received counted while it was not known whose packets those were. */
void rf_retx_absorb(struct rf_retx_tracker *retx, const struct rf_retx_tracker *received)
{
	rf_wire_counters_add(&retx->counters, &received->counters);
	if (received->expecting)
		rf_retx_expect(retx, received->expected);
}

static void note(struct rf_evidence *evidence, u32 psn, u64 now)
{
	if (!evidence->present)
		*evidence = (struct rf_evidence){ .since = now, .psn = psn, .present = true };
}

static void forget_acked(struct rf_evidence *evidence, u32 acked)
{
	if (rf_psn_diff(acked, evidence->psn) > 0)
		evidence->present = false;
}

static void spend(struct rf_evidence *evidence)
{
	evidence->present = false;
	evidence->spent = true;
}

static bool acted_on(const struct rf_retx_tracker *retx, const struct rf_evidence *evidence, u64 now)
{
	return evidence->present && now - evidence->since < retx->ack_timeout_ns;
}

/*
 * A requester that is behind with its responses acts on a NAK or a skip after
 * we have seen it made good, or goes back once for each of several.
 */
static bool acted_on_late(const struct rf_retx_tracker *retx, const struct rf_evidence *evidence,
			  u32 psn, u64 now)
{
	if (evidence->spent && psn == retx->requester.went_back_to)
		return false;
	return evidence->since && retx->ack_timeout_ns != RF_NEVER &&
	       now - evidence->since < retx->ack_timeout_ns && rf_psn_diff(psn, evidence->psn) <= 0;
}

static enum rdmafault_cause cause_of(const struct rf_retx_tracker *retx, u32 psn, u64 now)
{
	const struct rf_requester *req = &retx->requester;

	if (req->rnr.present)
		return RDMAFAULT_CAUSE_RNR;
	if (acted_on(retx, &req->sequence, now))
		return RDMAFAULT_CAUSE_SEQUENCE;
	if (acted_on(retx, &req->implied, now) || acted_on_late(retx, &req->implied, psn, now))
		return RDMAFAULT_CAUSE_IMPLIED;
	if (acted_on_late(retx, &req->sequence, psn, now))
		return RDMAFAULT_CAUSE_SEQUENCE;
	/* Or back to before we began to watch. */
	if (req->doubtful || (!req->heard && rf_psn_diff(psn, req->acked) < 0))
		return RDMAFAULT_CAUSE_UNKNOWN;
	/* Too soon for a timeout, and perhaps for a READ that we did not record. */
	if (req->blind && now - req->stalled_since < retx->ack_timeout_ns)
		return RDMAFAULT_CAUSE_UNKNOWN;
	return RDMAFAULT_CAUSE_TIMEOUT;
}

static void begin_episode(struct rf_retx_tracker *retx, u32 psn, u64 now, struct rf_episode *episode)
{
	struct rf_requester *req = &retx->requester;

	episode->cause = cause_of(retx, psn, now);
	episode->psn = psn;
	episode->stall = now - req->stalled_since;
	retx->counters.retransmits[episode->cause]++;
	retx->counters.recovery_ns += episode->stall;

	req->stalled_since = now;
	req->went_back_to = psn;
	req->recovering = true;
	req->doubtful = false;
	req->timing = false;
	spend(&req->rnr);
	spend(&req->sequence);
	spend(&req->implied);
}

static bool request_sent(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now,
			 struct rf_episode *episode)
{
	struct rf_requester *req = &retx->requester;
	u32 end = rf_packet_end(pkt, retx->mtu);
	bool went_back;

	if (!req->started) {
		req->started = true;
		req->next = pkt->psn;
		req->high = pkt->psn;
		req->acked = pkt->psn;
	}

	went_back = rf_psn_diff(pkt->psn, req->next) < 0;
	if (went_back)
		begin_episode(retx, pkt->psn, now, episode);

	if (rf_psn_diff(pkt->psn, req->high) < 0) {
		retx->counters.retransmitted_packets++;
	} else {
		if (req->guessed_len)
			lengthen_guessed_read(req, pkt->psn);
		if (!retx->mtu_known && pkt->read_len > RF_MTU_MIN) {
			req->guessed_read = pkt->psn;
			req->guessed_len = pkt->read_len;
		}
		if (!req->timing && pkt->flags & (RF_PKT_ACK_REQUESTED | RF_PKT_OWES_DATA)) {
			req->timing = true;
			req->timed = pkt->psn;
			req->timed_since = now;
		}
		/* Time with nothing to wait for is not lost. */
		if (!rf_retx_awaits_response(retx)) {
			req->waiting_since = now;
			req->stalled_since = now;
			req->recovering = false;
		}
		/* Not when the ACK comes: it may be the one that implies a NAK. */
		if (rf_psn_diff(req->acked, req->blind_end) >= 0)
			req->blind = false;
		if (pkt->flags & RF_PKT_OWES_DATA)
			owe(req, pkt->psn, end);
	}
	req->next = end;
	req->high = rf_psn_later(end, req->high);
	return went_back;
}

static __always_inline void advance(struct rf_retx_tracker *retx, u32 acked, u64 now)
{
	struct rf_requester *req = &retx->requester;

	if (rf_psn_diff(acked, req->acked) <= 0)
		return;
	if (req->recovering)
		retx->counters.recovery_ns += now - req->stalled_since;
	req->recovering = false;
	req->doubtful = false;
	req->waiting_since = now;
	req->stalled_since = now;
	req->acked = acked;
	forget_acked(&req->rnr, acked);
	forget_acked(&req->sequence, acked);
	forget_acked(&req->implied, acked);
}

static bool is_in_window(const struct rf_requester *req, u32 psn)
{
	return req->started && rf_psn_diff(psn, req->acked) >= 0 && rf_psn_diff(psn, req->high) < 0;
}

/* Return: the PSN before which the responder has sent all its data. */
static u32 data_sent_before(const struct rf_packet *response)
{
	return rf_psn_add(response->psn, !!(response->kinds & RF_KIND(ACK)));
}

/* Whether @response, which the meter has yet to get, passes over data that is owed. */
bool rf_retx_is_skipped(struct rf_retx_tracker *retx, const struct rf_packet *response)
{
	struct rf_requester *req = &retx->requester;

	return req->owed_count && is_in_window(req, response->psn) &&
	       rf_psn_diff(data_sent_before(response), owed_at(req, 0)->start) > 0;
}

/* Takes that data to have arrived unseen. Return: its packets. */
u32 rf_retx_forgive(struct rf_retx_tracker *retx, const struct rf_packet *response)
{
	if (!rf_retx_is_skipped(retx, response))
		return 0;
	return write_off(&retx->requester, data_sent_before(response));
}

/* Where no response can be seen, a stall runs from the last request. */
void rf_retx_assume_answered(struct rf_retx_tracker *retx, u64 now)
{
	write_off(&retx->requester, retx->requester.high);
	advance(retx, retx->requester.high, now);
}

static u64 response_received(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now)
{
	struct rf_requester *req = &retx->requester;
	struct rf_psn_range *owed = req->owed_count ? owed_at(req, 0) : NULL;
	/* A NAK acknowledges all before its PSN; any other response its own too. */
	u32 acked = rf_psn_add(pkt->psn, !(pkt->kinds & RF_KINDS_NAK));

	/* A NAK for a request from before we began to watch explains the resend all the same. */
	if (!req->heard && req->started && pkt->kinds & RF_KINDS_NAK &&
	    rf_psn_diff(pkt->psn, req->acked) < 0)
		req->acked = pkt->psn;
	if (!is_in_window(req, pkt->psn))
		return 0;
	req->heard = true;

	if (owed && pkt->psn == owed->start &&
	    pkt->kinds & (RF_KIND(READ_RESP) | RF_KIND(ATOMIC_ACK))) {
		owed->start = acked;
		if (owed->start == owed->end)
			forget_first_owed(req);
	} else if (owed && rf_psn_diff(acked, owed->start) > 0) {
		acked = owed->start;
		note(&req->implied, acked, now);
	}
	advance(retx, acked, now);

	if (pkt->kinds & RF_KIND(RNR_NAK))
		note(&req->rnr, pkt->psn, now);
	else if (pkt->syndrome == (RF_SYNDROME_NAK | RDMAFAULT_NAK_SEQUENCE))
		note(&req->sequence, pkt->psn, now);

	if (!req->timing || rf_psn_diff(req->acked, req->timed) <= 0)
		return 0;
	req->timing = false;
	return now - req->timed_since ?: 1;
}

static void request_received(struct rf_retx_tracker *retx, const struct rf_packet *pkt)
{
	if (!retx->expecting || pkt->psn == retx->expected)
		rf_retx_expect(retx, rf_packet_end(pkt, retx->mtu));
	else if (rf_psn_diff(pkt->psn, retx->expected) < 0)
		retx->counters.duplicates_received++;
}

/* The responder's own word on what it expects overrules our count. */
static void response_sent(struct rf_retx_tracker *retx, const struct rf_packet *pkt)
{
	if (pkt->kinds & RF_KINDS_NAK)
		rf_retx_expect(retx, pkt->psn);
	else if (retx->expecting)
		retx->expected = rf_psn_later(rf_psn_add(pkt->psn, 1), retx->expected);
}

static __always_inline void count_sent(struct rf_wire_counters *counters,
				       const struct rf_packet *pkt)
{
	counters->tx_packets++;
	counters->tx_bytes += pkt->ip_len;
	if (!(pkt->kinds & (RF_KIND(CNP) | RF_KINDS_NAK)))
		return;
	if (pkt->kinds & RF_KIND(CNP))
		counters->cnps_sent++;
	else
		counters->naks_sent[rf_packet_nak(pkt)]++;
}

static __always_inline void count_received(struct rf_wire_counters *counters,
					   const struct rf_packet *pkt)
{
	counters->rx_packets++;
	counters->rx_bytes += pkt->ip_len;
	if (rf_packet_is_marked(pkt))
		counters->ce_received++;
	if (!(pkt->kinds & (RF_KIND(CNP) | RF_KINDS_NAK)))
		return;
	if (pkt->kinds & RF_KIND(CNP))
		counters->cnps_received++;
	else
		counters->naks_received[rf_packet_nak(pkt)]++;
}

/* Return: whether the packet begins an episode, which is then in @episode. */
bool rf_retx_sent(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now,
		  struct rf_episode *episode)
{
	count_sent(&retx->counters, pkt);
	if (!(pkt->flags & RF_PKT_RELIABLE))
		return false;
	if (pkt->flags & RF_PKT_REQUEST)
		return request_sent(retx, pkt, now, episode);
	response_sent(retx, pkt);
	return false;
}

/*
 * Return: a round-trip time, if the packet completes one, else 0. One request
 * is timed at a time, and never one that was sent again.
 */
u64 rf_retx_received(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now)
{
	count_received(&retx->counters, pkt);
	if (!(pkt->flags & RF_PKT_RELIABLE))
		return 0;
	if (pkt->flags & RF_PKT_RESPONSE)
		return response_received(retx, pkt, now);
	request_received(retx, pkt);
	return 0;
}
