// SPDX-License-Identifier: GPL-2.0
/* Held packets, and their release on time and in order. */
#include <net/dst.h>

#include "common/compat.h"
#include "common/limit.h"
#include "flow.h"

/* In the skb's cb. Its rbnode overlays its dev, which the queue therefore restores. */
struct held {
	u64 due;
	u64 own_due;		/* were nothing before it */
	struct rf_flow *flow;	/* referenced, if the packet is in a lane */
	u32 rule_id;
	bool in_turn;
};

static_assert(sizeof(struct held) <= sizeof_field(struct sk_buff, cb));

static struct held *held_of(const struct sk_buff *skb)
{
	return (struct held *)skb->cb;
}

static struct sk_buff *first_of(const struct rb_root_cached *packets)
{
	return rb_to_skb(rb_first_cached(packets));
}

static bool leaves_before(struct rb_node *a, const struct rb_node *b)
{
	return held_of(rb_to_skb(a))->due < held_of(rb_to_skb(b))->due;
}

static void arm(struct rf_packet_queue *queue)
{
	const struct sk_buff *first = first_of(&queue->packets);

	if (!first || queue->stopped)
		return;
	if (held_of(first)->due)
		hrtimer_start(&queue->timer, held_of(first)->due, HRTIMER_MODE_ABS);
	else
		queue_work(rf_wq, &queue->work);
}

/* Return: whether it is now the first. */
static bool insert(struct rf_packet_queue *queue, struct sk_buff *skb)
{
	struct held *held = held_of(skb);

	held->due = held->own_due;
	if (held->in_turn) {
		struct rf_lane *lane = &held->flow->lanes[queue->dir];

		lane->last_due = max(held->due, lane->last_due);
		held->due = lane->last_due;
	}
	return rb_add_cached(&skb->rbnode, &queue->packets, leaves_before);
}

/* Its place in its lane stays taken until leave_lane(). */
static struct held take(struct rf_packet_queue *queue, struct sk_buff *skb)
{
	struct held held = *held_of(skb);

	rb_erase_cached(&skb->rbnode, &queue->packets);
	if (held.flow && !held.in_turn)
		WRITE_ONCE(held.flow->lanes[queue->dir].late, NULL);
	memset(&skb->rbnode, 0, sizeof(skb->rbnode));
	memset(skb->cb, 0, sizeof(held));
	skb->dev = queue->netdev;
	rf_limit_charge(RF_LIMIT_HELD_PACKET_BYTES, -(long)skb->truesize);
	return held;
}

static void leave_lane(struct rf_packet_queue *queue, const struct held *held)
{
	if (held->in_turn) {
		struct rf_lane *lane = &held->flow->lanes[queue->dir];

		if (lane->count == 1)
			lane->last_due = 0;
		/* See rf_lane_blocks(). */
		smp_store_release(&lane->count, lane->count - 1);
	}
	if (held->flow)
		rf_qp_put(&held->flow->qp);
}

/* Return: false if nothing was due. Drops the lock meanwhile. */
static bool release_first(struct rf_packet_queue *queue, u64 now, bool deliver)
	__must_hold(&queue->lock)
{
	struct sk_buff *skb = first_of(&queue->packets);
	struct held held;

	if (!skb || held_of(skb)->due > now)
		return false;
	held = take(queue, skb);
	spin_unlock_bh(&queue->lock);
	if (deliver)
		rf_tap_reinject(skb, queue->dir);
	else
		kfree_skb(skb);
	rf_rule_end_hold(held.rule_id);
	cond_resched();
	spin_lock_bh(&queue->lock);
	leave_lane(queue, &held);
	return true;
}

/*
 * In process context, as rxe itself sends: a virtual device has then handed each
 * packet on before the next leaves. From a softirq they would wait in this CPU's
 * backlog, overflow it, or be overtaken through another's.
 */
static void release_due(struct work_struct *work)
{
	struct rf_packet_queue *queue = container_of(work, struct rf_packet_queue, work);

	spin_lock_bh(&queue->lock);
	while (!queue->stopped && release_first(queue, ktime_get_ns(), true))
		;
	arm(queue);
	spin_unlock_bh(&queue->lock);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	queue_work(rf_wq, &container_of(timer, struct rf_packet_queue, timer)->work);
	return HRTIMER_NORESTART;
}

void rf_queue_init(struct rf_packet_queue *queue, struct net_device *netdev, enum rdmafault_dir dir)
{
	spin_lock_init(&queue->lock);
	queue->packets = RB_ROOT_CACHED;
	queue->netdev = netdev;
	queue->dir = dir;
	INIT_WORK(&queue->work, release_due);
	rf_hrtimer_setup(&queue->timer, timer_expired, HRTIMER_MODE_ABS);
}

static void expedite(struct rf_packet_queue *queue, bool (*rule_lives)(u32 id))
{
	struct rb_root_cached old = queue->packets;
	struct sk_buff *skb;

	skb_rbtree_walk(skb, &old.rb_root)
		if (held_of(skb)->in_turn)
			held_of(skb)->flow->lanes[queue->dir].last_due = 0;
	queue->packets = RB_ROOT_CACHED;
	while ((skb = first_of(&old))) {
		rb_erase_cached(&skb->rbnode, &old);
		if (!rule_lives || !rule_lives(held_of(skb)->rule_id))
			held_of(skb)->own_due = 0;
		insert(queue, skb);
	}
	arm(queue);
}

/* Makes due what was held by rules that have gone. */
void rf_queue_expedite(struct rf_packet_queue *queue, bool (*rule_lives)(u32 id))
{
	spin_lock_bh(&queue->lock);
	expedite(queue, rule_lives);
	spin_unlock_bh(&queue->lock);
}

/* Empties it for good, once no hook can add to it. */
void rf_queue_stop(struct rf_packet_queue *queue, bool deliver)
{
	spin_lock_bh(&queue->lock);
	queue->stopped = true;
	spin_unlock_bh(&queue->lock);
	hrtimer_cancel(&queue->timer);
	cancel_work_sync(&queue->work);

	spin_lock_bh(&queue->lock);
	while (release_first(queue, RF_NEVER, deliver))
		;
	spin_unlock_bh(&queue->lock);
}

/*
 * At the limit no new hold starts, and the queue that asked for room empties
 * early. Packets that only wait their turn may take as much again meanwhile;
 * beyond that they overtake. None is lost.
 */
bool rf_queue_has_room(struct rf_packet_queue *queue, const struct sk_buff *skb, u32 rule_id)
{
	const struct sk_buff *first;

	if (rf_limit_allows(RF_LIMIT_HELD_PACKET_BYTES, skb->truesize))
		return true;
	spin_lock(&queue->lock);
	first = first_of(&queue->packets);
	if (first && held_of(first)->due)
		expedite(queue, NULL);
	spin_unlock(&queue->lock);
	return !rule_id && rf_limit_used(RF_LIMIT_HELD_PACKET_BYTES) / 2 <=
			   rf_limit_max(RF_LIMIT_HELD_PACKET_BYTES);
}

/* A flow that has moved to another netdev keeps no order with what it left behind. */
static bool join_lane(struct rf_packet_queue *queue, struct rf_flow *flow)
{
	struct rf_lane *lane = &flow->lanes[queue->dir];

	if (lane->queue != queue && (rf_lane_blocks(lane, lane->queue) || READ_ONCE(lane->late)))
		return false;
	lane->queue = queue;
	return kref_get_unless_zero(&flow->qp.ref);
}

/* The packet is no longer the caller's to touch. With no @flow, it waits for nothing else. */
void rf_queue_hold(struct rf_packet_queue *queue, struct rf_flow *flow, struct sk_buff *skb,
		   enum rf_holding how, u64 due, u32 rule_id)
{
	struct held *held = held_of(skb);

	/* In a network it would pin nothing of its sender's; 64 that do stall an rxe QP. */
	skb_orphan(skb);
	skb_dst_drop(skb);
	nf_reset_ct(skb);
#ifdef CONFIG_XPS
	/* Through the transmit queue that the packets after it will take. */
	skb->sender_cpu = raw_smp_processor_id() + 1;
#endif
	rf_limit_charge(RF_LIMIT_HELD_PACKET_BYTES, skb->truesize);

	spin_lock(&queue->lock);
	*held = (struct held){ .own_due = rf_rule_begin_hold(rule_id, due), .rule_id = rule_id };
	if (flow && how != RF_ASIDE && join_lane(queue, flow)) {
		struct rf_lane *lane = &flow->lanes[queue->dir];

		held->flow = flow;
		held->in_turn = how == RF_IN_TURN;
		if (held->in_turn)
			WRITE_ONCE(lane->count, lane->count + 1);
		else
			WRITE_ONCE(lane->late, skb);
	}
	if (insert(queue, skb))
		arm(queue);
	spin_unlock(&queue->lock);
}

/* The packet that is being reordered, if its time has not run out, now takes its turn. */
void rf_lane_end_lateness(struct rf_lane *lane, struct rf_packet_queue *queue)
{
	struct sk_buff *skb;

	spin_lock(&queue->lock);
	skb = lane->queue == queue ? lane->late : NULL;
	if (skb) {
		rb_erase_cached(&skb->rbnode, &queue->packets);
		held_of(skb)->own_due = 0;
		held_of(skb)->in_turn = true;
		WRITE_ONCE(lane->count, lane->count + 1);
		WRITE_ONCE(lane->late, NULL);
		if (insert(queue, skb))
			arm(queue);
	}
	spin_unlock(&queue->lock);
}
