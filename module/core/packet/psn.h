/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The PSN state follows one requester's requests, and the responses to them, at the place where
 * faults are injected. A connection has two. It gives rules what no single packet shows: which
 * transmission of its PSN a packet is, and whether a NAK forged for the responder would be true.
 */
#ifndef RF_CORE_PACKET_PSN_H
#define RF_CORE_PACKET_PSN_H

#include "packet.h"

#define RF_ROUND_MARKS 6

/*
 * Go-back-N sends in passes, each from somewhere in the window to its own end.
 * A PSN was sent before by every pass that ended beyond it.
 */
struct rf_rounds {
	u32 next;
	u8 marks;
	bool started;
	u16 passes[RF_ROUND_MARKS];	/* This many passes ended at each mark. */
	u32 ends[RF_ROUND_MARKS];	/* The furthest end comes first. */
};

struct rf_psn_state {
	u32 first;		/* "psn +N" counts from this PSN. */
	u32 message;		/* The last message began at this PSN. */
	u32 expected;		/* This follows the requests forwarded without a gap. */
	u32 executed;		/* The responder has answered every PSN before this. */
	u32 msn;
	bool started;
	bool reading;		/* The last response left a READ unfinished. */
	bool synced;		/* @expected and @executed are valid. */
	struct rf_rounds requests;
	struct rf_rounds responses;
};

void rf_psn_start(struct rf_psn_state *state, u32 psn, bool synced);
u32 rf_psn_track(struct rf_psn_state *state, const struct rf_packet *pkt, u32 mtu);
bool rf_psn_in_sequence(const struct rf_psn_state *state, const struct rf_packet *request);

/* A mark far behind is removed before the PSNs wrap and it seems to be ahead. There must be one. */
static __always_inline bool rf_rounds_has_old_mark(const struct rf_rounds *rounds, u32 psn)
{
	return rf_psn_diff(psn, rounds->ends[rounds->marks - 1]) > (s32)(RF_PSN_MASK / 8);
}

/* Call this for each request that goes on to the responder, with the PSN that it then has. */
static inline void rf_psn_forwarded(struct rf_psn_state *state, const struct rf_packet *request,
				    u32 mtu)
{
	if (request->psn == state->expected)
		state->expected = rf_packet_end(request, mtu);
}

static inline bool rf_psn_unanswered(const struct rf_psn_state *state,
				     const struct rf_packet *request)
{
	return state->synced && rf_psn_diff(request->psn, state->executed) >= 0;
}

/* A NAK acknowledges all earlier messages, so none may be forged until they are executed. */
static inline bool rf_psn_executed_before(const struct rf_psn_state *state, u32 message)
{
	return rf_psn_diff(state->executed, message) >= 0;
}

#endif
