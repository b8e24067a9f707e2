/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_WIRE_QUEUE_H
#define RF_WIRE_QUEUE_H

#include <linux/hrtimer.h>

#include "flow.h"

/* A queue has the packets of all flows that are held at one hook, by due time and then by age. */
struct rf_packet_queue {
	spinlock_t lock;		/* It guards the packets and their flows' FIFOs. */
	struct rb_root_cached packets;
	struct hrtimer timer;		/* It queues @work. */
	struct work_struct work;	/* Only this releases packets, until @stopped. */
	struct net_device *netdev;
	enum rdmafault_dir dir;
	bool stopped;
};

enum rf_hold_mode {
	RF_HOLD_IN_ORDER,	/* The packet waits for earlier ones, and later ones wait for it. */
	RF_HOLD_UNORDERED,	/* Later packets overtake it. */
	RF_HOLD_REORDER,	/* Later packets overtake it until rf_fifo_end_reorder(). */
};

void rf_queue_init(struct rf_packet_queue *queue, struct net_device *netdev,
		   enum rdmafault_dir dir);
void rf_queue_release_orphans(struct rf_packet_queue *queue);
void rf_queue_stop(struct rf_packet_queue *queue, bool deliver);

/* The hooks call these. @rule_id is 0 for a packet that is held only to keep the order. */
bool rf_queue_has_room(struct rf_packet_queue *queue, const struct sk_buff *skb, u32 rule_id);
void rf_queue_hold(struct rf_packet_queue *queue, struct rf_flow *flow, struct sk_buff *skb,
		   enum rf_hold_mode mode, u64 due, u32 rule_id);
void rf_fifo_end_reorder(struct rf_flow_fifo *fifo, struct rf_packet_queue *queue);

static inline bool rf_fifo_is_busy(const struct rf_flow_fifo *fifo,
				   const struct rf_packet_queue *queue)
{
	/* This pairs with leave_fifo(). At zero, the last packet has been passed on. */
	return smp_load_acquire(&fifo->count) && fifo->queue == queue;
}

#endif
