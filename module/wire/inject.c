// SPDX-License-Identifier: GPL-2.0
/* What becomes of a packet: it is matched, its fate is decided, and then carried out. */
#include "passage.h"

/*
 * Once a resend has filled the gap, a packet whose PSN was corrupted would pass
 * for the next one. So it is never held aside, and while it waits in its lane no
 * other packet is, because that one might leave first.
 */
static bool must_keep_order(const struct rf_passage *passage)
{
	const struct rf_frame *frame = passage->frame;
	const struct rf_flow *flow = passage->flow;

	return rf_tap_has_brand(frame->skb, RF_BRAND_RENUMBERED) ||
	       (flow->lane_has_renumbered[frame->dir] &&
		rf_lane_blocks(&flow->lanes[frame->dir], rf_frame_queue(frame)));
}

static u32 offers_of(const struct rf_passage *passage, const struct rf_psn_state *stream,
		     const struct rf_item *item)
{
	const struct rf_packet *pkt = item->packet;
	u32 offers = (pkt->payload_len ? RF_HAS_PAYLOAD : 0) |
		     (pkt->flags & RF_PKT_UDP ? RF_HAS_UDP : 0) |
		     (pkt->flags & RF_PKT_IPV4 ? RF_HAS_IPV4 : 0) |
		     (rf_passage_sender(passage) ? RF_HAS_SENDER : 0) |
		     (READ_ONCE(passage->flow->lanes[item->dir].late) ? 0 : RF_NONE_IS_LATE) |
		     (must_keep_order(passage) ? 0 : RF_HAS_OWN_PSN);

	if (!(pkt->flags & RF_PKT_REQUEST))
		return offers | (item->round == 1 ? RF_IS_FRESH : 0);
	/* Only the request that a working responder is about to execute can be refused. */
	if (passage->reverse && item->state != RDMAFAULT_STATE_ERR &&
	    rf_psn_in_sequence(stream, pkt))
		offers |= RF_IS_NEXT | (pkt->flags & RF_PKT_NEEDS_RECV ? RF_TAKES_RECEIVE : 0);
	/* What was sent before we began to watch is in no round. */
	if (item->round == 1 && rf_psn_unanswered(stream, pkt))
		offers |= RF_IS_FRESH;
	return offers;
}

static noinline void inject(struct rf_passage *passage, struct rf_binding *binding,
			    struct rf_item *item)
{
	/* A copy, so that the event tells of the packet as it was. */
	struct rf_packet pkt = *item->packet;

	item->packet = &pkt;
	if (!rf_passage_act(passage, binding))
		return;
	passage->fault = binding;
	passage->flow->has_had_faults = true;
	rf_qp_record_fault(&passage->flow->qp.wire_rules, binding, item);
}

static void try_rules(struct rf_passage *passage, const struct rf_psn_state *stream, u32 round)
{
	const struct rf_packet *pkt = &passage->frame->packet;
	struct rf_rule_list *rules = &passage->flow->qp.wire_rules;
	struct rf_item item = {
		.packet = pkt,
		.dir = passage->frame->dir,
		.state = READ_ONCE(rules->info->state),
		.kinds = pkt->kinds,
		.len = pkt->payload_len,
		.round = round,
		.relative_psn = stream ? (pkt->psn - stream->first) & RF_PSN_MASK : U32_MAX,
		.tap_id = passage->frame->tap->id,
	};
	struct rf_binding *binding;

	if (rules->has_needs)
		item.offers = offers_of(passage, stream, &item);
	binding = rf_rule_list_match(rules, RF_AT_PACKET, &item,
				     rules->timed ? rf_passage_now(passage) : 0);
	if (binding)
		inject(passage, binding, &item);
}

/* Nothing overtakes what is held, and what is to follow a packet must not overtake it. */
static void keep_order(struct rf_passage *passage)
{
	const struct rf_frame *frame = passage->frame;
	struct rf_lane *lane = &passage->flow->lanes[frame->dir];
	struct rf_packet_queue *queue = rf_frame_queue(frame);

	passage->ends_lateness = rf_passage_keeps_its_place(passage) && READ_ONCE(lane->late) &&
				 lane->overtakers && !--lane->overtakers;
	if (passage->fate == RF_PASSES &&
	    (passage->copy || passage->ends_lateness || rf_lane_blocks(lane, queue) ||
	     (passage->nak_due && rf_passage_is_response(passage))) &&
	    rf_queue_has_room(queue, frame->skb, 0))
		passage->fate = RF_HELD;
	passage->flow->lane_has_renumbered[frame->dir] = must_keep_order(passage);
}

void rf_passage_try_faults(struct rf_passage *passage, const struct rf_psn_state *stream, u32 round)
{
	struct rf_flow *flow = passage->flow, *requester;

	if (flow->has_had_faults && rf_refusal_swallows(flow, passage->frame))
		passage->fate = RF_DROPPED;
	else
		try_rules(passage, stream, round);
	if (!flow->has_had_faults && !(passage->reverse && passage->reverse->has_had_faults))
		return;

	requester = rf_passage_requester(passage);
	passage->eventful = true;
	passage->nak_due = requester && rf_refusal_is_due(requester, rf_passage_requests(passage));
	keep_order(passage);
}

/* As rf_passage_finish(). */
bool rf_passage_carry_out(struct rf_passage *passage)
{
	const struct rf_frame *frame = passage->frame;
	struct rf_packet_queue *queue = rf_frame_queue(frame);
	enum rdmafault_dir requests = rf_passage_requests(passage);
	struct rf_flow *flow = passage->flow;

	if (passage->fate == RF_HELD)
		rf_queue_hold(queue, flow, frame->skb, passage->holding, passage->due,
			      passage->due ? passage->fault->entry->id : 0);
	if (passage->copy)
		rf_queue_hold(queue, flow, passage->copy, RF_IN_TURN, 0, 0);
	if (passage->ends_lateness)
		rf_lane_end_lateness(&flow->lanes[frame->dir], queue);
	if (passage->nak_due)
		rf_refusal_send(passage,
				&rf_passage_requester(passage)->history->refusals[requests],
				rf_passage_is_response(passage) ? flow : passage->reverse,
				&frame->tap->queues[rf_dir_opposite(requests)]);
	if (passage->fate == RF_DROPPED || passage->fate == RF_WITHHELD)
		kfree_skb(frame->skb);
	return passage->fate == RF_PASSES || passage->fate == RF_DAMAGED;
}
