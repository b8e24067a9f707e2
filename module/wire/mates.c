// SPDX-License-Identifier: GPL-2.0
/* Pairing the ends learned in line, by their responses or by what the CM says. */
#include <linux/hashtable.h>
#include <linux/jhash.h>

#include "inline.h"

/* Longer than a round trip, so the request that a response answers has been seen. */
#define PAIRING_SETTLED_NS (100 * NSEC_PER_MSEC)
/* So that no packet costs more than this many tries. */
#define CANDIDATES_MAX 4096
#define UNPAIRED_HASH_BITS 10

/* By their addresses, newest first. Under rf_ends_lock. */
static DEFINE_HASHTABLE(unpaired, UNPAIRED_HASH_BITS);

/* @b may be NULL. sparse cannot follow that, so it is told that nothing is held. */
void rf_mates_lock(struct rf_learned *a, struct rf_learned *b)
{
	if (b && b < a)
		swap(a, b);
	spin_lock(&a->flow.qp.wire_rules.lock);
	__release(a);
	if (b) {
		spin_lock_nested(&b->flow.qp.wire_rules.lock, SINGLE_DEPTH_NESTING);
		__release(b);
	}
}

void rf_mates_unlock(struct rf_learned *a, struct rf_learned *b)
{
	if (b) {
		__acquire(b);
		spin_unlock(&b->flow.qp.wire_rules.lock);
	}
	__acquire(a);
	spin_unlock(&a->flow.qp.wire_rules.lock);
}

static struct hlist_head *unpaired_between(const struct rf_addr *local, const struct rf_addr *peer)
{
	u32 hash = jhash2(peer->words, ARRAY_SIZE(peer->words), 0);

	hash = jhash2(local->words, ARRAY_SIZE(local->words), hash);
	return &unpaired[hash % HASH_SIZE(unpaired)];
}

void rf_mates_await(struct rf_learned *learned)
{
	const struct rf_end_key *key = &learned->end.key;

	if (hlist_unhashed(&learned->unpaired_node))
		hlist_add_head(&learned->unpaired_node, unpaired_between(&key->local, &key->peer));
}

static bool is_between(const struct rf_learned *learned, const struct rf_frame *frame,
		       const struct rf_addr *local, const struct rf_addr *peer)
{
	return net_eq(learned->net, dev_net(frame->skb->dev)) &&
	       rf_addr_equal(&learned->end.key.local, local) &&
	       rf_addr_equal(&learned->end.key.peer, peer);
}

static void pair(struct rf_learned *requester, struct rf_learned *responder,
		 const struct rf_packet *response)
{
	u32 *way_out = &responder->taps[RDMAFAULT_DIR_TX];

	hash_del(&requester->unpaired_node);
	hash_del(&responder->unpaired_node);
	rf_mates_lock(requester, responder);
	rf_ends_pair(&requester->end, &responder->end, response);
	requester->flow.qp.info.lqpn = rf_end_qpn(&requester->end);
	responder->flow.qp.info.lqpn = rf_end_qpn(&responder->end);
	/* A response leaves where its request entered: it must not count as received before. */
	*way_out = *way_out ?: requester->taps[RDMAFAULT_DIR_RX];
	rf_mates_unlock(requester, responder);
}

/* Return: false if there were too many to try them all. */
static bool try_candidates(const struct rf_frame *frame, struct rf_pairing *pairing,
			   const struct rf_learned *responder,
			   void (*try)(struct rf_pairing *pairing, struct rf_end *candidate))
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_learned *candidate;
	u32 count = 0;

	hlist_for_each_entry(candidate, unpaired_between(&pkt->dst, &pkt->src), unpaired_node) {
		if (++count > CANDIDATES_MAX)
			return false;
		if (candidate == responder || !is_between(candidate, frame, &pkt->dst, &pkt->src))
			continue;
		spin_lock(&candidate->flow.qp.wire_rules.lock);
		try(pairing, &candidate->end);
		spin_unlock(&candidate->flow.qp.wire_rules.lock);
	}
	return true;
}

void rf_mates_pair_by_response(const struct rf_frame *frame, struct rf_learned *responder)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_pairing pairing = { .response = pkt };

	if (hlist_empty(unpaired_between(&pkt->dst, &pkt->src)))
		return;
	spin_lock(&rf_ends_lock);
	if (!hlist_unhashed(&responder->unpaired_node)) {
		pairing.settled = try_candidates(frame, &pairing, responder, rf_pairing_offer) &&
				  ktime_get_ns() - frame->tap->opened_at > PAIRING_SETTLED_NS;
		if (rf_pairing_choice(&pairing))
			pair(rf_learned_of(rf_pairing_choice(&pairing)), responder, pkt);
		else if (pairing.best)
			try_candidates(frame, &pairing, responder, rf_pairing_doubt);
	}
	spin_unlock(&rf_ends_lock);
}

/* Return: the end that will send to the QP which the message names, if that is news. */
static struct rf_learned *announce(const struct rf_frame *frame, const struct rf_cm_message *cm)
{
	struct rf_learned *learned;
	struct rf_end_key key;
	int dir;

	rf_end_key_of_cm(&key, &frame->packet, cm);
	learned = rf_ends_find(frame, &key);
	if (learned && learned->end.announced && learned->end.cm.sender_id == cm->sender_id)
		return NULL;
	rf_ends_retire(learned);
	learned = rf_ends_make(frame, &key);
	if (!learned)
		return NULL;

	rf_mates_await(learned);
	spin_lock(&learned->flow.qp.wire_rules.lock);
	rf_end_announce(&learned->end, cm);
	if (cm->type == RDMAFAULT_QPT_RC)
		learned->flow.qp.attrs = (struct rf_qp_attrs){
			.known = IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_PATH_MTU,
			.timeout = cm->timeout,
			.retry_cnt = cm->retry_cnt,
			.rnr_retry = cm->rnr_retry,
			.path_mtu = cm->mtu,
		};
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_psn_start(&learned->history.streams[dir], cm->psn, true);
	if (frame->dir == RDMAFAULT_DIR_RX)
		learned->taps[RDMAFAULT_DIR_TX] = frame->tap->id;
	spin_unlock(&learned->flow.qp.wire_rules.lock);
	return learned;
}

static void learn_reply(const struct rf_frame *frame, struct rf_cm_message *cm)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_learned *passive, *active;
	u32 count = 0;

	hlist_for_each_entry(passive, unpaired_between(&pkt->src, &pkt->dst), unpaired_node) {
		if (++count > CANDIDATES_MAX)
			return;
		if (!is_between(passive, frame, &pkt->src, &pkt->dst) ||
		    !rf_end_is_answered_by(&passive->end, cm))
			continue;
		active = announce(frame, cm);
		if (active && !passive->retired)
			pair(active, passive, NULL);
		return;
	}
}

/* Its last packets may still be on their way, so it only ages faster. */
static void learn_disconnect(const struct rf_frame *frame, struct rf_cm_message *cm)
{
	struct rf_learned *learned;
	struct rf_end_key key;

	for (cm->type = RDMAFAULT_QPT_RC; cm->type <= RDMAFAULT_QPT_UC; cm->type++) {
		rf_end_key_of_cm(&key, &frame->packet, cm);
		learned = rf_ends_find(frame, &key);
		if (learned && (!learned->end.announced ||
				learned->end.cm.sender_id == cm->receiver_id))
			WRITE_ONCE(learned->disconnected, true);
	}
}

void rf_mates_learn_from_cm(const struct rf_frame *frame, struct rf_cm_message *cm)
{
	spin_lock(&rf_ends_lock);
	if (frame->packet.kinds & RF_KIND(CM_REQ))
		announce(frame, cm);
	else if (frame->packet.kinds & RF_KIND(CM_REP))
		learn_reply(frame, cm);
	else
		learn_disconnect(frame, cm);
	spin_unlock(&rf_ends_lock);
}
