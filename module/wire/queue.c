// SPDX-License-Identifier: GPL-2.0
/* Held packets, and their release in order. */
#include <net/dst.h>

#include "../compat.h"
#include "../limit.h"
#include "../main.h"
#include "flow.h"

/* A long queue leaves in bursts, so that it does not overflow the receiver's backlog. */
#define BURST_PACKETS 32
#define BURST_GAP_NS (20 * NSEC_PER_USEC)

static_assert(sizeof(struct rf_held) <= sizeof_field(struct sk_buff, cb));

static struct sk_buff *unhold(struct rf_held *held)
{
	struct sk_buff *skb = container_of((void *)held, struct sk_buff, cb);

	memset(held, 0, sizeof(*held));
	rf_limit_charge(RF_LIMIT_HELD_PACKET_BYTES, -(long)skb->truesize);
	return skb;
}

static void arm(struct rf_packet_queue *queue, u64 not_before)
{
	if (queue->hold.head && !queue->hold.busy && !queue->owner->stopped)
		hrtimer_start(&queue->timer, max(rf_hold_next_due(&queue->hold), not_before),
			      HRTIMER_MODE_ABS_SOFT);
}

static enum hrtimer_restart release_due(struct hrtimer *timer)
{
	struct rf_packet_queue *queue = container_of(timer, struct rf_packet_queue, timer);
	struct rf_site *site = &queue->owner->flow->site;
	int budget = BURST_PACKETS;
	u64 not_before = 0;
	struct rf_held *held;

	spin_lock(&site->lock);
	while ((held = rf_hold_take(&queue->hold, ktime_get_ns()))) {
		if (!budget--) {
			rf_hold_put_back(&queue->hold, held);
			not_before = ktime_get_ns() + BURST_GAP_NS;
			break;
		}
		spin_unlock(&site->lock);
		rf_tap_reinject(unhold(held), queue->dir);
		spin_lock(&site->lock);
	}
	arm(queue, not_before);
	spin_unlock(&site->lock);
	return HRTIMER_NORESTART;
}

/*
 * At the limit no new delay starts, and the queue that asked for room empties
 * early. Packets that only wait their turn may take as much again meanwhile;
 * beyond that they overtake. None is lost.
 */
static bool make_room(struct rf_packet_queue *queue, const struct sk_buff *skb, u32 rule_id)
{
	if (rf_limit_allows(RF_LIMIT_HELD_PACKET_BYTES, skb->truesize))
		return true;
	if (queue->hold.head && queue->hold.head->due) {
		rf_hold_expedite(&queue->hold, NULL);
		arm(queue, 0);
	}
	return !rule_id && rf_limit_used(RF_LIMIT_HELD_PACKET_BYTES) / 2 <=
			   rf_limit_max(RF_LIMIT_HELD_PACKET_BYTES);
}

/* Return: false if there is no room, and the packet is still the caller's. */
bool rf_flow_hold(struct rf_flow *flow, enum rdmafault_dir dir, struct sk_buff *skb, u64 due,
		  u32 rule_id)
{
	struct rf_packet_queue *queue = &flow->held->queues[dir];
	struct rf_held *held = (struct rf_held *)skb->cb;

	lockdep_assert_held(&flow->site.lock);
	if (!make_room(queue, skb, rule_id))
		return false;

	/* In a network it would pin nothing of its sender's; 64 that do stall an rxe QP. */
	skb_orphan(skb);
	skb_dst_drop(skb);
	nf_reset_ct(skb);
	rf_limit_charge(RF_LIMIT_HELD_PACKET_BYTES, skb->truesize);

	*held = (struct rf_held){ .due = due, .rule_id = rule_id };
	if (rf_hold_add(&queue->hold, held))
		arm(queue, 0);
	return true;
}

int rf_flow_prepare(struct rf_site *site)
{
	struct rf_flow *flow = container_of(site, struct rf_flow, site);
	struct rf_held_packets *held;
	int dir;

	lockdep_assert_held(&rf_control_lock);
	if (flow->held)
		return 0;
	held = kzalloc(sizeof(*held), GFP_NOIO);
	if (!held)
		return -ENOMEM;
	held->flow = flow;
	for (dir = 0; dir < RF_DIRS; dir++) {
		held->queues[dir].owner = held;
		held->queues[dir].dir = dir;
		rf_hrtimer_setup(&held->queues[dir].timer, release_due, HRTIMER_MODE_ABS_SOFT);
	}
	list_add(&held->node, &flow->tap->holders);

	spin_lock_bh(&site->lock);
	flow->held = held;
	spin_unlock_bh(&site->lock);
	return 0;
}

/* Lets go of what deleted rules hold. */
void rf_flow_release_orphans(struct rf_flow *flow)
{
	int dir;

	if (!flow->held)
		return;
	spin_lock_bh(&flow->site.lock);
	for (dir = 0; dir < RF_DIRS; dir++) {
		rf_hold_expedite(&flow->held->queues[dir].hold, rf_rule_lives);
		arm(&flow->held->queues[dir], 0);
	}
	spin_unlock_bh(&flow->site.lock);
}

/* Empties the queues for good. A hook that still has the flow finds it stopped. */
void rf_held_packets_stop(struct rf_held_packets *packets, bool deliver)
{
	struct rf_site *site = &packets->flow->site;
	struct rf_held *held;
	int dir;

	lockdep_assert_held(&rf_control_lock);
	list_del(&packets->node);
	spin_lock_bh(&site->lock);
	packets->stopped = true;
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_refusal_end(&packets->refusals[dir]);
	spin_unlock_bh(&site->lock);

	for (dir = 0; dir < RF_DIRS; dir++) {
		hrtimer_cancel(&packets->queues[dir].timer);
		while ((held = rf_hold_take(&packets->queues[dir].hold, RF_NEVER))) {
			local_bh_disable();
			if (deliver)
				rf_tap_reinject(unhold(held), dir);
			else
				kfree_skb(unhold(held));
			local_bh_enable();
			cond_resched();
		}
	}
}

/* Before the flow is freed. */
void rf_flow_stop_holding(struct rf_flow *flow)
{
	if (flow->held && !flow->held->stopped)
		rf_held_packets_stop(flow->held, true);
}
