// SPDX-License-Identifier: GPL-2.0
/*
 * Answering a packet in its receiver's name: with a CNP, with an ACK that the guard
 * repeats, or by refusing it.
 *
 * A NAK also acknowledges every message before its own, so ours waits until the
 * responder has answered for those itself: it can never report success for
 * something that did not happen. Like a real responder, we then discard later
 * requests until the refused one comes again.
 */
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>

#include "passage.h"

static struct sk_buff *alloc_reply(const struct rf_frame *frame)
{
	const struct net_device *netdev = frame->skb->dev;
	u32 headroom = LL_RESERVED_SPACE(netdev) + 2 * VLAN_HLEN;
	struct sk_buff *skb;

	skb = alloc_skb(headroom + RF_FORGED_MAX + netdev->needed_tailroom, GFP_ATOMIC);
	if (skb)
		skb_reserve(skb, headroom);
	return skb;
}

/* Gives the @len bytes at skb->data the frame's tags, and readies them for the opposite hook. */
static void address_reply(struct sk_buff *skb, u32 len, const struct rf_frame *frame)
{
	const struct ethhdr *cause = eth_hdr(frame->skb);
	u32 tags_len = frame->packet.ip_offset;
	struct ethhdr *eth;

	skb_put(skb, len);
	skb_copy_bits(frame->skb, frame->ip_offset - tags_len, skb_push(skb, tags_len), tags_len);
	skb_reset_network_header(skb);
	eth = skb_push(skb, ETH_HLEN);
	memcpy(eth->h_dest, cause->h_source, ETH_ALEN);
	memcpy(eth->h_source, cause->h_dest, ETH_ALEN);
	eth->h_proto = cause->h_proto;
	skb->protocol = frame->dir == RDMAFAULT_DIR_RX ? eth->h_proto :
							 eth_type_trans(skb, frame->skb->dev);
	__vlan_hwaccel_copy_tag(skb, frame->skb);
	/* It may wait longer than the netdev lives. The queue that sends it sets this. */
	skb->dev = NULL;
}

/* By way of the queue, because the caller holds the locks that the other hook takes. */
static bool send_reply(const struct rf_passage *passage, struct sk_buff *skb, u32 psn,
		       struct rf_flow *flow, struct rf_packet_queue *queue)
{
	bool room = rf_queue_has_room(queue, skb, 0);

	if (room && rf_capturing())
		rf_capture_forged(passage, skb, queue, psn);
	if (room)
		rf_queue_hold(queue, flow, skb, RF_IN_TURN, 0, 0);
	else
		kfree_skb(skb);
	return room;
}

/* Like a real one, it does not wait behind the flow's data. */
bool rf_notify_congestion(const struct rf_passage *passage)
{
	const struct rf_frame *frame = passage->frame;
	struct sk_buff *skb = alloc_reply(frame);

	if (!skb)
		return false;
	address_reply(skb, rf_packet_forge_cnp(skb->data, &frame->packet,
					       rf_passage_sender(passage)), frame);
	return send_reply(passage, skb, 0, NULL, &frame->tap->queues[rf_dir_opposite(frame->dir)]);
}

static struct sk_buff *forge_response(const struct rf_passage *passage, u8 syndrome)
{
	const struct rf_frame *frame = passage->frame;
	u32 msn = passage->flow->history->streams[frame->dir].msn;
	struct sk_buff *skb = alloc_reply(frame);

	if (skb)
		address_reply(skb, rf_packet_forge_nak(skb->data, &frame->packet,
						       rf_passage_sender(passage), syndrome, msn),
			      frame);
	return skb;
}

/* Return: the answer to a request that leaves its QP, ready for rf_tap_reinject(), or NULL. */
struct sk_buff *rf_forge_repeated_ack(const struct rf_passage *passage, u8 syndrome)
{
	const struct rf_frame *frame = passage->frame;
	struct sk_buff *skb = forge_response(passage, syndrome);

	if (!skb)
		return NULL;
	if (rf_capturing())
		rf_capture_forged(passage, skb, &frame->tap->queues[RDMAFAULT_DIR_RX],
				  frame->packet.psn);
	skb->dev = frame->skb->dev;
	/* Packet sockets ignore these. In a capture, it would make up for a lost response. */
	skb->pkt_type = PACKET_LOOPBACK;
	return skb;
}

/* Return: whether the request is refused; the caller then drops it. */
bool rf_refuse(const struct rf_passage *passage, u8 syndrome)
{
	const struct rf_frame *frame = passage->frame;
	const struct rf_psn_state *stream = &passage->flow->history->streams[frame->dir];
	struct rf_refusal *refusal = &passage->flow->history->refusals[frame->dir];
	struct sk_buff *skb = forge_response(passage, syndrome);
	u32 psn = frame->packet.psn;

	if (!skb)
		return false;
	*refusal = (struct rf_refusal){ .nak = skb, .psn = psn, .active = true };
	/* A requester resumes inside a message only if all before it is acknowledged. */
	refusal->message = rf_psn_diff(stream->message, psn) > 0 ? stream->executed :
								   stream->message;
	return true;
}

void rf_refusal_end(struct rf_refusal *refusal)
{
	consume_skb(refusal->nak);
	refusal->nak = NULL;
	refusal->active = false;
}

bool rf_refusal_swallows(struct rf_flow *requester, const struct rf_frame *frame)
{
	struct rf_refusal *refusal = &requester->history->refusals[frame->dir];

	if (!refusal->active || !(frame->packet.flags & RF_PKT_REQUEST))
		return false;
	/* An earlier copy may have been executed after all: then it never comes again. */
	if (rf_psn_diff(frame->packet.psn, refusal->psn) > 0 &&
	    rf_psn_diff(requester->history->streams[frame->dir].executed, refusal->psn) <= 0)
		return true;
	rf_refusal_end(refusal);
	return false;
}

bool rf_refusal_is_due(struct rf_flow *requester, enum rdmafault_dir requests)
{
	struct rf_refusal *refusal = &requester->history->refusals[requests];
	const struct rf_psn_state *stream = &requester->history->streams[requests];

	if (refusal->nak && rf_psn_diff(stream->executed, refusal->psn) > 0)
		rf_refusal_end(refusal);
	return refusal->nak && rf_psn_executed_before(stream, refusal->message);
}

/* Behind the responses that it waited for. */
void rf_refusal_send(const struct rf_passage *passage, struct rf_refusal *refusal,
		     struct rf_flow *responder, struct rf_packet_queue *queue)
{
	send_reply(passage, refusal->nak, refusal->psn, responder, queue);
	refusal->nak = NULL;
}
