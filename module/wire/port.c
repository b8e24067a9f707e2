// SPDX-License-Identifier: GPL-2.0
/*
 * A pause can stop a port at any time, so no packet's departure is known in advance, as it is
 * without PFC. Such a port therefore keeps its packets itself, in a queue for each priority.
 *
 * A flow's packets keep their order. While some are in a port, those that the port's rule does not
 * act on go through it too, as followers that take no time and no room.
 *
 * This file has the list of ports, and lets packets in. port_tx.c lets them out.
 */
#include <linux/if_arp.h>

#include "nic.h"
#include "port_queue.h"

/* Writers hold both rf_control_lock and this lock, which nests outside a port's. */
static LIST_HEAD(ports);
static DEFINE_SPINLOCK(ports_lock);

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
	} else if (rf_port_sends_now(port, rf_frame_queue(frame), priority, bytes, now)) {
		admission = RF_PORT_SENDS;
	}
	spin_unlock(&port->lock);
	return admission;
}

static void append(struct rf_port *port, u32 priority, struct sk_buff *skb,
		   struct rf_port_packet queued)
{
	struct rf_port_queue *queue = &port->queues[priority];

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
	*rf_port_packet(skb) = queued;
	if (skb_queue_empty(&queue->packets))
		rf_port_schedule(port, queued.arrived_at);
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
	       (struct rf_port_packet){ queue, flow, .due = due, .rule_id = rule_id });
	spin_unlock(&fifo->port->lock);
}

/* Return: the netdev by which the frame came, and the direction in which to answer its sender. */
static struct rf_upstream upstream_of(const struct rf_frame *frame)
{
	struct net_device *ingress;

	if (frame->dir == RDMAFAULT_DIR_RX || !frame->tap->in_line)
		return (struct rf_upstream){ frame->tap->pfc, rf_dir_opposite(frame->dir) };
	ingress = dev_get_by_index_rcu(dev_net(frame->skb->dev), frame->skb->skb_iif);
	return (struct rf_upstream){
		ingress && ingress->type == ARPHRD_ETHER ? rf_pfc_get(ingress) : NULL,
		RDMAFAULT_DIR_TX
	};
}

static struct rf_pfc *pause_upstream(struct rf_port_queue *queue, u32 priority,
				     struct rf_upstream new)
{
	u32 i;

	for (i = 0; i < queue->paused_count; i++)
		if (queue->paused[i].pfc == new.pfc && queue->paused[i].dir == new.dir)
			return NULL;
	if (!new.pfc || i == RF_UPSTREAMS_MAX)
		return NULL;
	queue->paused[queue->paused_count++] = new;
	rf_pfc_hold(new.pfc, new.dir, priority, true);
	return new.pfc;
}

/* Takes the packet. Return: NULL, or the netdev's entry on which to call rf_pfc_send(). */
struct rf_pfc *rf_port_enqueue(struct rf_port *port, struct rf_flow *flow,
			       const struct rf_frame *frame, u64 now)
{
	struct rf_port_packet queued = { rf_frame_queue(frame), flow, .arrived_at = now };
	const struct rf_flow_fifo *fifo = &flow->fifos[frame->dir];
	u32 priority = rf_packet_priority(&frame->packet);
	struct rf_port_queue *queue = &port->queues[priority];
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
	struct rf_port *port;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(port, &ports, node)
		rf_port_release_tap(port, tap);
}

/* The netdev is going away, so no port pauses it any longer. */
void rf_ports_forget(const struct rf_pfc *pfc)
{
	struct rf_port_queue *queue;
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
	rf_timed_work_init(&port->work, rf_port_serve);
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
