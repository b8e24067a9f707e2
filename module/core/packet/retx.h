/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The counters of one end of a connection, and the classifier that says why it
 * retransmits. Give it the packets as that end sees them: what it sends before
 * any fault, what it receives after.
 */
#ifndef RF_CORE_PACKET_RETX_H
#define RF_CORE_PACKET_RETX_H

#include "core/counters.h"
#include "packet.h"

/* Runs of READs and atomics awaited at once, with other requests between them. */
#define RF_OWED_MAX 32

#define RF_MTU_MIN 256
#define RF_MTU_MAX 4096

struct rf_psn_range {
	u32 start;
	u32 end;
};

struct rf_evidence {
	u64 since;
	u32 psn;		/* void once this is acknowledged */
	bool present;
	bool spent;		/* an episode has begun since */
};

struct rf_requester {
	u32 next;		/* after the last request sent */
	u32 high;		/* after the furthest request sent */
	u32 acked;		/* the oldest PSN not complete */
	u32 blind_end;		/* if blind: @owed misses ranges before this PSN */
	u64 waiting_since;	/* the last progress, or the request that opened the window */
	u64 stalled_since;	/* the last progress or episode */
	u64 timed_since;	/* if timing: when @timed was sent, for the only time */
	u32 timed;
	u32 went_back_to;	/* in the last episode */
	u32 guessed_read;	/* the last request, if it is a READ of @guessed_len... */
	u32 guessed_len;	/* ...whose end depends on an MTU that is not known; else 0 */
	struct rf_evidence rnr, sequence, implied;
	struct rf_psn_range owed[RF_OWED_MAX];	/* a ring: response data still to come */
	u8 owed_first;
	u8 owed_count;
	bool blind;
	bool doubtful;		/* a response may have been for us: see rf_retx_doubt() */
	bool timing;
	bool recovering;
	bool heard;		/* a response to something that we saw sent */
	bool started;
};

struct rf_retx_tracker {
	struct rf_wire_counters counters;
	struct rf_requester requester;
	u64 ack_timeout_ns;
	u32 mtu;
	u32 expected;		/* as responder */
	bool expecting;
	bool mtu_known;		/* else @mtu is the largest, so that a READ is never too long */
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

/* For an end that is known only from its packets. */
void rf_retx_learn_mtu(struct rf_retx_tracker *retx, u32 mtu);
void rf_retx_doubt(struct rf_retx_tracker *retx, const struct rf_packet *response);
void rf_retx_start_hearing(struct rf_retx_tracker *retx, const struct rf_packet *response);
void rf_retx_absorb(struct rf_retx_tracker *retx, const struct rf_retx_tracker *received);

/* For a capture, which may lack packets that the end itself had. */
bool rf_retx_is_skipped(struct rf_retx_tracker *retx, const struct rf_packet *response);
u32 rf_retx_forgive(struct rf_retx_tracker *retx, const struct rf_packet *response);
void rf_retx_assume_answered(struct rf_retx_tracker *retx, u64 now);

static inline void rf_retx_zero(struct rf_retx_tracker *retx)
{
	memset(&retx->counters, 0, sizeof(retx->counters));
}

/* Only a requester is timed: for other packets, the meter does not look at the time given. */
static inline bool rf_retx_needs_time(const struct rf_packet *pkt, enum rdmafault_dir dir)
{
	return pkt->flags & (dir == RDMAFAULT_DIR_TX ? RF_PKT_REQUEST : RF_PKT_RESPONSE);
}

static inline bool rf_retx_awaits_response(const struct rf_retx_tracker *retx)
{
	return retx->requester.acked != retx->requester.high;
}

#endif
