/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tap is the pair of netfilter hooks on one netdev, and the packets held there.
 * It serves the rxe device on that netdev, or else is in line.
 */
#ifndef RF_WIRE_TAP_H
#define RF_WIRE_TAP_H

#include <linux/netfilter.h>
#include <linux/rhashtable-types.h>

#include "core/rule/selector.h"
#include "common/totals.h"
#include "queue.h"

/* Changed under rf_control_lock. The hooks read it under RCU. */
struct rf_tap {
	struct list_head node;
	struct net_device *netdev;	/* referenced; NULL once unhooked */
	u32 id;				/* never 0, and never reused */
	bool in_line;
	struct nf_hook_ops hooks[RF_DIRS];
	struct rf_packet_queue queues[RF_DIRS];

	/* For rxe. */
	struct rhashtable by_lqpn;
	struct rhltable by_peer;	/* a packet that leaves names only the far QP */

	/* In line. It goes when no rule names it and nobody has asked for it. */
	struct kref ref;		/* the ends that count in @totals outlive it */
	struct rf_totals totals;
	char name[IFNAMSIZ];
	u64 opened_at;
	u32 rules;
	bool asked;
	bool asked_next;		/* once the write in progress is committed */
};

/* A packet in a hook. At the ingress hook @dir is RX, in line too. */
struct rf_frame {
	struct sk_buff *skb;
	struct rf_tap *tap;
	enum rdmafault_dir dir;
	bool reinjected;		/* it was held here, or forged */
	u32 ip_offset;			/* from skb->data */
	struct rf_packet packet;
};

enum rf_brand {
	RF_BRAND_DAMAGED,		/* it must not count as received */
	RF_BRAND_RENUMBERED,		/* late, it could have the PSN that is then expected */
};

int rf_wire_init(void);
void rf_wire_exit(void);

/* Changed under rf_control_lock, and may be read under RCU. */
extern struct list_head rf_taps;

/* Under rf_control_lock. */
struct rf_tap *rf_tap_find(const struct net_device *netdev);
struct rf_tap *rf_tap_open(struct net_device *netdev, bool in_line);
void rf_tap_close(struct rf_tap *tap);
void rf_taps_release_orphans(void);

void rf_tap_put(struct rf_tap *tap);
void rf_tap_wait_for_release(struct rf_tap *tap);
void rf_tap_reinject(struct sk_buff *skb, enum rdmafault_dir dir);
void rf_tap_brand(struct sk_buff *skb, enum rf_brand brand);
bool rf_tap_has_brand(const struct sk_buff *skb, enum rf_brand brand);

static inline enum rdmafault_dir rf_dir_opposite(enum rdmafault_dir dir)
{
	return dir == RDMAFAULT_DIR_TX ? RDMAFAULT_DIR_RX : RDMAFAULT_DIR_TX;
}

#endif
