// SPDX-License-Identifier: GPL-2.0
/*
 * A pause can stop a port at any time, so no packet's departure is known in advance, as it is
 * without PFC. Such a port therefore keeps its packets itself, in a queue for each priority.
 *
 * A flow's packets keep their order. While some are in a port, those that the port's rule does not
 * act on go through it too, as followers that take no time and no room.
 */
#include <linux/if_arp.h>

#include "common/limit.h"
#include "nic.h"
#include "pfc.h"
#include "port.h"
#include "skb.h"

/* These priorities carry CNPs and network control, so they are served before the others. */
#define FIRST_STRICT_PRIORITY 6
/* A queue pauses at most this many netdevs at once. */
#define UPSTREAMS_MAX 32

/* This lives in skb->cb. */
struct queued {
	struct rf_packet_queue *hook;
	struct rf_flow *flow;		/* It holds a reference, or is NULL to keep no order. */
	struct rf_flow *requester;	/* See rf_nic_note_queued(). */
	u64 arrived_at;
	/* Another rule may hold a follower until this time, once it has left the port. */
	u64 due;
	u32 rule_id;
	u32 bytes;			/* It is 0 for a follower. */
};

static_assert(sizeof(struct queued) <= sizeof_field(struct sk_buff, cb));

struct upstream {
	struct rf_pfc *pfc;
	enum rdmafault_dir dir;		/* The pause frames pass the netdev in this direction. */
};

struct port_queue {
	struct sk_buff_head packets;
	u32 bytes;
	u32 paused_count;
	struct upstream paused[UPSTREAMS_MAX];
};

struct rf_port {
	struct list_head node;
	struct rf_rule_entry *entry;	/* It outlives the port. */
	u32 xoff;			/* These two are levels of a queue, in bytes. */
	u32 xon;

	spinlock_t lock;		/* It guards the rest. */
	struct rf_timed_work work;
	u64 free_at;			/* The last packet has been transmitted at this time. */
	u32 count;			/* This includes the packet that is being passed on. */
	u32 turn;			/* This priority was served last. */
	bool paused;			/* The work waits for a pause to end. */
	struct port_queue queues[RDMAFAULT_PRIORITIES];
};

/* Writers hold both rf_control_lock and this lock, which nests outside a port's. */
static LIST_HEAD(ports);
static DEFINE_SPINLOCK(ports_lock);

static struct queued *skb_queued(const struct sk_buff *skb)
{
	return (struct queued *)skb->cb;
}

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

/* Decides on a packet that the rule fires on. @fill is the number of bytes ahead of it. */
enum rf_admission rf_port_admit(struct rf_port *port, const struct rf_frame *frame, u64 now,
				u32 *fill)
{
	u32 priority = rf_packet_priority(&frame->packet), bytes = rf_frame_bytes(frame);
	enum rf_admission admission = RF_PORT_QUEUES;

	spin_lock(&port->lock);
	*fill = port->queues[priority].bytes;
	if (*fill && *fill + bytes > port->entry->rule.option[RF_OPT_BUFFER]) {
		rf_pfc_count(frame->tap->pfc, priority, RDMAFAULT_PFC_HEADROOM_DROPS);
		admission = RF_PORT_IS_FULL;
	} else if (!port->count && port->free_at <= now &&
		   ready_at(rf_frame_queue(frame), priority, bytes, now) <= now) {
		occupy(port, bytes, now, now);
		admission = RF_PORT_SENDS;
	}
	spin_unlock(&port->lock);
	return admission;
}

static void append(struct rf_port *port, u32 priority, struct sk_buff *skb, struct queued queued)
{
	struct port_queue *queue = &port->queues[priority];

	lockdep_assert_held(&port->lock);
	if (queued.flow && !kref_get_unless_zero(&queued.flow->qp.ref))
		queued.flow = NULL;
	if (queued.flow) {
		struct rf_flow_fifo *fifo = &queued.flow->fifos[queued.hook->dir];

		fifo->port = port;
		fifo->port_hook = queued.hook;
		fifo->port_priority = priority;
		fifo->port_count++;
	}
	rf_skb_keep(skb);
	*skb_queued(skb) = queued;
	if (skb_queue_empty(&queue->packets))
		rf_timed_work_advance(&port->work, port->free_at > queued.arrived_at ?
						   min(port->free_at, rule_end(port)) : 0);
	__skb_queue_tail(&queue->packets, skb);
	queue->bytes += queued.bytes;
	port->count++;
	rf_rule_entry_begin_hold(port->entry);
}

/* This is rf_queue_hold() for a packet that must not overtake its flow's packets in a port. */
void rf_flow_hold(struct rf_packet_queue *queue, struct rf_flow *flow, struct sk_buff *skb,
		  enum rf_hold_mode mode, u64 due, u32 rule_id)
{
	struct rf_flow_fifo *fifo = flow ? &flow->fifos[queue->dir] : NULL;

	if (!fifo || !rf_hold_is_in_order(mode) || !rf_fifo_is_in_port(fifo, queue)) {
		rf_queue_hold(queue, flow, skb, mode, due, rule_id);
		return;
	}
	skb_orphan(skb);
	skb->dev = queue->netdev;
	spin_lock(&fifo->port->lock);
	append(fifo->port, fifo->port_priority, skb,
	       (struct queued){ queue, flow, .due = due, .rule_id = rule_id });
	spin_unlock(&fifo->port->lock);
}

/* Return: the netdev by which the frame came, and the direction in which to answer its sender. */
static struct upstream upstream_of(const struct rf_frame *frame)
{
	struct net_device *ingress;

	if (frame->dir == RDMAFAULT_DIR_RX || !frame->tap->in_line)
		return (struct upstream){ frame->tap->pfc, rf_dir_opposite(frame->dir) };
	ingress = dev_get_by_index_rcu(dev_net(frame->skb->dev), frame->skb->skb_iif);
	return (struct upstream){
		ingress && ingress->type == ARPHRD_ETHER ? rf_pfc_get(ingress) : NULL,
		RDMAFAULT_DIR_TX
	};
}

static struct rf_pfc *pause_upstream(struct port_queue *queue, u32 priority, struct upstream new)
{
	u32 i;

	for (i = 0; i < queue->paused_count; i++)
		if (queue->paused[i].pfc == new.pfc && queue->paused[i].dir == new.dir)
			return NULL;
	if (!new.pfc || i == UPSTREAMS_MAX)
		return NULL;
	queue->paused[queue->paused_count++] = new;
	rf_pfc_hold(new.pfc, new.dir, priority, true);
	return new.pfc;
}

/* Takes the packet. Return: NULL, or the netdev's entry on which to call rf_pfc_send(). */
struct rf_pfc *rf_port_enqueue(struct rf_port *port, struct rf_flow *flow,
			       const struct rf_frame *frame, u64 now)
{
	struct queued queued = { rf_frame_queue(frame), flow, .arrived_at = now };
	const struct rf_flow_fifo *fifo = &flow->fifos[frame->dir];
	u32 priority = rf_packet_priority(&frame->packet);
	struct port_queue *queue = &port->queues[priority];
	struct rf_pfc *paused = NULL;

	/* A CNP does not wait behind data, and a flow has one place in the order of one hook. */
	if (frame->packet.kinds & RF_KIND(CNP) ||
	    (fifo->port_count &&
	     (fifo->port_hook != queued.hook || rf_qp_is_datagram(&flow->qp.info)))) {
		queued.flow = NULL;
	} else if (fifo->port_count && (fifo->port != port || fifo->port_priority != priority)) {
		rf_flow_hold(queued.hook, flow, frame->skb, RF_HOLD_IN_ORDER, 0, 0);
		return NULL;
	}
	queued.bytes = rf_frame_bytes(frame);
	queued.requester = rf_nic_note_queued(&frame->packet);
	skb_orphan(frame->skb);

	spin_lock(&port->lock);
	if (queue->bytes + queued.bytes > port->xoff)
		paused = pause_upstream(queue, priority, upstream_of(frame));
	append(port, priority, frame->skb, queued);
	spin_unlock(&port->lock);
	return paused;
}

static void dequeue(struct rf_port *port, u32 priority, struct sk_buff *skb)
{
	struct port_queue *queue = &port->queues[priority];

	__skb_unlink(skb, &queue->packets);
	queue->bytes -= skb_queued(skb)->bytes;
	while (queue->bytes <= port->xon && queue->paused_count) {
		const struct upstream *upstream = &queue->paused[--queue->paused_count];

		rf_pfc_hold(upstream->pfc, upstream->dir, priority, false);
	}
}

enum departure {
	SEND,		/* The packet goes straight on, so that a pause can stop the next one. */
	RELEASE,	/* The hook's queue sends it. */
	DROP,
};

/* Return: whether the hook's queue has taken the packet, as it must behind its flow's packets. */
static bool release(const struct queued *queued, struct sk_buff *skb, bool always)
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
	struct queued queued = *skb_queued(skb);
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
	const struct queued *queued;
	u64 ready, watchdog;

	if (!skb)
		return NULL;
	queued = skb_queued(skb);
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

static void serve(struct work_struct *work)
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

/* Makes the paused ports look at their pauses again, or @all ports at their rules. */
void rf_ports_wake(bool all)
{
	struct rf_port *port;

	spin_lock_bh(&ports_lock);
	list_for_each_entry(port, &ports, node) {
		spin_lock(&port->lock);
		if (all ? port->count : port->paused)
			rf_timed_work_advance(&port->work, 0);
		spin_unlock(&port->lock);
	}
	spin_unlock_bh(&ports_lock);
}

/* Moves the tap's packets to its own queues. Its hooks are gone, so no more can come. */
void rf_ports_release_tap(struct rf_tap *tap)
{
	struct sk_buff *skb, *next;
	struct sk_buff_head taken;
	struct rf_port *port;
	u32 priority;

	lockdep_assert_held(&rf_control_lock);
	__skb_queue_head_init(&taken);
	list_for_each_entry(port, &ports, node) {
		spin_lock_bh(&port->lock);
		for (priority = 0; priority < RDMAFAULT_PRIORITIES; priority++) {
			skb_queue_walk_safe(&port->queues[priority].packets, skb, next) {
				if (rf_queue_tap(skb_queued(skb)->hook) != tap)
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
}

/* The netdev is going away, so no port pauses it any longer. */
void rf_ports_forget(const struct rf_pfc *pfc)
{
	struct port_queue *queue;
	struct rf_port *port;
	u32 i;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(port, &ports, node) {
		spin_lock_bh(&port->lock);
		for (queue = port->queues; queue < port->queues + RDMAFAULT_PRIORITIES; queue++)
			for (i = queue->paused_count; i--;)
				if (queue->paused[i].pfc == pfc)
					queue->paused[i] = queue->paused[--queue->paused_count];
		spin_unlock_bh(&port->lock);
	}
}

/* This does nothing for a rule that has no "pfc". */
int rf_port_create(struct rf_rule_entry *entry)
{
	const struct rf_rule *rule = &entry->rule;
	struct rf_port *port;
	u32 priority;

	lockdep_assert_held(&rf_control_lock);
	if (!rf_option_given(rule, RF_OPT_PFC))
		return 0;
	port = kvzalloc(sizeof(*port), GFP_KERNEL);
	if (!port)
		return -ENOMEM;
	port->entry = entry;
	port->xoff = rf_switch_port_level(rule, RF_OPT_PFC);
	port->xon = rf_option_given(rule, RF_OPT_XON) ? rf_switch_port_level(rule, RF_OPT_XON) :
							port->xoff / 2;
	spin_lock_init(&port->lock);
	rf_timed_work_init(&port->work, serve);
	for (priority = 0; priority < RDMAFAULT_PRIORITIES; priority++)
		__skb_queue_head_init(&port->queues[priority].packets);
	spin_lock_bh(&ports_lock);
	list_add_tail(&port->node, &ports);
	spin_unlock_bh(&ports_lock);
	entry->pfc_port = port;
	return 0;
}

/*
 * The rule has been deleted and unbound, so only followers can still be added, and only while the
 * port has packets. The work moves packets out much faster than a flow brings them.
 */
void rf_port_destroy(struct rf_port *port)
{
	lockdep_assert_held(&rf_control_lock);
	if (!port)
		return;
	spin_lock_bh(&ports_lock);
	list_del(&port->node);
	spin_unlock_bh(&ports_lock);

	spin_lock_bh(&port->lock);
	while (port->count) {
		rf_timed_work_advance(&port->work, 0);
		spin_unlock_bh(&port->lock);
		flush_work(&port->work.work);
		spin_lock_bh(&port->lock);
	}
	port->work.stopped = true;
	spin_unlock_bh(&port->lock);
	rf_timed_work_cancel(&port->work);
	kvfree(port);
}
