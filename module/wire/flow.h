/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A flow is a QP as the wire plane knows it. The flow of an rxe QP sees what the QP sends and what
 * it receives. The flow of an in-line QP sees only what that QP sends, at an ingress hook, an
 * egress hook or both. The other direction belongs to the flow of its peer.
 */
#ifndef RF_WIRE_FLOW_H
#define RF_WIRE_FLOW_H

#include "common/qp_state.h"
#include "core/packet/guard.h"
#include "core/packet/psn.h"
#include "core/predict/prediction.h"

/* This is a NAK that was forged in the responder's name. It ends when the request is resent. */
struct rf_pending_nak {
	struct sk_buff *skb;		/* It is NULL once the NAK has been sent. */
	u32 psn;
	u32 message;			/* This is the first PSN of the request's message. */
	bool active;
};

struct rf_flow_key {
	struct rf_addr peer;
	u32 rqpn;
};

/* A flow was last put into this slot of a hook's cache. It holds a reference to the tap. */
struct rf_cache_place {
	struct rf_tap *tap;
	struct rf_flow __rcu **slot;
};

/* This is most of a QP's memory, so a QP gets it with its first packet. */
struct rf_history {
	struct rf_prediction predictions[RF_DIRS];	/* See learn.c. */
	/* The index of @psns and @naks is the direction of the hook that the requests pass. */
	struct rf_psn_state psns[RF_DIRS];
	struct rf_retx_tracker retx;
	struct rf_rtt rtt;
	struct rf_pending_nak naks[RF_DIRS];
	struct rf_guard guard;
	struct rf_cache_place places[RF_DIRS];
};

/* These are the attributes that an rxe QP's history starts from. */
struct rf_flow_attrs {
	u32 mask;			/* These of enum ib_qp_attr_mask have been set. */
	u32 psns[RF_DIRS];
	u16 mtu;
	u8 timeout;
	bool adopted;			/* Requests before the send PSN may be unacknowledged. */
};

/*
 * A FIFO keeps one flow's packets in order within one subqueue of a packet queue. The subqueue's
 * lock guards @reordered, @last_due and @count. The flow's lock guards the rest, and is also needed
 * to add a packet.
 */
struct rf_flow_fifo {
	struct rf_packet_queue *queue;	/* It changes only while the FIFO is empty. */
	struct sk_buff *reordered;	/* Later packets are overtaking this one. */
	u64 last_due;
	u32 count;			/* This includes the packet that is being released. */
	u32 reorder_gap;		/* This many packets must still overtake @reordered. */
	u16 subqueue;			/* This index also changes only while the FIFO is empty. */
	bool has_ghosts;		/* The flow has had packets held outside the FIFO. */
	/* The other members for a port matter only while @port_count is not 0. */
	u8 port_priority;
	u32 port_count;			/* This many later packets are in a port with PFC. */
	struct rf_port *port;
	const struct rf_packet_queue *port_hook;
};

struct rf_flow {
	/* These put an rxe QP in its tap's tables. Writers hold rf_control_lock. */
	struct rhash_head lqpn_node;
	struct rhlist_head peer_node;
	struct rf_flow_key key;
	u32 lqpn;
	u16 src_port;
	bool attached;
	/* An rxe QP may use it until it is closed. An in-line QP references its first tap. */
	struct rf_tap *tap;

	struct rf_flow_fifo fifos[RF_DIRS];
	struct rf_flow_attrs attrs;	/* The flow's lock guards this and the next. */
	struct rf_history *history;	/* It is set once. */
	struct rf_nic_qp *nic_qp;	/* It is set once. See rf_flow_nic_qp(). */
	u64 in_nic_since;		/* Unless 0, its NIC has had requests, and no progress. */
	/* Unless 0, the QP last went back, or was adopted with requests that may be unanswered. */
	u64 resent_at;
	u8 min_rnr_timer;
	bool faulted;			/* A fault has been injected on this flow. */
	bool fifo_has_bad_psn[RF_DIRS];	/* It is valid only while the FIFO has packets. */
	/* A fault anywhere on the connection writes these two, without the flow's lock. */
	bool guarded;
	u32 unsafe_rule_id;		/* This is the last "unsafe" rule that fired, or 0. */
	/* It must be last: see common/plane.h. The flow's lock is that of its wire_rules. */
	struct rf_qp qp;
};

static inline struct rf_flow *to_flow(struct rf_qp *qp)
{
	return container_of(qp, struct rf_flow, qp);
}

static inline struct rf_nic_qp *rf_flow_nic_qp(const struct rf_flow *flow)
{
	/* This pairs with rf_nic_qp_get(). */
	return smp_load_acquire(&flow->nic_qp);
}

static inline bool rf_qp_has_traffic(const struct rf_qp_info *qp)
{
	return qp->connected || rf_qp_is_datagram(qp);
}

/* In line, the responses may take a path that has no tap. */
static inline bool rf_flow_has_responses(const struct rf_flow *flow)
{
	const struct rf_qp_info *qp = &flow->qp.info;

	lockdep_assert_held(&flow->qp.wire_rules.lock);
	if (qp->in_line)
		return flow->history->retx.requester.got_response ||
		       !flow->history->retx.requester.started;
	return flow->tap && !qp->no_wire && (flow->history || rf_qp_has_traffic(qp));
}

/* Return: when the wait for a response began, or 0 if no request is unacknowledged. */
static inline u64 rf_flow_waiting_since(const struct rf_flow *flow)
{
	const struct rf_history *history = flow->history;

	lockdep_assert_held(&flow->qp.wire_rules.lock);
	return history && rf_flow_has_responses(flow) && rf_retx_awaits_response(&history->retx) ?
	       history->retx.requester.waiting_since : flow->in_nic_since;
}

/* history.c */
int rf_history_init(void);
void rf_history_exit(void);
void rf_history_free(struct rf_history *history);
void rf_flow_set_attrs(struct rf_flow *flow, const struct ib_qp_attr *attr, int mask, bool adopted);
bool rf_flow_start_history(struct rf_flow *flow);

/* progress.c */
void rf_flow_set_in_nic_since(struct rf_flow *flow, u64 since);
void rf_flow_track_progress(struct rf_flow *flow, struct rf_flow *reverse, u32 psn,
			    bool sends_response, u64 now);

/* @rtt is a sample from the retransmit tracker, or 0 if the packet gave none. */
static __always_inline void rf_flow_note_rtt(struct rf_flow *flow, u64 rtt)
{
	if (unlikely(rtt))
		rf_rtt_add(&flow->history->rtt, rtt);
}

#endif
