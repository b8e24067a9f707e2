// SPDX-License-Identifier: GPL-2.0
/* A packet's way through its flow: account, match, act. */
#include "../event.h"
#include "../qp.h"
#include "flow.h"

enum verdict {
	SPARED,		/* no fault, or one that could not be injected */
	CHANGED,	/* goes on */
	HELD,
	DROPPED,
};

struct fault {
	struct rf_flow *flow;
	struct rf_frame *frame;
	const struct rf_binding *binding;
	const struct rf_rule *rule;
	u64 now;
};

static enum verdict act_drop(const struct fault *fault)
{
	return DROPPED;
}

static enum verdict act_delay(const struct fault *fault)
{
	u64 due = fault->now + rf_rule_delay(fault->rule, &fault->binding->state);

	return rf_flow_hold(fault->flow, fault->frame->dir, fault->frame->skb, due,
			    fault->binding->armed->id) ? HELD : SPARED;
}

static enum verdict act_rnr(const struct fault *fault)
{
	u8 timer = rf_option_or(fault->rule, RF_OPT_TIMER, fault->flow->min_rnr_timer);

	return rf_refuse(fault->flow, fault->frame, RF_SYNDROME_RNR | timer) ? DROPPED : SPARED;
}

static enum verdict act_corrupt_psn(const struct fault *fault)
{
	struct rf_frame *frame = fault->frame;
	struct rf_packet *pkt = &frame->packet;
	struct sk_buff *skb = frame->skb;

	/* rxe's destructor must not meet a reallocated head. */
	skb_orphan(skb);
	if (skb_ensure_writable(skb, frame->ip_offset + pkt->ip_len))
		return SPARED;
	rf_packet_set_psn(pkt, skb->data + frame->ip_offset,
			  rf_psn_add(pkt->psn, rf_option_or(fault->rule, RF_OPT_BY, 1)));
	skb->ip_summed = CHECKSUM_NONE;
	return CHANGED;
}

static enum verdict (*const actions[RF_ACT_COUNT])(const struct fault *fault) = {
	[RF_ACT_DROP] = act_drop,
	[RF_ACT_DELAY] = act_delay,
	[RF_ACT_RNR] = act_rnr,
	[RF_ACT_CORRUPT_PSN] = act_corrupt_psn,
};

static enum verdict try_rules(struct rf_flow *flow, struct rf_frame *frame,
			      const struct rf_stream *stream, u32 round, u64 now)
{
	/* A copy, so that the event tells of the packet as it was. */
	struct rf_packet pkt = frame->packet;
	struct rf_item item = {
		.packet = &pkt,
		.dir = frame->dir,
		.state = READ_ONCE(flow->site.subject->state),
		.kinds = pkt.kinds,
		.len = pkt.payload_len,
		.round = round,
		.relative_psn = (pkt.psn - stream->first) & RF_PSN_MASK,
	};
	struct rf_binding *binding;
	enum verdict verdict;

	/* Only the request that a working responder is about to execute can find it not ready. */
	if (pkt.flags & RF_PKT_NEEDS_RECV && rf_stream_in_sequence(stream, &pkt) &&
	    item.state != RDMAFAULT_STATE_ERR)
		item.offers = RF_TAKES_RECEIVE;
	/* What a QP sent before it was adopted is in no round. */
	if (round == 1 && (pkt.flags & RF_PKT_RESPONSE || rf_stream_unanswered(stream, &pkt)))
		item.offers |= RF_IS_FRESH;

	binding = rf_site_match(&flow->site, RF_AT_PACKET, &item, now);
	if (!binding || !actions[binding->armed->rule.action])
		return SPARED;
	verdict = actions[binding->armed->rule.action](&(struct fault){
		flow, frame, binding, &binding->armed->rule, now
	});
	if (verdict != SPARED)
		rf_site_record(&flow->site, binding, &item);
	return verdict;
}

/* For a flow that has, or once had, rules. */
static enum verdict inject(struct rf_flow *flow, struct rf_frame *frame,
			   enum rdmafault_dir requests, u32 round, u64 now)
{
	enum verdict verdict = DROPPED;
	bool nak_due;

	if (!rf_refusal_swallows(flow, frame))
		verdict = try_rules(flow, frame, &flow->streams[requests], round, now);

	/* Nothing overtakes what is held, and a NAK follows the response that it waited for. */
	nak_due = rf_refusal_is_due(flow, requests);
	if (verdict < HELD && (nak_due || rf_hold_blocks(&flow->held->queues[frame->dir].hold)) &&
	    rf_flow_hold(flow, frame->dir, frame->skb, 0, 0))
		verdict = HELD;
	if (nak_due)
		rf_refusal_send(flow, requests);
	return verdict;
}

static void account(struct rf_flow *flow, const struct rf_frame *frame, u64 now)
{
	struct rf_episode episode;

	if (frame->dir == RDMAFAULT_DIR_RX) {
		u64 rtt = rf_meter_received(&flow->meter, &frame->packet, now);

		if (rtt)
			rf_rtt_add(&flow->rtt, rtt);
	} else if (rf_meter_sent(&flow->meter, &frame->packet, now, &episode)) {
		rf_event_episode(flow->site.subject, &episode);
		rf_qp_suspect(&flow->site);
	}
	if (frame->packet.kinds & RF_KINDS_NAK)
		rf_qp_suspect(&flow->site);
}

/* Return: whether the packet goes on now. If not, it is no longer the caller's. */
bool rf_flow_process(struct rf_flow *flow, struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	enum rdmafault_dir requests = pkt->flags & RF_PKT_RESPONSE ? rf_dir_opposite(frame->dir) :
								     frame->dir;
	struct rf_stream *stream = &flow->streams[requests];
	enum verdict verdict = SPARED;
	u32 round;
	u64 now;

	spin_lock(&flow->site.lock);
	now = ktime_get_ns();
	/* Counted as the QP sees it: on the way out before any fault, on the way in after. */
	if (frame->dir == RDMAFAULT_DIR_TX)
		account(flow, frame, now);

	round = rf_stream_see(stream, pkt, flow->meter.mtu);
	if (flow->held && !flow->held->stopped)
		verdict = inject(flow, frame, requests, round, now);
	if (verdict != DROPPED && pkt->flags & RF_PKT_REQUEST)
		rf_stream_let_through(stream, pkt, flow->meter.mtu);

	if (frame->dir == RDMAFAULT_DIR_RX && verdict < HELD)
		account(flow, frame, now);
	spin_unlock(&flow->site.lock);

	if (verdict == DROPPED)
		kfree_skb(frame->skb);
	return verdict < HELD;
}

/* Counts an incoming packet that was held or forged, now that the QP gets it. */
void rf_flow_deliver(struct rf_flow *flow, const struct rf_frame *frame)
{
	spin_lock(&flow->site.lock);
	account(flow, frame, ktime_get_ns());
	spin_unlock(&flow->site.lock);
}
