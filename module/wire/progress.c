// SPDX-License-Identifier: GPL-2.0
/* What a packet, and a fault on it, tell the trackers of its two ends. */
#include "common/stall_tracker.h"
#include "passage.h"

static u32 steps_between(u32 from, u32 to)
{
	return max(rf_psn_diff(to, from), 0);
}

/* A lost packet of the peer's shows that the peer has work outstanding. */
static void await_peer(struct rf_progress *progress, enum rf_path path, u64 now)
{
	rf_progress_await(progress, path, progress->paths[path].behind ? now : 0);
}

static void follow_retx(struct rf_stall_tracker *tracker, const struct rf_flow *flow, u64 now)
{
	const struct rf_retx_tracker *retx = &flow->history->retx;
	const struct rf_requester *req = &retx->requester;
	struct rf_progress *progress = &tracker->progress;
	u32 acked = tracker->acked_known ? steps_between(tracker->acked, req->acked) : 0;
	u32 taken = tracker->expected_known ? steps_between(tracker->expected, retx->expected) : 0;

	progress->carried += acked + taken;
	if (acked)
		rf_progress_advance(progress, RF_PATH_ACKS, acked, now);
	rf_progress_await(progress, RF_PATH_ACKS, rf_flow_waiting_since(flow));
	if (taken) {
		rf_progress_advance(progress, RF_PATH_INBOUND, taken, now);
		await_peer(progress, RF_PATH_INBOUND, now);
	}
	tracker->acked = req->acked;
	tracker->acked_known = req->started;
	/* A NAK sets the meter back, and what comes again has been counted. */
	if (taken || !tracker->expected_known)
		tracker->expected = retx->expected;
	tracker->expected_known = retx->expecting;
}

/* The PSN with which the packet came. */
static u32 own_psn(const struct rf_passage *passage)
{
	const struct rf_rule *rule = &passage->fault->entry->rule;
	u32 psn = passage->frame->packet.psn;

	return rule->action == RF_ACT_CORRUPT_PSN ?
	       rf_psn_add(psn, -rf_option_or(rule, RF_OPT_BY, 1)) : psn;
}

static bool is_lost(const struct rf_passage *passage)
{
	return passage->fate == RF_DROPPED || passage->fate == RF_DAMAGED;
}

static void see_reliable(struct rf_stall_tracker *tracker, const struct rf_passage *passage, bool sent)
{
	const struct rf_retx_tracker *retx = &passage->flow->history->retx;
	const struct rf_packet *pkt = &passage->frame->packet;
	struct rf_progress *progress = &tracker->progress;
	bool response = rf_passage_is_response(passage);
	const struct rf_requester *req = &retx->requester;
	struct rf_fault fault;
	enum rf_path path;
	u32 steps, end;

	if (sent && response && !is_lost(passage) && !(pkt->kinds & RF_KINDS_NAK) &&
	    (!progress->paths[RF_PATH_OUTBOUND].behind ||
	     rf_psn_diff(pkt->psn, tracker->lost_response) >= 0)) {
		rf_progress_advance(progress, RF_PATH_OUTBOUND, 1, passage->now);
		rf_progress_await(progress, RF_PATH_OUTBOUND, 0);
	}
	if (!passage->fault)
		return;

	fault = rf_rule_entry_fault(passage->fault->entry);
	end = rf_psn_add(own_psn(passage), 1);
	if (sent != response) {
		path = RF_PATH_ACKS;
		steps = min(steps_between(req->acked, end), steps_between(req->acked, req->high));
	} else if (sent) {
		path = RF_PATH_OUTBOUND;
		steps = is_lost(passage);
		if (steps)
			tracker->lost_response = pkt->psn;
	} else {
		path = RF_PATH_INBOUND;
		steps = tracker->expected_known ? steps_between(tracker->expected, end) : 1;
	}
	rf_progress_hit(progress, path, steps, &fault, passage->now);
	if (path != RF_PATH_ACKS)
		await_peer(progress, path, passage->now);
}

/* Nothing is owed for a packet that nobody acknowledges: the next one makes up for its loss. */
static void see_unreliable(struct rf_stall_tracker *tracker, const struct rf_passage *passage, bool sent)
{
	enum rf_path path = sent ? RF_PATH_OUTBOUND : RF_PATH_INBOUND;
	bool is_data = !(passage->frame->packet.kinds & RF_KIND(CNP));
	struct rf_progress *progress = &tracker->progress;

	if (is_data && (sent ? !is_lost(passage) : passage->fate == RF_PASSES)) {
		rf_progress_advance(progress, path, 1, passage->now);
		progress->carried++;
	}
	if (passage->fault) {
		struct rf_fault fault = rf_rule_entry_fault(passage->fault->entry);

		rf_progress_hit(progress, path, is_data && is_lost(passage), &fault, passage->now);
	}
}

/* After the meters have had the packet. */
void rf_passage_track(struct rf_passage *passage)
{
	const struct rf_flow *flow = passage->flow, *reverse = passage->reverse;
	bool sent = flow->qp.info.in_line || passage->frame->dir == RDMAFAULT_DIR_TX;
	struct rf_stall_tracker *tracker = flow->qp.wire_rules.tracker;
	u64 now = rf_passage_now(passage);
	unsigned long flags;

	if (tracker) {
		spin_lock_irqsave(&tracker->lock, flags);
		follow_retx(tracker, flow, now);
		if (passage->frame->packet.flags & RF_PKT_RELIABLE)
			see_reliable(tracker, passage, sent);
		else
			see_unreliable(tracker, passage, sent);
		spin_unlock_irqrestore(&tracker->lock, flags);
	}
	tracker = reverse && reverse != flow ? reverse->qp.wire_rules.tracker : NULL;
	if (tracker) {
		spin_lock_irqsave(&tracker->lock, flags);
		follow_retx(tracker, reverse, now);
		spin_unlock_irqrestore(&tracker->lock, flags);
	}
}
