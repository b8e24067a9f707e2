// SPDX-License-Identifier: GPL-2.0
/* Matching a packet on the general path against the rules, and applying the verdict. */
#include "core/rule/packet_item.h"
#include "inject.h"
#include "port.h"

/* Return: whether a packet that passed now would overtake earlier ones of its flow. */
static bool has_packets_ahead(const struct rf_pkt_ctx *ctx)
{
	const struct rf_flow_fifo *fifo = &ctx->flow->fifos[ctx->frame->dir];
	const struct rf_packet_queue *queue = rf_frame_queue(ctx->frame);

	return rf_fifo_is_busy(fifo, queue) ||
	       (rf_fifo_is_in_port(fifo, queue) && !(ctx->frame->packet.kinds & RF_KIND(CNP)));
}

/*
 * Once a retransmission has filled the gap, a packet with a corrupted PSN would be accepted as the
 * next one. It must therefore never be overtaken. While it waits in its FIFO, no other packet is
 * held out of order either, because that packet might leave first.
 */
static bool must_keep_order(const struct rf_pkt_ctx *ctx)
{
	const struct rf_frame *frame = ctx->frame;
	const struct rf_flow *flow = ctx->flow;

	return rf_skb_has_label(frame->skb, RF_SKB_BAD_PSN) ||
	       (flow->fifo_has_bad_psn[frame->dir] && has_packets_ahead(ctx));
}

static u32 item_flags(const struct rf_pkt_ctx *ctx, const struct rf_item *item)
{
	bool has_responder = ctx->reverse && item->state != RDMAFAULT_STATE_ERR;

	return rf_packet_item_flags(item, ctx->psns, has_responder) |
	       (rf_pkt_sender_qpn(ctx) ? RF_HAS_SENDER_QPN : 0) |
	       (READ_ONCE(ctx->flow->fifos[item->dir].reordered) ? 0 : RF_NO_REORDER_PENDING) |
	       (must_keep_order(ctx) ? 0 : RF_HAS_ORIGINAL_PSN);
}

/* Describes the packet for the rules. Its flags take time, and few rules need them. */
void rf_pkt_describe(const struct rf_pkt_ctx *ctx, struct rf_item *item, bool with_flags)
{
	*item = rf_packet_item(&ctx->frame->packet, ctx->frame->dir, ctx->psns, ctx->round);
	item->state = READ_ONCE(ctx->flow->qp.info.state);
	item->tap_id = ctx->frame->tap->id;
	if (with_flags)
		item->flags = item_flags(ctx, item);
}

static noinline void inject(struct rf_pkt_ctx *ctx, struct rf_binding *binding,
			    struct rf_item *item)
{
	/* The action may change the packet, and the event must describe the original. */
	struct rf_packet pkt = *item->packet;

	item->packet = &pkt;
	if (!rf_pkt_run_action(ctx, binding))
		return;
	ctx->fault = binding;
	ctx->flow->faulted = true;
	rf_qp_record_fault(&ctx->flow->qp.wire_rules, binding, item);
}

static __always_inline bool try_rule(struct rf_pkt_ctx *ctx, struct rf_binding *binding,
				     struct rf_item *item, u64 now)
{
	if (!rf_rule_entry_fires(binding->entry, &binding->state, ctx->flow->qp.wire_rules.info,
				 RF_AT_PACKET, item, now))
		return false;
	inject(ctx, binding, item);
	return true;
}

/* Only the oldest rule that fires acts on the packet. Those that say "default" come last. */
static void try_rules(struct rf_pkt_ctx *ctx)
{
	struct rf_rule_list *rules = &ctx->flow->qp.wire_rules;
	struct rf_binding *binding, *defaults = NULL;
	struct rf_item item;
	u64 now;

	lockdep_assert_held(&rules->lock);
	rf_pkt_describe(ctx, &item, rules->has_needs);
	now = rules->timed ? rf_pkt_now(ctx) : 0;
	rf_for_each_binding(binding, rules->bindings) {
		if (unlikely(rf_option_given(binding->rule, RF_OPT_DEFAULT)))
			defaults = defaults ?: binding;
		else if (try_rule(ctx, binding, &item, now))
			return;
	}
	rf_for_each_binding(binding, defaults)
		if (rf_option_given(binding->rule, RF_OPT_DEFAULT) &&
		    try_rule(ctx, binding, &item, now))
			return;
}

/* Holds a packet that would otherwise overtake held ones, or be overtaken by what follows it. */
static void keep_order(struct rf_pkt_ctx *ctx)
{
	const struct rf_frame *frame = ctx->frame;
	struct rf_flow_fifo *fifo = &ctx->flow->fifos[frame->dir];
	struct rf_packet_queue *queue = rf_frame_queue(frame);

	ctx->ends_reorder = rf_pkt_is_in_order(ctx) && READ_ONCE(fifo->reordered) &&
				 fifo->reorder_gap && !--fifo->reorder_gap;
	if (ctx->verdict == RF_VERDICT_PASS &&
	    (ctx->copy || ctx->ends_reorder || has_packets_ahead(ctx) ||
	     (ctx->nak_due && rf_pkt_is_response(ctx))) &&
	    rf_queue_has_room(queue, frame->skb, 0))
		ctx->verdict = RF_VERDICT_HOLD;
	ctx->flow->fifo_has_bad_psn[frame->dir] = must_keep_order(ctx);
}

void rf_pkt_inject(struct rf_pkt_ctx *ctx)
{
	struct rf_flow *flow = ctx->flow, *requester;

	if (flow->faulted && rf_pending_nak_discards(flow, ctx->frame))
		ctx->verdict = RF_VERDICT_DROP;
	else
		try_rules(ctx);
	if (!flow->faulted && !(ctx->reverse && ctx->reverse->faulted))
		return;

	requester = rf_pkt_requester(ctx);
	ctx->slow_path = true;
	ctx->nak_due = requester && rf_pending_nak_is_due(requester, rf_pkt_request_dir(ctx));
	keep_order(ctx);
}

/* Return: as rf_pkt_finish(). */
bool rf_pkt_apply_verdict(struct rf_pkt_ctx *ctx)
{
	const struct rf_frame *frame = ctx->frame;
	struct rf_packet_queue *queue = rf_frame_queue(frame);
	struct rf_flow *flow = ctx->flow;

	if (ctx->port && ctx->due)
		ctx->paused = rf_port_enqueue(ctx->port, flow, frame, ctx->now);
	else if (ctx->verdict == RF_VERDICT_HOLD)
		rf_flow_hold(queue, flow, frame->skb, ctx->hold_mode, ctx->due,
			     ctx->due ? ctx->fault->entry->id : 0);
	if (ctx->copy)
		rf_flow_hold(queue, flow, ctx->copy, RF_HOLD_IN_ORDER, 0, 0);
	if (ctx->ends_reorder)
		rf_fifo_end_reorder(&flow->fifos[frame->dir], queue);
	if (ctx->nak_due)
		rf_pending_nak_send(ctx);
	if (ctx->verdict == RF_VERDICT_DROP || ctx->verdict == RF_VERDICT_WITHHOLD)
		kfree_skb(frame->skb);
	return ctx->verdict == RF_VERDICT_PASS || ctx->verdict == RF_VERDICT_DAMAGE;
}
