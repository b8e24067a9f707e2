/* SPDX-License-Identifier: GPL-2.0 */
/* The fast path of a packet, which the hooks try first, and how the general path prepares it. */
#ifndef RF_WIRE_PREDICT_H
#define RF_WIRE_PREDICT_H

#include "pkt_ctx.h"

/* The packet's IP header follows the Ethernet header, which only the egress hook still has. */
static __always_inline struct rf_raw_packet rf_skb_raw(const struct sk_buff *skb,
						       enum rdmafault_dir dir, bool ipv4)
{
	u32 start = dir == RDMAFAULT_DIR_TX ? ETH_HLEN : 0;

	return (struct rf_raw_packet){
		skb->data + start, skb_headlen(skb) - start, skb->len - start, ipv4
	};
}

/* predict.c */
void rf_tap_choose_hook(struct nf_hook_ops *ops, bool in_line, enum rdmafault_dir dir);

/* learn.c */
void rf_pkt_update_prediction(const struct rf_pkt_ctx *ctx);
void rf_flow_end_predictions(struct rf_flow *flow);

#endif
