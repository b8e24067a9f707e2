// SPDX-License-Identifier: GPL-2.0
/* What the NIC does with each packet that a QP sends or receives. */
#include <linux/if_vlan.h>

#include "common/limit.h"
#include "nic.h"
#include "pfc.h"
#include "skb.h"

/* After a packet has left a queue, its answer is given as long as it waited, up to this time. */
#define ANSWER_NS (20 * NSEC_PER_MSEC)

/* The caller has the flow's lock. Return: NULL if there is no memory. */
struct rf_nic_qp *rf_nic_qp_get(struct rf_nic *nic, struct rf_flow *flow)
{
	struct rf_nic_qp *nqp = flow->nic_qp;

	lockdep_assert_held(&flow->qp.wire_rules.lock);
	if (nqp)
		return nqp;
	nqp = kzalloc(sizeof(*nqp), GFP_ATOMIC | __GFP_NOWARN);
	if (!nqp)
		return NULL;
	nqp->nic = nic;
	nqp->flow = flow;
	INIT_LIST_HEAD(&nqp->node);
	__skb_queue_head_init(&nqp->once);
	/* This pairs with rf_flow_nic_qp(). */
	smp_store_release(&flow->nic_qp, nqp);
	return nqp;
}

/*
 * A packet enters the queue of a port or of a NIC. If its requester is a QP on this machine whose
 * timers are taken, that QP puts off its retransmissions: see rf_window_tick(). The caller is under
 * RCU. Return: NULL or a reference to that QP, for rf_nic_note_dequeued().
 */
struct rf_flow *rf_nic_note_queued(const struct rf_packet *pkt)
{
	struct rf_flow *flow = pkt->flags & RF_PKT_RELIABLE ? rf_rxe_find_requester(pkt) : NULL;

	if (!flow || !rf_flow_nic_qp(flow) || !kref_get_unless_zero(&flow->qp.ref))
		return NULL;
	atomic_inc(&flow->nic_qp->queued);
	return flow;
}

/* @left_at may lie ahead. */
void rf_nic_note_dequeued(struct rf_flow *requester, u64 arrived_at, u64 left_at)
{
	u64 until = left_at + min_t(u64, left_at - arrived_at, ANSWER_NS);
	struct rf_nic_qp *nqp;

	if (!requester)
		return;
	nqp = requester->nic_qp;
	WRITE_ONCE(nqp->queued_until, max(until, READ_ONCE(nqp->queued_until)));
	atomic_dec(&nqp->queued);
	rf_qp_put(&requester->qp);
}

/* @cause is from the QP's peer. A CNP waits for nothing, and is lost if its priority is paused. */
static void send_cnp(struct rf_nic_qp *nqp, const struct rf_frame *frame, struct rf_packet cause,
		     u64 now)
{
	struct rf_nic *nic = nqp->nic;
	u8 ip[RF_FORGED_MAX];
	struct sk_buff *skb;
	u32 priority;

	cause.traffic_class = nic->settings.params[RF_NIC_CNP_DSCP] << 2;
	priority = cause.traffic_class >> 5;
	if (rf_pfc_paused_since(nic->tap->pfc, priority, now) != RF_NEVER)
		return;
	skb = rf_frame_forge(frame, RDMAFAULT_DIR_TX, ip,
			     rf_packet_forge_cnp(ip, &cause, nqp->flow->qp.info.rqpn));
	if (skb && skb_vlan_tag_present(skb))
		skb->vlan_tci = (skb->vlan_tci & ~VLAN_PRIO_MASK) | priority << VLAN_PRIO_SHIFT;
	rf_nic_post(nic, &nic->cnps, skb);
}

static void keep(struct sk_buff *skb, const struct rf_nic_packet *packet)
{
	rf_skb_keep(skb);
	*rf_nic_packet(skb) = *packet;
}

/* If the request goes on at once, the window gets a copy. */
static bool send_in_window(struct rf_nic_qp *nqp, struct sk_buff *skb,
			   const struct rf_nic_packet *packet)
{
	struct rf_window *window = &nqp->window;
	u64 now = packet->arrived_at;
	struct sk_buff *copy = NULL;
	bool first = !window->next;

	if (nqp->failed) {
		kfree_skb(skb);
		return false;
	}
	if (first && window->resume_at <= now && rf_nic_sends_now(nqp, packet, skb->len))
		copy = skb_copy(skb, GFP_ATOMIC | __GFP_NOWARN);
	if (!copy)
		skb_orphan(skb);
	if (!window->oldest)
		rf_flow_set_in_nic_since(nqp->flow, now);
	keep(copy ?: skb, packet);
	rf_window_add(window, &rf_nic_packet(copy ?: skb)->request);
	if (copy)
		rf_window_sent(window, now);
	rf_nic_schedule(nqp, first && !copy, now);
	return copy;
}

/* A NIC abandons its response to a READ when the requester goes back, but rxe has sent it all. */
static void abandon_responses(struct rf_nic_qp *nqp, const struct rf_packet *pkt)
{
	struct sk_buff *last = skb_peek_tail(&nqp->once), *skb, *next;

	if (!(pkt->kinds & RF_KIND(READ_RESP)) || !last ||
	    rf_psn_diff(rf_nic_packet(last)->request.psn, pkt->psn) < 0)
		return;
	skb_queue_walk_safe(&nqp->once, skb, next) {
		const struct rf_nic_packet *packet = rf_nic_packet(skb);

		if (packet->paced && packet->request.flags & RF_PKT_RESPONSE &&
		    rf_psn_diff(packet->request.psn, pkt->psn) >= 0)
			rf_nic_discard(nqp, skb);
	}
}

/* A request that waits here keeps pinning its QP, so that rxe stops after 64 of them. */
static bool send_once(struct rf_nic_qp *nqp, const struct rf_frame *frame,
		      struct rf_nic_packet *packet)
{
	struct sk_buff *skb = frame->skb;
	bool first;

	abandon_responses(nqp, &frame->packet);
	first = skb_queue_empty(&nqp->once);
	if (first && rf_nic_sends_now(nqp, packet, skb->len))
		return true;
	if (frame->packet.flags & RF_PKT_RESPONSE || READ_ONCE(nqp->flow->qp.destroying))
		skb_orphan(skb);
	packet->requester = rf_nic_note_queued(&frame->packet);
	keep(skb, packet);
	__skb_queue_tail(&nqp->once, skb);
	rf_nic_schedule(nqp, first || !rf_limit_allows(RF_LIMIT_HELD_PACKET_BYTES, 0),
			packet->arrived_at);
	return false;
}

/* The QP has failed. The caller has the NIC's lock. */
void rf_nic_stop_requests(struct rf_nic_qp *nqp)
{
	nqp->failed = true;
	rf_nic_trim_window(nqp, true);
}

/* rxe has moved the QP to ERR if it sends any other NAK. */
static void note_nak(struct rf_nic_qp *nqp, const struct rf_frame *frame, u64 now)
{
	const struct rf_nic_profile *profile = nqp->nic->settings.profile;

	if (rf_packet_nak(&frame->packet) != RDMAFAULT_NAK_SEQUENCE)
		rf_nic_stop_requests(nqp);
	else if (profile && profile->cnp_with_nak)
		send_cnp(nqp, frame, rf_packet_reversed(&frame->packet), now);
}

/* A flow that has had no profile, or no memory for one, passes the NIC untouched. */
static struct rf_nic_qp *nic_qp_of(struct rf_nic *nic, struct rf_flow *flow)
{
	return READ_ONCE(nic->settings.profile) ? rf_nic_qp_get(nic, flow) : flow->nic_qp;
}

bool rf_nic_send(struct rf_nic *nic, struct rf_flow *flow, struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_nic_qp *nqp = nic_qp_of(nic, flow);
	struct rf_nic_packet packet;
	bool sent = true;

	if (!nqp)
		return true;
	spin_lock(&nic->lock);
	packet = (struct rf_nic_packet){
		.request = rf_request_of(pkt, flow->history->retx.mtu),
		.arrived_at = ktime_get_ns(),
		.priority = rf_packet_priority(pkt),
		.paced = pkt->opcode != RF_OPCODE_ACK,
	};
	if (frame->origin == RF_FROM_NIC) {
		if (pkt->flags & RF_PKT_REQUEST && nqp->timed_out)
			rf_retx_spend_evidence(&flow->history->retx);
		nqp->timed_out &= !(pkt->flags & RF_PKT_REQUEST);
	} else if (pkt->flags & RF_PKT_REQUEST && flow->qp.timers_taken &&
		   rf_window_accepts(&nqp->window, pkt->psn)) {
		sent = send_in_window(nqp, frame->skb, &packet);
	} else {
		if (pkt->kinds & RF_KIND(NAK))
			note_nak(nqp, frame, packet.arrived_at);
		sent = send_once(nqp, frame, &packet);
	}
	spin_unlock(&nic->lock);
	return sent;
}

/*
 * Two CPUs could pass a QP's responses to rxe in another order than the window saw them in, which
 * would fail the QP. They therefore all come through the NIC's one work item.
 */
void rf_nic_arrive(struct rf_nic *nic, struct sk_buff *skb)
{
	skb_orphan(skb);
	spin_lock(&nic->lock);
	rf_nic_post(nic, &nic->arrivals, skb);
	spin_unlock(&nic->lock);
}

static bool receive_response(struct rf_nic_qp *nqp, struct rf_frame *frame, u64 now)
{
	const struct rf_packet *pkt = &frame->packet;
	u8 *ip = rf_frame_make_writable(frame, pkt->ip_len);
	struct rf_window *window = &nqp->window;
	const struct rf_request *next = window->next;
	enum rf_response_verdict verdict;
	struct rf_packet request;

	/* The window must not take a response that rxe will discard. */
	if (!ip || !rf_packet_is_intact(pkt, ip))
		return false;
	verdict = rf_window_respond(window, pkt, now);
	rf_nic_trim_window(nqp, false);
	if (verdict != RF_RESPONSE_DISCARD)
		rf_flow_set_in_nic_since(nqp->flow, window->oldest ? now : 0);
	/* This rxe would complete the READ with success, so the QP gets status 12 instead. */
	if (verdict == RF_RESPONSE_FATAL && RF_RXE_FAILS_ON_NAK_IN_READ && window->oldest &&
	    window->acked != window->oldest->psn) {
		window->exhausted = true;
		verdict = RF_RESPONSE_DISCARD;
	}
	if (verdict == RF_RESPONSE_FATAL)
		rf_nic_ensure_failure(nqp);
	if (verdict == RF_RESPONSE_AS_ACK) {
		request = rf_packet_reversed(pkt);
		request.psn = rf_psn_add(window->acked, -1);
		rf_packet_forge_nak(ip, &request, pkt->dest_qpn, RF_SYNDROME_ACK, pkt->msn);
	}
	if (window->oldest)
		rf_nic_schedule(nqp, window->next != next, now);
	return verdict != RF_RESPONSE_DISCARD;
}

static void react_to_congestion(struct rf_nic_qp *nqp, const struct rf_frame *frame, u64 now)
{
	const u64 *params = nqp->nic->settings.params;
	const struct rf_packet *pkt = &frame->packet;

	if (pkt->kinds & RF_KIND(CNP)) {
		rf_dcqcn_cnp(&nqp->dcqcn, params, now);
	} else if (rf_packet_has_ce(pkt) && nqp->flow->qp.info.connected &&
		   now >= nqp->next_cnp_at) {
		nqp->next_cnp_at = now + rf_nic_param_ns(params, RF_NIC_CNP_PERIOD);
		send_cnp(nqp, frame, *pkt, now);
	}
}

/*
 * On a busy machine, a request waits in the responder's rxe for longer than the first adaptive
 * retransmission. That queue counts like a port's. A clone shows when rxe has freed the request.
 */
static void note_at_responder(const struct rf_frame *frame)
{
	struct rf_flow *flow = rf_rxe_find_requester(&frame->packet);
	struct rf_nic_qp *nqp = flow ? rf_flow_nic_qp(flow) : NULL;

	if (!nqp)
		return;
	spin_lock(&nqp->nic->lock);
	if (nqp->window.oldest)
		rf_nic_set_at_responder(nqp, skb_clone(frame->skb, GFP_ATOMIC | __GFP_NOWARN));
	spin_unlock(&nqp->nic->lock);
}

bool rf_nic_receive(struct rf_nic *nic, struct rf_flow *flow, struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	bool is_response = pkt->flags & RF_PKT_RESPONSE && flow->qp.timers_taken, accept = true;
	struct rf_nic_qp *nqp = NULL;
	u64 now;

	if (pkt->flags & RF_PKT_RELIABLE && rf_request_is_answered(pkt->flags))
		note_at_responder(frame);
	if (is_response || pkt->kinds & RF_KIND(CNP) || rf_packet_has_ce(pkt))
		nqp = nic_qp_of(nic, flow);
	if (!nqp)
		return true;
	spin_lock(&nic->lock);
	now = ktime_get_ns();
	if (nic->settings.profile)
		react_to_congestion(nqp, frame, now);
	if (is_response)
		accept = receive_response(nqp, frame, now);
	spin_unlock(&nic->lock);
	if (!accept)
		consume_skb(frame->skb);
	return accept;
}
