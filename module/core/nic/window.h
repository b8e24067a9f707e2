/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The send window of an RC QP on a NIC that has a profile. It decides when requests are
 * retransmitted and when the QP gives up, in place of rxe, which sends each request only once.
 *
 * rxe then has no retries left, so any response that would make it go back fails the QP. It must
 * get only responses that it can take in order, and the window also decides which those are.
 */
#ifndef RF_CORE_NIC_WINDOW_H
#define RF_CORE_NIC_WINDOW_H

#include "core/packet/packet.h"
#include "profile.h"

/* This describes a request packet. The caller embeds it in its copy of the packet. */
struct rf_request {
	struct rf_request *next;
	u32 psn;
	u32 end;			/* This PSN follows those of the request. */
	u32 flags;			/* See enum rf_packet_flag. */
};

/**
 * struct rf_window - the requests that are not complete, and their timers
 * @nic: the profile
 * @oldest: the first request of the list
 * @newest: the last request of the list, if there is a first
 * @next: the request to transmit next, or NULL
 * @count: the length of the list
 * @acked: the oldest PSN that is not complete
 * @high: the PSN after the furthest request that has been transmitted
 * @asked: the same for the requests that must be answered, since the window last went back
 * @waiting_since: when the ACK timer was started, or 0 if it does not run
 * @expiry: when the ACK timer next expires, if it runs
 * @resume_at: nothing is transmitted before this time
 * @timeout: the QP's attribute of that name
 * @retry_cnt: the QP's attribute of that name
 * @rnr_retry: the QP's attribute of that name
 * @naks: the sequence NAKs since the last progress
 * @rnr_naks: the RNR NAKs since the last progress
 * @went_back: the window has gone back since the last progress
 * @resend_due: the ACK timer has expired, and the window has yet to go back
 * @exhausted: the retries are spent, and rxe has yet to be told
 */
struct rf_window {
	const struct rf_nic_profile *nic;
	struct rf_request *oldest;
	struct rf_request *newest;
	struct rf_request *next;
	u32 count;
	u32 acked;
	u32 high;
	u32 asked;
	u64 waiting_since;
	u64 expiry;
	u64 resume_at;
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u8 naks;
	u8 rnr_naks;
	bool went_back;
	bool resend_due;
	bool exhausted;
};

/* This says what rxe is to get of a response. */
enum rf_response_verdict {
	RF_RESPONSE_PASS,
	RF_RESPONSE_DISCARD,
	RF_RESPONSE_AS_ACK,		/* It gets a plain ACK for the PSN before @acked instead. */
	RF_RESPONSE_FATAL,		/* It gets the NAK, and then fails the QP. */
};

enum rf_timer_event { RF_TIMER_NONE, RF_TIMER_WENT_BACK, RF_TIMER_EXHAUSTED };

bool rf_window_accepts(const struct rf_window *window, u32 psn);
void rf_window_add(struct rf_window *window, struct rf_request *request);
void rf_window_sent(struct rf_window *window, u64 now);
enum rf_response_verdict rf_window_respond(struct rf_window *window, const struct rf_packet *pkt,
					   u64 now);
struct rf_request *rf_window_take(struct rf_window *window, bool any);
enum rf_timer_event rf_window_tick(struct rf_window *window, bool in_queues, u64 now);
u64 rf_window_due(const struct rf_window *window, u64 now);
u32 rf_window_read_skip(const struct rf_window *window);

/* Return: whether a packet with these flags is a request that its responder must answer. */
static inline bool rf_request_is_answered(u32 flags)
{
	return flags & RF_PKT_REQUEST && flags & (RF_PKT_ACK_REQUESTED | RF_PKT_AWAITS_DATA);
}

static inline struct rf_request rf_request_of(const struct rf_packet *pkt, u32 mtu)
{
	return (struct rf_request){ NULL, pkt->psn, rf_packet_end(pkt, mtu), pkt->flags };
}

#endif
