// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "limit.h"
#include "rule_list.h"

static bool belongs(const struct rf_rule_list *rules, const struct rf_rule_entry *entry)
{
	enum rdmafault_plane plane;

	return !entry->ended && entry->rule.planes & BIT(rules->plane) &&
	       rf_rule_selects(&entry->rule, rules->info) &&
	       !rf_rule_reach(&entry->rule, rules->info, &plane) && plane == rules->plane;
}

/* The limit is taken to be @freed higher: so many bindings are about to go. */
static struct rf_binding *binding_new(struct rf_rule_list *rules, struct rf_rule_entry *entry,
				      unsigned long freed, gfp_t gfp)
{
	const struct rf_plane_ops *plane = rules->plane == RDMAFAULT_PLANE_WIRE ? rf_wire_plane :
										 rf_verbs_plane;
	struct rf_binding *binding = NULL;

	if (rf_limit_used(RF_LIMIT_BINDINGS) - freed >= rf_limit_max(RF_LIMIT_BINDINGS))
		return ERR_PTR(-ENOSPC);
	if (!plane->prepare_rule || !plane->prepare_rule(rf_rule_list_qp(rules), &entry->rule))
		binding = kzalloc(sizeof(*binding), gfp);
	if (!binding)
		return ERR_PTR(-ENOMEM);
	rf_limit_charge(RF_LIMIT_BINDINGS, 1);
	atomic_inc(&entry->bindings);
	binding->entry = entry;
	binding->rules = rules;
	binding->state.ordinal = atomic_fetch_inc(&entry->ordinals);
	return binding;
}

static void binding_free(struct rf_binding *binding)
{
	struct rf_rule_entry *entry = binding->entry;

	rf_trigger_end_burst(&entry->rule.triggers, &entry->shared, &binding->state);
	atomic_dec(&entry->bindings);
	rf_limit_charge(RF_LIMIT_BINDINGS, -1);
	kfree(binding);
}

/*
 * For a QP that comes after the rule. Failing its verb would be a fault that nobody asked
 * for, so without room the QP escapes the rule, and that counts as a hit of the limit.
 */
static struct rf_binding *binding_for_later_qp(struct rf_rule_list *rules, struct rf_rule_entry *entry,
					       gfp_t gfp)
{
	struct rf_binding *binding = binding_new(rules, entry, 0, gfp);

	if (!IS_ERR(binding))
		return binding;
	rf_limit_hit(RF_LIMIT_BINDINGS);
	pr_warn_ratelimited("rule %u misses %s lqpn %u: %s\n", entry->id, rules->info->link,
			    rules->info->lqpn, PTR_ERR(binding) == -ENOSPC ?
			    "the limit on bindings is reached" : "out of memory");
	return NULL;
}

static void summarise(struct rf_rule_list *rules, const struct rf_rule_entry *entry)
{
	rules->dirs |= entry->rule.dirs;
	rules->timed |= entry->timed;
	rules->has_needs |= !!entry->rule.needs;
}

static void summarise_afresh(struct rf_rule_list *rules)
{
	const struct rf_binding *binding;

	spin_lock_irq(&rules->lock);
	rules->dirs = 0;
	rules->timed = false;
	rules->has_needs = false;
	list_for_each_entry(binding, &rules->bindings, node)
		summarise(rules, binding->entry);
	spin_unlock_irq(&rules->lock);
}

static void bind_after(struct rf_binding *binding, struct list_head *previous)
{
	struct rf_rule_list *rules = binding->rules;

	spin_lock_irq(&rules->lock);
	list_add(&binding->node, previous);
	summarise(rules, binding->entry);
	spin_unlock_irq(&rules->lock);
}

/*
 * Makes the binding of a rule that is being added, if it belongs here, but leaves it
 * unbound. The site must not be closed before rf_reserved_bind() or rf_reserved_cancel().
 */
int rf_rule_list_reserve(struct rf_rule_list *rules, struct rf_rule_entry *entry, unsigned long freed)
{
	struct rf_binding *binding;

	if (!belongs(rules, entry))
		return 0;
	binding = binding_new(rules, entry, freed, GFP_NOIO);
	if (IS_ERR(binding))
		return PTR_ERR(binding);
	list_add_tail(&binding->node, &entry->reserved);
	return 0;
}

/* The rule must be newer than all that are bound. */
void rf_reserved_bind(struct rf_rule_entry *entry)
{
	struct rf_binding *binding, *next;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry_safe(binding, next, &entry->reserved, node) {
		list_del(&binding->node);
		bind_after(binding, binding->rules->bindings.prev);
		cond_resched();
	}
}

void rf_reserved_cancel(struct rf_rule_entry *entry)
{
	struct rf_binding *binding, *next;

	list_for_each_entry_safe(binding, next, &entry->reserved, node) {
		list_del(&binding->node);
		binding_free(binding);
	}
}

/* Binds the rule last, if it belongs, to a site at the wire that nobody else can see yet. */
void rf_rule_list_bind_atomic(struct rf_rule_list *rules, struct rf_rule_entry *entry)
{
	struct rf_binding *binding;

	if (!belongs(rules, entry))
		return;
	binding = binding_for_later_qp(rules, entry, GFP_ATOMIC | __GFP_NOWARN);
	if (!binding)
		return;
	list_add_tail(&binding->node, &rules->bindings);
	summarise(rules, entry);
}

static void unbind(struct rf_rule_list *rules, struct rf_binding *binding)
{
	spin_lock_irq(&rules->lock);
	list_del(&binding->node);
	spin_unlock_irq(&rules->lock);
	binding_free(binding);
}

/* Binds the rules from @first_rule_id on that belong here and are not yet bound. */
void rf_rule_list_bind(struct rf_rule_list *rules, u32 first_rule_id)
{
	struct rf_binding *older, *binding;
	struct rf_rule_entry *entry;
	unsigned long id;

	lockdep_assert_held(&rf_control_lock);
	xa_for_each_start(&rf_rules, id, entry, first_rule_id) {
		if (!belongs(rules, entry))
			continue;
		list_for_each_entry_reverse(older, &rules->bindings, node)
			if (older->entry->id <= id)
				break;
		if (!list_entry_is_head(older, &rules->bindings, node) && older->entry == entry)
			continue;
		binding = binding_for_later_qp(rules, entry, GFP_NOIO);
		if (binding)
			bind_after(binding, &older->node);
	}
}

static void unbind_unless(struct rf_rule_list *rules,
			  bool (*keep)(const struct rf_rule_list *rules, const struct rf_rule_entry *entry))
{
	struct rf_binding *binding, *next;

	lockdep_assert_held(&rf_control_lock);
	if (list_empty(&rules->bindings))
		return;
	list_for_each_entry_safe(binding, next, &rules->bindings, node)
		if (!keep || !keep(rules, binding->entry))
			unbind(rules, binding);
	summarise_afresh(rules);
}

static bool lives(const struct rf_rule_list *rules, const struct rf_rule_entry *entry)
{
	return rf_rule_entry_is_active(entry);
}

void rf_rule_list_unbind_dead(struct rf_rule_list *rules)
{
	unbind_unless(rules, lives);
}

void rf_rule_list_unbind_all(struct rf_rule_list *rules)
{
	unbind_unless(rules, NULL);
}

/* After the subject has changed. Rules that stay keep their counts. */
void rf_rule_list_rebind(struct rf_rule_list *rules)
{
	unbind_unless(rules, belongs);
	rf_rule_list_bind(rules, 0);
}

bool rf_binding_fires(struct rf_rule_list *rules, struct rf_binding *binding, enum rf_point point,
		      const struct rf_item *item, u64 now)
{
	lockdep_assert_held(&rules->lock);
	return rf_rule_entry_fires(binding->entry, &binding->state, rules->info, point, item, now);
}
