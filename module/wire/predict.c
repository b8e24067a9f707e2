// SPDX-License-Identifier: GPL-2.0
/*
 * The hooks, and the fast path of a packet. Each hook has a direct-mapped cache of flows. If a
 * packet fits its flow's prediction and no rule can fire on it, it is counted here and goes on.
 * Otherwise nothing is changed, and it takes the general path, where learn.c makes the predictions.
 */
#include "common/compat.h"
#include "core/packet/pfc.h"
#include "core/predict/trackers.h"
#include "inline_qp.h"
#include "predict.h"

/* This is a packet whose headers have been found. @dir and @in_line are known when compiling. */
struct hit {
	struct rf_raw_packet raw;
	enum rdmafault_dir dir;
	bool in_line;
	struct rf_flow *flow;
	struct rf_flow *reverse;
	struct rf_history *history;
	struct rf_history *reverse_history;
};

static __always_inline struct rf_inline_qp *inline_qp_of(struct rf_flow *flow)
{
	return container_of(flow, struct rf_inline_qp, flow);
}

static __always_inline struct rf_history *history_of(const struct hit *hit, struct rf_flow *flow)
{
	return hit->in_line ? &inline_qp_of(flow)->history : flow->history;
}

static noinline bool pass_any_rules(const struct rf_prediction *prediction, u32 opcode, u64 now)
{
	int armed = rf_prediction_pass_rules(prediction, opcode, now);

	for (; armed > 0; armed &= armed - 1) {
		struct rf_binding *binding = prediction->bindings[__ffs(armed)];

		binding->state.matches++;
		this_cpu_inc(binding->entry->counts->matched);
	}
	return !armed;
}

/* Return: false, with nothing changed, if a rule may fire. */
static __always_inline bool pass_rules(const struct rf_prediction *prediction, u32 opcode, u64 now)
{
	if (unlikely(opcode != (RF_OPCODE_LEARNED | BIT(0))))
		return opcode == RF_OPCODE_LEARNED || pass_any_rules(prediction, opcode, now);
	/* This is the usual case of one rule that has no time. */
	if (unlikely(!rf_binding_pass(prediction->bindings[0])))
		return false;
	this_cpu_inc(prediction->bindings[0]->entry->counts->matched);
	return true;
}

/* This says where a packet is counted, as rf_rxe_process() and rf_inline_process() do. */
static __always_inline struct rf_trackers trackers_of(const struct hit *hit, bool is_request)
{
	struct rf_history *requester = is_request ? hit->history : hit->reverse_history;
	const u32 *taps = inline_qp_of(hit->flow)->taps;
	bool tx = hit->dir == RDMAFAULT_DIR_TX;

	return (struct rf_trackers){
		.psns = &requester->psns[rf_request_dir(hit->dir, !is_request)],
		.sender = &hit->history->retx,
		.receiver = &hit->reverse_history->retx,
		.guard = &requester->guard,
		.sent = hit->in_line ? !tx || unlikely(!taps[RDMAFAULT_DIR_RX]) : tx,
		.received = hit->in_line ? tx || unlikely(!taps[RDMAFAULT_DIR_TX]) : !tx,
		.guarded = !hit->in_line && tx == is_request && READ_ONCE(hit->flow->guarded),
	};
}

static __always_inline bool has_stall_tracker(const struct hit *hit)
{
	return unlikely(hit->flow->qp.wire_rules.tracker || hit->reverse->qp.wire_rules.tracker);
}

static __always_inline bool pass_packet(const struct hit *hit, u32 opcode, enum rf_shape shape)
{
	bool is_request = rf_shape_is_request(shape);
	struct rf_trackers trackers = trackers_of(hit, is_request);
	struct rf_packet pkt __uninitialized;
	struct rf_flow *flow = hit->flow;
	/* If the clock were read later, the packet's fields would be spilled around the call. */
	u64 now = !is_request && trackers.received ? ktime_get_ns() : 0;

	if (unlikely(!rf_raw_parse(&hit->raw, shape, &pkt) ||
		     !(is_request ? rf_trackers_predict_request(&trackers, &pkt) :
				    rf_trackers_predict_response(&trackers, &pkt))))
		return false;
	/* Any other response may belong to a later connection: see rf_end_is_reused(). */
	if (hit->in_line && !is_request && trackers.sent &&
	    unlikely(!rf_retx_is_in_window(&trackers.receiver->requester, pkt.psn)))
		return false;
	if (is_request ? rf_trackers_time_request(&trackers, &pkt) || opcode & RF_OPCODE_TIMED :
			 !trackers.received && opcode & RF_OPCODE_TIMED)
		now = ktime_get_ns();
	if (unlikely(!pass_rules(&hit->history->predictions[hit->dir], opcode, now)))
		return false;

	if (is_request)
		rf_trackers_pass_request(&trackers, &pkt, now);
	else
		rf_flow_note_rtt(hit->reverse, rf_trackers_pass_response(&trackers, &pkt, now));
	if (hit->in_line)
		inline_qp_of(flow)->seen_at = jiffies;
	if (has_stall_tracker(hit))
		rf_flow_track_progress(flow, hit->reverse, pkt.psn,
				       !is_request && (hit->in_line || trackers.sent), now);
	return true;
}

static __always_inline bool pass_locked(struct hit *hit)
{
	struct rf_flow *flow = hit->flow;
	u32 opcode;

	if (unlikely(!(flow->qp.wire_rules.predicted & BIT(hit->dir))))
		return false;
	hit->history = history_of(hit, flow);
	hit->reverse_history = history_of(hit, hit->reverse);
	opcode = rf_prediction_of(&hit->history->predictions[hit->dir], &hit->raw,
				  READ_ONCE(flow->qp.info.state));
	if (unlikely(!(opcode & RF_OPCODE_LEARNED)))
		return false;
	switch (rf_opcode_shape(rf_raw_opcode(&hit->raw))) {
	case RF_PLAIN_ACK:
		return pass_packet(hit, opcode, RF_PLAIN_ACK);
	case RF_PLAIN_REQUEST:
		return pass_packet(hit, opcode, RF_PLAIN_REQUEST);
	case RF_DATA_RESPONSE:
		return pass_packet(hit, opcode, RF_DATA_RESPONSE);
	default:
		return pass_packet(hit, opcode, RF_DATA_REQUEST);
	}
}

/* Return: whether the general path would do no more with the packet than show it to its flow. */
static __always_inline bool is_ordinary(const struct sk_buff *skb, enum rdmafault_dir dir,
					bool in_line)
{
	return !skb_is_gso(skb) && !skb_shared(skb) && !rf_skb_may_be_marked(skb) &&
	       !rf_capturing() &&
	       (in_line || dir == RDMAFAULT_DIR_TX || skb->pkt_type != PACKET_OTHERHOST);
}

static __always_inline unsigned int predict(struct rf_tap *tap, struct sk_buff *skb,
					    enum rdmafault_dir dir, bool in_line, bool ipv4)
{
	struct hit hit = { rf_skb_raw(skb, dir, ipv4), dir, in_line };
	struct rf_inline_qp *sender, *peer;
	bool passed;

	hit.flow = rcu_dereference(tap->cache->flows[dir][rf_raw_hash(&hit.raw)]);
	if (unlikely(!hit.flow || !is_ordinary(skb, dir, in_line)))
		return rf_tap_process(tap, skb, dir);
	if (in_line) {
		/* Only a QP that is paired enters the cache, and it keeps its peer for life. */
		sender = inline_qp_of(hit.flow);
		peer = container_of(sender->end.remote, struct rf_inline_qp, end);
		hit.reverse = &peer->flow;
		rf_inline_lock_pair(sender, peer);
		passed = pass_locked(&hit);
		rf_inline_unlock_pair(sender, peer);
	} else {
		hit.reverse = hit.flow;
		spin_lock(&hit.flow->qp.wire_rules.lock);
		passed = pass_locked(&hit);
		spin_unlock(&hit.flow->qp.wire_rules.lock);
	}
	return likely(passed) ? NF_ACCEPT : rf_tap_process(tap, skb, dir);
}

/* At the egress hook, a frame may be too short even for an Ethernet header. */
static __always_inline bool has_ethertype(const struct rf_raw_packet *raw, enum rdmafault_dir dir)
{
	return dir == RDMAFAULT_DIR_RX || (s32)raw->captured >= 0;
}

/* A socket with PACKET_QDISC_BYPASS comes to the egress hook with bottom halves on. */
static __always_inline bool may_be_predicted(const struct sk_buff *skb, enum rdmafault_dir dir,
					     bool ipv4)
{
	struct rf_raw_packet raw = rf_skb_raw(skb, dir, ipv4);

	return has_ethertype(&raw, dir) &&
	       rf_skb_ethertype(skb, dir) == (ipv4 ? htons(ETH_P_IP) : htons(ETH_P_IPV6)) &&
	       rf_raw_may_be_predicted(&raw) && (dir == RDMAFAULT_DIR_RX || in_softirq());
}

static __always_inline unsigned int take_other_frame(struct rf_tap *tap, struct sk_buff *skb,
						     enum rdmafault_dir dir)
{
	struct rf_raw_packet raw = rf_skb_raw(skb, dir, false);
	u16 ethertype;

	if (!has_ethertype(&raw, dir))
		return NF_ACCEPT;
	ethertype = ntohs(rf_skb_ethertype(skb, dir));
	if (rf_packet_may_be_roce(ethertype, raw.ip, raw.captured))
		return rf_tap_process_bh(tap, skb, dir);
	if (dir == RDMAFAULT_DIR_RX && ethertype == RF_ETH_MAC_CONTROL)
		return rf_tap_receive_pause(tap, skb);
	return NF_ACCEPT;
}

/* The hook itself has no stack frame, which keeps other traffic cheap. */
#define DEFINE_HOOK(name, dir, in_line) \
static noinline unsigned int name##_ipv4(struct rf_tap *tap, struct sk_buff *skb) \
{ \
	return predict(tap, skb, dir, in_line, true); \
} \
static noinline unsigned int name##_ipv6(struct rf_tap *tap, struct sk_buff *skb) \
{ \
	return predict(tap, skb, dir, in_line, false); \
} \
static unsigned int name(void *tap, struct sk_buff *skb, const struct nf_hook_state *state) \
{ \
	return may_be_predicted(skb, dir, true) ? name##_ipv4(tap, skb) : \
	       may_be_predicted(skb, dir, false) ? name##_ipv6(tap, skb) : \
	       take_other_frame(tap, skb, dir); \
}

DEFINE_HOOK(rxe_egress, RDMAFAULT_DIR_TX, false)
DEFINE_HOOK(rxe_ingress, RDMAFAULT_DIR_RX, false)
DEFINE_HOOK(inline_egress, RDMAFAULT_DIR_TX, true)
DEFINE_HOOK(inline_ingress, RDMAFAULT_DIR_RX, true)

void rf_tap_choose_hook(struct nf_hook_ops *ops, bool in_line, enum rdmafault_dir dir)
{
	if (dir == RDMAFAULT_DIR_TX)
		ops->hook = in_line ? inline_egress : rxe_egress;
	else
		ops->hook = in_line ? inline_ingress : rxe_ingress;
}
