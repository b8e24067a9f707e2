/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tap is the pair of netfilter hooks on one netdev, with the packets that are held there. It
 * either serves the rxe device on that netdev or sees forwarded traffic in line. On a kernel with
 * no egress hook there are only in-line taps, which see the frames that enter.
 */
#ifndef RF_WIRE_TAP_H
#define RF_WIRE_TAP_H

#include <linux/netfilter.h>

#include "flow.h"
#include "skb.h"
#include "timed_work.h"

/* A queue has the packets of all flows that are held at one hook. See queue.c. */
struct rf_packet_queue {
	struct rf_subqueue *subqueues;
	u32 subqueue_count;
	struct net_device *netdev;
	enum rdmafault_dir dir;
};

enum rf_hold_mode {
	RF_HOLD_IN_ORDER,	/* The packet waits for earlier ones, and later ones wait for it. */
	RF_HOLD_AT_PORT,	/* As above. It also keeps its place among all flows held so. */
	RF_HOLD_UNORDERED,	/* Later packets overtake it. */
	RF_HOLD_REORDER,	/* Later packets overtake it until rf_fifo_end_reorder(). */
};

/* For each hook, this has the flows whose packets are predicted, by rf_raw_hash(). */
struct rf_flow_cache {
	struct rf_flow __rcu *flows[RF_DIRS][BIT(RF_HEADER_HASH_BITS)];
};

/* Writers hold rf_control_lock. The hooks read a tap under RCU. */
struct rf_tap {
	struct list_head node;
	struct net_device *netdev;	/* The tap holds a reference. It is NULL once unhooked. */
	u32 id;				/* It is never 0 and is never reused. */
	bool in_line;
	struct rf_flow_cache *cache;	/* It is freed with the tap. */
	struct kref ref;		/* Flows hold references, and may outlive the hooks. */
	struct nf_hook_ops hooks[RF_DIRS];	/* The ingress hook is first. */
	struct rf_packet_queue queues[RF_DIRS];
	struct rf_pfc *pfc;		/* It is valid until the tap is unhooked. */
	struct rf_nic *nic;		/* This is set once. Use rf_tap_nic(). */

	/* These find an rxe device's flows. An outgoing packet names only the remote QP. */
	struct rhashtable by_lqpn;
	struct rhltable by_peer;

	/* The rest is for an in-line tap. It closes when it has no rules and is not watched. */
	struct rf_totals totals;
	char name[IFNAMSIZ];
	u64 hooked_at;			/* It is 0 until all of its hooks see packets. */
	u32 rule_count;
	bool watched;			/* The user has given the "watch" command for it. */
	bool watched_next;		/* This replaces @watched when the change is committed. */
};

/* This is a packet in a hook. At the ingress hook @dir is RX, even for forwarded traffic. */
struct rf_frame {
	struct sk_buff *skb;
	struct rf_tap *tap;
	enum rdmafault_dir dir;
	enum rf_frame_origin origin;
	u32 ip_offset;			/* It counts from skb->data. */
	struct rf_packet packet;
};

/* Writers hold rf_control_lock. Readers may use RCU. */
extern struct list_head rf_taps;

struct rf_tap *rf_tap_find(const struct net_device *netdev);
void rf_tap_put(struct rf_tap *tap);
void rf_tap_wait_for_release(struct rf_tap *tap);
void rf_taps_release_orphans(void);

/* queue.c */
int rf_queue_init(struct rf_packet_queue *queue, struct net_device *netdev, enum rdmafault_dir dir);
void rf_queue_free(struct rf_packet_queue *queue);
bool rf_queue_is_releasing(struct rf_packet_queue *queue);
void rf_queue_release_orphans(struct rf_packet_queue *queue);
void rf_queue_stop(struct rf_packet_queue *queue, bool deliver);

/* The hooks call these. @rule_id is 0 for a packet that is held only to keep the order. */
bool rf_queue_has_room(struct rf_packet_queue *queue, const struct sk_buff *skb, u32 rule_id);
void rf_queue_hold(struct rf_packet_queue *queue, struct rf_flow *flow, struct sk_buff *skb,
		   enum rf_hold_mode mode, u64 due, u32 rule_id);
void rf_fifo_end_reorder(struct rf_flow_fifo *fifo, struct rf_packet_queue *queue);

static inline bool rf_hold_is_in_order(enum rf_hold_mode mode)
{
	return mode == RF_HOLD_IN_ORDER || mode == RF_HOLD_AT_PORT;
}

static inline bool rf_fifo_is_busy(const struct rf_flow_fifo *fifo,
				   const struct rf_packet_queue *queue)
{
	/* This pairs with leave_fifo(). At zero, the last packet has been passed on. */
	return smp_load_acquire(&fifo->count) && fifo->queue == queue;
}

/* hook.c */
struct rf_tap *rf_tap_open(struct net_device *netdev, bool in_line);
void rf_tap_unhook(struct rf_tap *tap, bool deliver_held);
void rf_tap_close(struct rf_tap *tap);
unsigned int rf_tap_process(struct rf_tap *tap, struct sk_buff *skb, enum rdmafault_dir dir);
unsigned int rf_tap_process_bh(struct rf_tap *tap, struct sk_buff *skb, enum rdmafault_dir dir);
unsigned int rf_tap_receive_pause(struct rf_tap *tap, const struct sk_buff *skb);
bool rf_frame_parse_kept(struct rf_frame *frame, struct rf_tap *tap, struct sk_buff *skb);
void rf_tap_count_reply(struct rf_packet_queue *queue, struct sk_buff *skb);

/* rxe.c */
int rf_rxe_tables_init(struct rf_tap *tap);
void rf_rxe_tables_destroy(struct rf_tap *tap);
void rf_rxe_attach(struct rf_qp *qp);
void rf_rxe_detach(struct rf_qp *qp);
struct rf_flow *rf_rxe_find_requester(const struct rf_packet *pkt);
bool rf_rxe_process(struct rf_frame *frame);
void rf_rxe_note_fault(struct rf_qp *qp, enum rdmafault_plane plane,
		       const struct rf_rule_entry *entry, const struct rf_item *item);

/* action.c */
u8 *rf_frame_make_writable(const struct rf_frame *frame, u32 len);

/* reply.c */
struct sk_buff *rf_frame_forge(const struct rf_frame *frame, enum rdmafault_dir dir, const u8 *ip,
			       u32 len);

static inline struct rf_nic *rf_tap_nic(const struct rf_tap *tap)
{
	/* This pairs with rf_wire_prepare_profile(). */
	return smp_load_acquire(&tap->nic);
}

static inline struct rf_tap *rf_queue_tap(const struct rf_packet_queue *queue)
{
	return container_of(queue - queue->dir, struct rf_tap, queues[0]);
}

static inline bool rf_frame_was_held(const struct rf_frame *frame)
{
	return frame->origin == RF_FROM_QUEUE;
}

/* Return: the bytes that count towards a rate. */
static inline u32 rf_frame_bytes(const struct rf_frame *frame)
{
	return ETH_HLEN + frame->packet.ip_len;
}

static inline struct rf_packet_queue *rf_frame_queue(const struct rf_frame *frame)
{
	return &frame->tap->queues[frame->dir];
}

static inline enum rdmafault_dir rf_dir_opposite(enum rdmafault_dir dir)
{
	return dir == RDMAFAULT_DIR_TX ? RDMAFAULT_DIR_RX : RDMAFAULT_DIR_TX;
}

#endif
