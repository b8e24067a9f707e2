/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A site is one QP on one plane, with the rules that are bound to it. Rules are
 * bound on the control path, so that the fast path never walks the rule set.
 */
#ifndef RF_COMMON_RULE_LIST_H
#define RF_COMMON_RULE_LIST_H

#include "qp.h"
#include "ruleset.h"

struct rf_binding {
	struct list_head node;		/* among its site's, or its rule's reserved ones */
	struct rf_rule_entry *entry;
	struct rf_trigger_state state;
	/* "set" decides once for a connect, which takes two calls. */
	bool decided;
	bool fires;
	u64 window;		/* the last in which its moment came */
	struct rf_rule_list *rules;
};

void rf_rule_list_bind_atomic(struct rf_rule_list *rules, struct rf_rule_entry *entry);

/* Under rf_control_lock. */
int rf_rule_list_reserve(struct rf_rule_list *rules, struct rf_rule_entry *entry, unsigned long freed);
void rf_reserved_bind(struct rf_rule_entry *entry);
void rf_reserved_cancel(struct rf_rule_entry *entry);
void rf_rule_list_bind(struct rf_rule_list *rules, u32 first_rule_id);
void rf_rule_list_unbind_dead(struct rf_rule_list *rules);
void rf_rule_list_unbind_all(struct rf_rule_list *rules);
void rf_rule_list_rebind(struct rf_rule_list *rules);

/* Under the site's lock. */
bool rf_binding_fires(struct rf_rule_list *rules, struct rf_binding *binding, enum rf_point point,
		      const struct rf_item *item, u64 now);

/* Return: the oldest rule that fires on the item, or NULL. @now matters if the site is timed. */
static __always_inline struct rf_binding *rf_rule_list_match(struct rf_rule_list *rules, enum rf_point point,
							     const struct rf_item *item, u64 now)
{
	struct rf_binding *binding;

	lockdep_assert_held(&rules->lock);
	list_for_each_entry(binding, &rules->bindings, node)
		if (rf_rule_entry_fires(binding->entry, &binding->state, rules->info, point, item,
					now))
			return binding;
	return NULL;
}

#endif
