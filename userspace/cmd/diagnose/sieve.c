// SPDX-License-Identifier: GPL-2.0
/* A capture can hold one packet several times, and a copy must not pass for a resend. */
#include "track.h"

/*
 * Requests are taken where they are first seen, which is nearest to the requester,
 * and responses from the same interface if they pass it. When that interface
 * falls behind another, the traffic has moved.
 */
static bool is_seen_elsewhere(struct track *track, struct sieve *sieve, const struct end *sender,
			      const struct frame *frame, bool ahead)
{
	const struct sieve *requests = track->sieves;
	u32 home = requests->vantage ^ 1;

	if (frame->cooked && sieve != requests && requests->started &&
	    sender->vantages & 1ULL << home % 64)
		return frame->vantage != home;
	if (ahead) {
		sieve->vantage = frame->vantage;
		sieve->furthest = frame->pkt.psn;
	}
	return frame->vantage != sieve->vantage;
}

/* A sender that numbers its IPv4 packets gives a resend a new number. */
static bool has_known_id(struct sieve *sieve, const struct end *sender, const struct frame *frame)
{
	u32 *recent = sieve->recent[frame->pkt.psn % RECENT_PSNS];
	u32 id = frame->pkt.psn << 16 | frame->ip_id;

	if (!sender->ids_vary || !frame->ip_id)
		return false;
	if (recent[0] == id || recent[1] == id)
		return true;
	recent[1] = recent[0];
	recent[0] = id;
	return false;
}

/* Resends and their answers can come in equal pairs too, but not most of the time. */
static bool is_echo(const struct track *track, const struct sieve *sieve, const struct end *sender,
		    const struct frame *frame)
{
	const struct end *end = track->end ?: sender;

	return sieve->last_time && sieve->last == fingerprint(frame) &&
	       is_echo_time(frame, sieve->last_time) && 3 * end->echoes >= end->packets;
}

bool sieve_passes(struct track *track, const struct end *sender, const struct frame *frame)
{
	bool response = frame->pkt.flags & RF_PKT_RESPONSE;
	struct sieve *sieve = &track->sieves[response];
	bool ahead = !sieve->started || rf_psn_diff(frame->pkt.psn, sieve->furthest) > 0;

	/* CNPs are all alike. */
	if (frame->pkt.kinds & RF_KIND(CNP)) {
		if (!track->connection.cnps.count)
			track->cnp_vantage = frame->vantage;
		return frame->vantage == track->cnp_vantage;
	}
	if (is_seen_elsewhere(track, sieve, sender, frame, ahead) ||
	    has_known_id(sieve, sender, frame) || is_echo(track, sieve, sender, frame))
		return false;
	sieve->started = true;
	sieve->last = fingerprint(frame);
	sieve->last_time = frame->time;
	track->sieves[!response].last_time = 0;
	return true;
}
