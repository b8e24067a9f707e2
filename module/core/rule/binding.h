/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CORE_RULE_BINDING_H
#define RF_CORE_RULE_BINDING_H

#include "rule.h"

/* The module and the library each define this, as their record of a rule that is in force. */
struct rf_rule_entry;

/*
 * These say which of a QP's work requests a rule matches, with a bit for each enum rdmafault_post.
 * A request in none of the sets must be tested in full. The sets are empty until the first post.
 */
struct rf_post_filter {
	u8 always;
	u8 with_data;			/* These match if they move bytes that are not inline. */
	u8 never;
	bool known;
};

/* A binding is one rule's state for one QP, or for the verbs that have no QP. */
struct rf_binding {
	struct rf_binding *next;	/* It belongs to the next younger rule. */
	struct rf_rule_entry *entry;	/* It outlives the binding. */
	const struct rf_rule *rule;	/* It is part of @entry. */
	struct rf_trigger_shared *shared;	/* All bindings of the rule share this state. */
	struct rf_trigger_state state;
	u64 window;			/* The rule was last tried at RF_AT_TIMER in this window. */
	/* A connect takes two calls, but tries the rule only once. */
	bool connect_tried;
	bool connect_fired;		/* The rule fired on that try. */
	struct rf_post_filter posts;
};

#define rf_for_each_binding(binding, first) for (binding = first; binding; binding = binding->next)

/* Counts a match of an armed rule. Return: false, with nothing changed, if the match may fire. */
static __always_inline bool rf_binding_pass(struct rf_binding *binding)
{
	if (!rf_trigger_is_quiet(&binding->state) &&
	    !rf_trigger_pass_before_nth(&binding->rule->triggers, binding->shared, &binding->state))
		return false;
	binding->state.matches++;
	return true;
}

#endif
