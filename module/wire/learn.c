// SPDX-License-Identifier: GPL-2.0
/*
 * How the general path makes and withdraws the predictions that predict.c uses. A flow's
 * prediction for a direction holds while its bit in rf_rule_list.predicted is set. Whatever makes a
 * prediction wrong clears that bit under the flow's lock, and the next packets teach it again.
 */
#include "inject.h"
#include "inline_qp.h"
#include "predict.h"

/* Return: whether nothing that a fault has begun can still affect the flow's packets. */
static bool is_settled(const struct rf_flow *flow)
{
	int dir;

	for (dir = 0; dir < RF_DIRS; dir++) {
		const struct rf_flow_fifo *fifo = &flow->fifos[dir];

		if (flow->history->naks[dir].active || rf_fifo_is_busy(fifo, fifo->queue) ||
		    READ_ONCE(fifo->reordered) || fifo->port_count)
			return false;
	}
	return true;
}

static bool can_be_found(const struct rf_flow *flow)
{
	return flow->qp.info.in_line ?
	       !READ_ONCE(container_of(flow, struct rf_inline_qp, flow)->retired) :
	       READ_ONCE(flow->attached);
}

static void leave_cache(struct rf_flow *flow, enum rdmafault_dir dir)
{
	struct rf_cache_place *place = &flow->history->places[dir];

	if (!place->tap)
		return;
	/* Another flow may have taken the slot, or may be taking it now. */
	cmpxchg((struct rf_flow __force **)place->slot, flow, NULL);
	rf_tap_put(place->tap);
	*place = (struct rf_cache_place){};
}

static void enter_cache(struct rf_flow *flow, const struct rf_frame *frame,
			struct rf_flow __rcu **slot)
{
	struct rf_cache_place *place = &flow->history->places[frame->dir];

	if (place->slot != slot) {
		leave_cache(flow, frame->dir);
		kref_get(&frame->tap->ref);
		*place = (struct rf_cache_place){ frame->tap, slot };
	}
	rcu_assign_pointer(*slot, flow);
}

static void learn(const struct rf_pkt_ctx *ctx)
{
	const struct rf_frame *frame = ctx->frame;
	struct rf_flow *flow = ctx->flow;
	struct rf_prediction *prediction = &flow->history->predictions[frame->dir];
	struct rf_rule_list *rules = &flow->qp.wire_rules;
	struct rf_raw_packet raw = rf_skb_raw(frame->skb, frame->dir,
					      frame->packet.flags & RF_PKT_IPV4);
	struct rf_flow __rcu **slot;
	struct rf_item item;
	bool holds;

	if (~frame->packet.flags & (RF_PKT_RELIABLE | RF_PKT_UDP) || frame->packet.ip_offset ||
	    !rf_raw_may_be_predicted(&raw))
		return;
	slot = &frame->tap->cache->flows[frame->dir][rf_raw_hash(&raw)];
	/* The rules were matched for one tap, and a slot belongs to one tap. */
	holds = rules->predicted & BIT(frame->dir) &&
		flow->history->places[frame->dir].slot == slot;
	if (holds && rcu_access_pointer(*slot) == flow &&
	    rf_prediction_of(prediction, &raw, READ_ONCE(flow->qp.info.state)))
		return;

	rf_pkt_describe(ctx, &item, true);
	if (!rf_item_is_predictable(&item, &raw) || !can_be_found(flow))
		return;
	if (!holds)
		rf_prediction_clear(prediction);
	rf_prediction_learn(prediction, &raw, &item, rules->info, rules->bindings);
	rules->predicted |= BIT(frame->dir);
	enter_cache(flow, frame, slot);
}

/* Call this last for each packet. The packet itself is read only if it has passed unharmed. */
void rf_pkt_update_prediction(const struct rf_pkt_ctx *ctx)
{
	struct rf_flow *flow = ctx->flow, *reverse = ctx->reverse;

	rf_pkt_assert_locked(ctx);
	if (!reverse)
		return;
	if ((flow->faulted || reverse->faulted) && !(is_settled(flow) && is_settled(reverse))) {
		flow->qp.wire_rules.predicted = 0;
		reverse->qp.wire_rules.predicted = 0;
	} else if (ctx->verdict == RF_VERDICT_PASS && !ctx->fault && ctx->psns &&
		   !rf_tap_nic(ctx->frame->tap)) {
		learn(ctx);
	}
}

/*
 * Takes the flow out of the caches. This must be called once the general path can no longer find
 * the flow, and before the grace period after which the flow is freed.
 */
void rf_flow_end_predictions(struct rf_flow *flow)
{
	int dir;

	spin_lock_bh(&flow->qp.wire_rules.lock);
	flow->qp.wire_rules.predicted = 0;
	for (dir = 0; dir < RF_DIRS && flow->history; dir++)
		leave_cache(flow, dir);
	spin_unlock_bh(&flow->qp.wire_rules.lock);
}
