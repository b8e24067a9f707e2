// SPDX-License-Identifier: GPL-2.0
/*
 * This file pairs endpoints that neither CM messages nor UDP ports can pair. Several QPs between
 * two hosts often start at the same PSN, so one response fits many requesters' PSN windows.
 * Each response adds to the score of every requester that it fits. The decision is made as late
 * as possible, which is when the trackers reach the responder's first response.
 */
#include "lookahead.h"

#define CANDIDATES_MAX 256
#define FULL_SEARCH_MAX 2048
#define PARTIAL_SEARCH_LEN 128
/* A requester that retransmits from the PSN of a NAK is almost certainly the NAK's target. */
#define NAK_SCORE 1024
/* Each of this many first responses starts a search. After them, only each power of two does. */
#define EAGER_SEARCHES 8

#define for_each_candidate(candidate, responder) \
	array_for_each(candidate, (responder)->candidates, (responder)->candidate_count)

void pair_score_add_requester(struct endpoint *requester)
{
	if (requester->in_unpaired_list || endpoint_peer(requester))
		return;
	requester->in_unpaired_list = true;
	*array_append(requester->addrs->unpaired, requester->addrs->unpaired_count) = requester;
}

static u8 response_fit(struct endpoint *requester, const struct rf_packet *response)
{
	struct rf_pairing pairing = { .response = response };

	if (!endpoint_peer(requester))
		rf_pairing_score(&pairing, &requester->core);
	return pairing.score;
}

static void add_candidate(struct endpoint *responder, struct endpoint *requester)
{
	for_each_candidate(candidate, responder)
		if (candidate->requester == requester)
			return;
	*array_append(responder->candidates, responder->candidate_count) =
		(struct candidate){ requester };
}

static void clear_candidates(struct endpoint *responder)
{
	for_each_candidate(candidate, responder)
		candidate->requester->total_score -= candidate->score;
	responder->candidate_count = 0;
}

static void compact_unpaired(struct addr_pair *addrs)
{
	size_t i, kept = 0, cursor = addrs->cursor;

	for (i = 0; i < addrs->unpaired_count; i++) {
		if (i == cursor)
			addrs->cursor = kept;
		if (!endpoint_peer(addrs->unpaired[i]) && !addrs->unpaired[i]->replaced)
			addrs->unpaired[kept++] = addrs->unpaired[i];
	}
	addrs->unpaired_count = kept;
	addrs->searched = 0;
}

/* This adds candidates for the responder's last response. If one is certain, it is returned. */
static struct endpoint *search_requesters(struct endpoint *responder)
{
	struct rf_pairing all = { .response = &responder->last_response };
	struct addr_pair *addrs = responder->addrs->reverse;
	size_t i, from = 0, span;
	bool found = false;

	if (addrs->searched >= addrs->unpaired_count)
		compact_unpaired(addrs);
	span = addrs->unpaired_count;
	/* Responses come in about the order of their requests, so start near the last match. */
	if (span > FULL_SEARCH_MAX) {
		from = addrs->cursor - min(addrs->cursor, PARTIAL_SEARCH_LEN / 4);
		span = PARTIAL_SEARCH_LEN;
		addrs->cursor += span / 2;
	}
	for (i = from; i < from + span; i++) {
		struct endpoint *requester = addrs->unpaired[i % addrs->unpaired_count];

		if (requester->replaced || !response_fit(requester, all.response))
			continue;
		rf_pairing_score(&all, &requester->core);
		if (responder->candidate_count < CANDIDATES_MAX)
			add_candidate(responder, requester);
		if (!found)
			addrs->cursor = i % addrs->unpaired_count;
		found = true;
	}
	addrs->searched += span;
	return (struct endpoint *)rf_pairing_best(&all);
}

static void pair_endpoints(struct endpoint *requester, struct endpoint *responder)
{
	clear_candidates(requester);
	clear_candidates(responder);
	rf_ends_pair(&requester->core, &responder->core, NULL);
	/* The requester's PSN window saw no responses while it was unpaired, and must catch up. */
	rf_retx_assume_data_received(&requester->retx, &responder->last_response);
	rf_retx_received(&requester->retx, &responder->last_response, responder->last_time);
}

void pair_score_add_response(struct endpoint *responder, const struct frame *frame)
{
	struct frame_ref nak = responder->last_nak;
	u64 seen = ++responder->responses;
	struct endpoint *certain = NULL;

	responder->last_response = frame->pkt;
	if (seen <= EAGER_SEARCHES || !(seen & (seen - 1)))
		certain = search_requesters(responder);
	if (certain) {
		pair_endpoints(certain, responder);
		return;
	}
	for_each_candidate(candidate, responder) {
		struct endpoint *requester = candidate->requester;
		u64 score = response_fit(requester, &frame->pkt);

		if (nak.frame && requester->last_retransmit.frame > nak.frame &&
		    requester->last_retransmit.psn == nak.psn) {
			score += NAK_SCORE;
			responder->last_nak.frame = 0;
		}
		candidate->score += score;
		requester->total_score += score;
		if (score)
			requester->last_scored_by = responder;
	}
	if (frame->pkt.kinds & RF_KINDS_NAK)
		responder->last_nak = frame_to_ref(frame);
}

/*
 * The QP that is furthest ahead fits every responder, so a tie goes to the requester that fits
 * the other responders least. A further tie goes to the oldest, which is usually answered first.
 */
static struct endpoint *best_candidate(const struct endpoint *responder)
{
	const struct candidate *best = NULL;

	for_each_candidate(candidate, responder)
		if (!endpoint_peer(candidate->requester) &&
		    (!best || candidate->score > best->score ||
		     (candidate->score == best->score &&
		      candidate->requester->total_score < best->requester->total_score)))
			best = candidate;
	return best ? best->requester : NULL;
}

void pair_score_decide(struct endpoint *responder)
{
	struct endpoint *requester = best_candidate(responder);

	/* If other responders have taken all of its candidates, the search starts again. */
	if (!requester && responder->candidate_count) {
		clear_candidates(responder);
		requester = search_requesters(responder) ?: best_candidate(responder);
	}
	if (requester)
		pair_endpoints(requester, responder);
}
