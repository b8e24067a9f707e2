// SPDX-License-Identifier: GPL-2.0
/* The pairing of in-line QPs into connections, by their responses or by CM messages. */
#include <linux/hashtable.h>

#include "inline_qp.h"

/* After this time, a tap has seen the request of any response but a very late one. */
#define PAIRING_SETTLED_NS (100 * NSEC_PER_MSEC)
/* This bounds the work that one packet can cause. */
#define CANDIDATES_MAX 4096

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

	hash_del(&requester->unpaired_node);
	hash_del(&responder->unpaired_node);
	rf_inline_lock_pair(requester, responder);
	rf_ends_pair(&requester->end, &responder->end, response);
	requester->flow.qp.info.lqpn = rf_end_qpn(&requester->end);
	responder->flow.qp.info.lqpn = rf_end_qpn(&responder->end);
	/* A response leaves where its request entered, and counts as received only there. */
	if (RF_HAS_EGRESS_HOOK)
		*egress_tap = *egress_tap ?: requester->taps[RDMAFAULT_DIR_RX];
	rf_inline_unlock_pair(requester, responder);
}

/* Return: false if there were too many candidates to try them all. */
static bool try_candidates(const struct rf_frame *frame, struct rf_pairing *pairing,
			   const struct rf_inline_qp *responder,
			   void (*try)(struct rf_pairing *pairing, struct rf_end *candidate))
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_inline_qp *candidate;
	u32 count = 0;

	hlist_for_each_entry(candidate, rf_inline_unpaired(&pkt->dst, &pkt->src), unpaired_node) {
		if (++count > CANDIDATES_MAX)
			return false;
		if (candidate == responder ||
		    !has_addresses(candidate, frame, &pkt->dst, &pkt->src))
			continue;
		spin_lock(&candidate->flow.qp.wire_rules.lock);
		try(pairing, &candidate->end);
		spin_unlock(&candidate->flow.qp.wire_rules.lock);
	}
	return true;
}

void rf_inline_pair_by_response(const struct rf_frame *frame, struct rf_inline_qp *responder)
{
	const struct rf_packet *pkt = &frame->packet;
	u64 hooked_at = READ_ONCE(frame->tap->hooked_at);
	struct rf_pairing pairing = { .response = pkt };

	if (hlist_empty(rf_inline_unpaired(&pkt->dst, &pkt->src)))
		return;
	spin_lock(&rf_inline_lock);
	if (!hlist_unhashed(&responder->unpaired_node)) {
		pairing.settled = hooked_at && ktime_get_ns() - hooked_at > PAIRING_SETTLED_NS;
		if (!try_candidates(frame, &pairing, responder, rf_pairing_score))
			pairing.settled = false;
		if (rf_pairing_best(&pairing))
			pair(to_inline_qp(rf_pairing_best(&pairing)), responder, pkt);
		else if (pairing.best)
			try_candidates(frame, &pairing, responder, rf_pairing_note_ambiguous);
	}
	spin_unlock(&rf_inline_lock);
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

	hlist_for_each_entry(passive, rf_inline_unpaired(&pkt->src, &pkt->dst), unpaired_node) {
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
