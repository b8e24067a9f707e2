// SPDX-License-Identifier: GPL-2.0
/*
 * The fast path against the general path. The input describes the rules and the packets of one
 * connection. Two copies of that connection get every packet: one only on the general path, and one
 * on the fast path wherever that takes it. After each packet, the two must be equal byte for byte.
 */
#include <assert.h>
#include <stdlib.h>

#include "core/packet/pair.h"
#include "core/predict/prediction.h"
#include "core/predict/trackers.h"
#include "core/rule/packet_item.h"

#define RULES 3
#define PACKET_MAX 400
#define MTU 256

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

/* These are the first bytes of the input. */
struct setup {
	u8 in_line:1, ipv4:1, near_wrap:1, guarded:1, mtu_known:1, synced:1;
	u8 rules[RULES];
};

/* Each step is one packet, which is the next that its sender would send unless @oddity is small. */
struct step {
	u8 side:1, response:1, ack_request:1, opcode:5;
	u8 oddity;
	u8 where;
	u8 value;
};

enum oddity {
	GOES_BACK = 1, SKIPS, LEAPS, CHANGES_BYTE, IS_SHORT, IS_SCATTERED, IS_NAK, IS_LATE, IS_PADDED
};

/* Everything that the paths change. */
struct state {
	struct rf_retx_tracker retx[2];
	struct rf_psn_state psns[2][RF_DIRS];
	struct rf_guard guards[2];
	struct rf_trigger_shared shared[RULES];
	struct rf_trigger_state triggers[2][RULES];
	u64 rtt_sum, faults;
	bool guarded;
};

struct connection {
	struct state state;
	struct rf_end ends[2];
	struct rf_binding bindings[2][RULES];
	struct rf_prediction predictions[2][RF_DIRS];
};

/* This is a packet at one hook. @qp is the QP whose flow it belongs to. */
struct visit {
	struct rf_raw_packet raw;
	enum rdmafault_dir dir;
	int qp, reverse;
	bool sent, received;
	u64 now;
};

static const char *const rule_texts[] = {
	"dir both drop after 100000", "dir both drop prob 3%", "drop every 17 burst 2",
	"dir rx drop nth 40", "dir both drop nth 55 burst 2", "opcode ack dir both drop prob 9%",
	"drop gemodel 2% 30% 80% 1%", "rnr prob 10% times 2", "nak sequence after 30 every 9",
	"corrupt psn every 23", "dir both corrupt payload every 11", "psn +20-22 round 1 drop",
	"round 2 dir both drop every 3", "part middle dir both drop every 5", "len 0 drop every 4",
	"dir both drop start 20us period 30us prob 20%", "dscp 0 drop every 31 times 1 per qp",
	"sport 49152 dst ::/0 dir both drop every 29", "dir both reorder 2 prob 2%",
};

static struct rf_rule rules[ARRAY_SIZE(rule_texts)];
static struct rf_qp_info qp_info = { .type = RDMAFAULT_QPT_RC, .state = RDMAFAULT_STATE_RTS };
static unsigned long visits, predicted;

static struct rf_psn_state *psns_of(struct connection *c, const struct visit *v, bool is_request)
{
	return &c->state.psns[is_request ? v->qp : v->reverse][is_request ? v->dir : !v->dir];
}

static struct rf_guard *guard_of(struct connection *c, const struct visit *v, bool is_request)
{
	return c->state.guarded && !qp_info.in_line && v->sent == is_request ?
	       &c->state.guards[v->qp] : NULL;
}

static bool fast_path(struct connection *c, const struct visit *v)
{
	struct rf_prediction *prediction = &c->predictions[v->qp][v->dir];
	struct rf_trackers trackers;
	struct rf_packet pkt;
	enum rf_shape shape;
	bool is_request;
	int armed, i;
	u32 opcode;
	u64 now;

	if (!rf_raw_may_be_predicted(&v->raw))
		return false;
	opcode = rf_prediction_of(prediction, &v->raw, qp_info.state);
	if (!(opcode & RF_OPCODE_LEARNED))
		return false;
	shape = rf_opcode_shape(rf_raw_opcode(&v->raw));
	is_request = rf_shape_is_request(shape);
	trackers = (struct rf_trackers){
		psns_of(c, v, is_request), &c->state.retx[v->qp], &c->state.retx[v->reverse],
		&c->state.guards[v->qp], v->sent, v->received, guard_of(c, v, is_request)
	};
	/* The fast path must not read what it has not set. */
	memset(&pkt, 0xa5, sizeof(pkt));
	if (!rf_raw_parse(&v->raw, shape, &pkt) ||
	    !(is_request ? rf_trackers_predict_request(&trackers, &pkt) :
			   rf_trackers_predict_response(&trackers, &pkt)))
		return false;
	now = (is_request ? rf_trackers_time_request(&trackers, &pkt) : v->received) ||
	      opcode & RF_OPCODE_TIMED ? v->now : 0;
	armed = rf_prediction_pass_rules(prediction, opcode, now);
	if (armed < 0)
		return false;
	for (i = 0; i < RF_PREDICTED_RULES; i++)
		if (armed & BIT(i))
			prediction->bindings[i]->state.matches++;
	if (is_request)
		rf_trackers_pass_request(&trackers, &pkt, now);
	else
		c->state.rtt_sum += rf_trackers_pass_response(&trackers, &pkt, now);
	predicted++;
	return true;
}

static struct rf_item describe(const struct visit *v, const struct rf_packet *pkt,
			       const struct rf_psn_state *psns, u32 round)
{
	struct rf_item item = rf_packet_item(pkt, v->dir, psns, round);

	item.state = qp_info.state;
	item.flags = rf_packet_item_flags(&item, psns, true) | RF_HAS_SENDER_QPN |
		     RF_HAS_ORIGINAL_PSN | RF_NO_REORDER_PENDING;
	return item;
}

static bool any_fires(struct rf_binding *bindings, const struct rf_item *item, u64 now)
{
	struct rf_binding *binding;

	rf_for_each_binding(binding, bindings)
		if (rf_rule_matches(binding->rule, &qp_info, RF_AT_PACKET, item) &&
		    rf_trigger_armed_for(&binding->rule->triggers, binding->shared, now) &&
		    rf_trigger_fires(&binding->rule->triggers, binding->shared, &binding->state))
			return true;
	return false;
}

/* @whole is all of the packet. Every fault counts as a drop. Return: whether the packet goes on. */
static bool general_path(struct connection *c, const struct visit *v, const u8 *whole)
{
	struct rf_retx_tracker *retx = &c->state.retx[v->qp];
	struct rf_psn_state *psns;
	struct rf_episode episode;
	struct rf_guard *guard;
	struct rf_packet pkt;
	struct rf_item item;
	bool is_request;
	u32 mtu;

	if (!rf_packet_parse(&pkt, v->raw.ipv4 ? RF_ETH_IPV4 : RF_ETH_IPV6, whole, v->raw.len,
			     v->raw.len) || !(pkt.flags & RF_PKT_RELIABLE))
		return true;
	is_request = pkt.flags & RF_PKT_REQUEST;
	psns = psns_of(c, v, is_request);
	guard = guard_of(c, v, is_request);
	if (v->sent)
		rf_end_sent(&c->ends[v->qp], &pkt, v->now, &episode);
	if (guard && is_request && rf_guard_sent(guard, retx, &pkt))
		c->state.faults++;
	mtu = c->state.retx[is_request ? v->qp : v->reverse].mtu;
	item = describe(v, &pkt, psns, rf_psn_track(psns, &pkt, mtu));
	if (any_fires(c->bindings[v->qp], &item, v->now) ||
	    (guard && !is_request && rf_guard_received(guard, retx, &pkt, true))) {
		c->state.faults++;
		c->state.guarded = true;
		return false;
	}
	if (is_request)
		rf_psn_forwarded(psns, &pkt, mtu);
	if (v->received)
		c->state.rtt_sum += rf_retx_received(&c->state.retx[v->reverse], &pkt, v->now);

	item = describe(v, &pkt, psns, item.round);
	if (rf_item_is_predictable(&item, &v->raw))
		rf_prediction_learn(&c->predictions[v->qp][v->dir], &v->raw, &item, &qp_info,
				    c->bindings[v->qp]);
	return true;
}

static void assert_equal(struct connection c[2])
{
	int copy, qp, i;

	for (copy = 0; copy < 2; copy++)
		for (qp = 0; qp < 2; qp++)
			for (i = 0; i < RULES; i++)
				c[copy].state.triggers[qp][i] = c[copy].bindings[qp][i].state;
	assert(!memcmp(&c[0].state, &c[1].state, sizeof(c->state)));
}

/* Both paths get buffers of just the length that they may read, for ASan to watch. */
static void send_packet(struct connection c[2], int side, const struct rf_raw_packet *raw, u64 now)
{
	u8 *head = memcpy(malloc(raw->captured), raw->ip, raw->captured);
	u8 *whole = memcpy(malloc(raw->len), raw->ip, raw->len);
	bool goes_on = true;
	int hook;

	/* A packet leaves one endpoint and enters the other, or else enters and leaves a bridge. */
	for (hook = 0; hook < 2 && goes_on; hook++) {
		int qp = qp_info.in_line ? side : side ^ hook;
		struct visit v = {
			{ head, raw->captured, raw->len, raw->ipv4 },
			qp_info.in_line == hook ? RDMAFAULT_DIR_TX : RDMAFAULT_DIR_RX,
			qp, qp ^ qp_info.in_line, !hook, hook, now + hook
		};

		goes_on = general_path(&c[0], &v, whole);
		assert(goes_on == (fast_path(&c[1], &v) || general_path(&c[1], &v, whole)));
		assert_equal(c);
		visits++;
	}
	free(head);
	free(whole);
}

/* Return: the packet's length. */
static u32 build_packet(u8 *ip, bool ipv4, const struct step *step, u8 opcode, u32 psn)
{
	const struct rf_opcode_info *info = &rf_operations[opcode];
	u32 udp = ipv4 ? RF_IPV4_LEN : RF_IPV6_LEN, bth = udp + RF_UDP_LEN, next = bth + RF_BTH_LEN;
	u32 payload = info->flags & RF_PKT_LAST ? step->value & 12 : MTU;
	u32 len = next + info->header_len + payload + RF_ICRC_LEN;

	memset(ip, 0, PACKET_MAX);
	ip[0] = ipv4 ? 0x45 : 0x60;
	ip[ipv4 ? 9 : 6] = IPPROTO_UDP;
	rf_put_be16(ip + (ipv4 ? 2 : 4), ipv4 ? len : len - udp);
	ip[udp - 1] = 1 + step->side;
	rf_put_be16(ip + udp, 49152);
	rf_put_be16(ip + udp + 2, RF_ROCE_PORT);
	rf_put_be16(ip + udp + 4, len - udp);
	ip[bth] = opcode;
	ip[bth + 1] = step->oddity == IS_PADDED ? 0x30 : 0;
	rf_put_be16(ip + bth + 8, step->ack_request << 15 | psn >> 16);
	rf_put_be16(ip + bth + 10, psn);
	ip[next] = step->oddity == IS_NAK ? step->value : 0;
	ip[next + 3] = psn;
	if (opcode == RF_OPCODE_READ)
		rf_put_be16(ip + next + 14, 4 * step->value);
	return len;
}

static void set_up(struct connection *c, const struct setup *setup, u32 psn)
{
	int qp, i;

	for (qp = 0; qp < 2; qp++) {
		rf_end_init(&c->ends[qp], &(struct rf_end_key){}, &c->state.retx[qp]);
		rf_retx_restart(&c->state.retx[qp], setup->mtu_known || !setup->in_line ? MTU : 0);
		rf_retx_set_timeout(&c->state.retx[qp], 5, 0);
		for (i = 0; i < RF_DIRS && setup->synced; i++)
			rf_psn_start(&c->state.psns[qp][i], psn, true);
		for (i = 0; i < RULES; i++)
			c->bindings[qp][i] = (struct rf_binding){
				.next = i + 1 < RULES ? &c->bindings[qp][i + 1] : NULL,
				.rule = &rules[setup->rules[i] % ARRAY_SIZE(rules)],
				.shared = &c->state.shared[i],
				.state.ordinal = qp,
			};
	}
	rf_ends_pair(&c->ends[0], &c->ends[1], NULL);
	c->state.guarded = setup->guarded;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const u8 responses[] = { 0x11, 0x11, 0x11, 0x0d, 0x0e, 0x0f, 0x10, 0x12 };
	const struct step *step = (const void *)(data + sizeof(struct setup));
	const struct setup *setup = (const void *)data;
	u32 first, requested[2], answered[2];
	static struct connection c[2];
	u8 ip[PACKET_MAX];
	u64 now = 1;

	if (size < sizeof(*setup))
		return 0;
	first = setup->near_wrap ? RF_PSN_MASK - 20 : 0;
	requested[0] = requested[1] = answered[0] = answered[1] = first;
	qp_info.in_line = setup->in_line;
	memset(c, 0, sizeof(c));
	set_up(&c[0], setup, first);
	set_up(&c[1], setup, first);

	for (; (const u8 *)(step + 1) <= data + size; step++) {
		u32 *psn = step->response ? &answered[!step->side] : &requested[step->side];
		u8 opcode = step->response ? responses[step->opcode % 8] : step->opcode;
		struct rf_raw_packet raw = { ip, .ipv4 = setup->ipv4 };

		*psn = rf_psn_add(*psn, step->oddity == GOES_BACK ? -(step->where % 16) :
					step->oddity == SKIPS ? step->where % 16 :
					step->oddity == LEAPS ? step->where << 16 : 0);
		raw.len = build_packet(ip, raw.ipv4, step, opcode, *psn);
		*psn += opcode == RF_OPCODE_READ && step->value ? (4 * step->value - 1) / MTU + 1 : 1;
		if (step->oddity == CHANGES_BYTE)
			ip[step->where % 80] = step->value;
		if (step->oddity == IS_SHORT)
			raw.len = min(raw.len, step->where + 1U);
		raw.captured = step->oddity == IS_SCATTERED ? min(raw.len, step->where + 1U) : raw.len;
		now += step->oddity == IS_LATE ? step->where * NSEC_PER_USEC : 500;
		send_packet(c, step->side, &raw, now);
	}
	return 0;
}

/* The comparison would prove nothing if the fast path took no packets. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct {
		struct setup setup;
		struct step steps[100][2];
	} input = { { .ipv4 = true } };
	struct rf_error error;
	char text[128];
	u32 i;

	for (i = 0; i < ARRAY_SIZE(rules); i++) {
		snprintf(text, sizeof(text), "at wire %s seed %u", rule_texts[i], i);
		assert(rf_rule_parse(&rules[i], text, strlen(text), &error));
	}
	for (i = 0; i < ARRAY_SIZE(input.steps); i++) {
		input.steps[i][0] = (struct step){ .ack_request = true, .opcode = 4 };
		input.steps[i][1] = (struct step){ .side = 1, .response = true };
	}
	LLVMFuzzerTestOneInput((const u8 *)&input, sizeof(input));
	assert(predicted > visits * 9 / 10);
	return 0;
}
