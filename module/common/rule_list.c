// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "limit.h"
#include "qp.h"
#include "ruleset.h"

/* A reserved binding must remember its list until the change is committed. */
struct list_binding {
	struct rf_binding binding;
	struct rf_rule_list *rules;
};

static bool rule_binds(const struct rf_rule_list *rules, const struct rf_rule_entry *entry)
{
	enum rdmafault_plane plane;

	return !entry->ended && entry->rule.planes & BIT(rules->plane) &&
	       rf_rule_selects(&entry->rule, rules->info) &&
	       !rf_rule_reach(&entry->rule, rules->info, &plane) && plane == rules->plane;
}

/* @freed bindings are about to be freed, so they do not count against the limit. */
static struct rf_binding *binding_new(struct rf_rule_list *rules, struct rf_rule_entry *entry,
				      unsigned long freed, gfp_t gfp)
{
	const struct rf_plane_ops *plane = rules->plane == RDMAFAULT_PLANE_WIRE ? rf_wire_plane :
										 rf_verbs_plane;
	struct list_binding *new = NULL;

	if (rf_limit_used(RF_LIMIT_BINDINGS) - freed >= rf_limit_max(RF_LIMIT_BINDINGS))
		return ERR_PTR(-ENOSPC);
	if (!plane->prepare_rule || !plane->prepare_rule(rf_rule_list_qp(rules), &entry->rule))
		new = kzalloc(sizeof(*new), gfp);
	if (!new)
		return ERR_PTR(-ENOMEM);
	rf_limit_charge(RF_LIMIT_BINDINGS, 1);
	atomic_inc(&entry->bindings);
	new->rules = rules;
	new->binding = rf_rule_entry_binding(entry);
	new->binding.state.ordinal = atomic_fetch_inc(&entry->ordinals);
	return &new->binding;
}

static void binding_free(struct rf_binding *binding)
{
	struct rf_rule_entry *entry = binding->entry;

	rf_trigger_end_burst(&entry->rule.triggers, &entry->shared, &binding->state);
	atomic_dec(&entry->bindings);
	rf_limit_charge(RF_LIMIT_BINDINGS, -1);
	kfree(container_of(binding, struct list_binding, binding));
}

static void summarise(struct rf_rule_list *rules, const struct rf_rule_entry *entry)
{
	rules->dirs |= entry->rule.dirs;
	rules->timed |= entry->timed;
	rules->has_needs |= !!entry->rule.needs;
}

static void link_binding(struct rf_rule_list *rules, struct rf_binding **link,
			 struct rf_binding *binding)
{
	binding->next = *link;
	*link = binding;
	if (!binding->next)
		rules->tail = &binding->next;
	summarise(rules, binding->entry);
}

static void insert(struct rf_rule_list *rules, struct rf_binding **link, struct rf_binding *binding)
{
	spin_lock_irq(&rules->lock);
	link_binding(rules, link, binding);
	spin_unlock_irq(&rules->lock);
}

/*
 * Return: the binding for a QP that is younger than the rule, or NULL. Failing the QP's verb would
 * be a fault that nobody asked for, so without room the QP escapes the rule.
 */
static struct rf_binding *binding_new_or_warn(struct rf_rule_list *rules,
					      struct rf_rule_entry *entry, gfp_t gfp)
{
	struct rf_binding *binding;

	if (!rule_binds(rules, entry))
		return NULL;
	binding = binding_new(rules, entry, 0, gfp);
	if (!IS_ERR(binding))
		return binding;
	rf_limit_hit(RF_LIMIT_BINDINGS);
	pr_warn_ratelimited("rule %u misses %s lqpn %u: %s\n", entry->id, rules->info->link,
			    rules->info->lqpn, PTR_ERR(binding) == -ENOSPC ?
			    "the limit on bindings is reached" : "out of memory");
	return NULL;
}

/*
 * Allocates the binding of a rule that is being added, if the rule selects the QP, but does not
 * bind it yet. The QP must not be closed before rf_reserved_bind() or rf_reserved_cancel().
 */
int rf_rule_list_reserve(struct rf_rule_list *rules, struct rf_rule_entry *entry,
			 unsigned long freed)
{
	struct rf_binding *binding;

	lockdep_assert_held(&rf_control_lock);
	if (!rule_binds(rules, entry))
		return 0;
	binding = binding_new(rules, entry, freed, GFP_NOIO);
	if (IS_ERR(binding))
		return PTR_ERR(binding);
	binding->next = entry->reserved;
	entry->reserved = binding;
	return 0;
}

/* The rule must be newer than all that are bound. */
void rf_reserved_bind(struct rf_rule_entry *entry)
{
	struct rf_rule_list *rules;
	struct rf_binding *binding;

	lockdep_assert_held(&rf_control_lock);
	while ((binding = entry->reserved)) {
		entry->reserved = binding->next;
		rules = container_of(binding, struct list_binding, binding)->rules;
		insert(rules, rules->tail, binding);
		cond_resched();
	}
}

void rf_reserved_cancel(struct rf_rule_entry *entry)
{
	struct rf_binding *binding;

	lockdep_assert_held(&rf_control_lock);
	while ((binding = entry->reserved)) {
		entry->reserved = binding->next;
		binding_free(binding);
	}
}

/* Appends the rule if it selects the QP. The in-line QP is not visible yet, so it needs no lock. */
void rf_rule_list_bind_atomic(struct rf_rule_list *rules, struct rf_rule_entry *entry)
{
	struct rf_binding *binding = binding_new_or_warn(rules, entry, GFP_ATOMIC | __GFP_NOWARN);

	if (binding)
		link_binding(rules, rules->tail, binding);
}

/* Binds the rules from @first_rule_id on that select the QP and are not bound yet. */
void rf_rule_list_bind(struct rf_rule_list *rules, u32 first_rule_id)
{
	struct rf_binding **link = &rules->bindings, *binding;
	struct rf_rule_entry *entry;
	unsigned long id;

	lockdep_assert_held(&rf_control_lock);
	xa_for_each_start(&rf_rules, id, entry, first_rule_id) {
		while (*link && (*link)->entry->id < id)
			link = &(*link)->next;
		if (*link && (*link)->entry == entry)
			continue;
		binding = binding_new_or_warn(rules, entry, GFP_NOIO);
		if (binding)
			insert(rules, link, binding);
	}
}

/*
 * Unbinds the rules that have ended, or all rules if the QP is closing. If @info_changed is set, it
 * also unbinds the rules that no longer select the QP.
 */
void rf_rule_list_prune(struct rf_rule_list *rules, bool info_changed)
{
	struct rf_binding **link = &rules->bindings, *binding;

	lockdep_assert_held(&rf_control_lock);
	if (!rules->bindings)
		return;
	while ((binding = *link)) {
		if (!rf_rule_list_qp(rules)->closing && rf_rule_entry_is_active(binding->entry) &&
		    (!info_changed || rule_binds(rules, binding->entry))) {
			link = &binding->next;
			continue;
		}
		spin_lock_irq(&rules->lock);
		*link = binding->next;
		spin_unlock_irq(&rules->lock);
		binding_free(binding);
	}

	spin_lock_irq(&rules->lock);
	rules->tail = link;
	rules->dirs = 0;
	rules->timed = false;
	rules->has_needs = false;
	rf_for_each_binding(binding, rules->bindings)
		summarise(rules, binding->entry);
	spin_unlock_irq(&rules->lock);
}

/* Binds the list anew after the QP's info has changed. Rules that stay keep their counts. */
void rf_rule_list_rebind(struct rf_rule_list *rules)
{
	rf_rule_list_prune(rules, true);
	rf_rule_list_bind(rules, 0);
}
