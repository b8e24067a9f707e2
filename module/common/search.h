/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finding the QPs that a rule targets, and the rules that target a QP. Both come in the order of
 * their IDs, on which the ordinals of bindings depend. The caller holds rf_control_lock throughout.
 */
#ifndef RF_COMMON_SEARCH_H
#define RF_COMMON_SEARCH_H

#include "qp.h"
#include "ruleset.h"

struct rf_qp_search {
	const struct rf_rule *rule;
	struct list_head *head;
	struct list_head *pos;
	u64 serial;
};

struct rf_qp_search rf_qp_search_begin(const struct rf_rule *rule);
struct rf_qp *rf_qp_search_next(struct rf_qp_search *search);
struct rf_rule_entry *rf_rule_search(const struct rf_qp_info *qp, u32 first_id, xa_mark_t mark);

/* These two leave out the QPs that are closing. The body must not add or close a QP. */
#define rf_for_each_targeted_qp(qp, of_rule) \
	for (struct rf_qp_search search = rf_qp_search_begin(of_rule); \
	     (qp = rf_qp_search_next(&search));)

#define rf_for_each_selected_qp(qp, of_rule) \
	for (struct rf_qp_search search = rf_qp_search_begin(of_rule); \
	     rf_rule_acts_on_qps(search.rule) && (qp = rf_qp_search_next(&search));)

#endif
