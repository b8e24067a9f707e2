/* SPDX-License-Identifier: GPL-2.0 */
/* Binding rules to QPs. common/qp.h defines struct rf_rule_list. */
#ifndef RF_COMMON_RULE_LIST_H
#define RF_COMMON_RULE_LIST_H

#include "core/rule/binding.h"
#include "qp.h"
#include "ruleset.h"

void rf_rule_list_bind_atomic(struct rf_rule_list *rules, struct rf_rule_entry *entry);

/* The caller of these holds rf_control_lock. */
int rf_rule_list_reserve(struct rf_rule_list *rules, struct rf_rule_entry *entry,
			 unsigned long freed);
void rf_reserved_bind(struct rf_rule_entry *entry);
void rf_reserved_cancel(struct rf_rule_entry *entry);
void rf_rule_list_bind(struct rf_rule_list *rules, u32 first_rule_id);
void rf_rule_list_unbind_dead(struct rf_rule_list *rules);
void rf_rule_list_unbind_all(struct rf_rule_list *rules);
void rf_rule_list_rebind(struct rf_rule_list *rules);

/* Return: the oldest rule that fires on the item, or NULL. @now matters if the list is timed. */
static __always_inline struct rf_binding *
rf_rule_list_match(struct rf_rule_list *rules, enum rf_point point, const struct rf_item *item,
		   u64 now)
{
	struct rf_binding *binding;

	lockdep_assert_held(&rules->lock);
	rf_for_each_binding(binding, rules->bindings)
		if (rf_rule_entry_fires(binding->entry, &binding->state, rules->info, point, item,
					now))
			return binding;
	return NULL;
}

#endif
