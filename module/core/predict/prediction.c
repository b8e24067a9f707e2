// SPDX-License-Identifier: GPL-2.0
#include "prediction.h"

/* These give the same answer for all predicted packets that have the same key and opcode. */
#define STEADY_SELECTORS (BIT(RF_SEL_NETDEV) | BIT(RF_SEL_LQPN) | BIT(RF_SEL_RQPN) | \
			  BIT(RF_SEL_PEER) | BIT(RF_SEL_STATE) | BIT(RF_SEL_SRC) | \
			  BIT(RF_SEL_DST) | BIT(RF_SEL_OPCODE) | BIT(RF_SEL_PART) | \
			  BIT(RF_SEL_ROUND) | BIT(RF_SEL_DSCP) | BIT(RF_SEL_SPORT))
/* Every predicted packet has these flags. A request has RF_HAS_EXPECTED_PSN too. */
#define PREDICTED_FLAGS (RF_HAS_UDP | RF_HAS_NEW_PSN | RF_HAS_ORIGINAL_PSN | RF_NO_REORDER_PENDING)

/* Return: whether the rules see this packet as they would see a predicted one. */
bool rf_item_is_predictable(const struct rf_item *item, const struct rf_raw_packet *raw)
{
	const struct rf_packet *pkt = item->packet;
	u32 flags = PREDICTED_FLAGS | (pkt->flags & RF_PKT_REQUEST ? RF_HAS_EXPECTED_PSN : 0);

	return (item->flags & flags) == flags && pkt->flags & RF_PKT_RELIABLE &&
	       !(pkt->kinds & RF_KINDS_NAK) && !rf_packet_has_ce(pkt) && !pkt->ip_offset &&
	       pkt->bth_offset == rf_raw_bth_offset(raw) && rf_raw_may_be_predicted(raw);
}

static bool must_see_each(const struct rf_rule *rule, const struct rf_qp_info *qp,
			  const struct rf_item *item)
{
	const struct rf_clause *clause;

	if (!(rule->dirs & BIT(item->dir) && rule->form[RDMAFAULT_PLANE_WIRE].kinds & item->kinds))
		return false;
	rf_for_each_clause(clause, &rule->selection)
		if (clause->stage & rf_item_stages(qp) &&
		    !(BIT(clause->selector) & STEADY_SELECTORS))
			return true;
	return rule->needs & RF_HAS_PAYLOAD;
}

/* Return: the binding's bits for rf_prediction.opcodes, or 0 if there is no room for it. */
static u32 add_binding(struct rf_prediction *prediction, struct rf_binding *binding)
{
	u32 timed = rf_trigger_is_timed(&binding->rule->triggers) ? RF_OPCODE_TIMED : 0;
	int i;

	for (i = 0; i < RF_PREDICTED_RULES; i++) {
		if (prediction->bindings[i] && prediction->bindings[i] != binding)
			continue;
		prediction->bindings[i] = binding;
		return BIT(i) | timed;
	}
	return 0;
}

static u32 match_opcode(struct rf_prediction *prediction, const struct rf_item *item,
			const struct rf_qp_info *qp, struct rf_binding *bindings)
{
	u32 known = RF_OPCODE_LEARNED, bits;
	struct rf_binding *binding;

	rf_for_each_binding(binding, bindings) {
		if (must_see_each(binding->rule, qp, item))
			return RF_OPCODE_REFUSED;
		if (!rf_rule_matches(binding->rule, qp, RF_AT_PACKET, item))
			continue;
		/* Another QP may begin a pause at any time. */
		bits = rf_rule_action(binding->rule)->pauses ? 0 : add_binding(prediction, binding);
		if (!bits)
			return RF_OPCODE_REFUSED;
		known |= bits;
	}
	return known;
}

/* rf_item_is_predictable() must be true. */
void rf_prediction_learn(struct rf_prediction *prediction, const struct rf_raw_packet *raw,
			 const struct rf_item *item, const struct rf_qp_info *qp,
			 struct rf_binding *bindings)
{
	u8 *opcode = &prediction->opcodes[rf_raw_opcode(raw)];

	if (!rf_raw_has_key(raw, &prediction->key) || item->state != prediction->state) {
		rf_prediction_clear(prediction);
		prediction->key = rf_raw_key(raw);
		prediction->state = item->state;
	}
	if (!*opcode)
		*opcode = match_opcode(prediction, item, qp, bindings);
}

/*
 * Finds out whether a packet gets past the rules that @opcode, from rf_prediction_of(), names.
 * @now matters only with RF_OPCODE_TIMED.
 *
 * Return: the bits of the armed rules, for each of which the caller must count one match in the
 * binding's state. If a rule may fire, the result is -1, and nothing has changed.
 */
int rf_prediction_pass_rules(const struct rf_prediction *prediction, u32 opcode, u64 now)
{
	struct rf_binding *undecided = NULL;
	int armed = 0, i;

	for (i = 0; i < RF_PREDICTED_RULES; i++) {
		struct rf_binding *binding = prediction->bindings[i];

		if (!(opcode & BIT(i)) ||
		    (opcode & RF_OPCODE_TIMED && rf_trigger_is_timed(&binding->rule->triggers) &&
		     !rf_trigger_armed_for(&binding->rule->triggers, binding->shared, now)))
			continue;
		armed |= BIT(i);
		if (rf_trigger_is_quiet(&binding->state))
			continue;
		/* A shared count cannot be taken back, so only one rule may need that. */
		if (undecided)
			return -1;
		undecided = binding;
	}
	return !undecided || rf_trigger_pass_before_nth(&undecided->rule->triggers,
							undecided->shared, &undecided->state) ?
	       armed : -1;
}
