// SPDX-License-Identifier: GPL-2.0
/*
 * The path of a forwarded packet. It may pass two taps, one as it enters and one as it leaves. It
 * is counted for its sender at the first tap, before any fault. It is counted for its receiver at
 * the last tap, after any fault.
 */
#include "common/event.h"
#include "inject.h"
#include "inline_qp.h"
#include "pfc.h"
#include "predict.h"

static void parse_cm(const struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_cm_message cm;
	u8 copy[RF_CM_LEN];
	const u8 *payload;

	if (pkt->payload_len < RF_CM_LEN)
		return;
	payload = skb_header_pointer(frame->skb, frame->ip_offset + pkt->payload_offset, RF_CM_LEN,
				     copy);
	if (payload && rf_cm_parse(&cm, pkt, payload))
		rf_inline_pair_by_cm(frame, &cm);
}

static struct rf_inline_qp *find_datagram_qp(const struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_end_key key = { pkt->dst, {}, pkt->dest_qpn, RDMAFAULT_QPT_UD, true };

	return rf_inline_qp_find(frame, &key);
}

/* A CNP does not say what type of QP it is for. For UD, it does not say which QP sent it. */
static void find_cnp_sender_key(const struct rf_frame *frame, struct rf_end_key *key)
{
	if (rf_inline_qp_find(frame, key))
		return;
	key->type = RDMAFAULT_QPT_UC;
	if (rf_inline_qp_find(frame, key))
		return;
	key->type = RDMAFAULT_QPT_RC;
	if (find_datagram_qp(frame))
		*key = (struct rf_end_key){ frame->packet.src, {}, 0, RDMAFAULT_QPT_UD, true };
}

static bool is_first_tap(const struct rf_inline_qp *sender, const struct rf_frame *frame)
{
	return frame->dir == RDMAFAULT_DIR_RX || !sender->taps[RDMAFAULT_DIR_RX];
}

static struct rf_inline_qp *find_sender(const struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_inline_qp *sender;
	struct rf_end_key key;

	rf_end_key_of_sender(&key, pkt);
	if (pkt->kinds & RF_KIND(CNP))
		find_cnp_sender_key(frame, &key);
	/* A held packet may have outlived its connection, and must not start a new one. */
	if (rf_frame_was_held(frame) && !(pkt->kinds & RF_KIND(CNP)))
		return rf_inline_qp_find(frame, &key);

	sender = rf_inline_qp_get(frame, &key);
	/* This check precedes any fault. It needs no lock: a live PSN window never jumps so far. */
	if (sender && data_race(is_first_tap(sender, frame) && rf_end_is_reused(&sender->end, pkt)))
		sender = rf_inline_qp_renew(frame, sender);
	if (sender && pkt->flags & RF_PKT_RESPONSE && !READ_ONCE(sender->end.remote))
		rf_inline_pair_by_response(frame, sender);
	return sender;
}

/* UC and UD receivers never answer, so they are not paired unless the CM has named them. */
static struct rf_inline_qp *find_receiver(const struct rf_frame *frame, struct rf_inline_qp *sender)
{
	struct rf_end_key key;

	if (frame->packet.kinds & RF_KIND(CNP))
		return sender->end.key.own_qpn ? find_datagram_qp(frame) : NULL;
	if (sender->end.key.type == RDMAFAULT_QPT_RC || READ_ONCE(sender->end.remote))
		return NULL;
	rf_end_key_of_receiver(&key, &frame->packet);
	return rf_inline_qp_get(frame, &key);
}

/* Return: the sender's peer, which is locked too, or NULL. */
static struct rf_inline_qp *lock_with_peer(struct rf_inline_qp *sender)
{
	for (;;) {
		struct rf_inline_qp *peer = to_inline_qp(READ_ONCE(sender->end.remote));

		rf_inline_lock_pair(sender, peer);
		if (peer == to_inline_qp(sender->end.remote))
			return peer;
		rf_inline_unlock_pair(sender, peer);
	}
}

/* Return: whether the packet is to be counted as received here. */
static bool note_tap(struct rf_inline_qp *sender, const struct rf_frame *frame)
{
	struct rf_retx_tracker *unpaired_rx = &sender->end.unpaired_rx;
	const struct rf_packet *pkt = &frame->packet;
	bool known = sender->taps[frame->dir];

	sender->seen_at = jiffies;
	/* This is a forged CNP. The sender's real packets are still counted where they enter. */
	if (!RF_HAS_EGRESS_HOOK && frame->dir == RDMAFAULT_DIR_TX)
		return true;
	/* The fast path does not note the tap or the UDP port, so it must not miss a change. */
	if (sender->taps[frame->dir] != frame->tap->id ||
	    (sender->end.src_port != pkt->src_port && !(pkt->kinds & RF_KIND(CNP))))
		sender->flow.qp.wire_rules.predicted = 0;
	sender->taps[frame->dir] = frame->tap->id;
	if (frame->dir == RDMAFAULT_DIR_RX) {
		if (!known)
			strscpy(sender->netdev, frame->skb->dev->name, IFNAMSIZ);
		return !sender->taps[RDMAFAULT_DIR_TX];
	}
	if (known || !sender->taps[RDMAFAULT_DIR_RX] || rf_frame_was_held(frame))
		return true;

	/* The first packet to leave was counted on entry. Undo that, as a rule here may drop it. */
	if (unpaired_rx->counters.rx_packets != 1)
		return false;
	rf_retx_zero(unpaired_rx);
	unpaired_rx->expecting = false;
	return true;
}

static void count_received(struct rf_inline_qp *receiver, const struct rf_packet *pkt, u64 now)
{
	spin_lock(&receiver->flow.qp.wire_rules.lock);
	receiver->seen_at = jiffies;
	rf_retx_received(receiver->end.retx, pkt, now);
	spin_unlock(&receiver->flow.qp.wire_rules.lock);
}

bool rf_inline_process(struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_inline_qp *sender = find_sender(frame), *receiver, *peer;
	struct rf_pkt_ctx ctx = { .frame = frame };
	struct rf_episode episode;
	bool arrives, accept;

	if (!sender)
		return true;
	if (pkt->kinds & RF_KINDS_CM && !rf_frame_was_held(frame))
		parse_cm(frame);
	receiver = find_receiver(frame, sender);

	peer = lock_with_peer(sender);
	ctx.flow = &sender->flow;
	ctx.reverse = peer ? &peer->flow : NULL;
	ctx.now = ktime_get_ns();
	arrives = note_tap(sender, frame);
	if (!rf_frame_was_held(frame)) {
		if (is_first_tap(sender, frame) &&
		    rf_end_sent(&sender->end, pkt, ctx.now, &episode))
			rf_event_episode(&sender->flow.qp.info, &episode);
		rf_pkt_set_verdict(&ctx);
	}
	arrives &= ctx.verdict == RF_VERDICT_PASS;
	if (arrives && !receiver)
		rf_flow_note_rtt(ctx.reverse, rf_end_delivered(&sender->end, pkt, ctx.now));
	accept = rf_pkt_finish(&ctx);
	rf_pkt_update_prediction(&ctx);
	rf_inline_unlock_pair(sender, peer);

	if (unlikely(ctx.paused))
		rf_pfc_send(ctx.paused);
	if (arrives && receiver)
		count_received(receiver, pkt, ctx.now);
	return accept;
}
