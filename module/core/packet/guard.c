// SPDX-License-Identifier: GPL-2.0
#include "guard.h"

#define KINDS_WITH_DATA (RF_KIND(READ) | RF_KIND(ATOMIC))

/*
 * Where the retransmit tracker does not know what a request in flight is, assume a READ. That
 * cannot stall the requester for ever, because a retransmitted request is recorded as it is.
 */
static void start(struct rf_guard *guard, const struct rf_retx_tracker *retx)
{
	const struct rf_requester *req = &retx->requester;
	s32 in_flight = min(rf_psn_diff(req->high, req->acked), RF_RXE_WINDOW + 1), i;

	*guard = (struct rf_guard){
		.newest = rf_psn_add(req->acked, in_flight - 1), .started = true
	};
	for (i = 0; i < in_flight; i++) {
		u32 psn = rf_psn_add(req->acked, i);

		rf_psn_set_assign(&guard->ackable, psn, !rf_retx_may_await_data(retx, psn));
	}
}

/* Advances the window to @psn. Any PSNs that it skips belong to a READ. */
static __always_inline void slide_to(struct rf_guard *guard, u32 psn)
{
	s32 ahead = min(rf_psn_diff(psn, guard->newest), RF_GUARD_PSNS), i;

	for (i = 0; i < ahead; i++) {
		rf_psn_set_assign(&guard->ackable, rf_psn_add(psn, -i), false);
		rf_psn_set_assign(&guard->acked, rf_psn_add(psn, -i), false);
	}
	guard->newest = rf_psn_later(psn, guard->newest);
	/* A READ this far back is complete, and after the PSNs wrap it would seem to lie ahead. */
	if (rf_psn_diff(guard->newest, guard->read_next) >= RF_GUARD_PSNS)
		guard->reading = false;
}

/* A NAK for the start of a READ passes, because no response to that READ has come before it. */
static bool is_inside_read(const struct rf_guard *guard, u32 psn)
{
	return !rf_guard_is_ackable(guard, psn) && guard->reading &&
	       rf_psn_diff(psn, guard->read_next) <= 0;
}

/*
 * If rxe comes to the ACK of a message while it is half way through retransmitting it,
 * it moves past the message's PSNs but leaves it incomplete. Should it go back
 * before another response arrives, it gives every request a different PSN, and the
 * responder executes some twice. That ACK may have passed long before the retransmit
 * began, so withholding cannot prevent this.
 */
static bool may_be_left_incomplete(const struct rf_guard *guard, const struct rf_retx_tracker *retx,
				   const struct rf_packet *request)
{
	return (request->flags & RF_PKT_PARTS) == RF_PKT_LAST &&
	       rf_psn_set_has(&guard->acked, request->psn) &&
	       rf_psn_diff(retx->requester.acked, request->psn) > 0;
}

void rf_guard_note_request(struct rf_guard *guard, u32 psn, u32 kinds)
{
	slide_to(guard, psn);
	if (rf_guard_is_recent(guard, psn))
		rf_psn_set_assign(&guard->ackable, psn, !(kinds & KINDS_WITH_DATA));
}

/*
 * Records an RC request that the requester sends. Return: 0, or the syndrome of a response with the
 * request's PSN that the requester must be given now. That response acknowledges nothing that the
 * responder has not.
 */
u8 rf_guard_sent(struct rf_guard *guard, const struct rf_retx_tracker *retx,
		 const struct rf_packet *request)
{
	if (!guard->started)
		start(guard, retx);
	rf_guard_note_request(guard, request->psn, request->kinds);
	if (!rf_guard_is_recent(guard, request->psn) ||
	    !may_be_left_incomplete(guard, retx, request))
		return 0;
	/* A sequence NAK completes such a message too, and at worst causes a retransmit. */
	return rf_guard_mishandles_ack(guard, request->psn) ?
	       RF_SYNDROME_NAK | RDMAFAULT_NAK_SEQUENCE : RF_SYNDROME_ACK;
}

/* A PSN that no READ has was corrupted on the way, and must not withhold ACKs for ever. */
void rf_guard_note_read(struct rf_guard *guard, const struct rf_retx_tracker *retx, u32 psn)
{
	u32 next = rf_psn_add(psn, 1);

	if (rf_guard_is_ackable(guard, psn) || rf_psn_diff(next, retx->requester.high) >= 0)
		return;
	guard->read_next = guard->reading ? rf_psn_later(next, guard->read_next) : next;
	guard->reading = true;
}

/*
 * Records an RC response on its way to the requester. @fails_on_nak_in_read says that this version
 * of rxe completes a READ falsely if a NAK comes in the middle of it. Return: true if the requester
 * may mishandle the response, which must then be withheld. That cannot stall the requester for
 * ever, because the READ or atomic data acknowledges the same PSNs.
 */
bool rf_guard_received(struct rf_guard *guard, const struct rf_retx_tracker *retx,
		       const struct rf_packet *response, bool fails_on_nak_in_read)
{
	if (!retx->requester.started)
		return false;
	if (!guard->started)
		start(guard, retx);

	if (response->kinds & RF_KINDS_NAK)
		return fails_on_nak_in_read && is_inside_read(guard, response->psn);
	if (response->kinds & RF_KIND(ACK) && rf_guard_mishandles_ack(guard, response->psn))
		return true;
	rf_guard_note_response(guard, retx, response);
	return false;
}
