// SPDX-License-Identifier: GPL-2.0
/* What a packet, and a fault on it, tell the stall trackers of its sender and its receiver. */
#include "common/stall_tracker.h"
#include "pkt_ctx.h"

static u32 psn_distance(u32 from, u32 to)
{
	return max(rf_psn_diff(to, from), 0);
}

/* The loss of a packet from the peer shows that the peer has work outstanding. */
static void await_peer(struct rf_progress *progress, enum rf_path path, u64 now)
{
	rf_progress_await(progress, path, progress->paths[path].behind ? now : 0);
}

static void track_psns(struct rf_stall_tracker *tracker, const struct rf_flow *flow, u64 now)
{
	const struct rf_retx_tracker *retx = &flow->history->retx;
	const struct rf_requester *req = &retx->requester;
	struct rf_progress *progress = &tracker->progress;
	u32 acked = tracker->acked_known ? psn_distance(tracker->acked, req->acked) : 0;
	u32 received = tracker->expected_known ? psn_distance(tracker->expected,
							      retx->expected) : 0;

	progress->carried += acked + received;
	if (acked)
		rf_progress_advance(progress, RF_PATH_ACKS, acked, now);
	rf_progress_await(progress, RF_PATH_ACKS, rf_flow_waiting_since(flow));
	if (received) {
		rf_progress_advance(progress, RF_PATH_INBOUND, received, now);
		await_peer(progress, RF_PATH_INBOUND, now);
	}
	tracker->acked = req->acked;
	tracker->acked_known = req->started;
	/* A NAK moves the expected PSN back. The packets that come again were already counted. */
	if (received || !tracker->expected_known)
		tracker->expected = retx->expected;
	tracker->expected_known = retx->expecting;
}

static void track_response_sent(struct rf_stall_tracker *tracker, u32 psn, u64 now)
{
	struct rf_progress *progress = &tracker->progress;

	if (progress->paths[RF_PATH_OUTBOUND].behind &&
	    rf_psn_diff(psn, tracker->lost_response) < 0)
		return;
	rf_progress_advance(progress, RF_PATH_OUTBOUND, 1, now);
	rf_progress_await(progress, RF_PATH_OUTBOUND, 0);
}

static bool is_lost(const struct rf_pkt_ctx *ctx)
{
	return ctx->verdict == RF_VERDICT_DROP || ctx->verdict == RF_VERDICT_DAMAGE;
}

static void track_reliable(struct rf_stall_tracker *tracker, const struct rf_pkt_ctx *ctx,
			   bool sent)
{
	const struct rf_retx_tracker *retx = &ctx->flow->history->retx;
	const struct rf_packet *pkt = &ctx->frame->packet;
	struct rf_progress *progress = &tracker->progress;
	bool response = rf_pkt_is_response(ctx);
	const struct rf_requester *req = &retx->requester;
	struct rf_fault fault;
	enum rf_path path;
	u32 steps, end;

	if (sent && response && !is_lost(ctx) && !(pkt->kinds & RF_KINDS_NAK))
		track_response_sent(tracker, pkt->psn, ctx->now);
	if (!ctx->fault)
		return;

	fault = rf_rule_entry_fault(ctx->fault->entry);
	end = rf_psn_add(rf_pkt_original_psn(ctx), 1);
	if (sent != response) {
		path = RF_PATH_ACKS;
		steps = min(psn_distance(req->acked, end), psn_distance(req->acked, req->high));
	} else if (sent) {
		path = RF_PATH_OUTBOUND;
		steps = is_lost(ctx);
		if (steps)
			tracker->lost_response = pkt->psn;
	} else {
		path = RF_PATH_INBOUND;
		steps = tracker->expected_known ? psn_distance(tracker->expected, end) : 1;
	}
	rf_progress_hit(progress, path, steps, &fault, ctx->now);
	if (path != RF_PATH_ACKS)
		await_peer(progress, path, ctx->now);
}

/* An unreliable packet is never resent, so the next packet counts as the recovery. */
static void track_unreliable(struct rf_stall_tracker *tracker, const struct rf_pkt_ctx *ctx,
			     bool sent)
{
	enum rf_path path = sent ? RF_PATH_OUTBOUND : RF_PATH_INBOUND;
	bool is_data = !(ctx->frame->packet.kinds & RF_KIND(CNP));
	struct rf_progress *progress = &tracker->progress;

	if (is_data && (sent ? !is_lost(ctx) : ctx->verdict == RF_VERDICT_PASS)) {
		rf_progress_advance(progress, path, 1, ctx->now);
		progress->carried++;
	}
	if (ctx->fault) {
		struct rf_fault fault = rf_rule_entry_fault(ctx->fault->entry);

		rf_progress_hit(progress, path, is_data && is_lost(ctx), &fault, ctx->now);
	}
}

/* A request that a pause keeps in the NIC is outstanding, although no tracker has seen it. */
void rf_flow_set_in_nic_since(struct rf_flow *flow, u64 since)
{
	struct rf_stall_tracker *tracker = flow->qp.wire_rules.tracker;
	unsigned long flags;

	flow->in_nic_since = since;
	if (!tracker)
		return;
	spin_lock_irqsave(&tracker->lock, flags);
	rf_progress_await(&tracker->progress, RF_PATH_ACKS, rf_flow_waiting_since(flow));
	spin_unlock_irqrestore(&tracker->lock, flags);
}

static void track_flow(const struct rf_flow *flow, u32 psn, bool sends_response, u64 now)
{
	struct rf_stall_tracker *tracker = flow->qp.wire_rules.tracker;
	unsigned long flags;

	if (!tracker)
		return;
	spin_lock_irqsave(&tracker->lock, flags);
	track_psns(tracker, flow, now);
	if (sends_response)
		track_response_sent(tracker, psn, now);
	spin_unlock_irqrestore(&tracker->lock, flags);
}

/* This is rf_pkt_track_progress() for a predicted packet. @now is 0 if it is not known yet. */
void rf_flow_track_progress(struct rf_flow *flow, struct rf_flow *reverse, u32 psn,
			    bool sends_response, u64 now)
{
	now = now ?: ktime_get_ns();
	track_flow(flow, psn, sends_response, now);
	if (reverse != flow)
		track_flow(reverse, psn, false, now);
}

/* Call this after the retransmit trackers have seen the packet. */
void rf_pkt_track_progress(struct rf_pkt_ctx *ctx)
{
	const struct rf_flow *flow = ctx->flow, *reverse = ctx->reverse;
	bool sent = flow->qp.info.in_line || ctx->frame->dir == RDMAFAULT_DIR_TX;
	struct rf_stall_tracker *tracker = flow->qp.wire_rules.tracker;
	u64 now = rf_pkt_now(ctx);
	unsigned long flags;

	rf_pkt_assert_locked(ctx);
	if (tracker) {
		spin_lock_irqsave(&tracker->lock, flags);
		track_psns(tracker, flow, now);
		if (ctx->frame->packet.flags & RF_PKT_RELIABLE)
			track_reliable(tracker, ctx, sent);
		else
			track_unreliable(tracker, ctx, sent);
		spin_unlock_irqrestore(&tracker->lock, flags);
	}
	if (reverse && reverse != flow)
		track_flow(reverse, 0, false, now);
}
