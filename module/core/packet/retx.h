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
	bool spent;		/* An episode has begun since. */
};

/**
 * struct rf_requester - the send window of one end
 * @next: the PSN after the last request sent
 * @high: the PSN after the furthest request sent
 * @acked: the oldest PSN that is not complete
 * @overflow_end: if @reads_overflowed, @reads may lack ranges before this PSN
 * @waiting_since: the time of the last progress, or of the request that opened the window
 * @stalled_since: the time of the last progress or episode
 * @timed_since: if @timing, the time at which @timed was sent
 * @timed: the PSN whose round trip is being timed
 * @episode_psn: the PSN at which the last episode began
 * @guessed_read: the PSN of the last request, if it is a READ whose end depends on an unknown MTU
 * @guessed_len: the length of that READ, or 0 if there is none
 * @rnr: an RNR NAK
 * @sequence: a sequence NAK
 * @implied: a response that skipped READ or atomic data
 * @reads: a ring of the PSN ranges for which READ or atomic data has yet to arrive
 * @reads_first: the index of the oldest range
 * @reads_count: the number of ranges
 * @reads_overflowed: a range did not fit into @reads
 * @ambiguous: a response may have been for this end; see rf_retx_note_ambiguous()
 * @timing: a round trip is being timed
 * @recovering: there has been no progress since the last episode
 * @got_response: a response has answered a request that the tracker saw
 * @started: the tracker has seen a request, so the PSNs are valid
 */
struct rf_requester {
	u32 next;
	u32 high;
	u32 acked;
	u32 overflow_end;
	u64 waiting_since;
	u64 stalled_since;
	u64 timed_since;
	u32 timed;
	u32 episode_psn;
	u32 guessed_read;
	u32 guessed_len;
	struct rf_evidence rnr, sequence, implied;
	struct rf_psn_range reads[RF_READ_RANGES_MAX];
	u8 reads_first;
	u8 reads_count;
	bool reads_overflowed;
	bool ambiguous;
	bool timing;
	bool recovering;
	bool got_response;
	bool started;
};

struct rf_retx_tracker {
	struct rf_wire_counters counters;
	struct rf_requester requester;
	u64 ack_timeout_ns;
	u32 mtu;
	u32 expected;		/* As responder, the end expects this PSN, if @expecting. */
	bool expecting;
	bool mtu_known;		/* If not, @mtu is the largest, so no READ gets too many PSNs. */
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
void rf_retx_expect(struct rf_retx_tracker *retx, u32 psn);
bool rf_retx_sent(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now,
		  struct rf_episode *episode);
u64 rf_retx_received(struct rf_retx_tracker *retx, const struct rf_packet *pkt, u64 now);
bool rf_retx_may_await_data(const struct rf_retx_tracker *retx, u32 psn);

/* These serve an end that is known only from its packets. */
void rf_retx_learn_mtu(struct rf_retx_tracker *retx, u32 mtu);
void rf_retx_note_ambiguous(struct rf_retx_tracker *retx, const struct rf_packet *response);
void rf_retx_note_paired(struct rf_retx_tracker *retx, const struct rf_packet *response);

/* These serve a capture, which may lack packets that the end itself saw. */
bool rf_retx_skips_data(struct rf_retx_tracker *retx, const struct rf_packet *response);
u32 rf_retx_assume_data_received(struct rf_retx_tracker *retx, const struct rf_packet *response);
void rf_retx_assume_acked(struct rf_retx_tracker *retx, u64 now);

static inline void rf_retx_zero(struct rf_retx_tracker *retx)
{
	memset(&retx->counters, 0, sizeof(retx->counters));
}

static inline bool rf_retx_awaits_response(const struct rf_retx_tracker *retx)
{
	return retx->requester.acked != retx->requester.high;
}

#endif
