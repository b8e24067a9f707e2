/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The scout reads ahead of the analysis. It sorts packets by the end that sends
 * them, as the module does in line, and learns what only later packets tell:
 * which ends are mates, the MTU, and whether both directions were captured.
 */
#ifndef RF_CMD_DIAGNOSE_SCOUT_H
#define RF_CMD_DIAGNOSE_SCOUT_H

#include "core/packet/pair.h"
#include "reader.h"

#define ENDS_MAX 131072
#define RECENT_BITS 14
/* Longer than any ACK timeout in use. */
#define IDLE_NS (20 * NSEC_PER_SEC)

struct end;
struct track;

/* From one address to another. */
struct route {
	struct rf_addr src, dst;
	struct route *back;
	bool used;
	struct end **waiting;	/* ends that may lack a mate, the oldest first */
	size_t waiting_count;
	size_t cursor;		/* where in them the last search succeeded */
	size_t searched;	/* entries, since the list was last tidied */
};

/* How well a requester's windows fit the responses of an end that has no mate yet. */
struct vote {
	struct end *requester;
	u64 score;
};

struct end {
	struct rf_end core;	/* first: the table is searched by its key */
	struct rf_retx_tracker retx;	/* only for its window */
	struct route *route;
	struct end *older;
	bool replaced;		/* by a later connection with its number */
	bool listed;		/* on its route */
	u64 active_at;
	u64 last_print;
	u64 packets;
	u64 echoes;		/* packets that are just like the one before */
	bool ids_vary;
	u64 vantages;		/* a bit for each, modulo 64, at which its responses are seen */

	/* As a responder without a mate. */
	struct vote *votes;
	size_t vote_count;
	u64 responses;
	struct rf_packet last_response;
	struct moment nak;	/* its last, until a requester is seen to act on it */
	/* As a requester without one. */
	u64 support;		/* the sum of the votes for it */
	struct end *voter;	/* the last to cast one */
	struct moment went_back;

	struct track *requests;
	struct track *responses_alone;
};

struct scout {
	void *ends, *routes;	/* trees */
	struct end *recent[BIT(RECENT_BITS)];	/* a cache of the first, by a hash of the key */
	struct end *newest;
	size_t end_count;
};

static inline struct end *mate_of(const struct end *end)
{
	return (struct end *)end->core.mate;
}

/* scout.c. Return: NULL past ENDS_MAX. */
struct end *scout_see(struct scout *scout, const struct frame *frame);
/* For a frame that is not to be learnt from. Return: NULL if its sender is not known. */
struct end *scout_find(struct scout *scout, const struct frame *frame);
void scout_free(struct scout *scout);

/* ballot.c */
void ballot_list(struct end *end);
void ballot_see_response(struct end *responder, const struct frame *frame);
void ballot_close(struct end *responder);

#endif
