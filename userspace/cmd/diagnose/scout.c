// SPDX-License-Identifier: GPL-2.0
#include <search.h>

#include "scout.h"

#define JUMP_MAX 65536
#define GOLDEN_RATIO 0x61c88647U

static int compare_ends(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct rf_end_key));
}

static int compare_routes(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct route, back));
}

static struct route *add_route(struct scout *scout, const struct rf_addr *src,
			       const struct rf_addr *dst)
{
	struct route *route = checked(calloc(1, sizeof(*route))), **found;

	route->src = *src;
	route->dst = *dst;
	found = checked(tsearch(route, &scout->routes, compare_routes));
	if (*found != route)
		free(route);
	return *found;
}

static struct end *find_end(struct scout *scout, const struct rf_end_key *key)
{
	u32 hash = (key->qpn ^ key->local.words[3] ^ key->peer.words[3] >> 8) * GOLDEN_RATIO;
	struct end **recent = &scout->recent[hash >> (32 - RECENT_BITS)], **found;

	if (*recent && !(*recent)->replaced && !compare_ends(*recent, key))
		return *recent;
	found = tfind(key, &scout->ends, compare_ends);
	*recent = found ? *found : NULL;
	return *recent;
}

static void retire(struct scout *scout, struct end *end)
{
	if (end && !end->replaced) {
		tdelete(end, &scout->ends, compare_ends);
		end->replaced = true;
	}
}

/* It takes the place of @previous, which may be NULL. */
static struct end *add_end(struct scout *scout, const struct rf_end_key *key, struct end *previous)
{
	struct end *end;

	if (previous) {
		retire(scout, previous);
		retire(scout, mate_of(previous));
	}
	if (scout->end_count == ENDS_MAX)
		return NULL;
	end = checked(calloc(1, sizeof(*end)));
	rf_end_init(&end->core, key, &end->retx);
	end->route = add_route(scout, &key->local, &key->peer);
	end->route->back = add_route(scout, &key->peer, &key->local);
	end->older = scout->newest;
	scout->newest = end;
	scout->end_count++;
	checked(tsearch(end, &scout->ends, compare_ends));
	return end;
}

/* Return: the end that the message names, unless the message is a repeat. */
static struct end *announce(struct scout *scout, const struct frame *frame,
			    const struct rf_cm_message *cm)
{
	struct rf_end_key key;
	struct end *end;

	rf_end_key_of_cm(&key, &frame->pkt, cm);
	end = find_end(scout, &key);
	if (end && end->core.announced && end->core.cm.sender_id == cm->sender_id)
		return NULL;
	end = add_end(scout, &key, end);
	if (end) {
		rf_end_announce(&end->core, cm);
		end->route->back->used = true;
	}
	return end;
}

static void see_reply(struct scout *scout, const struct frame *frame, struct rf_cm_message *cm)
{
	const struct route key = { frame->pkt.src, frame->pkt.dst };
	struct route **route = tfind(&key, &scout->routes, compare_routes);
	size_t i;

	for (i = route ? (*route)->waiting_count : 0; i--;) {
		struct end *passive = (*route)->waiting[i], *active;

		if (mate_of(passive) || passive->replaced ||
		    !rf_end_is_answered_by(&passive->core, cm))
			continue;
		active = announce(scout, frame, cm);
		if (active)
			rf_ends_pair(&active->core, &passive->core, NULL);
		return;
	}
}

static void see_cm(struct scout *scout, const struct frame *frame)
{
	struct rf_cm_message cm;
	struct end *end;

	if (frame->icrc_bad || !rf_cm_parse(&cm, &frame->pkt, frame->cm))
		return;
	if (frame->pkt.kinds & RF_KIND(CM_REP))
		see_reply(scout, frame, &cm);
	end = frame->pkt.kinds & RF_KIND(CM_REQ) ? announce(scout, frame, &cm) : NULL;
	if (end)
		ballot_list(end);
}

/* A program that is run again may get the same QP numbers and choose the same PSNs. */
static bool starts_over(const struct end *end, const struct frame *frame)
{
	const struct rf_requester *window = &end->retx.requester;

	return frame->pkt.flags & RF_PKT_REQUEST && window->started &&
	       frame->time - end->active_at > IDLE_NS && !rf_retx_awaits_response(&end->retx) &&
	       rf_psn_diff(frame->pkt.psn, window->high) < 0;
}

/* Only an end with a mate can tell that its connection is over, so that cannot wait. */
static void pair_before_a_break(struct end *end, const struct frame *frame)
{
	bool response = frame->pkt.flags & RF_PKT_RESPONSE;
	struct end *responder = response ? end : end->voter;

	if (!mate_of(end) && responder && responder->vote_count &&
	    (frame->time - end->active_at > IDLE_NS ||
	     abs(rf_psn_diff(frame->pkt.psn, responder->last_response.psn)) > JUMP_MAX))
		ballot_close(responder);
}

struct end *scout_see(struct scout *scout, const struct frame *frame)
{
	const struct rf_packet *pkt = &frame->pkt;
	struct rf_episode episode;
	struct rf_end_key key;
	struct end *end;

	if (frame->cm)
		see_cm(scout, frame);
	rf_end_key_of_sender(&key, pkt);
	end = find_end(scout, &key);
	if (end && pkt->flags & RF_PKT_RELIABLE)
		pair_before_a_break(end, frame);
	if (!end || rf_end_is_reused(&end->core, pkt) || starts_over(end, frame))
		end = add_end(scout, &key, end);
	if (!end)
		return NULL;

	end->ids_vary |= end->packets++ && (u16)end->last_print != frame->ip_id;
	end->echoes += end->last_print == fingerprint(frame) && is_echo_time(frame, end->active_at);
	end->last_print = fingerprint(frame);
	end->active_at = frame->time;
	if (pkt->flags & RF_PKT_RESPONSE) {
		end->vantages |= 1ULL << frame->vantage % 64;
		if (!mate_of(end))
			ballot_see_response(end, frame);
		if (mate_of(end))
			rf_retx_forgive(&mate_of(end)->retx, pkt);
	} else if (pkt->flags & RF_PKT_RELIABLE) {
		ballot_list(end);
	}
	end->route->used = true;
	if (rf_end_sent(&end->core, pkt, frame->time, &episode))
		end->went_back = moment_of(frame);
	rf_end_delivered(&end->core, pkt, frame->time);
	return end;
}

struct end *scout_find(struct scout *scout, const struct frame *frame)
{
	struct rf_end_key key;

	rf_end_key_of_sender(&key, &frame->pkt);
	return find_end(scout, &key);
}

static void free_route(void *route)
{
	free(((struct route *)route)->waiting);
	free(route);
}

void scout_free(struct scout *scout)
{
	while (scout->newest) {
		struct end *end = scout->newest;

		scout->newest = end->older;
		retire(scout, end);
		free(end->votes);
		free(end);
	}
	tdestroy(scout->routes, free_route);
}
