// SPDX-License-Identifier: GPL-2.0
/*
 * The guard keeps injected faults from triggering defects in rxe. After a fault on a connection,
 * each local rxe QP of that connection is guarded. It then does not get the responses that it would
 * mishandle. core/packet/guard.c decides which those are.
 */
#include "common/compat.h"
#include "pkt_ctx.h"

/* An "unsafe" rule disables the guard, which still follows the packets for when the rule ends. */
static bool guard_is_disabled(const struct rf_flow *flow)
{
	u32 id = READ_ONCE(flow->unsafe_rule_id);

	return id && rf_rule_is_active(id);
}

/*
 * Shows the guard an outgoing packet, before any fault has changed it.
 *
 * Return: NULL, or a response that the caller must reinject as soon as it has dropped the flow's
 * lock. rxe must have it before the send returns, because from a work item or the backlog it could
 * come after the ACK timeout. rxe's own loopback enters rxe in the same way.
 */
struct sk_buff *rf_pkt_guard_tx(const struct rf_pkt_ctx *ctx)
{
	const struct rf_packet *pkt = &ctx->frame->packet;
	struct rf_history *history = ctx->flow->history;
	u8 syndrome;

	if (!(pkt->flags & RF_PKT_RELIABLE && pkt->flags & RF_PKT_REQUEST))
		return NULL;
	syndrome = rf_guard_sent(&history->guard, &history->retx, pkt);
	if (!syndrome || guard_is_disabled(ctx->flow))
		return NULL;
	return rf_pkt_forge_ack(ctx, syndrome);
}

/* Shows the guard a packet that is about to reach the QP. A held one is shown on release. */
void rf_pkt_guard_rx(struct rf_pkt_ctx *ctx)
{
	const struct rf_packet *pkt = &ctx->frame->packet;
	struct rf_history *history = ctx->flow->history;

	if (!rf_pkt_is_response(ctx) ||
	    !rf_guard_received(&history->guard, &history->retx, pkt,
			       RF_RXE_FAILS_ON_NAK_IN_READ) ||
	    guard_is_disabled(ctx->flow))
		return;
	history->retx.counters.responses_withheld++;
	ctx->verdict = RF_VERDICT_WITHHOLD;
	ctx->slow_path = true;
}
