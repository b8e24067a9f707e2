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

/* An address pair is one direction between two hosts. */
struct addr_pair {
	struct rf_addr src, dst;
	struct addr_pair *reverse;
	bool has_traffic;
	struct endpoint **unpaired;	/* The oldest is first. Some may have been paired since. */
	size_t unpaired_count;
	size_t cursor;			/* The last search succeeded at this index. */
	size_t searched;		/* This many were searched since the last compaction. */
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
	bool replaced;			/* A later connection has taken over its QPN. */
	bool in_unpaired_list;
	bool ids_vary;			/* It gives each IPv4 packet a new ID. */
	u64 last_time;
	u64 last_fingerprint;
	u64 packets;
	u64 repeats;			/* These packets equal the one just before them. */
	u64 response_interfaces;	/* Each interface sets the bit of its number modulo 64. */

	/* These fields serve an unpaired responder. */
	struct candidate *candidates;
	size_t candidate_count;
	u64 responses;
	struct rf_packet last_response;
	struct frame_ref last_nak;	/* It is cleared when a requester acts on it. */
	/* These fields serve an unpaired requester. */
	u64 total_score;
	struct endpoint *last_scored_by;
	struct frame_ref last_retransmit;

	struct tracker *request_tracker;
	struct tracker *response_tracker;	/* It is used if the requests are not captured. */
};

struct lookahead {
	void *endpoints, *addr_pairs;		/* These are tsearch() trees. */
	struct endpoint *cache[BIT(ENDPOINT_CACHE_BITS)];
	struct endpoint *newest;
	size_t endpoint_count;
};

static inline struct endpoint *endpoint_peer(const struct endpoint *endpoint)
{
	return (struct endpoint *)endpoint->core.remote;
}

struct endpoint *lookahead_add(struct lookahead *lookahead, const struct frame *frame);
struct endpoint *lookahead_find(struct lookahead *lookahead, const struct frame *frame);
void lookahead_free(struct lookahead *lookahead);

void pair_score_add_requester(struct endpoint *requester);
void pair_score_add_response(struct endpoint *responder, const struct frame *frame);
void pair_score_decide(struct endpoint *responder);

#endif
