// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "limit.h"
#include "search.h"

/* A binding is in two lists: that of its QP and plane, and that of its rule. */
struct list_binding {
	struct rf_binding binding;
	struct rf_rule_list *rules;
	struct list_head entry_node;
};

/*
 * This guards changes to each rule's list of bindings, because the hooks bind new in-line QPs
 * without rf_control_lock. That lock is enough to read the list of a rule that they do not bind.
 */
static DEFINE_SPINLOCK(bindings_lock);

/* The rule must target the QP. */
static bool acts_on_list(const struct rf_rule_list *rules, const struct rf_rule_entry *entry)
{
	enum rdmafault_plane plane;

	return !entry->ended && rf_rule_acts_on_qps(&entry->rule) &&
	       !rf_rule_reach(&entry->rule, rules->info, &plane) && plane == rules->plane;
}

static bool rule_binds(const struct rf_rule_list *rules, const struct rf_rule_entry *entry)
{
	return rf_rule_targets(&entry->rule, rules->info) && acts_on_list(rules, entry);
}

/* @freed bindings are about to be freed, so they do not count against the limit. */
static struct rf_binding *binding_new(struct rf_rule_list *rules, struct rf_rule_entry *entry,
				      unsigned long freed, gfp_t gfp)
{
	const struct rf_plane_ops *plane = rules->plane == RDMAFAULT_PLANE_WIRE ? rf_wire_plane :
										 rf_verbs_plane;
	struct list_binding *new = NULL;
	unsigned long flags;

	if (rf_limit_used(RF_LIMIT_BINDINGS) - freed >= rf_limit_max(RF_LIMIT_BINDINGS))
		return ERR_PTR(-ENOSPC);
	if (!plane->prepare_rule || !plane->prepare_rule(rf_rule_list_qp(rules), &entry->rule))
		new = kzalloc(sizeof(*new), gfp);
	if (!new)
		return ERR_PTR(-ENOMEM);
	rf_limit_charge(RF_LIMIT_BINDINGS, 1);
	atomic_inc(&entry->binding_count);
	if (rules->plane == RDMAFAULT_PLANE_VERBS)
		entry->was_bound_at_verbs = true;
	new->rules = rules;
	new->binding = rf_rule_entry_binding(entry);
	new->binding.state.ordinal = atomic_fetch_inc(&entry->ordinals);
	spin_lock_irqsave(&bindings_lock, flags);
	list_add_tail(&new->entry_node, &entry->bindings);
	spin_unlock_irqrestore(&bindings_lock, flags);
	return &new->binding;
}

static void binding_free(struct rf_binding *binding)
{
	struct list_binding *old = container_of(binding, struct list_binding, binding);
	struct rf_rule_entry *entry = binding->entry;

	spin_lock_irq(&bindings_lock);
	list_del(&old->entry_node);
	spin_unlock_irq(&bindings_lock);
	rf_trigger_end_burst(&entry->rule.triggers, &entry->shared, &binding->state);
	atomic_dec(&entry->binding_count);
	rf_limit_charge(RF_LIMIT_BINDINGS, -1);
	kfree(old);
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
	rules->predicted = 0;
}

static void insert(struct rf_rule_list *rules, struct rf_binding **link, struct rf_binding *binding)
{
	spin_lock_irq(&rules->lock);
	link_binding(rules, link, binding);
	spin_unlock_irq(&rules->lock);
}

/*
 * Return: the binding for a targeted QP that is younger than the rule, or NULL. Failing the QP's
 * verb would be a fault that nobody asked for, so without room the QP escapes the rule.
 */
static struct rf_binding *binding_new_or_warn(struct rf_rule_list *rules,
					      struct rf_rule_entry *entry, gfp_t gfp)
{
	struct rf_binding *binding;

	if (!acts_on_list(rules, entry))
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
 * Allocates the bindings of a rule that is being added, but does not link them to their QPs yet. No
 * QP may be closed before rf_rule_link_bindings() or rf_rule_cancel_bindings(). @freed bindings are
 * about to be freed. Return: 0, -ENOSPC or -ENOMEM.
 */
int rf_rule_reserve_bindings(struct rf_rule_entry *entry, unsigned long freed)
{
	enum rdmafault_plane plane;
	struct rf_binding *binding;
	struct rf_rule_list *rules;
	struct rf_qp *qp;

	rf_for_each_selected_qp(qp, &entry->rule) {
		if (rf_rule_reach(&entry->rule, &qp->info, &plane)) {
			entry->misses_qps = true;
			continue;
		}
		rules = plane == RDMAFAULT_PLANE_WIRE ? &qp->wire_rules : &qp->verbs_rules;
		binding = binding_new(rules, entry, freed, GFP_NOIO);
		if (IS_ERR(binding))
			return PTR_ERR(binding);
	}
	return 0;
}

/* Frees the bindings of a rule that was never committed. */
void rf_rule_cancel_bindings(struct rf_rule_entry *entry)
{
	struct list_binding *each, *next;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry_safe(each, next, &entry->bindings, entry_node)
		binding_free(&each->binding);
}

/* The rule must be newer than all that are bound, and the hooks must not know it yet. */
void rf_rule_link_bindings(struct rf_rule_entry *entry)
{
	struct list_binding *each;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(each, &entry->bindings, entry_node) {
		insert(each->rules, each->rules->tail, &each->binding);
		cond_resched();
	}
}

/* Tells the planes of each QP that has gained the rule. In-line QPs need no notice. */
void rf_rule_notify_planes(struct rf_rule_entry *entry)
{
	struct list_binding *each;

	lockdep_assert_held(&rf_control_lock);
	if (entry->rule.in_line)
		return;
	list_for_each_entry(each, &entry->bindings, entry_node) {
		rf_planes_call(qp_changed, rf_rule_list_qp(each->rules));
		cond_resched();
	}
}

/* The rule must have been deleted or have ended, and the hooks must have forgotten it. */
void rf_rule_unbind(struct rf_rule_entry *entry)
{
	struct rf_rule_list *rules;

	while (!list_empty(&entry->bindings)) {
		rules = list_first_entry(&entry->bindings, struct list_binding, entry_node)->rules;
		rf_rule_list_prune(rules, false);
		rf_planes_call(qp_changed, rf_rule_list_qp(rules));
		cond_resched();
	}
}

/* Appends the rule if it selects the QP. The in-line QP is not visible yet, so it needs no lock. */
void rf_rule_list_bind_atomic(struct rf_rule_list *rules, struct rf_rule_entry *entry)
{
	struct rf_binding *binding;

	if (!rf_rule_targets(&entry->rule, rules->info))
		return;
	binding = binding_new_or_warn(rules, entry, GFP_ATOMIC | __GFP_NOWARN);
	if (binding)
		link_binding(rules, rules->tail, binding);
}

/* Binds the rules from @first_rule_id on that select the QP and are not bound yet. */
void rf_rule_list_bind(struct rf_rule_list *rules, u32 first_rule_id)
{
	struct rf_binding **link = &rules->bindings, *binding;
	struct rf_rule_entry *entry;
	u32 id = first_rule_id;

	lockdep_assert_held(&rf_control_lock);
	if (rules->plane == RDMAFAULT_PLANE_WIRE && rules->info->no_wire)
		return;
	for (; (entry = rf_rule_search(rules->info, id, XA_PRESENT)); id++) {
		id = entry->id;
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
		rules->predicted = 0;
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
