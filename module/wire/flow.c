// SPDX-License-Identifier: GPL-2.0
/* The flows of rxe's QPs: finding a packet's, and counting it there. */
#include <linux/rhashtable.h>

#include "../event.h"
#include "../limit.h"
#include "../main.h"
#include "../qp.h"

/* rxe rounds its ACK timeout down to jiffies, and starts it at any time within one. */
#define TIMER_SLACK_NS (2 * TICK_NSEC)
#define DEFAULT_MTU 1024

static const struct rhashtable_params by_peer_params = {
	.head_offset = offsetof(struct rf_flow, node),
	.key_offset = offsetof(struct rf_flow, key),
	.key_len = sizeof(struct rf_flow_key),
	.automatic_shrinking = true,
};

int rf_flow_tables_init(struct rf_tap *tap)
{
	xa_init(&tap->by_lqpn);
	return rhltable_init(&tap->by_peer, &by_peer_params);
}

void rf_flow_tables_destroy(struct rf_tap *tap)
{
	rhltable_destroy(&tap->by_peer);
	xa_destroy(&tap->by_lqpn);
}

static int prepare(struct rf_site *site, const struct rf_rule *rule)
{
	WRITE_ONCE(container_of(site, struct rf_flow, site)->has_had_rules, true);
	return 0;
}

void rf_flow_init(struct rf_flow *flow, const struct rf_subject *subject, struct rf_tap *tap)
{
	spin_lock_init(&flow->site.lock);
	INIT_LIST_HEAD(&flow->site.bindings);
	flow->site.subject = subject;
	flow->site.plane = RDMAFAULT_PLANE_WIRE;
	flow->site.prepare = prepare;
	flow->tap = tap;
	rf_meter_restart(&flow->meter, DEFAULT_MTU);
}

void rf_flow_destroy(struct rf_flow *flow)
{
	int dir;

	for (dir = 0; dir < RF_DIRS; dir++)
		rf_refusal_end(&flow->refusals[dir]);
	if (flow->site.subject->in_line)
		rf_tap_put(flow->tap);
}

static void start_stream(struct rf_flow *flow, enum rdmafault_dir dir, u32 psn, bool synced)
{
	rf_stream_start(&flow->streams[dir], psn & RF_PSN_MASK, synced);
	rf_refusal_end(&flow->refusals[dir]);
}

void rf_flow_learn(struct rf_flow *flow, const struct ib_qp_attr *attr, int mask, bool in_flight)
{
	spin_lock_bh(&flow->site.lock);
	if (mask & IB_QP_PATH_MTU && ib_mtu_enum_to_int(attr->path_mtu) > 0)
		rf_meter_restart(&flow->meter, ib_mtu_enum_to_int(attr->path_mtu));
	if (mask & IB_QP_RQ_PSN && flow->site.subject->connected) {
		rf_meter_expect(&flow->meter, attr->rq_psn & RF_PSN_MASK);
		start_stream(flow, RDMAFAULT_DIR_RX, attr->rq_psn, true);
	}
	/* A query tells what a QP sends next, but not what is still unanswered. */
	if (mask & IB_QP_SQ_PSN)
		start_stream(flow, RDMAFAULT_DIR_TX, attr->sq_psn, !in_flight);
	if (mask & IB_QP_TIMEOUT)
		rf_meter_set_timeout(&flow->meter, attr->timeout, TIMER_SLACK_NS);
	if (mask & IB_QP_MIN_RNR_TIMER)
		flow->min_rnr_timer = attr->min_rnr_timer & 31;
	spin_unlock_bh(&flow->site.lock);
}

/* Lets the hooks find the flow, if its packets pass them and enough is known of it. */
void rf_flow_attach(struct rf_flow *flow)
{
	const struct rf_subject *qp = flow->site.subject;
	struct rf_tap *tap = flow->tap;

	lockdep_assert_held(&rf_control_lock);
	if (qp->no_wire || !(qp->connected || rf_subject_is_datagram(qp)))
		return;
	if (xa_is_err(xa_store(&tap->by_lqpn, qp->lqpn, flow, GFP_NOIO))) {
		rf_limit_hit(RF_LIMIT_QPS);
		return;
	}
	flow->attached = true;
	flow->key = (struct rf_flow_key){ qp->peer, qp->rqpn };
	if (qp->connected && rhltable_insert(&tap->by_peer, &flow->node, by_peer_params))
		rf_limit_hit(RF_LIMIT_QPS);
}

void rf_flow_detach(struct rf_flow *flow)
{
	const struct rf_subject *qp = flow->site.subject;

	lockdep_assert_held(&rf_control_lock);
	if (!flow->attached)
		return;
	xa_cmpxchg(&flow->tap->by_lqpn, qp->lqpn, flow, NULL, 0);
	if (qp->connected)
		rhltable_remove(&flow->tap->by_peer, &flow->node, by_peer_params);
	flow->attached = false;
}

bool rf_flow_awaits_response(struct rf_flow *flow)
{
	bool awaits;

	spin_lock_bh(&flow->site.lock);
	awaits = rf_meter_awaits_response(&flow->meter);
	spin_unlock_bh(&flow->site.lock);
	return awaits;
}

/*
 * A QP whose peer has died shares its key with a new one if the far QP number
 * is reused. rxe derives the UDP source port from both numbers, which mostly
 * tells them apart; failing that, the newest is first in the list.
 */
static struct rf_flow *lookup_sender(struct rf_tap *tap, const struct rf_packet *pkt)
{
	struct rf_flow_key key = { pkt->dst, pkt->dest_qpn };
	struct rhlist_head *list = rhltable_lookup(&tap->by_peer, &key, by_peer_params), *pos;
	struct rf_flow *flow, *newest = NULL;

	rhl_for_each_entry_rcu(flow, pos, list, node) {
		if (!rf_addr_equal(&flow->site.subject->local, &pkt->src))
			continue;
		if (flow->src_port == pkt->src_port)
			return flow;
		newest = newest ?: flow;
	}
	return newest;
}

static struct rf_flow *lookup(struct rf_tap *tap, const struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	bool tx = frame->dir == RDMAFAULT_DIR_TX;
	bool datagram = pkt->flags & RF_PKT_DATAGRAM;
	const struct rf_subject *qp;
	struct rf_flow *flow;

	if (tx && !datagram)
		return lookup_sender(tap, pkt);
	/* A bridge or a promiscuous interface shows us other hosts' packets. */
	if (!tx && frame->skb->pkt_type == PACKET_OTHERHOST)
		return NULL;

	flow = xa_load(&tap->by_lqpn, tx ? pkt->src_qpn : pkt->dest_qpn);
	if (!flow)
		return NULL;
	qp = flow->site.subject;
	if (rf_subject_is_datagram(qp))
		return datagram || pkt->kinds & RF_KIND(CNP) ? flow : NULL;
	return !datagram && rf_addr_equal(&qp->peer, &pkt->src) &&
	       rf_addr_equal(&qp->local, &pkt->dst) ? flow : NULL;
}

static void account(struct rf_flow *flow, const struct rf_frame *frame, u64 now)
{
	struct rf_episode episode;

	if (frame->dir == RDMAFAULT_DIR_RX) {
		rf_flow_note_rtt(flow, rf_meter_received(&flow->meter, &frame->packet, now));
	} else if (rf_meter_sent(&flow->meter, &frame->packet, now, &episode)) {
		rf_event_episode(flow->site.subject, &episode);
		rf_qp_suspect(&flow->site);
	}
	if (frame->packet.kinds & RF_KINDS_NAK)
		rf_qp_suspect(&flow->site);
}

/* A packet is counted as the QP sees it: on the way out before any fault, on the way in after. */
bool rf_flow_process(struct rf_frame *frame)
{
	bool outgoing = frame->dir == RDMAFAULT_DIR_TX;
	struct rf_passage passage = { .frame = frame };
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
	passage.now = ktime_get_ns();
	if (outgoing)
		account(flow, frame, passage.now);
	if (!frame->reinjected)
		rf_passage_decide(&passage);
	if (!outgoing && passage.fate == RF_PASSES)
		account(flow, frame, passage.now);
	goes_on = rf_passage_finish(&passage);
	spin_unlock(&flow->site.lock);
	return goes_on;
}
