// SPDX-License-Identifier: GPL-2.0
#include "selector.h"

/* The prefilter takes everything from the clause's lowest number to its highest. */
static struct rf_prefilter of_numbers(const struct rf_selection *selection,
				      const struct rf_clause *clause, u8 offset, u8 in_line_offset)
{
	const union rf_value *values = selection->values + clause->first;
	u32 low = U32_MAX, high = 0, i;

	for (i = 0; i < clause->count; i++) {
		low = min(low, values[i].range.low);
		high = max(high, values[i].range.high);
	}
	return (struct rf_prefilter){ U32_MAX, low, high - low, offset, in_line_offset };
}

/* The prefilter takes the last word in which all of the clause's networks fix some bits alike. */
static struct rf_prefilter of_peers(const struct rf_selection *selection,
				    const struct rf_clause *clause)
{
	const union rf_value *values = selection->values + clause->first;
	const struct rf_addr *first = &values->net.addr;
	struct rf_addr mask;
	int i, byte, word;

	memset(&mask, 0xff, sizeof(mask));
	for (i = 0; i < clause->count; i++) {
		for (byte = 0; byte < (int)sizeof(mask); byte++) {
			int fixed = min(max(values[i].net.bits - 8 * byte, 0), 8);

			mask.bytes[byte] &= 0xff00 >> fixed &
					    ~(values[i].net.addr.bytes[byte] ^ first->bytes[byte]);
		}
	}
	for (word = ARRAY_SIZE(mask.words) - 1; word && !mask.words[word]; word--)
		;
	return (struct rf_prefilter){
		.mask = mask.words[word],
		.low = first->words[word] & mask.words[word],
		.offset = offsetof(struct rf_qp_info, peer) + word * sizeof(u32),
		.in_line_offset = offsetof(struct rf_qp_info, local) + word * sizeof(u32),
	};
}

/* This must agree with the tests and the stages of these selectors in selector_table.h. */
void rf_prefilter_init(struct rf_selection *selection, bool in_line)
{
	const struct rf_clause *lqpn = rf_selection_find(selection, RF_SEL_LQPN, false);
	const struct rf_clause *rqpn = rf_selection_find(selection, RF_SEL_RQPN, false);
	const struct rf_clause *peer = rf_selection_find(selection, RF_SEL_PEER, false);
	const u8 at_lqpn = offsetof(struct rf_qp_info, lqpn);
	const u8 at_rqpn = offsetof(struct rf_qp_info, rqpn);

	if (lqpn && !in_line)
		selection->prefilter = of_numbers(selection, lqpn, at_lqpn, 0);
	else if (rqpn)
		selection->prefilter = of_numbers(selection, rqpn, at_rqpn, at_rqpn);
	else if (peer)
		selection->prefilter = of_peers(selection, peer);
	else
		selection->prefilter = (struct rf_prefilter){};
}
