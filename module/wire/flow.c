// SPDX-License-Identifier: GPL-2.0
/* The flows of rxe's QPs: finding a packet's, and counting it there. */
#include <linux/rhashtable.h>

#include "event.h"
#include "hash.h"
#include "limit.h"
#include "main.h"
#include "qp.h"
#include "passage.h"

/* rxe rounds its ACK timeout down to jiffies, and starts it at any time within one. */
#define TIMER_SLACK_NS (2 * TICK_NSEC)
#define DEFAULT_MTU 1024

static struct kmem_cache *history_cache;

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

int rf_flows_init(void)
{
	history_cache = KMEM_CACHE(rf_history, SLAB_HWCACHE_ALIGN);
	return history_cache ? 0 : -ENOMEM;
}

/* After the last QP has been freed. */
void rf_flows_exit(void)
{
	kmem_cache_destroy(history_cache);
}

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

void rf_flow_init(struct rf_flow *flow, const struct rf_qp_info *info, struct rf_tap *tap)
{
	spin_lock_init(&flow->site.lock);
	INIT_LIST_HEAD(&flow->site.bindings);
	flow->site.info = info;
	flow->site.plane = RDMAFAULT_PLANE_WIRE;
	flow->tap = tap;
}

static bool has_traffic(const struct rf_qp_info *qp)
{
	return qp->connected || rf_qp_is_datagram(qp);
}

/* Does nothing for a QP that cannot have packets at a tap yet, or that has a history. */
int rf_flow_make_history(struct rf_flow *flow)
{
	struct rf_history *history;

	lockdep_assert_held(&rf_control_lock);
	if (flow->history || !flow->tap || !has_traffic(flow->site.info))
		return 0;
	history = kmem_cache_zalloc(history_cache, GFP_NOIO);
	if (!history)
		return -ENOMEM;
	rf_retx_restart(&history->retx, DEFAULT_MTU);
	spin_lock_bh(&flow->site.lock);
	flow->history = history;
	spin_unlock_bh(&flow->site.lock);
	return 0;
}

void rf_flow_destroy(struct rf_flow *flow)
{
	int dir;

	if (!flow->history)
		return;
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_refusal_end(&flow->history->refusals[dir]);
	if (flow->site.info->in_line)
		rf_tap_put(flow->tap);
	else
		kmem_cache_free(history_cache, flow->history);
}

static void start_stream(struct rf_flow *flow, enum rdmafault_dir dir, u32 psn, bool synced)
{
	rf_psn_start(&flow->history->streams[dir], psn & RF_PSN_MASK, synced);
	rf_refusal_end(&flow->history->refusals[dir]);
}

void rf_flow_learn(struct rf_flow *flow, const struct ib_qp_attr *attr, int mask, bool in_flight)
{
	if (!flow->history)
		return;
	spin_lock_bh(&flow->site.lock);
	if (mask & IB_QP_PATH_MTU && ib_mtu_enum_to_int(attr->path_mtu) > 0)
		rf_retx_restart(&flow->history->retx, ib_mtu_enum_to_int(attr->path_mtu));
	if (mask & IB_QP_RQ_PSN && flow->site.info->connected) {
		rf_retx_expect(&flow->history->retx, attr->rq_psn & RF_PSN_MASK);
		start_stream(flow, RDMAFAULT_DIR_RX, attr->rq_psn, true);
	}
	/* A query tells what a QP sends next, but not what is still unanswered. */
	if (mask & IB_QP_SQ_PSN) {
		start_stream(flow, RDMAFAULT_DIR_TX, attr->sq_psn, !in_flight);
		flow->history->guard = (struct rf_guard){};
	}
	if (mask & IB_QP_TIMEOUT)
		rf_retx_set_timeout(&flow->history->retx, attr->timeout, TIMER_SLACK_NS);
	if (mask & IB_QP_MIN_RNR_TIMER)
		flow->min_rnr_timer = attr->min_rnr_timer & 31;
	spin_unlock_bh(&flow->site.lock);
}

/* Lets the hooks find the flow, if its packets pass them and enough is known of it. */
void rf_flow_attach(struct rf_flow *flow)
{
	const struct rf_qp_info *qp = flow->site.info;
	struct rf_tap *tap = flow->tap;

	lockdep_assert_held(&rf_control_lock);
	if (!flow->history || qp->no_wire || !has_traffic(qp))
		return;
	flow->lqpn = qp->lqpn;
	flow->key = (struct rf_flow_key){ qp->peer, qp->rqpn };
	flow->attached = !rhashtable_insert_fast(&tap->by_lqpn, &flow->lqpn_node, by_lqpn_params);
	if (!flow->attached ||
	    (qp->connected && rhltable_insert(&tap->by_peer, &flow->peer_node, by_peer_params)))
		rf_limit_hit(RF_LIMIT_QPS);
}

void rf_flow_detach(struct rf_flow *flow)
{
	const struct rf_qp_info *qp = flow->site.info;

	lockdep_assert_held(&rf_control_lock);
	if (!flow->attached)
		return;
	rhashtable_remove_fast(&flow->tap->by_lqpn, &flow->lqpn_node, by_lqpn_params);
	if (qp->connected)
		rhltable_remove(&flow->tap->by_peer, &flow->peer_node, by_peer_params);
	flow->attached = false;
}

bool rf_flow_awaits_response(struct rf_flow *flow)
{
	bool awaits;

	spin_lock_bh(&flow->site.lock);
	awaits = flow->history && rf_retx_awaits_response(&flow->history->retx);
	spin_unlock_bh(&flow->site.lock);
	return awaits;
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
		if (!rf_addr_equal(&flow->site.info->local, &pkt->src))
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

	return flow && comes_from_peer(flow->site.info, pkt) ? flow : NULL;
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
	qp = flow->site.info;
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
		rf_event_episode(flow->site.info, &episode);
		rf_qp_suspect(&flow->site);
	}
	if (pkt->kinds & RF_KINDS_NAK)
		rf_qp_suspect(&flow->site);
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

	spin_lock(&flow->site.lock);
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
	spin_unlock(&flow->site.lock);
	if (unlikely(repeated_ack))
		rf_tap_reinject(repeated_ack, RDMAFAULT_DIR_RX);
	return goes_on;
}
