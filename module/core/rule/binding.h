/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CORE_RULE_BINDING_H
#define RF_CORE_RULE_BINDING_H

#include "rule.h"

/* The module and the library each define this, as their record of a rule that is in force. */
struct rf_rule_entry;

/**
 * struct rf_binding - one rule's state for one QP, or for the verbs that have no QP
 * @next: the binding of the next younger rule
 * @entry: the rule's record, which outlives the binding
 * @rule: the rule, which is part of @entry
 * @shared: the trigger state that all bindings of the rule share
 * @state: the trigger state of this binding alone
 * @window: the last window of time in which the rule was tried at RF_AT_TIMER
 * @connect_tried: the rule has been tried for the current connect, which takes two calls
 * @connect_fired: the rule fired on that try
 */
struct rf_binding {
	struct rf_binding *next;
	struct rf_rule_entry *entry;
	const struct rf_rule *rule;
	struct rf_trigger_shared *shared;
	struct rf_trigger_state state;
	u64 window;
	bool connect_tried;
	bool connect_fired;
};

#define rf_for_each_binding(binding, first) for (binding = first; binding; binding = binding->next)

#endif
