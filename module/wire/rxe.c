// SPDX-License-Identifier: GPL-2.0
/* The path of a packet that a local rxe QP sends or receives, and the tables that find its flow. */
#include <linux/rhashtable.h>

#include "common/event.h"
#include "common/limit.h"
#include "inject.h"
#include "nic.h"
#include "pfc.h"
#include "predict.h"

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

int rf_rxe_tables_init(struct rf_tap *tap)
{
	int err = rhashtable_init(&tap->by_lqpn, &by_lqpn_params);

	if (err)
		return err;
	err = rhltable_init(&tap->by_peer, &by_peer_params);
	if (err)
		rhashtable_destroy(&tap->by_lqpn);
	return err;
}

void rf_rxe_tables_destroy(struct rf_tap *tap)
{
	rhltable_destroy(&tap->by_peer);
	rhashtable_destroy(&tap->by_lqpn);
}

/* Lets the hooks find the flow, if its packets pass them and its peer is known. */
void rf_rxe_attach(struct rf_qp *qp)
{
	struct rf_flow *flow = to_flow(qp);
	struct rf_tap *tap = flow->tap;

	lockdep_assert_held(&rf_control_lock);
	if (!tap || qp->info.no_wire || !rf_qp_has_traffic(&qp->info))
		return;
	flow->lqpn = qp->info.lqpn;
	flow->key = (struct rf_flow_key){ qp->info.peer, qp->info.rqpn };
	flow->attached = !rhashtable_insert_fast(&tap->by_lqpn, &flow->lqpn_node, by_lqpn_params);
	if (!flow->attached ||
	    (qp->info.connected &&
	     rhltable_insert(&tap->by_peer, &flow->peer_node, by_peer_params)))
		rf_limit_hit(RF_LIMIT_QPS);
}

void rf_rxe_detach(struct rf_qp *qp)
{
	struct rf_flow *flow = to_flow(qp);

	lockdep_assert_held(&rf_control_lock);
	if (!flow->attached)
		return;
	rhashtable_remove_fast(&flow->tap->by_lqpn, &flow->lqpn_node, by_lqpn_params);
	if (qp->info.connected)
		rhltable_remove(&flow->tap->by_peer, &flow->peer_node, by_peer_params);
	WRITE_ONCE(flow->attached, false);
	rf_flow_end_predictions(flow);
}

/*
 * If a remote QP number is reused, the new QP has the same key as the QP whose peer died. rxe
 * derives the UDP source port from both QP numbers, which usually tells the two apart. Otherwise
 * the newest QP is taken, which is first in the list.
 */
static struct rf_flow *find_sender(struct rf_tap *tap, const struct rf_packet *pkt)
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

static __always_inline bool is_from_peer(const struct rf_qp_info *qp,
					 const struct rf_packet *pkt)
{
	return rf_addr_equal(&qp->peer, &pkt->src) && rf_addr_equal(&qp->local, &pkt->dst);
}

static struct rf_flow *find_receiver(struct rf_tap *tap, const struct rf_packet *pkt)
{
	struct rf_flow *flow = rhashtable_lookup(&tap->by_lqpn, &pkt->dest_qpn, by_lqpn_params);

	return flow && is_from_peer(&flow->qp.info, pkt) ? flow : NULL;
}

/* Return: the QP on a link with a NIC that sent the request, or that the response is for. */
struct rf_flow *rf_rxe_find_requester(const struct rf_packet *pkt)
{
	struct rf_flow *flow = NULL;
	struct rf_tap *tap;

	list_for_each_entry_rcu(tap, &rf_taps, node)
		if (!flow && rf_tap_nic(tap))
			flow = pkt->flags & RF_PKT_REQUEST ? find_sender(tap, pkt) :
							     find_receiver(tap, pkt);
	return flow;
}

static __always_inline struct rf_flow *lookup(struct rf_tap *tap, const struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	bool tx = frame->dir == RDMAFAULT_DIR_TX;
	bool datagram = pkt->flags & RF_PKT_DATAGRAM;
	const struct rf_qp_info *qp;
	struct rf_flow *flow;

	if (tx && !datagram)
		return find_sender(tap, pkt);
	/* A bridge or a promiscuous interface also shows the packets of other hosts. */
	if (!tx && frame->skb->pkt_type == PACKET_OTHERHOST)
		return NULL;

	flow = rhashtable_lookup(&tap->by_lqpn, tx ? &pkt->src_qpn : &pkt->dest_qpn,
				 by_lqpn_params);
	if (!flow)
		return NULL;
	qp = &flow->qp.info;
	if (rf_qp_is_datagram(qp))
		return datagram || pkt->kinds & RF_KIND(CNP) ? flow : NULL;
	return !datagram && is_from_peer(qp, pkt) ? flow : NULL;
}

static __always_inline void account(struct rf_pkt_ctx *ctx, enum rdmafault_dir dir)
{
	const struct rf_packet *pkt = &ctx->frame->packet;
	/* Only a requester is timed, so other packets do not need the clock. */
	bool timed = pkt->flags & (dir == RDMAFAULT_DIR_TX ? RF_PKT_REQUEST : RF_PKT_RESPONSE);
	u64 now = timed ? rf_pkt_now(ctx) : 0;
	struct rf_flow *flow = ctx->flow;
	struct rf_episode episode;

	if (dir == RDMAFAULT_DIR_RX) {
		rf_flow_note_rtt(flow, rf_retx_received(&flow->history->retx, pkt, now));
	} else if (rf_retx_sent(&flow->history->retx, pkt, now, &episode)) {
		flow->resent_at = now;
		rf_event_episode(&flow->qp.info, &episode);
		rf_qp_schedule_query(&flow->qp.wire_rules);
	}
	if (pkt->kinds & RF_KINDS_NAK)
		rf_qp_schedule_query(&flow->qp.wire_rules);
}

/* Return: whether the packet goes on in the hook. If not, the NIC has taken it. */
static noinline bool enter_nic(struct rf_nic *nic, struct rf_flow *flow, struct rf_frame *frame)
{
	if (frame->dir == RDMAFAULT_DIR_TX)
		return rf_nic_send(nic, flow, frame);
	if (frame->origin != RF_FROM_OUTSIDE || !flow->qp.timers_taken ||
	    !(frame->packet.flags & RF_PKT_RESPONSE))
		return true;
	rf_nic_arrive(nic, frame->skb);
	return false;
}

/* A NIC's window gives rxe no response that it could mishandle. */
static __always_inline bool is_guarded(const struct rf_flow *flow)
{
	return unlikely(READ_ONCE(flow->guarded)) && !flow->qp.timers_taken;
}

/*
 * A packet is counted as the QP sees it: before any fault on the way out, and after any fault on
 * the way in. Return: as rf_pkt_finish().
 */
bool rf_rxe_process(struct rf_frame *frame)
{
	bool outgoing = frame->dir == RDMAFAULT_DIR_TX;
	struct rf_pkt_ctx ctx = { .frame = frame };
	struct rf_nic *nic = rf_tap_nic(frame->tap);
	struct sk_buff *repeated_ack = NULL;
	struct rf_flow *flow;
	bool accept;

	/* rxe speaks RoCEv2 only. */
	if ((outgoing && rf_frame_was_held(frame)) || !(frame->packet.flags & RF_PKT_UDP))
		return true;
	flow = lookup(frame->tap, frame);
	if (!flow)
		return true;

	spin_lock(&flow->qp.wire_rules.lock);
	if (unlikely(!flow->history) && !rf_flow_start_history(flow)) {
		spin_unlock(&flow->qp.wire_rules.lock);
		return true;
	}
	if (unlikely(nic) && !enter_nic(nic, flow, frame)) {
		spin_unlock(&flow->qp.wire_rules.lock);
		return false;
	}
	ctx.flow = flow;
	ctx.reverse = flow;
	if (outgoing) {
		account(&ctx, RDMAFAULT_DIR_TX);
		if (is_guarded(flow))
			repeated_ack = rf_pkt_guard_tx(&ctx);
	}
	if (!rf_frame_was_held(frame))
		rf_pkt_set_verdict(&ctx);
	if (!outgoing && is_guarded(flow) && ctx.verdict == RF_VERDICT_PASS)
		rf_pkt_guard_rx(&ctx);
	if (!outgoing && ctx.verdict == RF_VERDICT_PASS)
		account(&ctx, RDMAFAULT_DIR_RX);
	accept = rf_pkt_finish(&ctx);
	if (unlikely(nic) && !outgoing && ctx.verdict == RF_VERDICT_PASS)
		accept = rf_nic_receive(nic, flow, frame);
	rf_pkt_update_prediction(&ctx);
	spin_unlock(&flow->qp.wire_rules.lock);
	if (unlikely(ctx.paused))
		rf_pfc_send(ctx.paused);
	if (unlikely(repeated_ack))
		rf_skb_reinject(repeated_ack, RDMAFAULT_DIR_RX);
	return accept;
}

/* The flow's lock cannot be taken: the caller holds another flow's, and the two have no order. */
static void guard_flow(struct rf_flow *flow, const struct rf_rule_entry *entry)
{
	if (!flow)
		return;
	/* The tests keep later faults from dirtying a cache line that another CPU may use. */
	if (entry->rule.unsafe && READ_ONCE(flow->unsafe_rule_id) != entry->id)
		WRITE_ONCE(flow->unsafe_rule_id, entry->id);
	if (!READ_ONCE(flow->guarded))
		WRITE_ONCE(flow->guarded, true);
}

/*
 * Turns the guard on for both ends of the connection. A fault at a responder, or in line, endangers
 * a requester on another netdev, so every tap is searched. QPs and taps are freed only after an RCU
 * grace period.
 */
void rf_rxe_note_fault(struct rf_qp *qp, enum rdmafault_plane plane,
		       const struct rf_rule_entry *entry, const struct rf_item *item)
{
	const struct rf_qp_info *info = &qp->info;
	struct rf_packet sent = {
		.src = info->local, .dst = info->peer, .dest_qpn = info->rqpn
	};
	struct rf_tap *tap;

	if (info->type != RDMAFAULT_QPT_RC)
		return;
	if (!info->in_line)
		guard_flow(to_flow(qp), entry);

	rcu_read_lock();
	list_for_each_entry_rcu(tap, &rf_taps, node) {
		if (tap->in_line)
			continue;
		guard_flow(find_receiver(tap, &sent), entry);
		if (info->in_line)
			guard_flow(find_sender(tap, &sent), entry);
	}
	rcu_read_unlock();
}
