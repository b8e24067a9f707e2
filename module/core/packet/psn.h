/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One requester's PSN space, with the responses to it, as it passes the point
 * where faults are injected. A connection has two. It knows what rules need
 * and no single packet tells: which transmission of its PSN a packet is, and
 * whether a NAK in the responder's name would be true.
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
	u32 ends[RF_ROUND_MARKS];	/* furthest first */
	u16 passes[RF_ROUND_MARKS];	/* how many ended there */
	u8 marks;
	bool started;
};

struct rf_psn_state {
	struct rf_rounds requests;
	struct rf_rounds responses;
	u32 first;		/* what "psn +N" counts from */
	u32 message;		/* the first PSN of the last message begun */
	u32 expected;		/* after the requests let through without a gap */
	u32 executed;		/* the responder has answered for all before this */
	u32 msn;
	bool started;
	bool reading;		/* the last response left a READ unfinished */
	bool synced;		/* @expected and @executed are known */
};

void rf_psn_start(struct rf_psn_state *stream, u32 psn, bool synced);
u32 rf_psn_see(struct rf_psn_state *stream, const struct rf_packet *pkt, u32 mtu);
bool rf_psn_in_sequence(const struct rf_psn_state *stream, const struct rf_packet *request);

/* Takes the requests that go on to the responder, with the PSN that they then carry. */
static inline void rf_psn_let_through(struct rf_psn_state *stream, const struct rf_packet *request,
				      u32 mtu)
{
	if (request->psn == stream->expected)
		stream->expected = rf_packet_end(request, mtu);
}

static inline bool rf_psn_unanswered(const struct rf_psn_state *stream,
				     const struct rf_packet *request)
{
	return stream->synced && rf_psn_diff(request->psn, stream->executed) >= 0;
}

/* A NAK acknowledges all messages before its own: true only once the responder says so. */
static inline bool rf_psn_executed_before(const struct rf_psn_state *stream, u32 message)
{
	return rf_psn_diff(stream->executed, message) >= 0;
}

#endif
