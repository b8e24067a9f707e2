/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which acknowledgements an rxe requester must not be given, and which it must be
 * given again. Its completer mishandles some that a NIC would cope with, and then
 * reports success with wrong data. Documentation/defects.md describes each case.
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

/* A bit for each of the RF_GUARD_PSNS that end at the newest request, indexed modulo that. */
struct rf_psn_set {
	u32 words[RF_GUARD_PSNS / 32];
};

/* All zero until the first packet, when it starts from what the meter knows. */
struct rf_guard {
	struct rf_psn_set ackable;	/* the packets of WRITEs and SENDs */
	struct rf_psn_set acked;	/* those of them for which a plain ACK has passed */
	u32 newest;			/* the PSN of the furthest request sent */
	u32 read_next;			/* if reading: after the furthest FIRST or MIDDLE */
	bool reading;			/* the requester may be in the middle of a READ */
	bool started;
};

/* The meter must already have been given the request, and not yet the response. */
u8 rf_guard_sent(struct rf_guard *guard, const struct rf_retx_tracker *retx,
		 const struct rf_packet *request);
bool rf_guard_received(struct rf_guard *guard, const struct rf_retx_tracker *retx,
		       const struct rf_packet *response, bool fails_on_nak_in_read);

#endif
