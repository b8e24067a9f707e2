// SPDX-License-Identifier: GPL-2.0
/* Held packets, and their release in order. */
#include <net/dst.h>

#include "../compat.h"
#include "../limit.h"
#include "../main.h"
#include "flow.h"

static_assert(sizeof(struct rf_held) <= sizeof_field(struct sk_buff, cb));

static struct sk_buff *unhold(struct rf_held *held)
{
	struct sk_buff *skb = container_of((void *)held, struct sk_buff, cb);

	memset(held, 0, sizeof(*held));
	rf_limit_charge(RF_LIMIT_HELD_PACKET_BYTES, -(long)skb->truesize);
	return skb;
}

static void arm(struct rf_packet_queue *queue)
{
	u64 due = rf_hold_next_due(&queue->hold);

	if (due == RF_NEVER || queue->hold.busy || queue->owner->stopped)
		return;
	if (due)
		hrtimer_start(&queue->timer, due, HRTIMER_MODE_ABS);
	else
		queue_work(rf_wq, &queue->work);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	queue_work(rf_wq, &container_of(timer, struct rf_packet_queue, timer)->work);
	return HRTIMER_NORESTART;
}

/*
 * In process context, as rxe itself sends: a virtual device has then handed each
 * packet on before the next leaves. From a softirq they would wait in this CPU's
 * backlog, overflow it, or be overtaken through another's.
 */
static void release_due(struct work_struct *work)
{
	struct rf_packet_queue *queue = container_of(work, struct rf_packet_queue, work);
	struct rf_site *site = &queue->owner->flow->site;
	struct rf_held *held;

	spin_lock_bh(&site->lock);
	while ((held = rf_hold_take(&queue->hold, ktime_get_ns()))) {
		spin_unlock_bh(&site->lock);
		rf_tap_reinject(unhold(held), queue->dir);
		cond_resched();
		spin_lock_bh(&site->lock);
	}
	arm(queue);
	spin_unlock_bh(&site->lock);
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
		arm(queue);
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
		arm(queue);
	return true;
}

int rf_flow_prepare(struct rf_site *site, const struct rf_rule *rule)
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
		INIT_WORK(&held->queues[dir].work, release_due);
		rf_hrtimer_setup(&held->queues[dir].timer, timer_expired, HRTIMER_MODE_ABS);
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
		arm(&flow->held->queues[dir]);
	}
	spin_unlock_bh(&flow->site.lock);
}

/* Waits for what is already due, so that nothing overtakes it once the flow is detached. */
void rf_flow_wait_for_release(struct rf_flow *flow)
{
	int dir;

	for (dir = 0; flow->held && dir < RF_DIRS; dir++)
		flush_work(&flow->held->queues[dir].work);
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
		cancel_work_sync(&packets->queues[dir].work);
		while ((held = rf_hold_take(&packets->queues[dir].hold, RF_NEVER))) {
			if (deliver)
				rf_tap_reinject(unhold(held), dir);
			else
				kfree_skb(unhold(held));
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
