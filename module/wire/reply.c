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

#include "pkt_ctx.h"
#include "port.h"

/*
 * Return: the IP packet @ip behind the frame's VLAN tags and Ethernet header, or NULL. It is to
 * pass the netdev in the direction @dir. If the frame goes the other way, the MACs are swapped.
 */
struct sk_buff *rf_frame_forge(const struct rf_frame *frame, enum rdmafault_dir dir, const u8 *ip,
			       u32 len)
{
	const struct ethhdr *cause = eth_hdr(frame->skb);
	struct net_device *netdev = frame->skb->dev;
	u32 headroom = LL_RESERVED_SPACE(netdev) + 2 * VLAN_HLEN;
	u32 tags_len = frame->packet.ip_offset;
	struct sk_buff *skb;
	struct ethhdr *eth;

	skb = alloc_skb(headroom + RF_FORGED_MAX + netdev->needed_tailroom, GFP_ATOMIC);
	if (!skb)
		return NULL;
	skb_reserve(skb, headroom);
	skb_put_data(skb, ip, len);
	skb_copy_bits(frame->skb, frame->ip_offset - tags_len, skb_push(skb, tags_len), tags_len);
	skb_reset_network_header(skb);
	eth = skb_push(skb, ETH_HLEN);
	memcpy(eth->h_dest, dir == frame->dir ? cause->h_dest : cause->h_source, ETH_ALEN);
	memcpy(eth->h_source, dir == frame->dir ? cause->h_source : cause->h_dest, ETH_ALEN);
	eth->h_proto = cause->h_proto;
	skb->protocol = dir == RDMAFAULT_DIR_TX ? eth->h_proto : eth_type_trans(skb, netdev);
	__vlan_hwaccel_copy_tag(skb, frame->skb);
	/* The reply may outlive the netdev. The queue that sends it sets this member. */
	skb->dev = NULL;
	return skb;
}

/* The reply goes through the queue, because the caller holds locks that the other hook takes. */
static bool send_reply(const struct rf_pkt_ctx *ctx, struct sk_buff *skb, u32 psn,
		       struct rf_flow *flow, enum rdmafault_dir dir)
{
	struct rf_packet_queue *queue = &ctx->frame->tap->queues[dir];

	if (!rf_queue_has_room(queue, skb, 0)) {
		kfree_skb(skb);
		return false;
	}
	if (rf_capturing())
		rf_capture_forged(ctx, skb, dir, psn);
	rf_flow_hold(queue, flow, skb, RF_HOLD_IN_ORDER, 0, 0);
	return true;
}

/* Like a real CNP, this one does not wait behind the flow's data. */
bool rf_pkt_send_cnp(const struct rf_pkt_ctx *ctx)
{
	const struct rf_frame *frame = ctx->frame;
	u8 ip[RF_FORGED_MAX];
	u32 len = rf_packet_forge_cnp(ip, &frame->packet, rf_pkt_sender_qpn(ctx));
	struct sk_buff *skb = rf_frame_forge(frame, rf_dir_opposite(frame->dir), ip, len);

	return skb && send_reply(ctx, skb, 0, NULL, rf_dir_opposite(frame->dir));
}

static struct sk_buff *forge_response(const struct rf_pkt_ctx *ctx, u8 syndrome)
{
	const struct rf_frame *frame = ctx->frame;
	u32 msn = ctx->flow->history->psns[frame->dir].msn;
	u8 ip[RF_FORGED_MAX];
	u32 len = rf_packet_forge_nak(ip, &frame->packet, rf_pkt_sender_qpn(ctx), syndrome, msn);

	return rf_frame_forge(frame, rf_dir_opposite(frame->dir), ip, len);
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
