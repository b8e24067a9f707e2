// SPDX-License-Identifier: GPL-2.0
/* The wire plane's actions. Each returns false if it could not act, for example at a limit. */
#include "nic.h"
#include "pkt_ctx.h"
#include "port.h"

#define REORDER_WITHIN_NS (100 * NSEC_PER_MSEC)

struct fault {
	struct rf_pkt_ctx *ctx;
	struct rf_frame *frame;
	struct rf_rule_entry *entry;
	const struct rf_rule *rule;
	const struct rf_trigger_state *state;
};

static bool has_room(const struct fault *fault)
{
	return rf_queue_has_room(rf_frame_queue(fault->frame), fault->frame->skb, fault->entry->id);
}

static bool hold_until(const struct fault *fault, enum rf_hold_mode mode, u64 due)
{
	if (!has_room(fault))
		return false;
	fault->ctx->verdict = RF_VERDICT_HOLD;
	fault->ctx->hold_mode = mode;
	fault->ctx->due = due;
	return true;
}

/* Return: the IP header, from which @len bytes may now be changed, or NULL. */
u8 *rf_frame_make_writable(const struct rf_frame *frame, u32 len)
{
	struct sk_buff *skb = frame->skb;

	/* rxe's destructor cannot cope with a reallocated skb head. */
	skb_orphan(skb);
	if (skb_ensure_writable(skb, frame->ip_offset + len) ||
	    (skb->ip_summed == CHECKSUM_PARTIAL && skb_checksum_help(skb)))
		return NULL;
	skb->ip_summed = CHECKSUM_NONE;
	return skb->data + frame->ip_offset;
}

static bool wire_drop(const struct fault *fault)
{
	fault->ctx->verdict = RF_VERDICT_DROP;
	return true;
}

static bool wire_delay(const struct fault *fault)
{
	return hold_until(fault, RF_HOLD_IN_ORDER,
			  fault->ctx->now + rf_rule_delay(fault->rule, fault->state));
}

static bool wire_rnr(const struct fault *fault)
{
	u8 timer = rf_option_or(fault->rule, RF_OPT_TIMER, fault->ctx->flow->min_rnr_timer);

	return rf_pending_nak_start(fault->ctx, RF_SYNDROME_RNR | timer) && wire_drop(fault);
}

static bool wire_nak(const struct fault *fault)
{
	return rf_pending_nak_start(fault->ctx, RF_SYNDROME_NAK | fault->rule->argument) &&
	       wire_drop(fault);
}

static bool wire_corrupt_psn(const struct fault *fault)
{
	struct rf_packet *pkt = &fault->frame->packet;
	u8 *ip = rf_frame_make_writable(fault->frame, pkt->ip_len);

	/* A new ICRC would hide damage that the packet suffered earlier. */
	if (!ip || !rf_packet_icrc_is_valid(pkt, ip))
		return false;
	rf_packet_set_psn(pkt, ip, rf_psn_add(pkt->psn, rf_rule_psn_shift(fault->rule)));
	rf_skb_set_label(fault->frame->skb, RF_SKB_BAD_PSN);
	return true;
}

static bool wire_corrupt(const struct fault *fault)
{
	enum rf_damage damage = rf_rule_action(fault->rule)->damage;
	const struct rf_packet *pkt = &fault->frame->packet;
	struct sk_buff *skb = fault->frame->skb;
	u8 *ip = rf_frame_make_writable(fault->frame, pkt->ip_len);

	if (!ip)
		return false;
	rf_packet_damage(pkt, ip, damage,
			 rf_trigger_random(&fault->rule->triggers, fault->state, RF_DRAW_ACTION));
	if (rf_option_given(fault->rule, RF_OPT_KEEP_ICRC)) {
		rf_packet_set_icrc(pkt, ip);
		return true;
	}
	if (damage == RF_DAMAGE_ETHERTYPE && !pkt->ip_offset)
		skb->protocol = htons(rf_be16(ip - 2));
	rf_skb_set_label(skb, RF_SKB_UNCOUNTED);
	fault->ctx->verdict = RF_VERDICT_DAMAGE;
	return true;
}

static bool wire_ghost(const struct fault *fault)
{
	return hold_until(fault, RF_HOLD_UNORDERED, fault->ctx->now + fault->rule->argument);
}

static bool wire_reorder(const struct fault *fault)
{
	fault->ctx->flow->fifos[fault->frame->dir].reorder_gap = fault->rule->argument;
	return hold_until(fault, RF_HOLD_REORDER, fault->ctx->now +
			  rf_option_or(fault->rule, RF_OPT_WITHIN, REORDER_WITHIN_NS));
}

/* A clone would not do, because rxe writes to the packets that it receives. */
static bool wire_duplicate(const struct fault *fault)
{
	fault->ctx->copy = has_room(fault) ? skb_copy(fault->frame->skb, GFP_ATOMIC) : NULL;
	return fault->ctx->copy;
}

static bool wire_ecn(const struct fault *fault)
{
	struct rf_packet *pkt = &fault->frame->packet;
	u8 *ip = pkt->flags & RF_PKT_UDP ? rf_frame_make_writable(fault->frame, pkt->bth_offset) :
					   NULL;

	if (ip)
		rf_packet_set_ce(pkt, ip);
	return ip;
}

static bool wire_cnp(const struct fault *fault)
{
	return rf_pkt_send_cnp(fault->ctx);
}

static bool wire_pause(const struct fault *fault)
{
	if (rf_option_given(fault->rule, RF_OPT_DISCARD))
		return wire_drop(fault);
	return hold_until(fault, RF_HOLD_AT_PORT, READ_ONCE(fault->entry->port.free_at));
}

static bool rate_with_pfc(const struct fault *fault)
{
	struct rf_pkt_ctx *ctx = fault->ctx;
	enum rf_admission admission;
	u32 fill;

	if (!has_room(fault))
		return false;
	admission = rf_port_admit(fault->entry->pfc_port, fault->frame, ctx->now, &fill);
	if (admission == RF_PORT_IS_FULL)
		return wire_drop(fault);
	ctx->port = fault->entry->pfc_port;
	if (admission == RF_PORT_QUEUES) {
		ctx->verdict = RF_VERDICT_HOLD;
		ctx->due = ctx->now;
	}
	if (fill > rf_switch_port_level(fault->rule, RF_OPT_ECN) &&
	    rf_switch_port_marks(fault->rule, fault->state))
		wire_ecn(fault);
	return true;
}

static bool wire_rate(const struct fault *fault)
{
	const struct rf_packet *pkt = &fault->frame->packet;
	struct rf_rule_entry *entry = fault->entry;
	bool marks = false;
	u64 due;

	if (entry->pfc_port)
		return rate_with_pfc(fault);
	spin_lock(&entry->port_lock);
	due = rf_switch_port_enqueue(&entry->port, fault->rule, fault->state,
				     rf_frame_bytes(fault->frame), fault->ctx->now, &marks);
	spin_unlock(&entry->port_lock);
	if (due == RF_NEVER)
		return wire_drop(fault);
	if (!hold_until(fault, RF_HOLD_AT_PORT, due))
		return false;
	rf_nic_note_dequeued(rf_nic_note_queued(pkt), fault->ctx->now, due);
	if (marks)
		wire_ecn(fault);
	return true;
}

static bool (*const actions[RF_ACT_COUNT])(const struct fault *fault) = {
#define RF_ACTION(id, wire, ...) \
	[RF_ACT_##id] = wire,
#include "core/rule/action_table.h"
};

/* Return: whether the fault was injected. */
bool rf_pkt_run_action(struct rf_pkt_ctx *ctx, const struct rf_binding *binding)
{
	struct rf_rule_entry *entry = binding->entry;

	rf_pkt_now(ctx);
	return actions[entry->rule.action](&(struct fault){
		ctx, ctx->frame, entry, &entry->rule, &binding->state
	});
}
