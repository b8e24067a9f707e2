/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A flow is one end of a connection, as the wire plane knows it. An rxe QP's has
 * what the QP sends and receives. In line it has what its end sends, which passes
 * an ingress hook, an egress hook or both; the other direction is its mate's.
 */
#ifndef RF_WIRE_FLOW_H
#define RF_WIRE_FLOW_H

#include <rdma/ib_verbs.h>

#include "common/qp_state.h"
#include "core/packet/guard.h"
#include "core/packet/psn.h"
#include "tap.h"

/* A request that was refused in the responder's name, until it is sent again. */
struct rf_refusal {
	struct sk_buff *nak;		/* until it may be sent */
	u32 psn;
	u32 message;			/* the first PSN of its message */
	bool active;
};

struct rf_flow_key {
	struct rf_addr peer;
	u32 rqpn;
};

/* What the packets have shown. It is most of a QP's size, so only those that have any get it. */
struct rf_history {
	struct rf_retx_tracker retx;
	struct rf_rtt rtt;
	/* These two are by the hook that the requests pass. */
	struct rf_psn_state streams[RF_DIRS];
	struct rf_refusal refusals[RF_DIRS];
	/* For an rxe QP that is guarded. */
	struct rf_guard guard;
};

struct rf_flow {
	/* For rxe, under rf_control_lock. */
	struct rhash_head lqpn_node;
	struct rhlist_head peer_node;
	struct rf_flow_key key;
	u32 lqpn;
	u16 src_port;
	bool attached;

	/* For rxe, valid until the QP is closed. In line, the first to see it, referenced. */
	struct rf_tap *tap;

	struct rf_lane lanes[RF_DIRS];
	struct rf_history *history;	/* set before a hook can find the flow, and for good */
	u8 min_rnr_timer;
	bool has_had_faults;
	bool lane_has_renumbered[RF_DIRS];	/* means nothing once the lane is empty */
	/* These two are written without it, by a fault anywhere on the connection. */
	bool guarded;
	u32 unsafe_rule_id;		/* the last to have fired that said "unsafe", or 0 */
	struct rf_qp qp;
};

static inline struct rf_flow *to_flow(struct rf_qp *qp)
{
	return container_of(qp, struct rf_flow, qp);
}

static inline bool rf_qp_has_traffic(const struct rf_qp_info *qp)
{
	return qp->connected || rf_qp_is_datagram(qp);
}

/* flow.c */
int rf_flow_tables_init(struct rf_tap *tap);
void rf_flow_tables_destroy(struct rf_tap *tap);
void rf_flow_attach(struct rf_qp *qp);
void rf_flow_detach(struct rf_qp *qp);

/* Under RCU: the QP of the tap's rxe device that sends a connected QP's packet, or gets it. */
struct rf_flow *rf_flow_find_sender(struct rf_tap *tap, const struct rf_packet *pkt);
struct rf_flow *rf_flow_find_receiver(struct rf_tap *tap, const struct rf_packet *pkt);

/* guard.c. In any context. */
void rf_guard_note_fault(struct rf_qp *qp, enum rdmafault_plane plane,
			 const struct rf_rule_entry *entry, const struct rf_item *item);

/* From a hook. Return: whether the packet goes on now. If not, it is no longer the caller's. */
bool rf_flow_process(struct rf_frame *frame);

/* Under the flow's lock. In line, the responses may take a way that we do not see. */
static inline bool rf_flow_sees_responses(const struct rf_flow *flow)
{
	const struct rf_qp_info *qp = &flow->qp.info;
	const struct rf_requester *req = flow->history ? &flow->history->retx.requester : NULL;

	return req && !qp->no_wire && (!qp->in_line || req->heard || !req->started);
}

/* Under the flow's lock. Return: 0 unless a request awaits its response. */
static inline u64 rf_flow_waiting_since(const struct rf_flow *flow)
{
	return rf_flow_sees_responses(flow) && rf_retx_awaits_response(&flow->history->retx) ?
	       flow->history->retx.requester.waiting_since : 0;
}

/* @rtt is what the meter returned. */
static inline void rf_flow_note_rtt(struct rf_flow *flow, u64 rtt)
{
	if (rtt)
		rf_rtt_add(&flow->history->rtt, rtt);
}

#endif
