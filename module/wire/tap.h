/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tap is the pair of netfilter hooks on one netdev, with the packets that are held there. It
 * either serves the rxe device on that netdev or sees forwarded traffic in line.
 */
#ifndef RF_WIRE_TAP_H
#define RF_WIRE_TAP_H

#include <linux/netfilter.h>

#include "queue.h"

/* Writers hold rf_control_lock. The hooks read a tap under RCU. */
struct rf_tap {
	struct list_head node;
	struct net_device *netdev;	/* The tap holds a reference. It is NULL once unhooked. */
	u32 id;				/* It is never 0 and is never reused. */
	bool in_line;
	struct nf_hook_ops hooks[RF_DIRS];
	struct rf_packet_queue queues[RF_DIRS];

	/* These find an rxe device's flows. An outgoing packet names only the remote QP. */
	struct rhashtable by_lqpn;
	struct rhltable by_peer;

	/* The rest is for an in-line tap. It closes when it has no rules and is not watched. */
	struct kref ref;		/* The QPs that count in @totals may outlive the hooks. */
	struct rf_totals totals;
	char name[IFNAMSIZ];
	u64 opened_at;
	u32 rule_count;
	bool watched;			/* The user has given the "watch" command for it. */
	bool watched_next;		/* This replaces @watched when the change is committed. */
};

/* This is a packet in a hook. At the ingress hook @dir is RX, even for forwarded traffic. */
struct rf_frame {
	struct sk_buff *skb;
	struct rf_tap *tap;
	enum rdmafault_dir dir;
	bool reinjected;		/* The packet was held at this hook, or was forged. */
	u32 ip_offset;			/* It counts from skb->data. */
	struct rf_packet packet;
};

/* Writers hold rf_control_lock. Readers may use RCU. */
extern struct list_head rf_taps;

struct rf_tap *rf_tap_find(const struct net_device *netdev);
void rf_tap_put(struct rf_tap *tap);
void rf_tap_wait_for_release(struct rf_tap *tap);
void rf_taps_release_orphans(void);

/* hook.c */
struct rf_tap *rf_tap_open(struct net_device *netdev, bool in_line);
void rf_tap_unhook(struct rf_tap *tap, bool deliver_held);
void rf_tap_close(struct rf_tap *tap);

/* rxe.c */
int rf_rxe_tables_init(struct rf_tap *tap);
void rf_rxe_tables_destroy(struct rf_tap *tap);
void rf_rxe_attach(struct rf_qp *qp);
void rf_rxe_detach(struct rf_qp *qp);
bool rf_rxe_process(struct rf_frame *frame);
void rf_rxe_note_fault(struct rf_qp *qp, enum rdmafault_plane plane,
		       const struct rf_rule_entry *entry, const struct rf_item *item);

static inline struct rf_packet_queue *rf_frame_queue(const struct rf_frame *frame)
{
	return &frame->tap->queues[frame->dir];
}

static inline enum rdmafault_dir rf_dir_opposite(enum rdmafault_dir dir)
{
	return dir == RDMAFAULT_DIR_TX ? RDMAFAULT_DIR_RX : RDMAFAULT_DIR_TX;
}

#endif
