/* SPDX-License-Identifier: GPL-2.0 */
/* These marks tell the module's hooks that a packet was reinjected or changed by a fault. */
#ifndef RF_WIRE_SKB_H
#define RF_WIRE_SKB_H

#include <linux/skbuff.h>

#include "core/base.h"

enum rf_skb_label {
	RF_SKB_DAMAGED,		/* The packet must not be counted as received. */
	RF_SKB_BAD_PSN,		/* If it came late, its PSN could be the expected one. */
};

/*
 * This names the hook that the packet which this CPU is reinjecting will reach first. The skb's
 * address would not do, because tc or XDP may replace the skb. Bottom halves stay off meanwhile.
 */
struct rf_reinjection {
	const struct net_device *netdev;
	enum rdmafault_dir dir;
};

DECLARE_PER_CPU(struct rf_reinjection, rf_reinjection);
extern u32 rf_skb_label_base;

void rf_skb_reinject(struct sk_buff *skb, enum rdmafault_dir dir);

/* This is true only once for each reinjection. */
static inline bool rf_skb_is_reinjected(const struct sk_buff *skb, enum rdmafault_dir dir)
{
	struct rf_reinjection *mark = this_cpu_ptr(&rf_reinjection);

	if (mark->netdev != skb->dev || mark->dir != dir)
		return false;
	mark->netdev = NULL;
	return true;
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

#endif
