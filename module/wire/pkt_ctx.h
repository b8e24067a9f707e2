/* SPDX-License-Identifier: GPL-2.0 */
/* The state of one packet while it is in a hook, and the functions that work on that. */
#ifndef RF_WIRE_PKT_CTX_H
#define RF_WIRE_PKT_CTX_H

#include "tap.h"

enum rf_verdict {
	RF_VERDICT_PASS,	/* The packet goes on unharmed. */
	RF_VERDICT_HOLD,	/* It joins the hook's queue. */
	RF_VERDICT_DAMAGE,	/* It goes on, and its receiver will discard it. */
	RF_VERDICT_DROP,	/* A fault drops it. */
	RF_VERDICT_WITHHOLD,	/* The guard drops it. */
};

struct rf_pkt_ctx {
	struct rf_frame *frame;
	struct rf_flow *flow;
	/* This flow sends the other way. It is @flow for rxe, and the peer or NULL in line. */
	struct rf_flow *reverse;
	u64 now;			/* It is 0 until rf_pkt_now() has read the clock. */
	/* The requester's PSN state is NULL if the packet was not shown to it. */
	struct rf_psn_state *psns;
	u32 round;

	enum rf_verdict verdict;
	bool slow_path;			/* Unless this is set, the members below are zero. */
	bool ends_reorder;
	bool nak_due;
	const struct rf_binding *fault;	/* This is the rule that fired, or NULL. */
	enum rf_hold_mode hold_mode;
	u64 due;			/* It is 0 if the packet is held only to keep the order. */
	struct sk_buff *copy;		/* This duplicate is to follow the packet. */
	struct rf_port *port;		/* It passes this port, and waits there if @due is set. */
	struct rf_pfc *paused;		/* Call rf_pfc_send() on this once the locks are dropped. */
};

/* action.c */
bool rf_pkt_run_action(struct rf_pkt_ctx *ctx, const struct rf_binding *binding);

/* capture.c */
extern struct list_head rf_captures;

static inline bool rf_capturing(void)
{
	return unlikely(!list_empty(&rf_captures));
}

void rf_capture_packet(const struct rf_pkt_ctx *ctx);
void rf_capture_forged(const struct rf_pkt_ctx *ctx, const struct sk_buff *skb,
		       enum rdmafault_dir dir, u32 psn);

/* progress.c */
void rf_pkt_track_progress(struct rf_pkt_ctx *ctx);

/* guard.c */
struct sk_buff *rf_pkt_guard_tx(const struct rf_pkt_ctx *ctx);
void rf_pkt_guard_rx(struct rf_pkt_ctx *ctx);

/* reply.c */
bool rf_pending_nak_start(const struct rf_pkt_ctx *ctx, u8 syndrome);
bool rf_pending_nak_discards(struct rf_flow *requester, const struct rf_frame *frame);
bool rf_pending_nak_is_due(struct rf_flow *requester, enum rdmafault_dir request_dir);
void rf_pending_nak_send(const struct rf_pkt_ctx *ctx);
void rf_pending_nak_clear(struct rf_pending_nak *nak);
struct sk_buff *rf_pkt_forge_ack(const struct rf_pkt_ctx *ctx, u8 syndrome);
bool rf_pkt_send_cnp(const struct rf_pkt_ctx *ctx);

static inline void rf_pkt_assert_locked(const struct rf_pkt_ctx *ctx)
{
	lockdep_assert_held(&ctx->flow->qp.wire_rules.lock);
	if (ctx->reverse)
		lockdep_assert_held(&ctx->reverse->qp.wire_rules.lock);
}

/* Return: the PSN that the packet had before the rule that fired on it changed it. */
static inline u32 rf_pkt_original_psn(const struct rf_pkt_ctx *ctx)
{
	return rf_psn_add(ctx->frame->packet.psn, -rf_rule_psn_shift(&ctx->fault->entry->rule));
}

/* Return: the number of the QP that sent the packet, or 0 if that is not known. */
static inline u32 rf_pkt_sender_qpn(const struct rf_pkt_ctx *ctx)
{
	const struct rf_qp_info *qp = &ctx->flow->qp.info;
	const struct rf_frame *frame = ctx->frame;

	if (frame->packet.flags & RF_PKT_DATAGRAM)
		return frame->packet.src_qpn;
	return qp->in_line || frame->dir == RDMAFAULT_DIR_TX ? qp->lqpn : qp->rqpn;
}

static inline u64 rf_pkt_now(struct rf_pkt_ctx *ctx)
{
	if (!ctx->now)
		ctx->now = ktime_get_ns();
	return ctx->now;
}

static inline bool rf_pkt_is_response(const struct rf_pkt_ctx *ctx)
{
	return ctx->frame->packet.flags & RF_PKT_RESPONSE;
}

/* Return: NULL for a response from an in-line QP that is not paired. */
static inline struct rf_flow *rf_pkt_requester(const struct rf_pkt_ctx *ctx)
{
	return rf_pkt_is_response(ctx) ? ctx->reverse : ctx->flow;
}

/* Return: the direction of the hook that the requests pass, for a packet at the hook @dir. */
static inline enum rdmafault_dir rf_request_dir(enum rdmafault_dir dir, bool is_response)
{
	/* With no egress hook, a response too is seen only where it enters, at another tap. */
	return RF_HAS_EGRESS_HOOK && is_response ? rf_dir_opposite(dir) : dir;
}

static inline enum rdmafault_dir rf_pkt_request_dir(const struct rf_pkt_ctx *ctx)
{
	return rf_request_dir(ctx->frame->dir, rf_pkt_is_response(ctx));
}

#endif
