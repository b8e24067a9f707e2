/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a predicted packet does to the trackers of its connection. A packet is predicted if it is a
 * request with the next PSN, or a response that is no NAK and no repeat. The trackers end up
 * exactly as they would on the general path, which selftests/fuzz/predict.c checks.
 */
#ifndef RF_CORE_PREDICT_TRACKERS_H
#define RF_CORE_PREDICT_TRACKERS_H

#include "core/packet/guard.h"
#include "core/packet/psn.h"
#include "core/packet/retx_steps.h"

/* A packet passes these trackers at one hook. At an endpoint, @sender is also @receiver. */
struct rf_trackers {
	struct rf_psn_state *psns;
	struct rf_retx_tracker *sender;
	struct rf_retx_tracker *receiver;
	struct rf_guard *guard;		/* It is the requester's. */
	bool sent;			/* The packet counts for its sender here. */
	bool received;
	bool guarded;
};

/* No pass has ended beyond @psn, and no mark is due to be removed. */
static __always_inline bool rf_rounds_predict(const struct rf_rounds *rounds, u32 psn)
{
	return likely(!rounds->marks) ||
	       (rf_psn_diff(psn, rounds->ends[0]) >= 0 && !rf_rounds_has_old_mark(rounds, psn));
}

/* A request of this prediction has passed, so the PSN state is synced and the window started. */
static __always_inline bool rf_trackers_predict_request(const struct rf_trackers *trackers,
							const struct rf_packet *pkt)
{
	const struct rf_requester *window = &trackers->sender->requester;
	const struct rf_psn_state *psns = trackers->psns;
	u32 psn = pkt->psn;

	if (unlikely(psn != psns->requests.next || psn != psns->expected ||
		     rf_psn_diff(psn, psns->executed) < psns->reading ||
		     !rf_rounds_predict(&psns->requests, psn)))
		return false;
	if (!trackers->sent)
		return true;
	if (unlikely(psn != window->next || psn != window->high || window->reads_overflowed ||
		     (trackers->guarded && !trackers->guard->started)))
		return false;
	/* While the MTU is not known, a packet may reveal it, or depend on it. */
	return likely(trackers->sender->mtu_known) ||
	       (pkt->flags & RF_PKT_LAST && pkt->read_len <= RF_MTU_MIN && !window->guessed_len);
}

/* A response of this prediction has passed, so the PSN state is synced and counts their rounds. */
static __always_inline bool rf_trackers_predict_response(const struct rf_trackers *trackers,
							 const struct rf_packet *pkt)
{
	const struct rf_psn_state *psns = trackers->psns;
	const struct rf_guard *guard = trackers->guard;
	u32 psn = pkt->psn;

	/* This is the sign of the three differences, all of which must be 0 or more. */
	if (unlikely(rf_psn_diff((psn - psns->responses.next) | (psn - psns->executed) |
				 ~(psn - psns->expected), 0) < 0 ||
		     !rf_rounds_predict(&psns->responses, psn)))
		return false;
	if (trackers->sent && !(pkt->flags & RF_PKT_LAST) && unlikely(!trackers->sender->mtu_known))
		return false;
	return likely(!trackers->guarded) ||
	       (guard->started && trackers->receiver->requester.started &&
		!(pkt->kinds & RF_KIND(ACK) && rf_guard_mishandles_ack(guard, psn)));
}

/*
 * A request needs the time only if it opens the window or begins a round trip. A response needs it
 * where it is received. Other packets may pass with a time of 0.
 */
static __always_inline bool rf_trackers_time_request(const struct rf_trackers *trackers,
						     const struct rf_packet *pkt)
{
	const struct rf_retx_tracker *sender = trackers->sender;

	return trackers->sent && unlikely(!rf_retx_awaits_response(sender) ||
					  rf_retx_begins_round_trip(&sender->requester, pkt));
}

static __always_inline void rf_trackers_pass_request(const struct rf_trackers *trackers,
						     const struct rf_packet *pkt, u64 now)
{
	struct rf_retx_tracker *sender = trackers->sender;
	struct rf_psn_state *psns = trackers->psns;
	u32 end = rf_packet_end(pkt, sender->mtu);

	if (pkt->flags & RF_PKT_FIRST)
		psns->message = pkt->psn;
	psns->requests.next = end;
	psns->expected = end;
	if (trackers->received) {
		rf_retx_count(&trackers->receiver->counters, pkt, false);
		rf_retx_request_received(trackers->receiver, pkt);
	}
	if (!trackers->sent)
		return;
	rf_retx_count(&sender->counters, pkt, true);
	/* Without the time, rf_trackers_time_request() has found that no timer starts. */
	if (unlikely(now) || pkt->flags & RF_PKT_AWAITS_DATA)
		rf_retx_new_request(sender, pkt, end, now);
	sender->requester.next = end;
	sender->requester.high = end;
	if (unlikely(trackers->guarded))
		rf_guard_note_request(trackers->guard, pkt->psn, pkt->kinds);
}

/* Return: as rf_retx_received(). */
static __always_inline u64 rf_trackers_pass_response(const struct rf_trackers *trackers,
						     const struct rf_packet *pkt, u64 now)
{
	struct rf_psn_state *psns = trackers->psns;
	u32 end = rf_psn_add(pkt->psn, 1);

	psns->responses.next = end;
	psns->executed = end;
	psns->reading = !(pkt->flags & RF_PKT_LAST);
	if (pkt->flags & RF_PKT_AETH)
		psns->msn = pkt->msn;
	if (trackers->sent) {
		rf_retx_count(&trackers->sender->counters, pkt, true);
		rf_retx_response_sent(trackers->sender, pkt);
	}
	if (!trackers->received)
		return 0;
	if (unlikely(trackers->guarded))
		rf_guard_note_response(trackers->guard, trackers->receiver, pkt);
	rf_retx_count(&trackers->receiver->counters, pkt, false);
	return rf_retx_response_received(trackers->receiver, pkt, now);
}

#endif
