/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The steps of the retransmit tracker that both retx.c and core/predict/ take. They are inline, so
 * that the compiler removes the cases which a predicted packet cannot be.
 */
#ifndef RF_CORE_PACKET_RETX_STEPS_H
#define RF_CORE_PACKET_RETX_STEPS_H

#include "retx.h"

void rf_retx_add_read_range(struct rf_requester *req, u32 start, u32 end);

static __always_inline struct rf_psn_range *rf_read_range(struct rf_requester *req, u32 index)
{
	return &req->reads[(req->reads_first + index) % RF_READ_RANGES_MAX];
}

static __always_inline void rf_pop_read_range(struct rf_requester *req)
{
	req->reads_first = (req->reads_first + 1) % RF_READ_RANGES_MAX;
	req->reads_count--;
}

static __always_inline void rf_retx_count(struct rf_wire_counters *counters,
					  const struct rf_packet *pkt, bool sent)
{
	*(sent ? &counters->tx_packets : &counters->rx_packets) += 1;
	*(sent ? &counters->tx_bytes : &counters->rx_bytes) += pkt->ip_len;
	if (!sent && rf_packet_has_ce(pkt))
		counters->ce_received++;
	if (!(pkt->kinds & (RF_KIND(CNP) | RF_KINDS_NAK)))
		return;
	if (pkt->kinds & RF_KIND(CNP))
		*(sent ? &counters->cnps_sent : &counters->cnps_received) += 1;
	else
		(sent ? counters->naks_sent : counters->naks_received)[rf_packet_nak(pkt)]++;
}

static __always_inline bool rf_retx_begins_round_trip(const struct rf_requester *req,
						      const struct rf_packet *request)
{
	return !req->timing && request->flags & (RF_PKT_ACK_REQUESTED | RF_PKT_AWAITS_DATA);
}

/* Call this for a request's first transmission, before the window moves on to @end. */
static __always_inline void rf_retx_new_request(struct rf_retx_tracker *retx,
						const struct rf_packet *pkt, u32 end, u64 now)
{
	struct rf_requester *req = &retx->requester;

	if (rf_retx_begins_round_trip(req, pkt)) {
		req->timing = true;
		req->timed = pkt->psn;
		req->timed_since = now;
	}
	/* Time during which nothing was outstanding does not count as lost. */
	if (!rf_retx_awaits_response(retx)) {
		req->waiting_since = now;
		req->stalled_since = now;
		req->recovering = false;
	}
	if (pkt->flags & RF_PKT_AWAITS_DATA)
		rf_retx_add_read_range(req, pkt->psn, end);
}

static inline void rf_evidence_note(struct rf_evidence *evidence, u32 psn, u64 now)
{
	if (!evidence->present)
		*evidence = (struct rf_evidence){ .since = now, .psn = psn, .present = true };
}

static __always_inline void rf_evidence_forget_acked(struct rf_evidence *evidence, u32 acked)
{
	if (unlikely(evidence->present) && rf_psn_diff(acked, evidence->psn) > 0)
		evidence->present = false;
}

static __always_inline void rf_retx_advance(struct rf_retx_tracker *retx, u32 acked, u64 now)
{
	struct rf_requester *req = &retx->requester;

	if (rf_psn_diff(acked, req->acked) <= 0)
		return;
	if (unlikely(req->recovering))
		retx->counters.recovery_ns += now - req->stalled_since;
	req->recovering = false;
	req->ambiguous = false;
	req->waiting_since = now;
	req->stalled_since = now;
	req->acked = acked;
	rf_evidence_forget_acked(&req->rnr, acked);
	rf_evidence_forget_acked(&req->sequence, acked);
	rf_evidence_forget_acked(&req->implied, acked);
}

/* Return: as rf_retx_received(). */
static __always_inline u64 rf_retx_response_received(struct rf_retx_tracker *retx,
						     const struct rf_packet *pkt, u64 now)
{
	struct rf_requester *req = &retx->requester;
	/* A NAK acknowledges the PSNs before its own. Other responses include their own. */
	u32 acked = rf_psn_add(pkt->psn, !(pkt->kinds & RF_KINDS_NAK));

	/* A NAK for a request from before tracking began still explains the retransmit. */
	if (pkt->kinds & RF_KINDS_NAK && !req->got_response && req->started &&
	    rf_psn_diff(pkt->psn, req->acked) < 0)
		req->acked = pkt->psn;
	if (!rf_retx_is_in_window(req, pkt->psn))
		return 0;
	req->got_response = true;

	if (req->reads_count) {
		struct rf_psn_range *range = rf_read_range(req, 0);

		if (pkt->psn == range->start && !(pkt->kinds & (RF_KIND(ACK) | RF_KINDS_NAK))) {
			range->start = acked;
			if (range->start == range->end)
				rf_pop_read_range(req);
		} else if (rf_psn_diff(acked, range->start) > 0) {
			acked = range->start;
			rf_evidence_note(&req->implied, acked, now);
		}
	}
	rf_retx_advance(retx, acked, now);

	if (pkt->kinds & RF_KIND(RNR_NAK))
		rf_evidence_note(&req->rnr, pkt->psn, now);
	else if (pkt->syndrome == (RF_SYNDROME_NAK | RDMAFAULT_NAK_SEQUENCE))
		rf_evidence_note(&req->sequence, pkt->psn, now);

	if (!req->timing || rf_psn_diff(req->acked, req->timed) <= 0)
		return 0;
	req->timing = false;
	return now - req->timed_since ?: 1;
}

static __always_inline void rf_retx_request_received(struct rf_retx_tracker *retx,
						     const struct rf_packet *pkt)
{
	if (pkt->psn == retx->expected || !retx->expecting)
		rf_retx_expect(retx, rf_packet_end(pkt, retx->mtu));
	else if (rf_psn_diff(pkt->psn, retx->expected) < 0)
		retx->counters.duplicates_received++;
}

/* A response shows which PSN the responder expects, and overrides the tracked value. */
static __always_inline void rf_retx_response_sent(struct rf_retx_tracker *retx,
						  const struct rf_packet *pkt)
{
	if (pkt->kinds & RF_KINDS_NAK)
		rf_retx_expect(retx, pkt->psn);
	else if (retx->expecting)
		retx->expected = rf_psn_later(rf_psn_add(pkt->psn, 1), retx->expected);
}

#endif
