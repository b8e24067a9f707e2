/* SPDX-License-Identifier: GPL-2.0 */
/* A packet's way through a hook. What every packet costs is here, and faults are elsewhere. */
#ifndef RF_WIRE_PASSAGE_H
#define RF_WIRE_PASSAGE_H

#include "capture.h"
#include "flow.h"

enum rf_verdict {
	RF_PASSES,			/* now, or in its turn */
	RF_HELD,
	RF_DAMAGED,			/* goes on, for its receiver to discard */
	RF_DROPPED,
	RF_WITHHELD,			/* dropped too, but by the guard */
};

/* The caller holds the locks of both flows. */
struct rf_passage {
	struct rf_frame *frame;
	struct rf_flow *flow;
	/* Has the opposite direction: for rxe @flow itself, in line its mate or NULL. */
	struct rf_flow *reverse;
	u64 now;			/* 0 until rf_passage_now() is asked */

	/* Set by rf_passage_decide(). */
	enum rf_verdict fate;
	bool eventful;			/* else the rest is zero */
	bool ends_lateness;
	bool nak_due;
	const struct rf_binding *fault;	/* the rule that took it, or NULL */
	enum rf_holding holding;	/* these two if it is held */
	u64 due;
	struct sk_buff *copy;		/* to follow it */
};

/* inject.c */
void rf_passage_try_faults(struct rf_passage *passage, const struct rf_psn_state *stream, u32 round);
bool rf_passage_carry_out(struct rf_passage *passage);

/* act.c */
bool rf_passage_act(struct rf_passage *passage, const struct rf_binding *binding);

/* progress.c */
void rf_passage_track(struct rf_passage *passage);

/* guard.c */
struct sk_buff *rf_passage_guard_sent(const struct rf_passage *passage);
void rf_passage_guard_received(struct rf_passage *passage);

/* reply.c */
bool rf_refuse(const struct rf_passage *passage, u8 syndrome);
bool rf_refusal_swallows(struct rf_flow *requester, const struct rf_frame *frame);
bool rf_refusal_is_due(struct rf_flow *requester, enum rdmafault_dir requests);
void rf_refusal_send(const struct rf_passage *passage, struct rf_refusal *refusal,
		     struct rf_flow *responder, struct rf_packet_queue *queue);
void rf_refusal_end(struct rf_refusal *refusal);
struct sk_buff *rf_forge_repeated_ack(const struct rf_passage *passage, u8 syndrome);
bool rf_notify_congestion(const struct rf_passage *passage);

static inline struct rf_packet_queue *rf_frame_queue(const struct rf_frame *frame)
{
	return &frame->tap->queues[frame->dir];
}

/* Return: the number of the QP that sent it, or 0 if that is not known. */
static inline u32 rf_passage_sender(const struct rf_passage *passage)
{
	const struct rf_qp_info *qp = &passage->flow->qp.info;
	const struct rf_frame *frame = passage->frame;

	if (frame->packet.flags & RF_PKT_DATAGRAM)
		return frame->packet.src_qpn;
	return qp->in_line || frame->dir == RDMAFAULT_DIR_TX ? qp->lqpn : qp->rqpn;
}

static inline u64 rf_passage_now(struct rf_passage *passage)
{
	if (!passage->now)
		passage->now = ktime_get_ns();
	return passage->now;
}

static inline bool rf_passage_is_response(const struct rf_passage *passage)
{
	return passage->frame->packet.flags & RF_PKT_RESPONSE;
}

/* NULL for a response in line that has no mate. */
static inline struct rf_flow *rf_passage_requester(const struct rf_passage *passage)
{
	return rf_passage_is_response(passage) ? passage->reverse : passage->flow;
}

/* The hook that the requests pass. */
static inline enum rdmafault_dir rf_passage_requests(const struct rf_passage *passage)
{
	enum rdmafault_dir dir = passage->frame->dir;

	return rf_passage_is_response(passage) ? rf_dir_opposite(dir) : dir;
}

static inline bool rf_passage_keeps_its_place(const struct rf_passage *passage)
{
	return passage->fate == RF_PASSES ||
	       (passage->fate == RF_HELD && passage->holding == RF_IN_TURN);
}

/* Whether a rule may take the packet, or what one did earlier may bear on it. */
static __always_inline bool rf_passage_is_at_risk(const struct rf_passage *passage)
{
	const struct rf_flow *flow = passage->flow, *reverse = passage->reverse;

	return flow->qp.wire_rules.dirs & BIT(passage->frame->dir) || flow->has_had_faults ||
	       (reverse && reverse->has_had_faults);
}

/* Sets the packet's fate. It may have been changed, but is still the caller's. */
static __always_inline void rf_passage_decide(struct rf_passage *passage)
{
	struct rf_flow *requester = rf_passage_requester(passage);
	const struct rf_packet *pkt = &passage->frame->packet;
	struct rf_psn_state *stream = NULL;
	u32 round = 1, mtu = 0;

	if (requester) {
		stream = &requester->history->streams[rf_passage_requests(passage)];
		mtu = requester->history->retx.mtu;
		round = rf_psn_see(stream, pkt, mtu);
	}
	if (rf_passage_is_at_risk(passage))
		rf_passage_try_faults(passage, stream, round);
	if (pkt->flags & RF_PKT_REQUEST && rf_passage_keeps_its_place(passage))
		rf_psn_let_through(stream, pkt, mtu);
}

/* Return: whether the packet goes on now. If not, it is gone. */
static __always_inline bool rf_passage_finish(struct rf_passage *passage)
{
	if (unlikely(passage->flow->qp.wire_rules.tracker ||
		     (passage->reverse && passage->reverse->qp.wire_rules.tracker)))
		rf_passage_track(passage);
	if (rf_capturing())
		rf_capture_passage(passage);
	return !passage->eventful || rf_passage_carry_out(passage);
}

#endif
