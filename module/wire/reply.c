// SPDX-License-Identifier: GPL-2.0
/*
 * Replies that are forged in the name of a packet's receiver: CNPs, NAKs, and the ACKs that the
 * guard repeats.
 *
 * A NAK also acknowledges every earlier message. A forged NAK therefore stays pending until the
 * responder itself has answered those, so that it never reports a false success. As a real
 * responder would, the module discards later requests until the NAKed one is resent.
 */
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>

#include "capture.h"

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

/* Gives the @len bytes at skb->data the frame's VLAN tags and the reverse Ethernet header. */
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
	/* The reply may outlive the netdev. The queue that sends it sets this member. */
	skb->dev = NULL;
}

/* The reply goes through the queue, because the caller holds locks that the other hook takes. */
static bool send_reply(const struct rf_pkt_ctx *ctx, struct sk_buff *skb, u32 psn,
		       struct rf_flow *flow, enum rdmafault_dir dir)
{
	struct rf_packet_queue *queue = &ctx->frame->tap->queues[dir];
	bool room = rf_queue_has_room(queue, skb, 0);

	if (room && rf_capturing())
		rf_capture_forged(ctx, skb, dir, psn);
	if (room)
		rf_queue_hold(queue, flow, skb, RF_HOLD_IN_ORDER, 0, 0);
	else
		kfree_skb(skb);
	return room;
}

/* Like a real CNP, this one does not wait behind the flow's data. */
bool rf_pkt_send_cnp(const struct rf_pkt_ctx *ctx)
{
	const struct rf_frame *frame = ctx->frame;
	struct sk_buff *skb = alloc_reply(frame);

	if (!skb)
		return false;
	address_reply(skb, rf_packet_forge_cnp(skb->data, &frame->packet,
					       rf_pkt_sender_qpn(ctx)), frame);
	return send_reply(ctx, skb, 0, NULL, rf_dir_opposite(frame->dir));
}

static struct sk_buff *forge_response(const struct rf_pkt_ctx *ctx, u8 syndrome)
{
	const struct rf_frame *frame = ctx->frame;
	u32 msn = ctx->flow->history->psns[frame->dir].msn;
	struct sk_buff *skb = alloc_reply(frame);

	if (skb)
		address_reply(skb, rf_packet_forge_nak(skb->data, &frame->packet,
						       rf_pkt_sender_qpn(ctx), syndrome, msn),
			      frame);
	return skb;
}

/* Return: a response to an outgoing request, ready for rf_skb_reinject(), or NULL. */
struct sk_buff *rf_pkt_forge_ack(const struct rf_pkt_ctx *ctx, u8 syndrome)
{
	const struct rf_frame *frame = ctx->frame;
	struct sk_buff *skb = forge_response(ctx, syndrome);

	if (!skb)
		return NULL;
	if (rf_capturing())
		rf_capture_forged(ctx, skb, RDMAFAULT_DIR_RX, frame->packet.psn);
	skb->dev = frame->skb->dev;
	/* Packet sockets ignore this type. In tcpdump, the ACK would hide that one was lost. */
	skb->pkt_type = PACKET_LOOPBACK;
	return skb;
}

/* Return: whether a NAK is now pending for the request. The caller then drops the request. */
bool rf_pending_nak_start(const struct rf_pkt_ctx *ctx, u8 syndrome)
{
	const struct rf_frame *frame = ctx->frame;
	const struct rf_psn_state *psns = &ctx->flow->history->psns[frame->dir];
	struct rf_pending_nak *nak = &ctx->flow->history->naks[frame->dir];
	struct sk_buff *skb = forge_response(ctx, syndrome);
	u32 psn = frame->packet.psn;

	if (!skb)
		return false;
	*nak = (struct rf_pending_nak){ .skb = skb, .psn = psn, .active = true };
	/* A requester resumes inside a message only if all earlier PSNs are acknowledged. */
	nak->message = rf_psn_diff(psns->message, psn) > 0 ? psns->executed :
								   psns->message;
	return true;
}

void rf_pending_nak_clear(struct rf_pending_nak *nak)
{
	consume_skb(nak->skb);
	nak->skb = NULL;
	nak->active = false;
}

bool rf_pending_nak_discards(struct rf_flow *requester, const struct rf_frame *frame)
{
	struct rf_pending_nak *nak = &requester->history->naks[frame->dir];

	if (!nak->active || !(frame->packet.flags & RF_PKT_REQUEST))
		return false;
	/* If an earlier copy of the request was executed after all, it will never be resent. */
	if (rf_psn_diff(frame->packet.psn, nak->psn) > 0 &&
	    rf_psn_diff(requester->history->psns[frame->dir].executed, nak->psn) <= 0)
		return true;
	rf_pending_nak_clear(nak);
	return false;
}

bool rf_pending_nak_is_due(struct rf_flow *requester, enum rdmafault_dir request_dir)
{
	struct rf_pending_nak *nak = &requester->history->naks[request_dir];
	const struct rf_psn_state *psns = &requester->history->psns[request_dir];

	if (nak->skb && rf_psn_diff(psns->executed, nak->psn) > 0)
		rf_pending_nak_clear(nak);
	return nak->skb && rf_psn_executed_before(psns, nak->message);
}

/* The NAK joins the responder's FIFO, behind the responses that it waited for. */
void rf_pending_nak_send(const struct rf_pkt_ctx *ctx)
{
	struct rf_flow *responder = rf_pkt_is_response(ctx) ? ctx->flow : ctx->reverse;
	enum rdmafault_dir dir = rf_pkt_request_dir(ctx);
	struct rf_pending_nak *nak = &rf_pkt_requester(ctx)->history->naks[dir];

	send_reply(ctx, nak->skb, nak->psn, responder, rf_dir_opposite(dir));
	nak->skb = NULL;
}
