/* SPDX-License-Identifier: GPL-2.0 */
/* A tap is the pair of netfilter hooks on one netdev, and the flows behind them. */
#ifndef RF_WIRE_TAP_H
#define RF_WIRE_TAP_H

#include <linux/netfilter.h>
#include <linux/rhashtable-types.h>
#include <linux/xarray.h>

#include "../core/selector.h"

struct rf_tap {
	struct list_head node;		/* under RTNL, as is @netdev */
	struct net_device *netdev;	/* referenced; NULL once unhooked */
	struct nf_hook_ops hooks[RF_DIRS];

	/* Changed under rf_control_lock; the hooks read the tables under RCU. */
	struct xarray by_lqpn;
	struct rhltable by_peer;	/* a packet that leaves names only the far QP */
	struct list_head holders;	/* of struct rf_held_packets */
};

int rf_taps_init(void);
void rf_taps_exit(void);
struct rf_tap *rf_tap_open(struct net_device *netdev);
void rf_tap_close(struct rf_tap *tap);
void rf_tap_reinject(struct sk_buff *skb, enum rdmafault_dir dir);

#endif
