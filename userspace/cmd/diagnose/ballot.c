// SPDX-License-Identifier: GPL-2.0
/*
 * Pairing ends that the CM's messages and the UDP ports do not pair. Several QPs
 * between two hosts often start from the same PSN, so one response fits many
 * windows. Each response votes for those that it fits, and the count is taken
 * as late as can be: when the analysis comes to the first of them.
 */
#include "scout.h"

#define VOTES_MAX 256
#define SEARCH_ALL_MAX 2048
#define SEARCH_PART 128
/* A requester that goes back to where a NAK said is all but proven. */
#define NAK_SCORE 1024
/* Candidates are sought at each of the first responses, and then ever more seldom. */
#define EAGER_SEARCHES 8

void ballot_list(struct end *end)
{
	struct route *route = end->route;

	if (end->listed || mate_of(end))
		return;
	end->listed = true;
	route->waiting = grown(route->waiting, route->waiting_count, sizeof(struct end *));
	route->waiting[route->waiting_count++] = end;
}

static struct rf_pairing try_pair(struct end *requester, const struct rf_packet *response)
{
	struct rf_pairing pairing = { .response = response };

	if (!mate_of(requester))
		rf_pairing_offer(&pairing, &requester->core);
	return pairing;
}

static void nominate(struct end *responder, struct end *requester)
{
	size_t i;

	for (i = 0; i < responder->vote_count; i++)
		if (responder->votes[i].requester == requester)
			return;
	responder->votes = grown(responder->votes, responder->vote_count, sizeof(struct vote));
	responder->votes[responder->vote_count++] = (struct vote){ requester };
}

static void discard_votes(struct end *responder)
{
	while (responder->vote_count) {
		const struct vote *vote = &responder->votes[--responder->vote_count];

		vote->requester->support -= vote->score;
	}
}

static void drop_the_paired(struct route *route)
{
	size_t i, kept = 0, cursor = route->cursor;

	for (i = 0; i < route->waiting_count; i++) {
		if (i == cursor)
			route->cursor = kept;
		if (!mate_of(route->waiting[i]) && !route->waiting[i]->replaced)
			route->waiting[kept++] = route->waiting[i];
	}
	route->waiting_count = kept;
	route->searched = 0;
}

/*
 * A long list is searched a part at a time, from the last find on: answers come
 * in about the order of their requests. Return: a requester that is beyond doubt.
 */
static struct end *search(struct end *responder)
{
	struct rf_pairing all = { .response = &responder->last_response };
	struct route *route = responder->route->back;
	size_t i, from = 0, span;
	bool found = false;

	if (route->searched >= route->waiting_count)
		drop_the_paired(route);
	span = route->waiting_count;
	if (span > SEARCH_ALL_MAX) {
		from = route->cursor - min(route->cursor, SEARCH_PART / 4);
		span = SEARCH_PART;
		route->cursor += span / 2;
	}
	for (i = from; i < from + span; i++) {
		struct end *requester = route->waiting[i % route->waiting_count];

		if (requester->replaced || !try_pair(requester, all.response).fit)
			continue;
		rf_pairing_offer(&all, &requester->core);
		if (responder->vote_count < VOTES_MAX)
			nominate(responder, requester);
		if (!found)
			route->cursor = i % route->waiting_count;
		found = true;
	}
	route->searched += span;
	return (struct end *)rf_pairing_choice(&all);
}

static void pair(struct end *requester, struct end *responder)
{
	discard_votes(requester);
	discard_votes(responder);
	rf_ends_pair(&requester->core, &responder->core, NULL);
	/* Its window has stood still meanwhile. */
	rf_retx_forgive(&requester->retx, &responder->last_response);
	rf_retx_received(&requester->retx, &responder->last_response, responder->active_at);
}

void ballot_see_response(struct end *responder, const struct frame *frame)
{
	u64 seen = ++responder->responses;
	struct moment nak = responder->nak;
	struct vote *vote;

	responder->last_response = frame->pkt;
	if (seen <= EAGER_SEARCHES || !(seen & (seen - 1))) {
		struct end *certain = search(responder);

		if (certain) {
			pair(certain, responder);
			return;
		}
	}
	for (vote = responder->votes; vote < responder->votes + responder->vote_count; vote++) {
		struct end *requester = vote->requester;
		u64 score = try_pair(requester, &frame->pkt).fit;

		if (nak.frame && requester->went_back.frame > nak.frame &&
		    requester->went_back.psn == nak.psn) {
			score += NAK_SCORE;
			responder->nak.frame = 0;
		}
		vote->score += score;
		requester->support += score;
		if (score)
			requester->voter = responder;
	}
	if (frame->pkt.kinds & RF_KINDS_NAK)
		responder->nak = moment_of(frame);
}

/*
 * The QP that is furthest ahead fits every responder, so among equals the one
 * that the others want least is chosen; and then the first, as first asked is
 * first answered.
 */
static struct end *count_votes(const struct end *responder)
{
	const struct vote *vote, *best = NULL;

	for (vote = responder->votes; vote < responder->votes + responder->vote_count; vote++)
		if (!mate_of(vote->requester) &&
		    (!best || vote->score > best->score ||
		     (vote->score == best->score &&
		      vote->requester->support < best->requester->support)))
			best = vote;
	return best ? best->requester : NULL;
}

void ballot_close(struct end *responder)
{
	struct end *winner = count_votes(responder);

	/* Others have taken all its candidates. */
	if (!winner && responder->vote_count) {
		discard_votes(responder);
		winner = search(responder) ?: count_votes(responder);
	}
	if (winner)
		pair(winner, responder);
}
