// SPDX-License-Identifier: GPL-2.0
/*
 * Refusing a request in the responder's name. A NAK also acknowledges every
 * message before its own, so ours waits until the responder has answered for
 * those itself: it can never report success for something that did not happen.
 * Like a real responder, we then discard later requests until the refused one
 * comes again.
 */
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>

#include "flow.h"

/* Return: the NAK, ready for the hook opposite to the request's. */
static struct sk_buff *build_nak(struct rf_flow *flow, const struct rf_frame *frame, u8 syndrome)
{
	const struct rf_subject *qp = flow->site.subject;
	const struct rf_packet *request = &frame->packet;
	bool outbound = frame->dir == RDMAFAULT_DIR_RX;
	struct net_device *netdev = frame->skb->dev;
	const struct ethhdr *request_eth = eth_hdr(frame->skb);
	struct sk_buff *skb;
	struct ethhdr *eth;

	skb = alloc_skb(LL_RESERVED_SPACE(netdev) + VLAN_HLEN + RF_FORGED_MAX +
			netdev->needed_tailroom, GFP_ATOMIC);
	if (!skb)
		return NULL;
	skb_reserve(skb, LL_RESERVED_SPACE(netdev) + VLAN_HLEN);
	skb_reset_network_header(skb);
	skb_put(skb, rf_packet_forge_nak(skb->data, request, outbound ? qp->rqpn : qp->lqpn,
					 syndrome, flow->streams[frame->dir].msn));

	eth = skb_push(skb, ETH_HLEN);
	memcpy(eth->h_dest, request_eth->h_source, ETH_ALEN);
	memcpy(eth->h_source, request_eth->h_dest, ETH_ALEN);
	eth->h_proto = htons(rf_addr_is_v4(&request->src) ? ETH_P_IP : ETH_P_IPV6);
	skb->dev = netdev;
	skb->protocol = outbound ? eth->h_proto : eth_type_trans(skb, netdev);
	if (request->flags & RF_PKT_VLAN)
		__vlan_hwaccel_put_tag(skb, skb_vlan_tag_present(frame->skb) ?
				       frame->skb->vlan_proto : request_eth->h_proto,
				       request->vlan_tci);
	return skb;
}

/* Return: whether the request is refused; the caller then drops it. */
bool rf_refuse(struct rf_flow *flow, const struct rf_frame *frame, u8 syndrome)
{
	struct rf_refusal *refusal = &flow->held->refusals[frame->dir];
	const struct rf_stream *stream = &flow->streams[frame->dir];
	u32 psn = frame->packet.psn;

	refusal->nak = build_nak(flow, frame, syndrome);
	refusal->active = refusal->nak;
	refusal->psn = psn;
	/* A requester resumes inside a message only if all before it is acknowledged. */
	refusal->message = rf_psn_diff(stream->message, psn) > 0 ? stream->executed :
								   stream->message;
	return refusal->active;
}

void rf_refusal_end(struct rf_refusal *refusal)
{
	consume_skb(refusal->nak);
	refusal->nak = NULL;
	refusal->active = false;
}

bool rf_refusal_swallows(struct rf_flow *flow, const struct rf_frame *frame)
{
	struct rf_refusal *refusal = &flow->held->refusals[frame->dir];

	if (!refusal->active || !(frame->packet.flags & RF_PKT_REQUEST))
		return false;
	/* An earlier copy may have been executed after all: then it never comes again. */
	if (rf_psn_diff(frame->packet.psn, refusal->psn) > 0 &&
	    rf_psn_diff(flow->streams[frame->dir].executed, refusal->psn) <= 0)
		return true;
	rf_refusal_end(refusal);
	return false;
}

bool rf_refusal_is_due(struct rf_flow *flow, enum rdmafault_dir requests)
{
	struct rf_refusal *refusal = &flow->held->refusals[requests];
	const struct rf_stream *stream = &flow->streams[requests];

	if (refusal->nak && rf_psn_diff(stream->executed, refusal->psn) > 0)
		rf_refusal_end(refusal);
	return refusal->nak && rf_stream_executed_before(stream, refusal->message);
}

/* By way of the queue, so that rxe is not entered from inside its own send. */
void rf_refusal_send(struct rf_flow *flow, enum rdmafault_dir requests)
{
	struct rf_refusal *refusal = &flow->held->refusals[requests];

	if (!rf_flow_hold(flow, rf_dir_opposite(requests), refusal->nak, 0, 0))
		kfree_skb(refusal->nak);
	refusal->nak = NULL;
}
