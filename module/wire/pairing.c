// SPDX-License-Identifier: GPL-2.0
/* The pairing of in-line QPs into connections, by their responses or by CM messages. */
#include <linux/jhash.h>

#include "inline_qp.h"

/* After this time, a tap has seen the request of any response but a very late one. */
#define PAIRING_SETTLED_NS (100 * NSEC_PER_MSEC)
/* This bounds the work that one packet can cause. */
#define CANDIDATES_MAX 4096
#define BUCKETS 1024

/* A bucket has the unpaired QPs for some pairs of addresses. Writers hold rf_inline_lock. */
struct bucket {
	struct hlist_head qps;		/* The newest is first. Readers may use RCU. */
	atomic64_t changes;		/* See struct rf_pair_miss. */
	u32 count;
};

/* This is the search for the QP that a response is for. */
struct search {
	const struct rf_frame *frame;
	struct rf_inline_qp *responder;
	struct bucket *bucket;
	struct rf_pairing pairing;
	struct rf_pair_miss miss;
};

static struct bucket unpaired[BUCKETS];

static struct bucket *bucket_of(const struct rf_addr *local, const struct rf_addr *peer)
{
	u32 hash = jhash2(peer->words, ARRAY_SIZE(peer->words), 0);

	return &unpaired[jhash2(local->words, ARRAY_SIZE(local->words), hash) % BUCKETS];
}

/* A QP is added at most once, so a reader that stands on a removed one stays in its bucket. */
void rf_inline_add_unpaired(struct rf_inline_qp *iqp)
{
	struct bucket *bucket = bucket_of(&iqp->end.key.local, &iqp->end.key.peer);

	lockdep_assert_held(&rf_inline_lock);
	if (iqp->end.key.type == RDMAFAULT_QPT_RC)
		iqp->end.changes = &bucket->changes;
	WRITE_ONCE(bucket->count, bucket->count + 1);
	hlist_add_head_rcu(&iqp->unpaired_node, &bucket->qps);
}

static bool is_unpaired(const struct rf_inline_qp *iqp)
{
	return !hlist_unhashed_lockless(&iqp->unpaired_node);
}

/* This does nothing if the QP is not in the table. */
void rf_inline_remove_unpaired(struct rf_inline_qp *iqp)
{
	struct bucket *bucket = bucket_of(&iqp->end.key.local, &iqp->end.key.peer);

	lockdep_assert_held(&rf_inline_lock);
	if (!is_unpaired(iqp))
		return;
	hlist_del_init_rcu(&iqp->unpaired_node);
	WRITE_ONCE(bucket->count, bucket->count - 1);
	/* Searches now reach a QP that they did not before. */
	if (bucket->count >= CANDIDATES_MAX)
		atomic64_fetch_inc_release(&bucket->changes);
}

static bool has_addresses(const struct rf_inline_qp *iqp, const struct rf_frame *frame,
			  const struct rf_addr *local, const struct rf_addr *peer)
{
	return net_eq(iqp->net, dev_net(frame->skb->dev)) &&
	       rf_addr_equal(&iqp->end.key.local, local) &&
	       rf_addr_equal(&iqp->end.key.peer, peer);
}

static void pair(struct rf_inline_qp *requester, struct rf_inline_qp *responder,
		 const struct rf_packet *response)
{
	u32 *egress_tap = &responder->taps[RDMAFAULT_DIR_TX];

	rf_inline_remove_unpaired(requester);
	rf_inline_remove_unpaired(responder);
	rf_inline_lock_pair(requester, responder);
	rf_ends_pair(&requester->end, &responder->end, response);
	requester->flow.qp.info.lqpn = rf_end_qpn(&requester->end);
	responder->flow.qp.info.lqpn = rf_end_qpn(&responder->end);
	/* A response leaves where its request entered, and counts as received only there. */
	if (RF_HAS_EGRESS_HOOK)
		*egress_tap = *egress_tap ?: requester->taps[RDMAFAULT_DIR_RX];
	rf_inline_unlock_pair(requester, responder);
}

/* Calls @visit for each candidate, until that returns false. */
static void visit_candidates(struct search *search,
			     bool (*visit)(struct search *search, struct rf_inline_qp *candidate))
{
	const struct rf_packet *pkt = &search->frame->packet;
	struct rf_inline_qp *candidate;
	u32 count = 0;

	hlist_for_each_entry_rcu(candidate, &search->bucket->qps, unpaired_node) {
		if (++count > CANDIDATES_MAX) {
			search->pairing.settled = false;
			return;
		}
		if (candidate != search->responder &&
		    has_addresses(candidate, search->frame, &pkt->dst, &pkt->src) &&
		    !visit(search, candidate))
			return;
	}
}

static bool score(struct search *search, struct rf_inline_qp *candidate)
{
	spin_lock(&candidate->flow.qp.wire_rules.lock);
	rf_pairing_score(&search->pairing, &candidate->end);
	spin_unlock(&candidate->flow.qp.wire_rules.lock);
	return true;
}

/*
 * All responders read the same few rivals, so this takes no lock. Its result never pairs anything,
 * and a candidate that changes meanwhile can at worst leave the pairing to the next response.
 */
static bool score_until_tied(struct search *search, struct rf_inline_qp *candidate)
{
	rf_pairing_score(&search->pairing, &candidate->end);
	return !search->pairing.tied || search->pairing.score != search->miss.score;
}

static bool note_miss(struct search *search, struct rf_inline_qp *candidate)
{
	spin_lock(&candidate->flow.qp.wire_rules.lock);
	if (!candidate->end.remote) {
		rf_pairing_note_ambiguous(&search->pairing, &candidate->end);
		rf_pair_miss_watch(&search->miss, search->pairing.response, &candidate->end);
	}
	spin_unlock(&candidate->flow.qp.wire_rules.lock);
	return true;
}

static void begin_scoring(struct search *search)
{
	u64 hooked_at = READ_ONCE(search->frame->tap->hooked_at);

	search->pairing = (struct rf_pairing){
		.response = &search->frame->packet,
		.settled = READ_ONCE(search->bucket->count) <= CANDIDATES_MAX && hooked_at &&
			   ktime_get_ns() - hooked_at > PAIRING_SETTLED_NS,
	};
}

/* Return: whether a response that the responder's last miss covers cannot be paired either. */
static bool miss_repeats(struct search *search)
{
	const struct rf_packet *pkt = &search->frame->packet;
	struct rf_end_key key = { pkt->dst, pkt->src, .type = RDMAFAULT_QPT_RC };
	struct rf_inline_qp *rival;
	u32 i;

	begin_scoring(search);
	for (i = 0; i < ARRAY_SIZE(search->miss.rivals); i++) {
		key.qpn = search->miss.rivals[i];
		rival = key.qpn == RF_NO_RIVAL ? NULL : rf_inline_qp_find(search->frame, &key);
		if (rival && is_unpaired(rival))
			score_until_tied(search, rival);
	}
	if (rf_pair_miss_repeats(&search->miss, &search->pairing))
		return true;

	/* The rivals have fallen behind or have been paired. Others may take their place. */
	begin_scoring(search);
	visit_candidates(search, score_until_tied);
	return rf_pair_miss_repeats(&search->miss, &search->pairing);
}

/* Return: the QP that the response is certainly for. If it is NULL, the miss has been updated. */
static struct rf_inline_qp *find_requester(struct search *search)
{
	/* A candidate that changes after this voids the miss. This pairs with rf_end_sent(). */
	u64 changes = atomic64_read_acquire(&search->bucket->changes);
	struct rf_end *best;

	if (rf_pair_miss_covers(&search->miss, &search->frame->packet, changes) &&
	    miss_repeats(search))
		return NULL;
	begin_scoring(search);
	visit_candidates(search, score);
	best = rf_pairing_best(&search->pairing);
	if (!best) {
		rf_pair_miss_init(&search->miss, &search->pairing, changes);
		visit_candidates(search, note_miss);
	}
	return to_inline_qp(best);
}

/* rf_inline_lock is taken only to make a pair. */
void rf_inline_pair_by_response(const struct rf_frame *frame, struct rf_inline_qp *responder)
{
	const struct rf_packet *pkt = &frame->packet;
	struct search search = { frame, responder, bucket_of(&pkt->dst, &pkt->src) };
	struct rf_inline_qp *requester;

	if (hlist_empty(&search.bucket->qps) || !is_unpaired(responder))
		return;
	spin_lock(&responder->flow.qp.wire_rules.lock);
	search.miss = responder->miss;
	spin_unlock(&responder->flow.qp.wire_rules.lock);

	requester = find_requester(&search);
	if (requester) {
		spin_lock(&rf_inline_lock);
		if (is_unpaired(requester) && is_unpaired(responder))
			pair(requester, responder, pkt);
		spin_unlock(&rf_inline_lock);
	} else {
		spin_lock(&responder->flow.qp.wire_rules.lock);
		responder->miss = search.miss;
		spin_unlock(&responder->flow.qp.wire_rules.lock);
	}
}

/* Return: the QP that will send to the QP that @cm names, or NULL if @cm is a repeat. */
static struct rf_inline_qp *create_from_cm(const struct rf_frame *frame,
					   const struct rf_cm_message *cm)
{
	struct rf_inline_qp *iqp;
	struct rf_end_key key;
	int dir;

	rf_end_key_of_cm(&key, &frame->packet, cm);
	iqp = rf_inline_qp_find(frame, &key);
	if (iqp && iqp->end.has_cm && iqp->end.cm.sender_id == cm->sender_id)
		return NULL;
	rf_inline_qp_retire(iqp);
	iqp = rf_inline_qp_create(frame, &key);
	if (!iqp)
		return NULL;

	if (!is_unpaired(iqp))
		rf_inline_add_unpaired(iqp);
	spin_lock(&iqp->flow.qp.wire_rules.lock);
	rf_end_set_cm(&iqp->end, cm);
	if (cm->type == RDMAFAULT_QPT_RC)
		iqp->flow.qp.attrs = (struct rf_qp_attrs){
			.known = IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_PATH_MTU,
			.timeout = cm->timeout,
			.retry_cnt = cm->retry_cnt,
			.rnr_retry = cm->rnr_retry,
			.path_mtu = cm->mtu,
		};
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_psn_start(&iqp->history.psns[dir], cm->psn, true);
	if (RF_HAS_EGRESS_HOOK && frame->dir == RDMAFAULT_DIR_RX)
		iqp->taps[RDMAFAULT_DIR_TX] = frame->tap->id;
	spin_unlock(&iqp->flow.qp.wire_rules.lock);
	return iqp;
}

static void handle_rep(const struct rf_frame *frame, struct rf_cm_message *cm)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_inline_qp *passive, *active;
	u32 count = 0;

	hlist_for_each_entry(passive, &bucket_of(&pkt->src, &pkt->dst)->qps, unpaired_node) {
		if (++count > CANDIDATES_MAX)
			return;
		if (!has_addresses(passive, frame, &pkt->src, &pkt->dst) ||
		    !rf_end_match_cm_reply(&passive->end, cm))
			continue;
		active = create_from_cm(frame, cm);
		if (active && !passive->retired)
			pair(active, passive, NULL);
		return;
	}
}

/* The last packets may still be on their way, so the QP only gets a shorter idle limit. */
static void handle_dreq(const struct rf_frame *frame, struct rf_cm_message *cm)
{
	struct rf_inline_qp *iqp;
	struct rf_end_key key;

	for (cm->type = RDMAFAULT_QPT_RC; cm->type <= RDMAFAULT_QPT_UC; cm->type++) {
		rf_end_key_of_cm(&key, &frame->packet, cm);
		iqp = rf_inline_qp_find(frame, &key);
		if (iqp && (!iqp->end.has_cm ||
			    iqp->end.cm.sender_id == cm->receiver_id))
			WRITE_ONCE(iqp->disconnected, true);
	}
}

void rf_inline_pair_by_cm(const struct rf_frame *frame, struct rf_cm_message *cm)
{
	spin_lock(&rf_inline_lock);
	if (frame->packet.kinds & RF_KIND(CM_REQ))
		create_from_cm(frame, cm);
	else if (frame->packet.kinds & RF_KIND(CM_REP))
		handle_rep(frame, cm);
	else
		handle_dreq(frame, cm);
	spin_unlock(&rf_inline_lock);
}
