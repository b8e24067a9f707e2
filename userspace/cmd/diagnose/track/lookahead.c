// SPDX-License-Identifier: GPL-2.0
#include "lookahead.h"

static int compare_endpoints(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct rf_end_key));
}

static int compare_addr_pairs(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct addr_pair, reverse));
}

static struct endpoint *endpoint_find(struct lookahead *lookahead, const struct rf_end_key *key)
{
	u32 hash = (key->qpn ^ key->local.words[3] ^ key->peer.words[3] >> 8) * GOLDEN_RATIO;
	struct endpoint **cached = &lookahead->cache[hash >> (32 - ENDPOINT_CACHE_BITS)], **found;

	if (*cached && !(*cached)->replaced && !compare_endpoints(*cached, key))
		return *cached;
	found = tfind(key, &lookahead->endpoints, compare_endpoints);
	*cached = found ? *found : NULL;
	return *cached;
}

static void endpoint_remove(struct lookahead *lookahead, struct endpoint *endpoint)
{
	if (endpoint && !endpoint->replaced) {
		tdelete(endpoint, &lookahead->endpoints, compare_endpoints);
		endpoint->replaced = true;
	}
}

/* The new endpoint replaces @previous, which may be NULL. */
static struct endpoint *endpoint_add(struct lookahead *lookahead, const struct rf_end_key *key,
				     struct endpoint *previous)
{
	const struct addr_pair out = { key->local, key->peer }, in = { key->peer, key->local };
	struct endpoint *endpoint;

	if (previous) {
		endpoint_remove(lookahead, previous);
		endpoint_remove(lookahead, endpoint_peer(previous));
	}
	if (lookahead->endpoint_count == ENDPOINTS_MAX)
		return NULL;
	endpoint = checked(calloc(1, sizeof(*endpoint)));
	rf_end_init(&endpoint->core, key, &endpoint->retx);
	endpoint->addrs = tree_get(&lookahead->addr_pairs, &out, sizeof(out), compare_addr_pairs);
	endpoint->addrs->reverse = tree_get(&lookahead->addr_pairs, &in, sizeof(in),
					    compare_addr_pairs);
	endpoint->position = endpoint->addrs->endpoint_count;
	*array_append(endpoint->addrs->endpoints, endpoint->addrs->endpoint_count) = endpoint;
	endpoint->reused = previous;
	endpoint->older = lookahead->newest;
	lookahead->newest = endpoint;
	lookahead->endpoint_count++;
	checked(tsearch(endpoint, &lookahead->endpoints, compare_endpoints));
	return endpoint;
}

/* This returns the endpoint that the CM message names, or NULL if the message is a repeat. */
static struct endpoint *endpoint_add_from_cm(struct lookahead *lookahead, const struct frame *frame,
					     const struct rf_cm_message *cm)
{
	struct endpoint *endpoint;
	struct rf_end_key key;

	rf_end_key_of_cm(&key, &frame->pkt, cm);
	endpoint = endpoint_find(lookahead, &key);
	if (endpoint && endpoint->core.has_cm && endpoint->core.cm.sender_id == cm->sender_id)
		return NULL;
	endpoint = endpoint_add(lookahead, &key, endpoint);
	if (endpoint) {
		rf_end_set_cm(&endpoint->core, cm);
		endpoint->addrs->reverse->has_traffic = true;
	}
	return endpoint;
}

static void handle_cm_reply(struct lookahead *lookahead, const struct frame *frame,
			    struct rf_cm_message *cm)
{
	const struct addr_pair key = { frame->pkt.src, frame->pkt.dst };
	struct addr_pair **addrs = tfind(&key, &lookahead->addr_pairs, compare_addr_pairs);
	struct endpoint *passive = NULL, *active, *each;
	struct index_walk walk;

	if (!addrs)
		return;
	walk = index_walk(*addrs, BY_CM_ID, cm->receiver_id, 0);
	while ((each = index_next(&walk)))
		passive = each;
	if (!passive || !rf_end_match_cm_reply(&passive->core, cm))
		return;
	active = endpoint_add_from_cm(lookahead, frame, cm);
	if (active)
		rf_ends_pair(&active->core, &passive->core, NULL);
}

static void handle_cm(struct lookahead *lookahead, const struct frame *frame)
{
	struct endpoint *endpoint = NULL;
	struct rf_cm_message cm;

	if (!rf_cm_parse(&cm, &frame->pkt, frame->cm))
		return;
	if (frame->pkt.kinds & RF_KIND(CM_REP))
		handle_cm_reply(lookahead, frame, &cm);
	if (frame->pkt.kinds & RF_KIND(CM_REQ))
		endpoint = endpoint_add_from_cm(lookahead, frame, &cm);
	if (endpoint)
		index_add(endpoint, BY_CM_ID, cm.sender_id);
}

/* The requests since the restart are still in the ring, and will go to the successor. */
static void split_at_restart(struct lookahead *lookahead, struct endpoint *old, u64 now)
{
	struct endpoint *successor = endpoint_add(lookahead, &old->core.key, old);
	u32 next = old->retx.requester.next;

	if (!successor)
		return;
	old->successor = successor;
	successor->retx.requester = (struct rf_requester){
		.next = next, .high = next, .acked = old->first.psn, .started = true,
	};
	successor->core.src_port = old->core.src_port;
	successor->first = old->first;
	successor->first.time = now;
	successor->last_time = now;
	successor->last_ip_id = old->last_ip_id;
	successor->psns = rf_psn_diff(next, old->first.psn);
	successor->repeats[false] = old->repeats[false];
	successor->icrcs = old->icrcs;
	pair_score_add_requester(successor);
}

static struct endpoint *get_sender(struct lookahead *lookahead, const struct frame *frame)
{
	struct endpoint *sender, *restarted;
	struct rf_end_key key;

	rf_end_key_of_sender(&key, &frame->pkt);
	sender = endpoint_find(lookahead, &key);
	if (!sender || reuse_is_new_connection(sender, frame))
		return endpoint_add(lookahead, &key, sender);
	restarted = frame->pkt.flags & RF_PKT_RESPONSE ? reuse_find_restarted(sender, &frame->pkt) :
							 NULL;
	if (!restarted)
		return sender;
	split_at_restart(lookahead, restarted, frame->time);
	return endpoint_add(lookahead, &key, sender);
}

static void add_request(struct endpoint *sender, const struct frame *frame)
{
	const struct rf_requester *window = &sender->retx.requester;
	const struct rf_packet *pkt = &frame->pkt;
	struct rf_episode episode;
	u32 high;

	/* The packets so far were damaged, so their PSNs may be wrong. */
	if (sender->icrcs.bad && !sender->icrcs.good && frame->icrc_checked && !frame->icrc_bad &&
	    !endpoint_responder(sender))
		rf_retx_restart(&sender->retx, 0);
	if (!window->started) {
		sender->first = (struct first_request){ frame->time, pkt->psn, frame->interface,
							frame->ip_id, frame->hop_limit };
		sender->started = false;
		sender->psns = 0;
	}
	high = window->started ? window->high : pkt->psn;
	if (rf_end_sent(&sender->core, pkt, frame->time, &episode)) {
		sender->last_retransmit = frame_to_ref(frame);
		sender->addrs->last_retransmit = frame->number;
	}
	sender->psns += rf_psn_diff(window->high, high);
	sender->reads |= pkt->flags & RF_PKT_AWAITS_DATA;
	pair_score_add_requester(sender);
}

/* An unpaired requester's window sees no responses, so @last tells which data is due. */
static bool skips_data(const struct endpoint *requester, const struct endpoint *responder, u32 last)
{
	u32 due = responder->responses > 1 ? rf_psn_add(last, 1) : requester->first.psn;

	return requester->reads && rf_psn_diff(responder->last_response.psn, due) > 0 &&
	       rf_retx_may_await_data(&requester->retx, due);
}

static void add_response(struct endpoint *sender, const struct frame *frame)
{
	const struct rf_packet *pkt = &frame->pkt;
	bool nak = pkt->kinds & RF_KINDS_NAK;
	u32 last = sender->last_response.psn;
	struct endpoint *peer;

	sender->response_interfaces |= 1ULL << frame->interface % 64;
	sender->last_response = *pkt;
	sender->responses++;
	if (!endpoint_peer(sender))
		pair_score_add_response(sender, frame);
	peer = endpoint_peer(sender);
	if (peer && (rf_retx_assume_data_received(&peer->retx, pkt) || nak))
		peer->asked_to_resend = frame->number;
	array_for_each(candidate, sender->candidates, sender->candidate_count)
		if (nak || skips_data(candidate->requester, sender, last))
			candidate->requester->asked_to_resend = frame->number;
}

/* This learns from the frame, and returns its sender. Beyond ENDPOINTS_MAX it returns NULL. */
struct endpoint *lookahead_add(struct lookahead *lookahead, const struct frame *frame)
{
	const struct rf_packet *pkt = &frame->pkt;
	struct rf_episode episode;
	struct endpoint *sender;

	if (frame->cm_len >= RF_CM_LEN)
		handle_cm(lookahead, frame);
	sender = get_sender(lookahead, frame);
	if (!sender)
		return NULL;

	sender->addrs->ids_vary |= sender->last_time && sender->last_ip_id != frame->ip_id;
	sender->last_ip_id = frame->ip_id;
	sender->last_segment = frame->segment;
	sender->last_time = frame->time;
	sender->addrs->has_traffic = true;
	if (pkt->flags & RF_PKT_RESPONSE)
		add_response(sender, frame);
	if (pkt->flags & RF_PKT_REQUEST && pkt->flags & RF_PKT_RELIABLE)
		add_request(sender, frame);
	else
		rf_end_sent(&sender->core, pkt, frame->time, &episode);
	rf_end_delivered(&sender->core, pkt, frame->time);
	icrc_add(lookahead, sender, frame);
	return sender;
}

/* This returns the frame's sender, or NULL, and learns nothing from the frame. */
struct endpoint *lookahead_find(struct lookahead *lookahead, const struct frame *frame)
{
	struct rf_end_key key;

	rf_end_key_of_sender(&key, &frame->pkt);
	return endpoint_find(lookahead, &key);
}

static void addr_pair_free(void *item)
{
	struct addr_pair *addrs = item;

	array_for_all(index, addrs->indexes)
		free(index->entries);
	free(addrs->endpoints);
	free(addrs);
}

void lookahead_free(struct lookahead *lookahead)
{
	while (lookahead->newest) {
		struct endpoint *endpoint = lookahead->newest;

		lookahead->newest = endpoint->older;
		endpoint_remove(lookahead, endpoint);
		free(endpoint->candidates);
		free(endpoint);
	}
	tdestroy(lookahead->addr_pairs, addr_pair_free);
}
