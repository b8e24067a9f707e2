/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A prefilter rules out most QPs by one word of their struct rf_qp_info: a QP number, or a part of
 * the peer's address. It passes every QP that the rule selects, and may pass others too. This keeps
 * it cheap to try thousands of rules on thousands of QPs.
 */
#ifndef RF_CORE_RULE_PREFILTER_H
#define RF_CORE_RULE_PREFILTER_H

#include "item.h"

struct rf_selection;

/* The word's bits in @mask must be from @low to @low + @span. A zeroed prefilter passes all. */
struct rf_prefilter {
	u32 mask;
	u32 low;
	u32 span;
	u8 offset;		/* The word is at this offset in struct rf_qp_info. */
	/*
	 * This is 0 unless the word describes the remote end. A datagram QP then always passes,
	 * because it has no one peer. An in-line QP may pass by the word at this offset instead.
	 */
	u8 in_line_offset;
};

void rf_prefilter_init(struct rf_selection *selection, bool in_line);

static __always_inline bool rf_prefilter_has_word(const struct rf_prefilter *prefilter,
						  const struct rf_qp_info *qp, size_t offset)
{
	u32 word = *(const u32 *)((const u8 *)qp + offset);

	return (word & prefilter->mask) - prefilter->low <= prefilter->span;
}

static __always_inline bool rf_prefilter_passes(const struct rf_prefilter *prefilter,
						const struct rf_qp_info *qp)
{
	if (rf_prefilter_has_word(prefilter, qp, prefilter->offset))
		return true;
	if (!prefilter->in_line_offset)
		return false;
	return rf_qp_is_datagram(qp) ||
	       (qp->in_line && rf_prefilter_has_word(prefilter, qp, prefilter->in_line_offset));
}

#endif
