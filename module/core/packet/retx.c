// SPDX-License-Identifier: GPL-2.0
#include "retx_steps.h"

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
 * A requester that goes back a whole ACK timeout after a sequence NAK or a skipped response did
 * not act on that evidence. Its timer may fire @timer_slack early. A long timer may be earlier
 * still, because the tick that it counts from lags when a CPU stalls.
 */
void rf_retx_set_timeout(struct rf_retx_tracker *retx, u8 code, u64 timer_slack)
{
	u64 timeout = rf_ack_timeout_ns(code);

	timer_slack = max(timer_slack, code ? timeout / 16 : 0);
	retx->ack_timeout_ns = timeout - min(timer_slack, timeout / 2);
}

void rf_retx_add_read_range(struct rf_requester *req, u32 start, u32 end)
{
	if (req->reads_count && rf_read_range(req, req->reads_count - 1)->end == start) {
		rf_read_range(req, req->reads_count - 1)->end = end;
	} else if (req->reads_count < RF_READ_RANGES_MAX) {
		*rf_read_range(req, req->reads_count++) = (struct rf_psn_range){ start, end };
	} else {
		req->reads_overflowed = true;
		req->overflow_end = end;
	}
}

/* @psn is in flight. Return: false if it certainly belongs to a WRITE or a SEND. */
bool rf_retx_may_await_data(const struct rf_retx_tracker *retx, u32 psn)
{
	const struct rf_requester *req = &retx->requester;
	u32 i;

	for (i = 0; i < req->reads_count; i++) {
		struct rf_psn_range range = req->reads[(req->reads_first + i) % RF_READ_RANGES_MAX];

		if (rf_psn_diff(psn, range.start) >= 0 && rf_psn_diff(psn, range.end) < 0)
			return true;
	}
	return req->reads_overflowed && rf_psn_diff(psn, req->overflow_end) < 0;
}

static void lengthen_guessed_read(struct rf_requester *req, u32 end)
{
	struct rf_psn_range *last = rf_read_range(req, req->reads_count - 1);

	if (rf_psn_diff(end, req->high) > 0) {
		if (req->reads_count && last->end == req->high)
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

/* @response may be for another end. If it could cause an episode, the cause is unknown. */
void rf_retx_note_ambiguous(struct rf_retx_tracker *retx, const struct rf_packet *response)
{
	if (response->kinds & RF_KINDS_NAK || retx->requester.reads_count)
		retx->requester.ambiguous = true;
}

/* Stops waiting for the READ and atomic data before @psn. Return: how many packets that was. */
static u32 drop_read_ranges(struct rf_requester *req, u32 psn)
{
	u32 packets = 0;

	while (req->reads_count && rf_psn_diff(psn, rf_read_range(req, 0)->start) > 0) {
		struct rf_psn_range *range = rf_read_range(req, 0);
		u32 end = rf_psn_diff(range->end, psn) > 0 ? psn : range->end;

		packets += rf_psn_diff(end, range->start);
		range->start = end;
		if (range->start == range->end)
			rf_pop_read_range(req);
	}
	return packets;
}

/* @response is the first that is certainly for this end. Ambiguous ones may have carried data. */
void rf_retx_note_paired(struct rf_retx_tracker *retx, const struct rf_packet *response)
{
	struct rf_requester *req = &retx->requester;

	req->timing &= req->timed == response->psn;
	if (req->ambiguous)
		drop_read_ranges(req, response->psn);
}

static void spend_evidence(struct rf_evidence *evidence)
{
	evidence->present = false;
	evidence->spent = true;
}

/* No response so far explains the next episode. A NIC's model says so when its timer expires. */
void rf_retx_spend_evidence(struct rf_retx_tracker *retx)
{
	spend_evidence(&retx->requester.rnr);
	spend_evidence(&retx->requester.sequence);
	spend_evidence(&retx->requester.implied);
}

static bool acted_on(const struct rf_retx_tracker *retx, const struct rf_evidence *evidence,
		     u64 now)
{
	return evidence->present && now - evidence->since < retx->ack_timeout_ns;
}

/*
 * A requester with a backlog of responses may act on a NAK or a skip after the tracker has seen
 * that PSN acknowledged. It may also go back once for each of several NAKs.
 */
static bool acted_on_late(const struct rf_retx_tracker *retx, const struct rf_evidence *evidence,
			  u32 psn, u64 now)
{
	if (evidence->spent && psn == retx->requester.episode_psn)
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
	/* The cause may be an ambiguous response, or date from before tracking began. */
	if (req->ambiguous || (!req->got_response && rf_psn_diff(psn, req->acked) < 0))
		return RDMAFAULT_CAUSE_UNKNOWN;
	/* It is too soon for a timeout, and the cause may be a READ that was not recorded. */
	if (req->reads_overflowed && now - req->stalled_since < retx->ack_timeout_ns)
		return RDMAFAULT_CAUSE_UNKNOWN;
	return RDMAFAULT_CAUSE_TIMEOUT;
}

static void begin_episode(struct rf_retx_tracker *retx, u32 psn, u64 now,
			  struct rf_episode *episode)
{
	struct rf_requester *req = &retx->requester;

	episode->cause = cause_of(retx, psn, now);
	episode->psn = psn;
	episode->stall = now - req->stalled_since;
	retx->counters.retransmits[episode->cause]++;
	retx->counters.recovery_ns += episode->stall;

	req->stalled_since = now;
	req->episode_psn = psn;
	req->recovering = true;
	req->ambiguous = false;
	req->timing = false;
	rf_retx_spend_evidence(retx);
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
		/* This cannot be cleared when the ACK arrives: that ACK may imply a NAK. */
		if (rf_psn_diff(req->acked, req->overflow_end) >= 0)
			req->reads_overflowed = false;
		rf_retx_new_request(retx, pkt, end, now);
	}
	req->next = end;
	req->high = rf_psn_later(end, req->high);
	return went_back;
}

/* Return: the PSN before which the responder has sent all its data. */
static u32 data_sent_before(const struct rf_packet *response)
{
	return rf_psn_add(response->psn, !!(response->kinds & RF_KIND(ACK)));
}

/* Return: true if @response, which the tracker has not been given yet, skips awaited data. */
bool rf_retx_skips_data(struct rf_retx_tracker *retx, const struct rf_packet *response)
{
	struct rf_requester *req = &retx->requester;

	return req->reads_count && rf_retx_is_in_window(req, response->psn) &&
	       rf_psn_diff(data_sent_before(response), rf_read_range(req, 0)->start) > 0;
}

/* Assumes that the data which @response skips did arrive. Return: how many packets that was. */
u32 rf_retx_assume_data_received(struct rf_retx_tracker *retx, const struct rf_packet *response)
{
	if (!rf_retx_skips_data(retx, response))
		return 0;
	return drop_read_ranges(&retx->requester, data_sent_before(response));
}

/* Where no response can be seen, a stall runs from the last request. */
void rf_retx_assume_acked(struct rf_retx_tracker *retx, u64 now)
{
	drop_read_ranges(&retx->requester, retx->requester.high);
	rf_retx_advance(retx, retx->requester.high, now);
}

/* Return: true if the packet begins an episode, which is then in @episode. */
bool rf_retx_sent(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now,
		  struct rf_episode *episode)
{
	rf_retx_count(&retx->counters, pkt, true);
	if (!(pkt->flags & RF_PKT_RELIABLE))
		return false;
	if (pkt->flags & RF_PKT_REQUEST)
		return request_sent(retx, pkt, now, episode);
	rf_retx_response_sent(retx, pkt);
	return false;
}

/*
 * Return: a round-trip time, if the packet completes one, else 0. One request
 * is timed at a time, and never one that was retransmitted.
 */
u64 rf_retx_received(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now)
{
	rf_retx_count(&retx->counters, pkt, false);
	if (!(pkt->flags & RF_PKT_RELIABLE))
		return 0;
	if (pkt->flags & RF_PKT_RESPONSE)
		return rf_retx_response_received(retx, pkt, now);
	rf_retx_request_received(retx, pkt);
	return 0;
}
