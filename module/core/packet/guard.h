/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The guard decides which acknowledgements an rxe requester must not get, and which it must get
 * again. rxe's completer mishandles some that a NIC would cope with, and then reports success
 * with wrong data. Documentation/defects.md describes each case.
 *
 * rxe queues the responses that reach it, and discards those for a request that
 * it has yet to send again. We therefore cannot know how far it has got. Each
 * test here holds whichever of the earlier responses it has discarded.
 */
#ifndef RF_CORE_PACKET_GUARD_H
#define RF_CORE_PACKET_GUARD_H

#include "retx.h"

/* rxe sends no request more than this many PSNs after the oldest that is not complete. */
#define RF_RXE_WINDOW 128
#define RF_GUARD_PSNS (2 * RF_RXE_WINDOW)

/* The set covers the last RF_GUARD_PSNS PSNs. A PSN indexes it modulo that number. */
struct rf_psn_set {
	u32 words[RF_GUARD_PSNS / 32];
};

/* The guard is all zero until its first packet, and then starts from the retransmit tracker. */
struct rf_guard {
	struct rf_psn_set ackable;	/* These PSNs belong to WRITEs and SENDs. */
	struct rf_psn_set acked;	/* A plain ACK has passed for these. */
	u32 newest;			/* The furthest request sent has this PSN. */
	u32 read_next;			/* This follows the furthest FIRST or MIDDLE response. */
	bool reading;			/* The requester may be in the middle of a READ. */
	bool started;
};

/* The retransmit tracker must get a request before the guard does, and a response after it. */
u8 rf_guard_sent(struct rf_guard *guard, const struct rf_retx_tracker *retx,
		 const struct rf_packet *request);
bool rf_guard_received(struct rf_guard *guard, const struct rf_retx_tracker *retx,
		       const struct rf_packet *response, bool fails_on_nak_in_read);

/* The rest are the steps of those two that a predicted packet takes. The guard has started. */
void rf_guard_note_request(struct rf_guard *guard, u32 psn, u32 kinds);
void rf_guard_note_read(struct rf_guard *guard, const struct rf_retx_tracker *retx, u32 psn);

static __always_inline bool rf_psn_set_has(const struct rf_psn_set *set, u32 psn)
{
	return set->words[psn % RF_GUARD_PSNS / 32] & BIT(psn % 32);
}

static __always_inline void rf_psn_set_assign(struct rf_psn_set *set, u32 psn, bool member)
{
	u32 *word = &set->words[psn % RF_GUARD_PSNS / 32];

	*word = (*word & ~BIT(psn % 32)) | (u32)member << psn % 32;
}

static __always_inline bool rf_guard_is_recent(const struct rf_guard *guard, u32 psn)
{
	return ((guard->newest - psn) & RF_PSN_MASK) < RF_GUARD_PSNS;
}

static __always_inline bool rf_guard_is_ackable(const struct rf_guard *guard, u32 psn)
{
	return rf_guard_is_recent(guard, psn) && rf_psn_set_has(&guard->ackable, psn);
}

/* rxe would complete a READ or an atomic with no data, or lose its place inside a READ. */
static __always_inline bool rf_guard_mishandles_ack(const struct rf_guard *guard, u32 psn)
{
	return !rf_guard_is_ackable(guard, psn) ||
	       (guard->reading && rf_psn_diff(psn, guard->read_next) < 0);
}

/* The response is no NAK, and is not withheld. */
static __always_inline void rf_guard_note_response(struct rf_guard *guard,
						   const struct rf_retx_tracker *retx,
						   const struct rf_packet *response)
{
	if (response->kinds & RF_KIND(ACK))
		rf_psn_set_assign(&guard->acked, response->psn, true);
	else if (!(response->flags & RF_PKT_LAST))
		rf_guard_note_read(guard, retx, response->psn);
}

#endif
