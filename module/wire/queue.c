// SPDX-License-Identifier: GPL-2.0
/*
 * The holding of packets, and their release on time and in order.
 *
 * A hook's queue has a subqueue for each CPU, so that CPUs hold and release packets in parallel. A
 * flow stays in one subqueue for as long as it has packets there, which keeps their order even if
 * they come on other CPUs. Different flows keep their order if they share a subqueue. The packets
 * of a switch port must all keep their order, so there is one more subqueue for those.
 */
#include "common/compat.h"
#include "common/limit.h"
#include "skb.h"
#include "tap.h"

/* The subqueues of the CPUs follow this one. */
#define PORT_SUBQUEUE 0

struct workqueue_struct *rf_wire_wq __ro_after_init;

struct rf_subqueue {
	spinlock_t lock;		/* It guards the packets and their flows' FIFOs. */
	struct rb_root_cached packets;	/* They are sorted by due time, and then by age. */
	struct rf_timed_work work;	/* Only this releases packets, until it is stopped. */
	struct rf_packet_queue *queue;
} ____cacheline_aligned_in_smp;

/* This lives in skb->cb. skb->rbnode overlays skb->dev, so the queue restores that on release. */
struct held {
	u64 due;
	u64 own_due;		/* This is its due time if no packet is ahead of it. */
	/* This holds a reference. It is NULL unless the packet is in a FIFO. */
	struct rf_flow *flow;
	u32 rule_id;
	bool in_order;
};

static_assert(sizeof(struct held) <= sizeof_field(struct sk_buff, cb));

static struct held *skb_held(const struct sk_buff *skb)
{
	return (struct held *)skb->cb;
}

static struct sk_buff *first_packet(const struct rb_root_cached *packets)
{
	return rb_to_skb(rb_first_cached(packets));
}

/* A packet goes behind those that are due at the same time. Return: whether it is the first. */
static bool insert(struct rb_root_cached *packets, struct sk_buff *skb)
{
	struct rb_node **link = &packets->rb_root.rb_node, *parent = NULL;
	bool first = true;

	while (*link) {
		bool earlier = skb_held(skb)->due < skb_held(rb_to_skb(*link))->due;

		parent = *link;
		link = earlier ? &parent->rb_left : &parent->rb_right;
		first &= earlier;
	}
	rb_link_node(&skb->rbnode, parent, link);
	rb_insert_color_cached(&skb->rbnode, packets, first);
	return first;
}

static struct rf_flow_fifo *fifo_of(const struct rf_subqueue *sub, const struct held *held)
{
	return &held->flow->fifos[sub->queue->dir];
}

static void schedule_release(struct rf_subqueue *sub)
{
	const struct sk_buff *first = first_packet(&sub->packets);

	if (first)
		rf_timed_work_advance(&sub->work, skb_held(first)->due);
}

/* Return: whether the packet is now the first in the subqueue. */
static bool enqueue(struct rf_subqueue *sub, struct sk_buff *skb)
{
	struct held *held = skb_held(skb);

	lockdep_assert_held(&sub->lock);
	held->due = held->own_due;
	if (held->in_order) {
		struct rf_flow_fifo *fifo = fifo_of(sub, held);

		fifo->last_due = max(held->due, fifo->last_due);
		held->due = fifo->last_due;
	}
	return insert(&sub->packets, skb);
}

/* The packet still counts in its FIFO until leave_fifo(), so nothing can overtake it. */
static struct held dequeue(struct rf_subqueue *sub, struct sk_buff *skb)
{
	struct held held = *skb_held(skb);

	lockdep_assert_held(&sub->lock);
	rb_erase_cached(&skb->rbnode, &sub->packets);
	if (held.flow && !held.in_order)
		WRITE_ONCE(fifo_of(sub, &held)->reordered, NULL);
	memset(&skb->rbnode, 0, sizeof(skb->rbnode));
	skb->dev = sub->queue->netdev;
	rf_skb_unkeep(skb);
	return held;
}

static void leave_fifo(struct rf_subqueue *sub, const struct held *held)
{
	if (held->in_order) {
		struct rf_flow_fifo *fifo = fifo_of(sub, held);

		if (fifo->count == 1)
			fifo->last_due = 0;
		/* This pairs with rf_fifo_is_busy(). At zero, another subqueue may get the FIFO. */
		smp_store_release(&fifo->count, fifo->count - 1);
	}
	if (held->flow)
		rf_qp_put(&held->flow->qp);
}

/* Return: false if no packet was due. The lock is dropped while the packet is passed on. */
static bool release_first(struct rf_subqueue *sub, u64 now, bool deliver)
	__must_hold(&sub->lock)
{
	struct sk_buff *skb = first_packet(&sub->packets);
	struct rf_packet_queue *queue = sub->queue;
	bool stopped = sub->work.stopped;
	struct held held;

	if (!skb || skb_held(skb)->due > now)
		return false;
	held = dequeue(sub, skb);
	spin_unlock_bh(&sub->lock);
	if (!RF_HAS_EGRESS_HOOK && queue->dir == RDMAFAULT_DIR_TX && !stopped)
		rf_tap_count_reply(queue, skb);
	if (deliver)
		rf_skb_reinject(skb, queue->dir);
	else
		kfree_skb(skb);
	rf_rule_end_hold(held.rule_id);
	cond_resched();
	spin_lock_bh(&sub->lock);
	leave_fifo(sub, &held);
	return true;
}

static void release_due(struct work_struct *work)
{
	struct rf_subqueue *sub = container_of(work, struct rf_subqueue, work.work);

	spin_lock_bh(&sub->lock);
	while (!sub->work.stopped && release_first(sub, ktime_get_ns(), true))
		;
	rf_timed_work_rearm(&sub->work, RF_NEVER);
	schedule_release(sub);
	spin_unlock_bh(&sub->lock);
}

static struct rf_subqueue *subqueues_end(const struct rf_packet_queue *queue)
{
	return queue->subqueues + queue->subqueue_count;
}

/* @queue must be zeroed. If this fails, it can still be stopped and freed. */
int rf_queue_init(struct rf_packet_queue *queue, struct net_device *netdev, enum rdmafault_dir dir)
{
	struct rf_subqueue *sub;

	queue->subqueues = kvcalloc(1 + nr_cpu_ids, sizeof(*sub), GFP_KERNEL);
	if (!queue->subqueues)
		return -ENOMEM;
	queue->subqueue_count = 1 + nr_cpu_ids;
	queue->netdev = netdev;
	queue->dir = dir;
	for (sub = queue->subqueues; sub < subqueues_end(queue); sub++) {
		spin_lock_init(&sub->lock);
		sub->packets = RB_ROOT_CACHED;
		sub->queue = queue;
		rf_timed_work_init(&sub->work, release_due);
	}
	return 0;
}

/* The queue must have been stopped. */
void rf_queue_free(struct rf_packet_queue *queue)
{
	kvfree(queue->subqueues);
}

/* Return: whether packets that are due have yet to be passed on. */
bool rf_queue_is_releasing(struct rf_packet_queue *queue)
{
	struct rf_subqueue *sub;

	for (sub = queue->subqueues; sub < subqueues_end(queue); sub++)
		if (work_busy(&sub->work.work))
			return true;
	return false;
}

static void expedite(struct rf_subqueue *sub, bool all)
{
	struct rb_root_cached old = sub->packets;
	struct sk_buff *skb;

	skb_rbtree_walk(skb, &old.rb_root)
		if (skb_held(skb)->in_order)
			fifo_of(sub, skb_held(skb))->last_due = 0;
	sub->packets = RB_ROOT_CACHED;
	while ((skb = first_packet(&old))) {
		rb_erase_cached(&skb->rbnode, &old);
		if (all || !rf_rule_is_active(skb_held(skb)->rule_id))
			skb_held(skb)->own_due = 0;
		enqueue(sub, skb);
	}
	schedule_release(sub);
}

/* Makes packets due now if the rule that holds them has ended. */
void rf_queue_release_orphans(struct rf_packet_queue *queue)
{
	struct rf_subqueue *sub;

	for (sub = queue->subqueues; sub < subqueues_end(queue); sub++) {
		spin_lock_bh(&sub->lock);
		expedite(sub, false);
		spin_unlock_bh(&sub->lock);
	}
}

/* Empties the queue for good. No hook may be able to add to it any more. */
void rf_queue_stop(struct rf_packet_queue *queue, bool deliver)
{
	struct rf_subqueue *sub;

	for (sub = queue->subqueues; sub < subqueues_end(queue); sub++) {
		spin_lock_bh(&sub->lock);
		sub->work.stopped = true;
		spin_unlock_bh(&sub->lock);
		rf_timed_work_cancel(&sub->work);

		spin_lock_bh(&sub->lock);
		while (release_first(sub, RF_NEVER, deliver))
			;
		spin_unlock_bh(&sub->lock);
	}
}

/*
 * At the limit no rule starts a new hold, and this queue is emptied early. Meanwhile, packets that
 * are held only to keep the order may use up to twice the limit. Beyond that they overtake. No
 * packet is lost.
 */
bool rf_queue_has_room(struct rf_packet_queue *queue, const struct sk_buff *skb, u32 rule_id)
{
	const struct sk_buff *first;
	struct rf_subqueue *sub;

	if (rf_limit_allows(RF_LIMIT_HELD_PACKET_BYTES, skb->truesize))
		return true;
	for (sub = queue->subqueues; sub < subqueues_end(queue); sub++) {
		if (RB_EMPTY_ROOT(&sub->packets.rb_root))
			continue;
		spin_lock(&sub->lock);
		first = first_packet(&sub->packets);
		if (first && skb_held(first)->due)
			expedite(sub, true);
		spin_unlock(&sub->lock);
	}
	return !rule_id && rf_limit_used(RF_LIMIT_HELD_PACKET_BYTES) / 2 <=
			   rf_limit_max(RF_LIMIT_HELD_PACKET_BYTES);
}

static u32 preferred_subqueue(enum rf_hold_mode mode)
{
	return mode == RF_HOLD_AT_PORT ? PORT_SUBQUEUE : PORT_SUBQUEUE + 1 + smp_processor_id();
}

/*
 * Gives the flow's FIFO a subqueue in @queue. Return: false if the flow has moved from another
 * netdev that still has its packets. Its order is then not kept.
 */
static bool place_fifo(struct rf_packet_queue *queue, struct rf_flow *flow, enum rf_hold_mode mode)
{
	struct rf_flow_fifo *fifo = &flow->fifos[queue->dir];

	lockdep_assert_held(&flow->qp.wire_rules.lock);
	if (rf_fifo_is_busy(fifo, fifo->queue) || READ_ONCE(fifo->reordered))
		return fifo->queue == queue;
	fifo->queue = queue;
	/* Ghosts are not counted. The flow stays with them, to leave in order if its rules end. */
	if (!fifo->has_ghosts || mode == RF_HOLD_AT_PORT)
		fifo->subqueue = preferred_subqueue(mode);
	return true;
}

/* The caller must not touch the packet afterwards. If @flow is NULL, it joins no FIFO. */
void rf_queue_hold(struct rf_packet_queue *queue, struct rf_flow *flow, struct sk_buff *skb,
		   enum rf_hold_mode mode, u64 due, u32 rule_id)
{
	struct rf_flow_fifo *fifo = NULL;
	struct held *held = skb_held(skb);
	struct rf_subqueue *sub;

	/* A packet in a network does not pin its sender. 64 pinned packets stall an rxe QP. */
	skb_orphan(skb);
	rf_skb_keep(skb);

	if (flow && place_fifo(queue, flow, mode))
		fifo = &flow->fifos[queue->dir];
	sub = &queue->subqueues[fifo ? fifo->subqueue : preferred_subqueue(mode)];

	spin_lock(&sub->lock);
	*held = (struct held){ .own_due = rf_rule_begin_hold(rule_id, due), .rule_id = rule_id };
	if (fifo && mode == RF_HOLD_UNORDERED) {
		fifo->has_ghosts = true;
	} else if (fifo && kref_get_unless_zero(&flow->qp.ref)) {
		held->flow = flow;
		held->in_order = rf_hold_is_in_order(mode);
		if (held->in_order)
			WRITE_ONCE(fifo->count, fifo->count + 1);
		else
			WRITE_ONCE(fifo->reordered, skb);
	}
	if (enqueue(sub, skb))
		schedule_release(sub);
	spin_unlock(&sub->lock);
}

/* Moves the reordered packet to the end of the FIFO, unless it has already been released. */
void rf_fifo_end_reorder(struct rf_flow_fifo *fifo, struct rf_packet_queue *queue)
{
	struct rf_subqueue *sub = &queue->subqueues[fifo->subqueue];
	struct sk_buff *skb;

	spin_lock(&sub->lock);
	skb = fifo->queue == queue ? fifo->reordered : NULL;
	if (skb) {
		rb_erase_cached(&skb->rbnode, &sub->packets);
		skb_held(skb)->own_due = 0;
		skb_held(skb)->in_order = true;
		WRITE_ONCE(fifo->count, fifo->count + 1);
		WRITE_ONCE(fifo->reordered, NULL);
		if (enqueue(sub, skb))
			schedule_release(sub);
	}
	spin_unlock(&sub->lock);
}
