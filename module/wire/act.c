// SPDX-License-Identifier: GPL-2.0
/* The actions at the wire. Each returns false if it could not be done, for want of room say. */
#include <linux/if_ether.h>

#include "passage.h"

#define REORDER_WITHIN_NS (100 * NSEC_PER_MSEC)

struct fault {
	struct rf_passage *passage;
	struct rf_frame *frame;
	struct rf_rule_entry *entry;
	const struct rf_rule *rule;
	const struct rf_trigger_state *state;
};

static bool has_room(const struct fault *fault)
{
	return rf_queue_has_room(rf_frame_queue(fault->frame), fault->frame->skb, fault->entry->id);
}

static bool hold_until(const struct fault *fault, enum rf_holding how, u64 due)
{
	if (!has_room(fault))
		return false;
	fault->passage->fate = RF_HELD;
	fault->passage->holding = how;
	fault->passage->due = due;
	return true;
}

/* Return: the IP header, with @len bytes from it that may be changed, or NULL. */
static u8 *writable(const struct fault *fault, u32 len)
{
	struct sk_buff *skb = fault->frame->skb;

	/* rxe's destructor must not meet a reallocated head. */
	skb_orphan(skb);
	if (skb_ensure_writable(skb, fault->frame->ip_offset + len) ||
	    (skb->ip_summed == CHECKSUM_PARTIAL && skb_checksum_help(skb)))
		return NULL;
	skb->ip_summed = CHECKSUM_NONE;
	return skb->data + fault->frame->ip_offset;
}

static bool act_drop(const struct fault *fault)
{
	fault->passage->fate = RF_DROPPED;
	return true;
}

static bool act_delay(const struct fault *fault)
{
	return hold_until(fault, RF_IN_TURN,
			  fault->passage->now + rf_rule_delay(fault->rule, fault->state));
}

static bool act_rnr(const struct fault *fault)
{
	u8 timer = rf_option_or(fault->rule, RF_OPT_TIMER, fault->passage->flow->min_rnr_timer);

	return rf_refuse(fault->passage, RF_SYNDROME_RNR | timer) && act_drop(fault);
}

static bool act_nak(const struct fault *fault)
{
	return rf_refuse(fault->passage, RF_SYNDROME_NAK | fault->rule->argument) &&
	       act_drop(fault);
}

static bool act_corrupt_psn(const struct fault *fault)
{
	struct rf_packet *pkt = &fault->frame->packet;
	u8 *ip = writable(fault, pkt->ip_len);

	/* A new ICRC would hide damage that was done before it came here. */
	if (!ip || !rf_packet_icrc_is_valid(pkt, ip))
		return false;
	rf_packet_set_psn(pkt, ip, rf_psn_add(pkt->psn, rf_option_or(fault->rule, RF_OPT_BY, 1)));
	rf_tap_brand(fault->frame->skb, RF_BRAND_RENUMBERED);
	return true;
}

static bool act_damage(const struct fault *fault)
{
	enum rf_damage damage = fault->rule->action - RF_ACT_CORRUPT_ICRC;
	const struct rf_packet *pkt = &fault->frame->packet;
	struct sk_buff *skb = fault->frame->skb;
	u8 *ip = writable(fault, pkt->ip_len);

	if (!ip)
		return false;
	rf_packet_damage(pkt, ip, damage,
			 rf_trigger_random(&fault->rule->triggers, fault->state, RF_DRAW_ACTION));
	if (rf_option_given(fault->rule, RF_OPT_KEEP_ICRC)) {
		rf_packet_seal(pkt, ip);
		return true;
	}
	if (damage == RF_DAMAGE_ETHERTYPE && !pkt->ip_offset)
		skb->protocol = htons(rf_be16(ip - 2));
	rf_tap_brand(skb, RF_BRAND_DAMAGED);
	fault->passage->fate = RF_DAMAGED;
	return true;
}

static bool act_ghost(const struct fault *fault)
{
	return hold_until(fault, RF_ASIDE, fault->passage->now + fault->rule->argument);
}

static bool act_reorder(const struct fault *fault)
{
	fault->passage->flow->lanes[fault->frame->dir].overtakers = fault->rule->argument;
	return hold_until(fault, RF_LATE, fault->passage->now +
			  rf_option_or(fault->rule, RF_OPT_WITHIN, REORDER_WITHIN_NS));
}

/* Not a clone: rxe writes to what it receives. */
static bool act_duplicate(const struct fault *fault)
{
	fault->passage->copy = has_room(fault) ? skb_copy(fault->frame->skb, GFP_ATOMIC) : NULL;
	return fault->passage->copy;
}

static bool act_ecn(const struct fault *fault)
{
	struct rf_packet *pkt = &fault->frame->packet;
	u8 *ip = pkt->flags & RF_PKT_UDP ? writable(fault, pkt->bth_offset) : NULL;

	if (ip)
		rf_packet_mark(pkt, ip);
	return ip;
}

static bool act_cnp(const struct fault *fault)
{
	return rf_notify_congestion(fault->passage);
}

static bool act_pause(const struct fault *fault)
{
	if (rf_option_given(fault->rule, RF_OPT_DISCARD))
		return act_drop(fault);
	return hold_until(fault, RF_IN_TURN, READ_ONCE(fault->entry->port.free_at));
}

static bool act_rate(const struct fault *fault)
{
	const struct rf_packet *pkt = &fault->frame->packet;
	struct rf_rule_entry *entry = fault->entry;
	bool marks = false;
	u64 due;

	spin_lock(&entry->port_lock);
	due = rf_switch_port_enqueue(&entry->port, fault->rule, fault->state, ETH_HLEN + pkt->ip_len,
				     fault->passage->now, &marks);
	spin_unlock(&entry->port_lock);
	if (due == RF_NEVER)
		return act_drop(fault);
	if (!hold_until(fault, RF_IN_TURN, due))
		return false;
	if (marks)
		act_ecn(fault);
	return true;
}

static bool (*const actions[RF_ACT_COUNT])(const struct fault *fault) = {
	[RF_ACT_DROP] = act_drop,
	[RF_ACT_DELAY] = act_delay,
	[RF_ACT_RNR] = act_rnr,
	[RF_ACT_CORRUPT_PSN] = act_corrupt_psn,
	[RF_ACT_CORRUPT_ICRC ... RF_ACT_CORRUPT_PKEY] = act_damage,
	[RF_ACT_GHOST] = act_ghost,
	[RF_ACT_REORDER] = act_reorder,
	[RF_ACT_DUPLICATE] = act_duplicate,
	[RF_ACT_NAK] = act_nak,
	[RF_ACT_ECN] = act_ecn,
	[RF_ACT_CNP] = act_cnp,
	[RF_ACT_PAUSE] = act_pause,
	[RF_ACT_RATE] = act_rate,
};

/* Return: whether the fault was injected. */
bool rf_passage_act(struct rf_passage *passage, const struct rf_binding *binding)
{
	struct rf_rule_entry *entry = binding->entry;

	rf_passage_now(passage);
	return actions[entry->rule.action](&(struct fault){
		passage, passage->frame, entry, &entry->rule, &binding->state
	});
}
