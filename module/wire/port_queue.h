/* SPDX-License-Identifier: GPL-2.0 */
/* The queues of a port with PFC, which port.c fills and port_tx.c empties. */
#ifndef RF_WIRE_PORT_QUEUE_H
#define RF_WIRE_PORT_QUEUE_H

#include "pfc.h"
#include "port.h"

/* A queue pauses at most this many netdevs at once. */
#define RF_UPSTREAMS_MAX 32

/* This lives in skb->cb. */
struct rf_port_packet {
	struct rf_packet_queue *hook;
	struct rf_flow *flow;		/* It holds a reference, or is NULL to keep no order. */
	struct rf_flow *requester;	/* See rf_nic_note_queued(). */
	u64 arrived_at;
	/* Another rule may hold a follower until this time, once it has left the port. */
	u64 due;
	u32 rule_id;
	u32 bytes;			/* It is 0 for a follower. */
};

static_assert(sizeof(struct rf_port_packet) <= sizeof_field(struct sk_buff, cb));

struct rf_upstream {
	struct rf_pfc *pfc;
	enum rdmafault_dir dir;		/* The pause frames pass the netdev in this direction. */
};

struct rf_port_queue {
	struct sk_buff_head packets;
	u32 bytes;
	u32 paused_count;
	struct rf_upstream paused[RF_UPSTREAMS_MAX];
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
	struct rf_port_queue queues[RDMAFAULT_PRIORITIES];
};

static inline struct rf_port_packet *rf_port_packet(const struct sk_buff *skb)
{
	return (struct rf_port_packet *)skb->cb;
}

/* port_tx.c */
bool rf_port_sends_now(struct rf_port *port, const struct rf_packet_queue *hook, u32 priority,
		       u32 bytes, u64 now);
void rf_port_schedule(struct rf_port *port, u64 now);
void rf_port_serve(struct work_struct *work);
void rf_port_release_tap(struct rf_port *port, const struct rf_tap *tap);

#endif
