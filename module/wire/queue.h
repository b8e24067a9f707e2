/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_WIRE_QUEUE_H
#define RF_WIRE_QUEUE_H

#include <linux/hrtimer.h>
#include <linux/skbuff.h>
#include <linux/workqueue.h>

#include "core/base.h"

struct rf_flow;
struct rf_frame;

/* What is held at one hook, of all flows: by when it is due, and then by when it came. */
struct rf_packet_queue {
	spinlock_t lock;		/* guards the packets and their lanes; inside a flow's */
	struct rb_root_cached packets;
	struct hrtimer timer;		/* queues @work */
	struct work_struct work;	/* the only one that releases */
	struct net_device *netdev;
	enum rdmafault_dir dir;
	bool stopped;
};

/* Keeps one flow's packets in order within a queue. */
struct rf_lane {
	struct rf_packet_queue *queue;	/* changed under the flow's lock, while the lane is empty */
	struct sk_buff *late;		/* a packet that is being reordered */
	u64 last_due;
	u32 count;			/* in order, the one being released included */
	u32 overtakers;			/* still to pass @late; under the flow's lock */
};

enum rf_holding {
	RF_IN_TURN,			/* leaves after those before it, and later ones wait */
	RF_ASIDE,			/* later ones pass */
	RF_LATE,			/* likewise, until rf_lane_end_lateness() */
};

void rf_queue_init(struct rf_packet_queue *queue, struct net_device *netdev,
		   enum rdmafault_dir dir);
void rf_queue_expedite(struct rf_packet_queue *queue, bool (*rule_lives)(u32 id));
void rf_queue_stop(struct rf_packet_queue *queue, bool deliver);

/* From a hook, under the flow's lock. @rule_id is 0 for a packet that only waits its turn. */
bool rf_queue_has_room(struct rf_packet_queue *queue, const struct sk_buff *skb, u32 rule_id);
void rf_queue_hold(struct rf_packet_queue *queue, struct rf_flow *flow, struct sk_buff *skb,
		   enum rf_holding how, u64 due, u32 rule_id);
void rf_lane_end_lateness(struct rf_lane *lane, struct rf_packet_queue *queue);

static inline bool rf_lane_blocks(const struct rf_lane *lane, const struct rf_packet_queue *queue)
{
	/* Pairs with the release in leave_lane(): at zero, the last has been handed on. */
	return smp_load_acquire(&lane->count) && lane->queue == queue;
}

#endif
