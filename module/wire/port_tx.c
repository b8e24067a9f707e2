// SPDX-License-Identifier: GPL-2.0
/* The transmitter of a port with PFC. It serves the queues as the rate and the pauses allow. */
#include "nic.h"
#include "port_queue.h"

/* These priorities carry CNPs and network control, so they are served before the others. */
#define FIRST_STRICT_PRIORITY 6

/* A rule on an rxe device stands for a port beyond its netdev, which that netdev cannot pause. */
static struct rf_pfc *egress_of(const struct rf_packet_queue *hook)
{
	const struct rf_tap *tap = rf_queue_tap(hook);

	return hook->dir == RDMAFAULT_DIR_TX && tap->in_line ? tap->pfc : NULL;
}

/* Return: as rf_pause_ready_at(). */
static u64 ready_at(const struct rf_packet_queue *hook, u32 priority, u32 bytes, u64 now)
{
	return egress_of(hook) ? rf_pfc_ready_at(egress_of(hook), priority, bytes, now) : 0;
}

/* Return: when the watchdog begins to drop the packets of a pause that goes on, or RF_NEVER. */
static u64 watchdog_at(const struct rf_port *port, const struct rf_packet_queue *hook, u32 priority,
		       u64 now)
{
	u64 limit = port->entry->rule.option[RF_OPT_WATCHDOG], since;

	since = limit && egress_of(hook) ? rf_pfc_paused_since(egress_of(hook), priority, now) :
					   RF_NEVER;
	return since == RF_NEVER ? since : since + limit;
}

static u64 rule_end(const struct rf_port *port)
{
	return rf_trigger_end(&port->entry->rule.triggers, &port->entry->shared);
}

static void occupy(struct rf_port *port, u32 bytes, u64 ready, u64 now)
{
	port->free_at = rf_transmit_start(max(port->free_at, ready), now) +
			rf_switch_port_time(&port->entry->rule, bytes);
}

/* Return: whether the port is idle and not paused. The packet's transmission then begins. */
bool rf_port_sends_now(struct rf_port *port, const struct rf_packet_queue *hook, u32 priority,
		       u32 bytes, u64 now)
{
	lockdep_assert_held(&port->lock);
	if (port->count || port->free_at > now || ready_at(hook, priority, bytes, now) > now)
		return false;
	occupy(port, bytes, now, now);
	return true;
}

/* A packet has come to an empty queue. */
void rf_port_schedule(struct rf_port *port, u64 now)
{
	lockdep_assert_held(&port->lock);
	rf_timed_work_advance(&port->work,
			      port->free_at > now ? min(port->free_at, rule_end(port)) : 0);
}

static void dequeue(struct rf_port *port, u32 priority, struct sk_buff *skb)
{
	struct rf_port_queue *queue = &port->queues[priority];

	__skb_unlink(skb, &queue->packets);
	queue->bytes -= rf_port_packet(skb)->bytes;
	while (queue->bytes <= port->xon && queue->paused_count) {
		const struct rf_upstream *upstream = &queue->paused[--queue->paused_count];

		rf_pfc_hold(upstream->pfc, upstream->dir, priority, false);
	}
}

enum departure {
	SEND,		/* The packet goes straight on, so that a pause can stop the next one. */
	RELEASE,	/* The hook's queue sends it. */
	DROP,
};

/* Return: whether the hook's queue has taken the packet, as it must behind its flow's packets. */
static bool release(const struct rf_port_packet *queued, struct sk_buff *skb, bool always)
{
	struct rf_flow *flow = queued->flow;

	if (!flow) {
		local_bh_disable();
		if (always)
			rf_queue_hold(queued->hook, NULL, skb, RF_HOLD_AT_PORT, 0, 0);
		local_bh_enable();
		return always;
	}
	spin_lock_bh(&flow->qp.wire_rules.lock);
	always |= queued->due || rf_fifo_is_busy(&flow->fifos[queued->hook->dir], queued->hook);
	if (always)
		rf_queue_hold(queued->hook, flow, skb, RF_HOLD_AT_PORT, queued->due,
			      queued->rule_id);
	spin_unlock_bh(&flow->qp.wire_rules.lock);
	return always;
}

/* The packet counts in its flow until it has gone, so that none overtakes it. No lock is held. */
static void pass_on(struct rf_port *port, struct sk_buff *skb, enum departure departure)
{
	struct rf_port_packet queued = *rf_port_packet(skb);
	enum rdmafault_dir dir = queued.hook->dir;
	struct rf_flow *flow = queued.flow;

	rf_skb_unkeep(skb);
	if (departure == DROP)
		kfree_skb(skb);
	else if (!release(&queued, skb, departure == RELEASE))
		rf_skb_reinject(skb, dir);

	rf_nic_note_dequeued(queued.requester, queued.arrived_at, ktime_get_ns());
	if (flow) {
		spin_lock_bh(&flow->qp.wire_rules.lock);
		flow->fifos[dir].port_count--;
		spin_unlock_bh(&flow->qp.wire_rules.lock);
		rf_qp_put(&flow->qp);
	}
	rf_rule_entry_end_hold(port->entry);
	spin_lock_bh(&port->lock);
	port->count--;
	spin_unlock_bh(&port->lock);
}

/* Return: the first packet of the priority if it leaves now. Otherwise @due may be lowered. */
static struct sk_buff *take(struct rf_port *port, u32 priority, u64 now, u64 *due,
			    enum departure *departure)
{
	struct sk_buff *skb = skb_peek(&port->queues[priority].packets);
	const struct rf_port_packet *queued;
	u64 ready, watchdog;

	if (!skb)
		return NULL;
	queued = rf_port_packet(skb);
	if (*departure == SEND) {
		watchdog = watchdog_at(port, queued->hook, priority, now);
		ready = port->free_at > now ? port->free_at :
			max(ready_at(queued->hook, priority, queued->bytes, now),
			    queued->arrived_at);
		if (watchdog <= now) {
			rf_pfc_count(egress_of(queued->hook), priority,
				     RDMAFAULT_PFC_WATCHDOG_DROPS);
			*departure = DROP;
		} else if (ready <= now) {
			occupy(port, queued->bytes, ready, now);
		} else {
			port->paused |= port->free_at <= now;
			*due = min3(*due, ready, watchdog);
			return NULL;
		}
	}
	dequeue(port, priority, skb);
	return skb;
}

static struct sk_buff *take_next(struct rf_port *port, u64 *due, enum departure *departure)
{
	u64 end = rule_end(port), now = ktime_get_ns();
	struct sk_buff *skb = NULL;
	u32 i;

	*departure = now < end && rf_rule_is_active(port->entry->id) ? SEND : RELEASE;
	*due = port->count ? end : RF_NEVER;
	port->paused = false;
	for (i = RDMAFAULT_PRIORITIES; !skb && i-- > FIRST_STRICT_PRIORITY;)
		skb = take(port, i, now, due, departure);
	for (i = 0; !skb && i < FIRST_STRICT_PRIORITY; i++) {
		port->turn = (port->turn + 1) % FIRST_STRICT_PRIORITY;
		skb = take(port, port->turn, now, due, departure);
	}
	return skb;
}

void rf_port_serve(struct work_struct *work)
{
	struct rf_port *port = container_of(work, struct rf_port, work.work);
	enum departure departure;
	struct sk_buff *skb;
	u64 due = 0;
	int budget;

	spin_lock_bh(&port->lock);
	for (budget = RF_WORK_BUDGET; budget && (skb = take_next(port, &due, &departure));
	     budget--) {
		spin_unlock_bh(&port->lock);
		pass_on(port, skb, departure);
		cond_resched();
		spin_lock_bh(&port->lock);
	}
	rf_timed_work_rearm(&port->work, budget ? due : 0);
	spin_unlock_bh(&port->lock);
}

/* When this returns, the port has none of the tap's packets, and is passing none on. */
void rf_port_release_tap(struct rf_port *port, const struct rf_tap *tap)
{
	struct sk_buff *skb, *next;
	struct sk_buff_head taken;
	u32 priority;

	__skb_queue_head_init(&taken);
	spin_lock_bh(&port->lock);
	for (priority = 0; priority < RDMAFAULT_PRIORITIES; priority++) {
		skb_queue_walk_safe(&port->queues[priority].packets, skb, next) {
			if (rf_queue_tap(rf_port_packet(skb)->hook) != tap)
				continue;
			dequeue(port, priority, skb);
			__skb_queue_tail(&taken, skb);
		}
	}
	/* The work may be passing on a packet of this tap, or waiting for its pause. */
	rf_timed_work_advance(&port->work, 0);
	spin_unlock_bh(&port->lock);
	flush_work(&port->work.work);
	while ((skb = __skb_dequeue(&taken)))
		pass_on(port, skb, RELEASE);
}
