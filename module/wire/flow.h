/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A flow is one end of a connection, as the wire plane knows it. An rxe QP's has
 * what the QP sends and receives. In line it has what its end sends, which passes
 * an ingress hook, an egress hook or both; the other direction is its mate's.
 */
#ifndef RF_WIRE_FLOW_H
#define RF_WIRE_FLOW_H

#include <rdma/ib_verbs.h>

#include "../core/meter.h"
#include "../core/rtt.h"
#include "../core/stream.h"
#include "../site.h"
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

struct rf_flow {
	/* Its lock, taken with bottom halves off, guards all down to @lanes. */
	struct rf_site site;
	struct rf_meter meter;
	struct rf_rtt rtt;
	/* These two are by the hook that the requests pass. */
	struct rf_stream streams[RF_DIRS];
	struct rf_refusal refusals[RF_DIRS];
	u8 min_rnr_timer;
	bool has_had_rules;
	struct rf_lane lanes[RF_DIRS];

	/* For rxe, valid until the QP is closed. In line, the first to see it, referenced. */
	struct rf_tap *tap;

	/* For rxe, under rf_control_lock. */
	struct rhlist_head node;
	struct rf_flow_key key;
	u16 src_port;
	bool attached;
};

enum rf_verdict {
	RF_PASSES,			/* now, or in its turn */
	RF_HELD,
	RF_DAMAGED,			/* goes on, for its receiver to discard */
	RF_DROPPED,
};

/* One packet's way through a hook. The caller holds the locks of both flows. */
struct rf_passage {
	struct rf_frame *frame;
	struct rf_flow *flow;
	/* Has the opposite direction: for rxe @flow itself, in line its mate or NULL. */
	struct rf_flow *reverse;
	u64 now;

	/* Set by rf_passage_decide(). */
	const struct rf_binding *fault;	/* the rule that took it, or NULL */
	enum rf_verdict fate;
	enum rf_holding holding;	/* these two if it is held */
	u64 due;
	struct sk_buff *copy;		/* to follow it */
	bool ends_lateness;
	bool nak_due;
};

/* flow.c. All but the last three under rf_control_lock. */
int rf_flow_tables_init(struct rf_tap *tap);
void rf_flow_tables_destroy(struct rf_tap *tap);
void rf_flow_learn(struct rf_flow *flow, const struct ib_qp_attr *attr, int mask, bool in_flight);
void rf_flow_attach(struct rf_flow *flow);
void rf_flow_detach(struct rf_flow *flow);
void rf_flow_init(struct rf_flow *flow, const struct rf_subject *subject, struct rf_tap *tap);
void rf_flow_destroy(struct rf_flow *flow);
bool rf_flow_awaits_response(struct rf_flow *flow);

/* From a hook. Return: whether the packet goes on now. If not, it is no longer the caller's. */
bool rf_flow_process(struct rf_frame *frame);

/* inject.c */
void rf_passage_decide(struct rf_passage *passage);
bool rf_passage_finish(struct rf_passage *passage);

/* act.c */
bool rf_passage_act(struct rf_passage *passage, const struct rf_binding *binding);

/* reply.c */
bool rf_refuse(const struct rf_passage *passage, u8 syndrome);
bool rf_refusal_swallows(struct rf_flow *requester, const struct rf_frame *frame);
bool rf_refusal_is_due(struct rf_flow *requester, enum rdmafault_dir requests);
void rf_refusal_send(const struct rf_passage *passage, struct rf_refusal *refusal,
		     struct rf_flow *responder, struct rf_packet_queue *queue);
void rf_refusal_end(struct rf_refusal *refusal);
bool rf_notify_congestion(const struct rf_passage *passage);

/* @rtt is what the meter returned. */
static inline void rf_flow_note_rtt(struct rf_flow *flow, u64 rtt)
{
	if (rtt)
		rf_rtt_add(&flow->rtt, rtt);
}

static inline struct rf_packet_queue *rf_frame_queue(const struct rf_frame *frame)
{
	return &frame->tap->queues[frame->dir];
}

/* Return: the number of the QP that sent it, or 0 if that is not known. */
static inline u32 rf_passage_sender(const struct rf_passage *passage)
{
	const struct rf_subject *qp = passage->flow->site.subject;
	const struct rf_frame *frame = passage->frame;

	if (frame->packet.flags & RF_PKT_DATAGRAM)
		return frame->packet.src_qpn;
	return qp->in_line || frame->dir == RDMAFAULT_DIR_TX ? qp->lqpn : qp->rqpn;
}

#endif
