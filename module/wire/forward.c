// SPDX-License-Identifier: GPL-2.0
/*
 * A forwarded packet's way. It may pass two taps, as it enters and as it leaves.
 * Its sender counts it at the first, before any fault, and its receiver at the
 * last, after.
 */
#include "common/event.h"
#include "inline.h"
#include "passage.h"

static void learn_from_cm(const struct rf_frame *frame)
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
		rf_mates_learn_from_cm(frame, &cm);
}

static struct rf_learned *find_datagram_qp(const struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_end_key key = { pkt->dst, {}, pkt->dest_qpn, RDMAFAULT_QPT_UD, true };

	return rf_ends_find(frame, &key);
}

/* A CNP does not say what type of QP it is for, nor, if that is UD, which QP sent it. */
static void key_of_notifier(const struct rf_frame *frame, struct rf_end_key *key)
{
	if (rf_ends_find(frame, key))
		return;
	key->type = RDMAFAULT_QPT_UC;
	if (rf_ends_find(frame, key))
		return;
	key->type = RDMAFAULT_QPT_RC;
	if (find_datagram_qp(frame))
		*key = (struct rf_end_key){ frame->packet.src, {}, 0, RDMAFAULT_QPT_UD, true };
}

static bool is_first_tap(const struct rf_learned *sender, const struct rf_frame *frame)
{
	return frame->dir == RDMAFAULT_DIR_RX || !sender->taps[RDMAFAULT_DIR_RX];
}

static struct rf_learned *find_sender(const struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_learned *sender;
	struct rf_end_key key;

	rf_end_key_of_sender(&key, pkt);
	if (pkt->kinds & RF_KIND(CNP))
		key_of_notifier(frame, &key);
	/* What was held may have outlived its connection, and must not start another. */
	if (frame->reinjected && !(pkt->kinds & RF_KIND(CNP)))
		return rf_ends_find(frame, &key);

	sender = rf_ends_get(frame, &key);
	/* Before our own faults, and with no lock: a window that moves does not move that far. */
	if (sender && data_race(is_first_tap(sender, frame) && rf_end_is_reused(&sender->end, pkt)))
		sender = rf_ends_renew(frame, sender);
	if (sender && pkt->flags & RF_PKT_RESPONSE && !READ_ONCE(sender->end.mate))
		rf_mates_pair_by_response(frame, sender);
	return sender;
}

/* For the QPs that never answer, and so have no mate unless the CM named one. */
static struct rf_learned *find_receiver(const struct rf_frame *frame, struct rf_learned *sender)
{
	struct rf_end_key key;

	if (frame->packet.kinds & RF_KIND(CNP))
		return sender->end.key.own_qpn ? find_datagram_qp(frame) : NULL;
	if (sender->end.key.type == RDMAFAULT_QPT_RC || READ_ONCE(sender->end.mate))
		return NULL;
	rf_end_key_of_receiver(&key, &frame->packet);
	return rf_ends_get(frame, &key);
}

/* Return: the sender's mate, if it has one. That is locked too. */
static struct rf_learned *lock_ends(struct rf_learned *sender)
{
	for (;;) {
		struct rf_learned *mate = rf_learned_of(READ_ONCE(sender->end.mate));

		rf_mates_lock(sender, mate);
		if (mate == rf_learned_of(sender->end.mate))
			return mate;
		rf_mates_unlock(sender, mate);
	}
}

/* Return: whether the packet is to be counted as received here. */
static bool note_tap(struct rf_learned *sender, const struct rf_frame *frame)
{
	struct rf_retx_tracker *unclaimed = &sender->end.unclaimed;
	bool known = sender->taps[frame->dir];

	sender->seen_at = jiffies;
	sender->taps[frame->dir] = frame->tap->id;
	if (frame->dir == RDMAFAULT_DIR_RX) {
		if (!known)
			strscpy(sender->netdev, frame->skb->dev->name, IFNAMSIZ);
		return !sender->taps[RDMAFAULT_DIR_TX];
	}
	if (known || !sender->taps[RDMAFAULT_DIR_RX] || frame->reinjected)
		return true;

	/* The first to leave was counted as it entered. A rule here may yet take it. */
	if (unclaimed->counters.rx_packets != 1)
		return false;
	rf_retx_zero(unclaimed);
	unclaimed->expecting = false;
	return true;
}

static void count_at(struct rf_learned *receiver, const struct rf_packet *pkt, u64 now)
{
	spin_lock(&receiver->flow.qp.wire_rules.lock);
	receiver->seen_at = jiffies;
	rf_retx_received(receiver->end.retx, pkt, now);
	spin_unlock(&receiver->flow.qp.wire_rules.lock);
}

bool rf_inline_process(struct rf_frame *frame)
{
	const struct rf_packet *pkt = &frame->packet;
	struct rf_learned *sender = find_sender(frame), *receiver, *mate;
	struct rf_passage passage = { .frame = frame };
	struct rf_episode episode;
	bool arrives, goes_on;

	if (!sender)
		return true;
	if (pkt->kinds & RF_KINDS_CM && !frame->reinjected)
		learn_from_cm(frame);
	receiver = find_receiver(frame, sender);

	mate = lock_ends(sender);
	passage.flow = &sender->flow;
	passage.reverse = mate ? &mate->flow : NULL;
	passage.now = ktime_get_ns();
	arrives = note_tap(sender, frame);
	if (!frame->reinjected) {
		if (is_first_tap(sender, frame) &&
		    rf_end_sent(&sender->end, pkt, passage.now, &episode))
			rf_event_episode(&sender->flow.qp.info, &episode);
		rf_passage_decide(&passage);
	}
	arrives &= passage.fate == RF_PASSES;
	if (arrives && !receiver)
		rf_flow_note_rtt(passage.reverse, rf_end_delivered(&sender->end, pkt, passage.now));
	goes_on = rf_passage_finish(&passage);
	rf_mates_unlock(sender, mate);

	if (arrives && receiver)
		count_at(receiver, pkt, passage.now);
	return goes_on;
}
