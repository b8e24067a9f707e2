/* SPDX-License-Identifier: GPL-2.0 */
/* A flow is one end of a connection, as the wire plane knows it. */
#ifndef RF_WIRE_FLOW_H
#define RF_WIRE_FLOW_H

#include <linux/hrtimer.h>
#include <linux/skbuff.h>
#include <rdma/ib_verbs.h>

#include "../core/hold.h"
#include "../core/meter.h"
#include "../core/rtt.h"
#include "../core/stream.h"
#include "../site.h"
#include "tap.h"

/* A packet in a hook. */
struct rf_frame {
	struct sk_buff *skb;
	enum rdmafault_dir dir;
	u32 ip_offset;			/* from skb->data */
	struct rf_packet packet;
};

struct rf_packet_queue {
	struct rf_hold hold;
	struct hrtimer timer;		/* queues @work */
	struct work_struct work;	/* the only one that releases */
	enum rdmafault_dir dir;
	struct rf_held_packets *owner;
};

/* A request that was refused in the responder's name, until it is sent again. */
struct rf_refusal {
	struct sk_buff *nak;		/* until it may be sent */
	u32 psn;
	u32 message;			/* the first PSN of its message */
	bool active;
};

/* Under the flow's lock. Made when a rule is first bound, and freed with the flow. */
struct rf_held_packets {
	struct rf_flow *flow;
	struct list_head node;		/* in the tap's list until stopped */
	bool stopped;
	struct rf_packet_queue queues[RF_DIRS];
	struct rf_refusal refusals[RF_DIRS];	/* by the direction of the requests */
};

struct rf_flow_key {
	struct rf_addr peer;
	u32 rqpn;
};

struct rf_flow {
	/* Its lock, taken with bottom halves off, guards all down to @held. */
	struct rf_site site;
	struct rf_meter meter;
	struct rf_rtt rtt;
	struct rf_stream streams[RF_DIRS];	/* by the direction of the requests */
	u8 min_rnr_timer;
	struct rf_held_packets *held;

	/* Under rf_control_lock. */
	struct rf_tap *tap;		/* valid until the QP is closed; may be NULL */
	struct rhlist_head node;
	struct rf_flow_key key;
	u16 src_port;
	bool attached;
};

/* flow.c. All but the last two under rf_control_lock. */
int rf_flow_tables_init(struct rf_tap *tap);
void rf_flow_tables_destroy(struct rf_tap *tap);
void rf_flow_init(struct rf_flow *flow, const struct rf_subject *subject, struct rf_tap *tap);
void rf_flow_learn(struct rf_flow *flow, const struct ib_qp_attr *attr, int mask, bool in_flight);
void rf_flow_attach(struct rf_flow *flow);
void rf_flow_detach(struct rf_flow *flow);
bool rf_flow_awaits_response(struct rf_flow *flow);
struct rf_flow *rf_flow_lookup(struct rf_tap *tap, const struct rf_frame *frame);

/* inject.c. From a hook. */
bool rf_flow_process(struct rf_flow *flow, struct rf_frame *frame);
void rf_flow_deliver(struct rf_flow *flow, const struct rf_frame *frame);

/* queue.c. The first under the flow's lock, the rest, but the wait, under rf_control_lock. */
bool rf_flow_hold(struct rf_flow *flow, enum rdmafault_dir dir, struct sk_buff *skb, u64 due,
		  u32 rule_id);
int rf_flow_prepare(struct rf_site *site, const struct rf_rule *rule);
void rf_flow_release_orphans(struct rf_flow *flow);
void rf_flow_wait_for_release(struct rf_flow *flow);
void rf_flow_stop_holding(struct rf_flow *flow);
void rf_held_packets_stop(struct rf_held_packets *held, bool deliver);

/* refuse.c. Under the flow's lock. */
bool rf_refuse(struct rf_flow *flow, const struct rf_frame *frame, u8 syndrome);
bool rf_refusal_swallows(struct rf_flow *flow, const struct rf_frame *frame);
bool rf_refusal_is_due(struct rf_flow *flow, enum rdmafault_dir requests);
void rf_refusal_send(struct rf_flow *flow, enum rdmafault_dir requests);
void rf_refusal_end(struct rf_refusal *refusal);

static inline enum rdmafault_dir rf_dir_opposite(enum rdmafault_dir dir)
{
	return dir == RDMAFAULT_DIR_TX ? RDMAFAULT_DIR_RX : RDMAFAULT_DIR_TX;
}

#endif
