/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The retransmit tracker keeps the wire counters of one end of a connection, and finds the cause
 * of each episode: each time that the end, as requester, goes back to an earlier PSN. It must get
 * the packets as that end sees them: those sent before any fault, and those received after.
 */
#ifndef RF_CORE_PACKET_RETX_H
#define RF_CORE_PACKET_RETX_H

#include "core/counters.h"
#include "packet.h"

/* Consecutive READs and atomics share one PSN range. This many ranges are tracked at once. */
#define RF_READ_RANGES_MAX 32

#define RF_MTU_MIN 256
#define RF_MTU_MAX 4096

struct rf_psn_range {
	u32 start;
	u32 end;
};

/* Evidence is a NAK, or a response that skips data, which could explain the next episode. */
struct rf_evidence {
	u64 since;
	u32 psn;		/* The evidence lapses when this PSN is acknowledged. */
	bool present;
	bool spent;		/* An episode has begun after this evidence. */
};

/* This is the send window of one end. */
struct rf_requester {
	u32 next;		/* This PSN follows the last request sent. */
	u32 high;		/* This PSN follows the furthest request sent. */
	u32 acked;		/* This is the oldest PSN that is not complete. */
	u32 overflow_end;	/* If @reads_overflowed, @reads may lack ranges before it. */
	u64 waiting_since;	/* The window last advanced or opened at this time. */
	u64 stalled_since;	/* This is the time of the last progress or episode. */
	u64 timed_since;	/* If @timing, the request @timed was sent at this time. */
	u32 timed;		/* The round trip of this PSN is being timed. */
	u32 episode_psn;	/* The last episode began at this PSN. */
	/* If the last request is a READ whose end depends on an unknown MTU, these describe it. */
	u32 guessed_read;	/* This is its PSN. */
	u32 guessed_len;	/* This is its length, or 0 if there is no such READ. */
	u8 reads_first;		/* This is the index of the oldest range. */
	u8 reads_count;
	bool reads_overflowed;	/* A range did not fit into @reads. */
	bool ambiguous;		/* See rf_retx_note_ambiguous(). */
	bool timing;		/* A round trip is being timed. */
	bool recovering;	/* There has been no progress since the last episode. */
	bool got_response;	/* A response has answered a request that the tracker saw. */
	bool started;		/* The tracker has seen a request, so the PSNs are valid. */
	/* These are an RNR NAK, a sequence NAK, and a response that skipped READ or atomic data. */
	struct rf_evidence rnr, sequence, implied;
	/* This ring has the PSN ranges for which READ or atomic data has yet to arrive. */
	struct rf_psn_range reads[RF_READ_RANGES_MAX];
};

struct rf_retx_tracker {
	struct rf_wire_counters counters;
	u64 ack_timeout_ns;
	u32 mtu;
	u32 expected;		/* As responder, the end expects this PSN, if @expecting. */
	bool expecting;
	bool mtu_known;		/* If not, @mtu is the largest, so no READ gets too many PSNs. */
	struct rf_requester requester;	/* Its end is the part that few packets touch. */
};

struct rf_episode {
	enum rdmafault_cause cause;
	u32 psn;
	u64 stall;
};

/* Code 0 stands for no timeout at all. */
static inline u64 rf_ack_timeout_ns(u8 code)
{
	return code ? 4096ULL << (code & 31) : RF_NEVER;
}

void rf_retx_restart(struct rf_retx_tracker *retx, u32 mtu);
void rf_retx_set_timeout(struct rf_retx_tracker *retx, u8 code, u64 timer_slack);
bool rf_retx_sent(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now,
		  struct rf_episode *episode);
u64 rf_retx_received(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now);
void rf_retx_spend_evidence(struct rf_retx_tracker *retx);
bool rf_retx_may_await_data(const struct rf_retx_tracker *retx, u32 psn);

/* These serve an end that is known only from its packets. */
void rf_retx_learn_mtu(struct rf_retx_tracker *retx, u32 mtu);
void rf_retx_note_ambiguous(struct rf_retx_tracker *retx, const struct rf_packet *response);
void rf_retx_note_paired(struct rf_retx_tracker *retx, const struct rf_packet *response);

/* These serve a capture, which may lack packets that the end itself saw. */
bool rf_retx_skips_data(struct rf_retx_tracker *retx, const struct rf_packet *response);
u32 rf_retx_assume_data_received(struct rf_retx_tracker *retx, const struct rf_packet *response);
void rf_retx_assume_acked(struct rf_retx_tracker *retx, u64 now);

static inline void rf_retx_expect(struct rf_retx_tracker *retx, u32 psn)
{
	retx->expected = psn;
	retx->expecting = true;
}

static __always_inline bool rf_retx_is_in_window(const struct rf_requester *req, u32 psn)
{
	return req->started && rf_psn_diff(psn, req->acked) >= 0 && rf_psn_diff(psn, req->high) < 0;
}

static inline void rf_retx_zero(struct rf_retx_tracker *retx)
{
	memset(&retx->counters, 0, sizeof(retx->counters));
}

static inline bool rf_retx_awaits_response(const struct rf_retx_tracker *retx)
{
	return retx->requester.acked != retx->requester.high;
}

#endif
