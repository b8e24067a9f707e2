// SPDX-License-Identifier: GPL-2.0
#include "psn.h"

/* @synced says that no request before @psn is still in flight or unanswered. */
void rf_psn_start(struct rf_psn_state *state, u32 psn, bool synced)
{
	*state = (struct rf_psn_state){
		.requests = { .next = psn, .started = true },
		.first = psn,
		.message = psn,
		.expected = psn,
		.executed = psn,
		.started = true,
		.synced = synced,
	};
}

static void end_pass(struct rf_rounds *rounds, u32 restart)
{
	u32 i, at = 0;

	/* Passes that ended before the new one starts no longer matter. */
	while (rounds->marks && rf_psn_diff(rounds->ends[rounds->marks - 1], restart) <= 0)
		rounds->marks--;
	while (at < rounds->marks && rf_psn_diff(rounds->ends[at], rounds->next) > 0)
		at++;

	if (rounds->marks == RF_ROUND_MARKS) {
		/* With no room, merge it with the next longer pass: no round is then too low. */
		if (at == RF_ROUND_MARKS || (at && rounds->ends[at] != rounds->next))
			at--;
		rounds->ends[at] = rf_psn_later(rounds->next, rounds->ends[at]);
	} else if (at == rounds->marks || rounds->ends[at] != rounds->next) {
		for (i = rounds->marks++; i > at; i--) {
			rounds->ends[i] = rounds->ends[i - 1];
			rounds->passes[i] = rounds->passes[i - 1];
		}
		rounds->ends[at] = rounds->next;
		rounds->passes[at] = 0;
	}
	if (rounds->passes[at] < U16_MAX)
		rounds->passes[at]++;
}

static u32 round_of(const struct rf_rounds *rounds, u32 psn)
{
	u32 i, round = 1;

	for (i = 0; i < rounds->marks && rf_psn_diff(rounds->ends[i], psn) > 0; i++)
		round += rounds->passes[i];
	return round;
}

static u32 rounds_track(struct rf_rounds *rounds, u32 psn, u32 end)
{
	if (rounds->started && rf_psn_diff(psn, rounds->next) < 0)
		end_pass(rounds, psn);
	while (rounds->marks && rf_rounds_has_old_mark(rounds, psn))
		rounds->marks--;
	rounds->started = true;
	rounds->next = end;
	return round_of(rounds, psn);
}

static u32 track_response(struct rf_psn_state *state, const struct rf_packet *pkt)
{
	bool nak = pkt->kinds & RF_KINDS_NAK;
	u32 end = rf_psn_add(pkt->psn, !nak);

	state->executed = state->synced ? rf_psn_later(end, state->executed) : end;
	state->expected = nak ? state->executed :
				 rf_psn_later(state->executed, state->expected);
	state->synced = true;
	state->reading = !(pkt->flags & RF_PKT_LAST);
	if (pkt->flags & RF_PKT_AETH)
		state->msn = pkt->msn;

	/* A NAK names a request: it is in that request's round. */
	if (nak)
		return round_of(&state->requests, pkt->psn);
	return rounds_track(&state->responses, pkt->psn, end);
}

/* Call this for every packet, before any fault. Return: which transmission of its PSN it is. */
u32 rf_psn_track(struct rf_psn_state *state, const struct rf_packet *pkt, u32 mtu)
{
	if (!state->started && !(pkt->kinds & RF_KIND(CNP)))
		rf_psn_start(state, pkt->psn, false);
	if (!(pkt->flags & RF_PKT_RELIABLE))
		return 1;
	if (pkt->flags & RF_PKT_RESPONSE)
		return track_response(state, pkt);

	if (pkt->flags & RF_PKT_FIRST)
		state->message = pkt->psn;
	return rounds_track(&state->requests, pkt->psn, rf_packet_end(pkt, mtu));
}

/*
 * Return: false if the responder would see a gap before @request, or has answered it already.
 * That includes a request for the rest of a READ, which rxe completes falsely if it gets a NAK.
 */
bool rf_psn_in_sequence(const struct rf_psn_state *state, const struct rf_packet *request)
{
	return rf_psn_unanswered(state, request) &&
	       rf_psn_diff(request->psn, state->expected) <= 0 &&
	       !(state->reading && request->psn == state->executed);
}
