/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The lookahead sees each packet well before the trackers do. It sorts packets by the endpoint
 * that sends them, as the module does in line, and learns what only later packets reveal:
 * which endpoints are peers, the MTU, and whether both directions were captured.
 */
#ifndef RF_CMD_DIAGNOSE_LOOKAHEAD_H
#define RF_CMD_DIAGNOSE_LOOKAHEAD_H

#include "cmd/diagnose/pcap/frame.h"
#include "core/packet/pair.h"

#define ENDPOINTS_MAX 131072
#define ENDPOINT_CACHE_BITS 14
#define SOURCE_HASH_BITS 20
/* A switch's queue delays a copy by less than this, and no NIC's timer is quite as short. */
#define COPY_DELAY_MAX_NS (3 * NSEC_PER_MSEC)
#define COPIES_MAX 3
#define USUAL_ERRORS 7

enum index_key { BY_FIRST_PSN, BY_PORT, BY_CM_ID, INDEX_KEYS };

/* The entries are sorted. Each has a key in its upper half, and below it an endpoint's position. */
struct endpoint_index {
	u64 *entries;
	size_t count;
	size_t skipped;		/* Walks have met this many paired endpoints since a compaction. */
};

struct index_walk {
	const struct addr_pair *addrs;
	struct endpoint_index *index;
	u32 key, reach;
	size_t at, left;
};

/* An address pair is one direction between two hosts. */
struct addr_pair {
	struct rf_addr src, dst;
	struct addr_pair *reverse;
	bool has_traffic;
	bool ids_vary;			/* The source gives each IPv4 packet a new ID. */
	struct endpoint **endpoints;	/* The oldest is first. */
	size_t endpoint_count;
	struct endpoint_index indexes[INDEX_KEYS];
	u64 widest_window;		/* No unpaired requester has used more PSNs. */
	u64 searches;
	u64 last_retransmit;		/* With this frame, a requester last went back. */
};

/* These are the counts from which dedup.c learns whether a sender's packets are mirrored. */
struct repeats {
	u64 packets;
	u64 asked_for;			/* These repeats came after a NAK. */
	u64 signs;			/* A retransmission would rarely look like these. */
	u64 soon;			/* These came too soon for a timeout, and with no NAK. */
	u64 by_rank[COPIES_MAX + 1];	/* These are first repeats, second repeats, and so on. */
	u64 went_back;			/* This frame was the last to go back to an earlier PSN. */
	u64 moves;			/* These were on another interface than the one before. */
	u32 interface;
	u32 highest, last_psn;
	int streak;
	u8 open_naks;			/* The requester has not gone back for these. */
	bool obeys_nak;			/* The current go-back follows a NAK. */
	bool behind;			/* The last packet repeated a PSN below @highest. */
};

struct icrc_history {
	bool good;
	u64 bad;
	struct usual_error {
		u32 len, error;
		u32 lead, votes;
	} usual[USUAL_ERRORS];
};

/* The score says how well a requester's PSN windows fit the responses of an unpaired endpoint. */
struct candidate {
	struct endpoint *requester;
	u64 score;
};

struct endpoint {
	struct rf_end core;		/* It is first, because its key is the key of the tree. */
	struct rf_retx_tracker retx;	/* Only its PSN window and its MTU are used. */
	struct addr_pair *addrs;
	struct endpoint *older;
	u32 position;			/* This is its place in the endpoints of @addrs. */
	bool replaced;			/* A later connection has taken over its QPN. */
	bool reused;			/* It has taken over the QPN of an earlier connection. */
	u16 last_ip_id;
	u32 last_segment;
	u64 last_time;
	struct repeats repeats[2];	/* The first is for requests, the second for responses. */
	struct icrc_history icrcs;
	u64 response_interfaces;	/* Each interface sets the bit of its number modulo 64. */

	/* These fields serve an RC requester. */
	bool started;
	bool reads;
	struct first_request {
		u64 time;
		u32 psn, interface;
		u16 ip_id;
		u8 hop_limit;
	} first;
	u64 psns;			/* It has used this many, from the first. */
	struct frame_ref last_retransmit;
	u64 asked_to_resend;		/* This frame is the last NAK, or skipped READ data. */
	u64 restart_frame;		/* If set, a new connection may begin with this frame. */
	struct endpoint *successor;	/* If set, one does, and this is its requester. */
	u64 total_score;
	struct endpoint *last_scored_by;
	u64 candidate_in, scored_in;	/* Each is the number of a search. */

	/* These fields serve a responder. */
	u64 responses;
	struct rf_packet last_response;
	struct candidate *candidates;
	size_t candidate_count;
	struct frame_ref last_nak;	/* It is cleared when a requester acts on it. */

	struct tracker *request_tracker;
	struct tracker *response_tracker;	/* It is used if the requests are not captured. */
};

struct lookahead {
	void *endpoints, *addr_pairs;		/* These are tsearch() trees. */
	struct endpoint *cache[BIT(ENDPOINT_CACHE_BITS)];
	struct endpoint *newest;
	size_t endpoint_count;
	u8 good_sources[BIT(SOURCE_HASH_BITS) / 8];	/* These have sent a good ICRC. */
};

static inline struct endpoint *endpoint_peer(const struct endpoint *endpoint)
{
	return (struct endpoint *)endpoint->core.remote;
}

/* Until the requester is paired, this returns the last responder whose PSNs fitted it. */
static inline struct endpoint *endpoint_responder(const struct endpoint *requester)
{
	return endpoint_peer(requester) ?: requester->last_scored_by;
}

struct endpoint *lookahead_add(struct lookahead *lookahead, const struct frame *frame);
struct endpoint *lookahead_find(struct lookahead *lookahead, const struct frame *frame);
void lookahead_free(struct lookahead *lookahead);

void index_add(struct endpoint *endpoint, enum index_key kind, u32 key);
struct index_walk index_walk(struct addr_pair *addrs, enum index_key kind, u32 key, u32 reach);
struct endpoint *index_next(struct index_walk *walk);

bool reuse_is_new_connection(struct endpoint *sender, const struct frame *frame);
struct endpoint *reuse_find_restarted(struct endpoint *responder, const struct rf_packet *response);

bool icrc_headers_are_credible(struct lookahead *lookahead, const struct frame *frame);
void icrc_add(struct lookahead *lookahead, struct endpoint *sender, const struct frame *frame);

void pair_score_add_requester(struct endpoint *requester);
void pair_score_add_response(struct endpoint *responder, const struct frame *frame);
void pair_score_decide(struct endpoint *responder);

#endif
