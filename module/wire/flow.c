// SPDX-License-Identifier: GPL-2.0
/* The flows of rxe's QPs: finding a packet's, and counting it there. */
#include <linux/rhashtable.h>

#include "common/event.h"
#include "common/limit.h"
#include "passage.h"

static __always_inline int lqpn_differs(struct rhashtable_compare_arg *arg, const void *flow)
{
	return ((const struct rf_flow *)flow)->lqpn != *(const u32 *)arg->key;
}

static __always_inline int peer_differs(struct rhashtable_compare_arg *arg, const void *flow)
{
	const struct rf_flow_key *own = &((const struct rf_flow *)flow)->key, *key = arg->key;

	return own->rqpn != key->rqpn || !rf_addr_equal(&own->peer, &key->peer);
}

static const struct rhashtable_params by_lqpn_params = {
	.head_offset = offsetof(struct rf_flow, lqpn_node),
	.key_offset = offsetof(struct rf_flow, lqpn),
	.key_len = sizeof(u32),
	.hashfn = rf_hash_words,
	.obj_cmpfn = lqpn_differs,
	.automatic_shrinking = true,
};

static const struct rhashtable_params by_peer_params = {
	.head_offset = offsetof(struct rf_flow, peer_node),
	.key_offset = offsetof(struct rf_flow, key),
	.key_len = sizeof(struct rf_flow_key),
	.hashfn = rf_hash_words,
	.obj_cmpfn = peer_differs,
	.automatic_shrinking = true,
};

int rf_flow_tables_init(struct rf_tap *tap)
{
	int err = rhashtable_init(&tap->by_lqpn, &by_lqpn_params);

	if (err)
		return err;
	err = rhltable_init(&tap->by_peer, &by_peer_params);
	if (err)
		rhashtable_destroy(&tap->by_lqpn);
	return err;
}

void rf_flow_tables_destroy(struct rf_tap *tap)
{
	rhltable_destroy(&tap->by_peer);
	rhashtable_destroy(&tap->by_lqpn);
}

/* Lets the hooks find the flow, if its packets pass them and enough is known of it. */
void rf_flow_attach(struct rf_qp *qp)
{
	struct rf_flow *flow = to_flow(qp);
	struct rf_tap *tap = flow->tap;

	lockdep_assert_held(&rf_control_lock);
	if (!flow->history || qp->info.no_wire || !rf_qp_has_traffic(&qp->info))
		return;
	flow->lqpn = qp->info.lqpn;
	flow->key = (struct rf_flow_key){ qp->info.peer, qp->info.rqpn };
	flow->attached = !rhashtable_insert_fast(&tap->by_lqpn, &flow->lqpn_node, by_lqpn_params);
	if (!flow->attached ||
	    (qp->info.connected && rhltable_insert(&tap->by_peer, &flow->peer_node, by_peer_params)))
		rf_limit_hit(RF_LIMIT_QPS);
}

void rf_flow_detach(struct rf_qp *qp)
{
	struct rf_flow *flow = to_flow(qp);

	lockdep_assert_held(&rf_control_lock);
	if (!flow->attached)
		return;
	rhashtable_remove_fast(&flow->tap->by_lqpn, &flow->lqpn_node, by_lqpn_params);
	if (qp->info.connected)
		rhltable_remove(&flow->tap->by_peer, &flow->peer_node, by_peer_params);
	flow->attached = false;
}

/*
 * A QP whose peer has died shares its key with a new one if the far QP number
 * is reused. rxe derives the UDP source port from both numbers, which mostly
 * tells them apart; failing that, the newest is first in the list.
 */
struct rf_flow *rf_flow_find_sender(struct rf_tap *tap, const struct rf_packet *pkt)
{
	struct rf_flow_key key = { pkt->dst, pkt->dest_qpn };
	struct rhlist_head *list = rhltable_lookup(&tap->by_peer, &key, by_peer_params), *pos;
	struct rf_flow *flow, *newest = NULL;

	rhl_for_each_entry_rcu(flow, pos, list, peer_node) {
		if (!rf_addr_equal(&flow->qp.info.local, &pkt->src))
			continue;
		if (flow->src_port == pkt->src_port)
			return flow;
		newest = newest ?: flow;
	}
	return newest;
}

static __always_inline bool comes_from_peer(const struct rf_qp_info *qp,
					    const struct rf_packet *pkt)
{
	return rf_addr_equal(&qp->peer, &pkt->src) && rf_addr_equal(&qp->local, &pkt->dst);
}

struct rf_flow *rf_flow_find_receiver(struct rf_tap *tap, const struct rf_packet *pkt)
{
	struct rf_flow *flow = rhashtable_lookup(&tap->by_lqpn, &pkt->dest_qpn, by_lqpn_params);

	return flow && comes_from_peer(&flow->qp.info, pkt) ? flow : NULL;
}

static __always_inline struct rf_flow *lookup(struct rf_tap *tap, const struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	bool tx = frame->dir == RDMAFAULT_DIR_TX;
	bool datagram = pkt->flags & RF_PKT_DATAGRAM;
	const struct rf_qp_info *qp;
	struct rf_flow *flow;

	if (tx && !datagram)
		return rf_flow_find_sender(tap, pkt);
	/* A bridge or a promiscuous interface shows us other hosts' packets. */
	if (!tx && frame->skb->pkt_type == PACKET_OTHERHOST)
		return NULL;

	flow = rhashtable_lookup(&tap->by_lqpn, tx ? &pkt->src_qpn : &pkt->dest_qpn,
				 by_lqpn_params);
	if (!flow)
		return NULL;
	qp = &flow->qp.info;
	if (rf_qp_is_datagram(qp))
		return datagram || pkt->kinds & RF_KIND(CNP) ? flow : NULL;
	return !datagram && comes_from_peer(qp, pkt) ? flow : NULL;
}

static __always_inline void account(struct rf_passage *passage, enum rdmafault_dir dir)
{
	const struct rf_packet *pkt = &passage->frame->packet;
	u64 now = rf_retx_needs_time(pkt, dir) ? rf_passage_now(passage) : 0;
	struct rf_flow *flow = passage->flow;
	struct rf_episode episode;

	if (dir == RDMAFAULT_DIR_RX) {
		rf_flow_note_rtt(flow, rf_retx_received(&flow->history->retx, pkt, now));
	} else if (rf_retx_sent(&flow->history->retx, pkt, now, &episode)) {
		rf_event_episode(&flow->qp.info, &episode);
		rf_qp_schedule_query(&flow->qp.wire_rules);
	}
	if (pkt->kinds & RF_KINDS_NAK)
		rf_qp_schedule_query(&flow->qp.wire_rules);
}

/* A packet is counted as the QP sees it: on the way out before any fault, on the way in after. */
bool rf_flow_process(struct rf_frame *frame)
{
	bool outgoing = frame->dir == RDMAFAULT_DIR_TX;
	struct rf_passage passage = { .frame = frame };
	struct sk_buff *repeated_ack = NULL;
	struct rf_flow *flow;
	bool goes_on;

	/* rxe speaks RoCEv2 only. */
	if ((outgoing && frame->reinjected) || !(frame->packet.flags & RF_PKT_UDP))
		return true;
	flow = lookup(frame->tap, frame);
	if (!flow)
		return true;

	spin_lock(&flow->qp.wire_rules.lock);
	passage.flow = flow;
	passage.reverse = flow;
	if (outgoing) {
		account(&passage, RDMAFAULT_DIR_TX);
		if (unlikely(READ_ONCE(flow->guarded)))
			repeated_ack = rf_passage_guard_sent(&passage);
	}
	if (!frame->reinjected)
		rf_passage_decide(&passage);
	if (!outgoing && unlikely(READ_ONCE(flow->guarded)) && passage.fate == RF_PASSES)
		rf_passage_guard_received(&passage);
	if (!outgoing && passage.fate == RF_PASSES)
		account(&passage, RDMAFAULT_DIR_RX);
	goes_on = rf_passage_finish(&passage);
	spin_unlock(&flow->qp.wire_rules.lock);
	if (unlikely(repeated_ack))
		rf_tap_reinject(repeated_ack, RDMAFAULT_DIR_RX);
	return goes_on;
}
