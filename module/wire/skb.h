/* SPDX-License-Identifier: GPL-2.0 */
/* Keeping and reinjecting skbs. Marks tell the hooks what was done to a packet. */
#ifndef RF_WIRE_SKB_H
#define RF_WIRE_SKB_H

#include <linux/if_ether.h>
#include <linux/skbuff.h>

#include "core/base.h"

enum rf_skb_label {
	RF_SKB_UNCOUNTED,	/* It is damaged, or was never on the wire. Hooks let it pass. */
	RF_SKB_BAD_PSN,		/* If it came late, its PSN could be the expected one. */
	RF_SKB_LABELS
};

enum rf_frame_origin {
	RF_FROM_OUTSIDE,
	RF_FROM_QUEUE,		/* The packet was held at this hook, or was forged. */
	RF_FROM_NIC,		/* The NIC has held or made it, and rules have yet to see it. */
};

/*
 * This names the hook that the packet which this CPU is reinjecting will reach first. The skb's
 * address would not do, because tc or XDP may replace the skb. Bottom halves stay off meanwhile.
 */
struct rf_reinjection {
	const struct net_device *netdev;
	enum rdmafault_dir dir;
	enum rf_frame_origin origin;
};

DECLARE_PER_CPU(struct rf_reinjection, rf_reinjection);
extern u32 rf_skb_label_base;

void rf_skb_keep(struct sk_buff *skb);
void rf_skb_unkeep(struct sk_buff *skb);
void rf_skb_pass_on(struct sk_buff *skb, enum rdmafault_dir dir, enum rf_frame_origin origin);

static inline void rf_skb_reinject(struct sk_buff *skb, enum rdmafault_dir dir)
{
	rf_skb_pass_on(skb, dir, RF_FROM_QUEUE);
}

/* Only the first hook that a reinjected packet reaches is told so. */
static inline enum rf_frame_origin rf_skb_origin(const struct sk_buff *skb, enum rdmafault_dir dir)
{
	struct rf_reinjection *mark = this_cpu_ptr(&rf_reinjection);

	if (mark->netdev != skb->dev || mark->dir != dir)
		return RF_FROM_OUTSIDE;
	mark->netdev = NULL;
	return mark->origin;
}

/* At the egress hook, the Ethernet header must be in the skb's head. */
static __always_inline __be16 rf_skb_ethertype(const struct sk_buff *skb, enum rdmafault_dir dir)
{
	const struct ethhdr *eth = (const struct ethhdr *)skb->data;

	return dir == RDMAFAULT_DIR_TX ? eth->h_proto : skb->protocol;
}

/*
 * A later hook must know what an earlier one did, and cannot afford to check the packet. With
 * CHECKSUM_NONE the csum field is unused and travels with the packet, so it carries the label.
 */
static inline void rf_skb_set_label(struct sk_buff *skb, enum rf_skb_label label)
{
	skb->csum = (__force __wsum)(rf_skb_label_base + label);
}

static inline bool rf_skb_has_label(const struct sk_buff *skb, enum rf_skb_label label)
{
	return skb->csum == (__force __wsum)(rf_skb_label_base + label) &&
	       skb->ip_summed == CHECKSUM_NONE;
}

/* Return: false if the packet certainly has no label, and is not being reinjected. */
static __always_inline bool rf_skb_may_be_marked(const struct sk_buff *skb)
{
	return (__force u32)skb->csum - rf_skb_label_base < RF_SKB_LABELS ||
	       __this_cpu_read(rf_reinjection.netdev);
}

#endif
