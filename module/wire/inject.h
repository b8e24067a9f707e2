/* SPDX-License-Identifier: GPL-2.0 */
/* The steps that every packet takes on the general path. Rules and faults are in inject.c. */
#ifndef RF_WIRE_INJECT_H
#define RF_WIRE_INJECT_H

#include "pkt_ctx.h"

void rf_pkt_describe(const struct rf_pkt_ctx *ctx, struct rf_item *item, bool with_flags);
void rf_pkt_inject(struct rf_pkt_ctx *ctx);
bool rf_pkt_apply_verdict(struct rf_pkt_ctx *ctx);

static inline bool rf_pkt_is_in_order(const struct rf_pkt_ctx *ctx)
{
	return ctx->verdict == RF_VERDICT_PASS ||
	       (ctx->verdict == RF_VERDICT_HOLD && rf_hold_is_in_order(ctx->hold_mode));
}

/* The packet may be changed here, but it still belongs to the caller afterwards. */
static __always_inline void rf_pkt_set_verdict(struct rf_pkt_ctx *ctx)
{
	struct rf_flow *requester = rf_pkt_requester(ctx);
	const struct rf_packet *pkt = &ctx->frame->packet;
	u32 mtu = 0;

	rf_pkt_assert_locked(ctx);
	ctx->round = 1;
	if (requester) {
		ctx->psns = &requester->history->psns[rf_pkt_request_dir(ctx)];
		mtu = requester->history->retx.mtu;
		ctx->round = rf_psn_track(ctx->psns, pkt, mtu);
	}
	/* Take the slow path if a rule may match the packet, or an earlier fault affects it. */
	if (ctx->flow->qp.wire_rules.dirs & BIT(ctx->frame->dir) || ctx->flow->faulted ||
	    (ctx->reverse && ctx->reverse->faulted))
		rf_pkt_inject(ctx);
	if (pkt->flags & RF_PKT_REQUEST && rf_pkt_is_in_order(ctx))
		rf_psn_forwarded(ctx->psns, pkt, mtu);
}

/* Return: whether the packet goes on now. If not, it no longer belongs to the caller. */
static __always_inline bool rf_pkt_finish(struct rf_pkt_ctx *ctx)
{
	if (unlikely(ctx->flow->qp.wire_rules.tracker ||
		     (ctx->reverse && ctx->reverse->qp.wire_rules.tracker)))
		rf_pkt_track_progress(ctx);
	if (rf_capturing())
		rf_capture_packet(ctx);
	return !ctx->slow_path || rf_pkt_apply_verdict(ctx);
}

#endif
