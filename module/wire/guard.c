// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps our faults from setting off rxe's defects. Once a connection has had a
 * fault, each of its ends that is an rxe QP of this machine is guarded: it is not
 * given the responses that core/guard.c says it would mishandle.
 */
#include "common/compat.h"
#include "common/qp.h"
#include "passage.h"

/* Without the flow's lock: the caller holds another flow's, and the two have no order. */
static void guard_flow(struct rf_flow *flow, const struct rf_rule_entry *entry)
{
	if (!flow)
		return;
	if (entry->rule.unsafe)
		WRITE_ONCE(flow->unsafe_rule_id, entry->id);
	WRITE_ONCE(flow->guarded, true);
}

/*
 * Called for each fault on either plane, before it has any effect. A fault at a
 * responder, or in line, endangers a requester on another netdev, so every tap is
 * searched. QPs and taps are both freed only after an RCU grace period.
 */
void rf_guard_note_fault(struct rf_qp *qp, enum rdmafault_plane plane,
			 const struct rf_rule_entry *entry, const struct rf_item *item)
{
	const struct rf_qp_info *info = &qp->info;
	struct rf_packet sent = {
		.src = info->local, .dst = info->peer, .dest_qpn = info->rqpn
	};
	struct rf_tap *tap;

	if (info->type != RDMAFAULT_QPT_RC)
		return;
	if (!info->in_line)
		guard_flow(to_flow(qp), entry);

	rcu_read_lock();
	list_for_each_entry_rcu(tap, &rf_taps, node) {
		if (tap->in_line)
			continue;
		guard_flow(rf_flow_find_receiver(tap, &sent), entry);
		if (info->in_line)
			guard_flow(rf_flow_find_sender(tap, &sent), entry);
	}
	rcu_read_unlock();
}

/* The guard follows the packets meanwhile, so that it is ready when that rule goes. */
static bool is_switched_off(const struct rf_flow *flow)
{
	u32 id = READ_ONCE(flow->unsafe_rule_id);

	return id && rf_rule_is_active(id);
}

/*
 * For a packet that leaves, before any fault has changed it.
 *
 * Return: NULL, or a response that the caller must reinject as soon as it has dropped
 * the flow's lock. rxe must have it before the send returns: from a work item or the
 * backlog, it can come after the ACK timer. rxe's own loopback enters it in the same way.
 */
struct sk_buff *rf_passage_guard_sent(const struct rf_passage *passage)
{
	const struct rf_packet *pkt = &passage->frame->packet;
	struct rf_history *history = passage->flow->history;
	u8 syndrome;

	if (!(pkt->flags & RF_PKT_RELIABLE && pkt->flags & RF_PKT_REQUEST))
		return NULL;
	syndrome = rf_guard_sent(&history->guard, &history->retx, pkt);
	if (!syndrome || is_switched_off(passage->flow))
		return NULL;
	return rf_forge_repeated_ack(passage, syndrome);
}

/* For a packet that is about to reach the QP. One that was held comes here as it is released. */
void rf_passage_guard_received(struct rf_passage *passage)
{
	const struct rf_packet *pkt = &passage->frame->packet;
	struct rf_history *history = passage->flow->history;

	if (!rf_passage_is_response(passage) ||
	    !rf_guard_received(&history->guard, &history->retx, pkt,
			       RF_RXE_FAILS_ON_NAK_IN_READ) ||
	    is_switched_off(passage->flow))
		return;
	history->retx.counters.responses_withheld++;
	passage->fate = RF_WITHHELD;
	passage->eventful = true;
}
