/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A prediction says what the next packet of one QP at one hook will look like, and which rules will
 * match it. It is learned from packets that have taken the general path, one opcode at a time.
 */
#ifndef RF_CORE_PREDICT_PREDICTION_H
#define RF_CORE_PREDICT_PREDICTION_H

#include "core/rule/binding.h"
#include "header.h"

/* A packet that more rules match is not predicted. */
#define RF_PREDICTED_RULES 5

/* The bits below these say which of rf_prediction.bindings match the opcode. */
enum rf_opcode_prediction {
	RF_OPCODE_TIMED = BIT(RF_PREDICTED_RULES),	/* One of those rules has a time. */
	RF_OPCODE_REFUSED = RF_OPCODE_TIMED << 1,	/* A rule must see each such packet. */
	RF_OPCODE_LEARNED = RF_OPCODE_REFUSED << 1,
};

/* It is void as soon as the QP's bindings change. */
struct rf_prediction {
	struct rf_header_key key;
	u8 opcodes[RF_RC_OPCODES];	/* Each is a mask of enum rf_opcode_prediction. */
	enum rdmafault_state state;	/* The rules were matched with the QP in this state. */
	struct rf_binding *bindings[RF_PREDICTED_RULES];
};

bool rf_item_is_predictable(const struct rf_item *item, const struct rf_raw_packet *raw);
void rf_prediction_learn(struct rf_prediction *prediction, const struct rf_raw_packet *raw,
			 const struct rf_item *item, const struct rf_qp_info *qp,
			 struct rf_binding *bindings);
int rf_prediction_pass_rules(const struct rf_prediction *prediction, u32 opcode, u64 now);

static inline void rf_prediction_clear(struct rf_prediction *prediction)
{
	memset(prediction, 0, sizeof(*prediction));
}

/* Return: what is known of the packet's opcode, or 0 if the packet does not fit the prediction. */
static __always_inline u32 rf_prediction_of(const struct rf_prediction *prediction,
					    const struct rf_raw_packet *raw,
					    enum rdmafault_state state)
{
	if (unlikely(!rf_raw_has_key(raw, &prediction->key) || state != prediction->state ||
		     rf_raw_opcode(raw) >= RF_RC_OPCODES))
		return 0;
	return prediction->opcodes[rf_raw_opcode(raw)];
}

#endif
