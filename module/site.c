// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "limit.h"
#include "main.h"
#include "qp.h"
#include "site.h"

static bool belongs(const struct rf_site *site, const struct rf_armed *armed)
{
	enum rdmafault_plane plane;

	return !armed->ended && armed->rule.planes & BIT(site->plane) &&
	       rf_rule_selects(&armed->rule, site->info) &&
	       !rf_rule_reach(&armed->rule, site->info, &plane) && plane == site->plane;
}

/* The limit is taken to be @freed higher: so many bindings are about to go. */
static struct rf_binding *binding_new(struct rf_site *site, struct rf_armed *armed,
				      unsigned long freed, gfp_t gfp)
{
	struct rf_binding *binding = NULL;

	if (rf_limit_used(RF_LIMIT_BINDINGS) - freed >= rf_limit_max(RF_LIMIT_BINDINGS))
		return ERR_PTR(-ENOSPC);
	if (site->plane != RDMAFAULT_PLANE_VERBS || !rf_verbs_prepare(site, &armed->rule))
		binding = kzalloc(sizeof(*binding), gfp);
	if (!binding)
		return ERR_PTR(-ENOMEM);
	rf_limit_charge(RF_LIMIT_BINDINGS, 1);
	atomic_inc(&armed->bindings);
	binding->armed = armed;
	binding->site = site;
	binding->state.ordinal = atomic_fetch_inc(&armed->ordinals);
	return binding;
}

static void binding_free(struct rf_binding *binding)
{
	struct rf_armed *armed = binding->armed;

	rf_trigger_end_burst(&armed->rule.triggers, &armed->shared, &binding->state);
	atomic_dec(&armed->bindings);
	rf_limit_charge(RF_LIMIT_BINDINGS, -1);
	kfree(binding);
}

/*
 * For a QP that comes after the rule. Failing its verb would be a fault that nobody asked
 * for, so without room the QP escapes the rule, and that counts as a hit of the limit.
 */
static struct rf_binding *binding_for_later_qp(struct rf_site *site, struct rf_armed *armed,
					       gfp_t gfp)
{
	struct rf_binding *binding = binding_new(site, armed, 0, gfp);

	if (!IS_ERR(binding))
		return binding;
	rf_limit_hit(RF_LIMIT_BINDINGS);
	pr_warn_ratelimited("rule %u misses %s lqpn %u: %s\n", armed->id, site->info->link,
			    site->info->lqpn, PTR_ERR(binding) == -ENOSPC ?
			    "the limit on bindings is reached" : "out of memory");
	return NULL;
}

static void summarise(struct rf_site *site, const struct rf_armed *armed)
{
	site->dirs |= armed->rule.dirs;
	site->timed |= armed->timed;
	site->has_needs |= !!armed->rule.needs;
}

static void summarise_afresh(struct rf_site *site)
{
	const struct rf_binding *binding;

	spin_lock_irq(&site->lock);
	site->dirs = 0;
	site->timed = false;
	site->has_needs = false;
	list_for_each_entry(binding, &site->bindings, node)
		summarise(site, binding->armed);
	spin_unlock_irq(&site->lock);
}

static void bind_after(struct rf_binding *binding, struct list_head *previous)
{
	struct rf_site *site = binding->site;

	spin_lock_irq(&site->lock);
	list_add(&binding->node, previous);
	summarise(site, binding->armed);
	spin_unlock_irq(&site->lock);
}

/*
 * Makes the binding of a rule that is being added, if it belongs here, but leaves it
 * unbound. The site must not be closed before rf_reserved_bind() or rf_reserved_cancel().
 */
int rf_site_reserve(struct rf_site *site, struct rf_armed *armed, unsigned long freed)
{
	struct rf_binding *binding;

	if (!belongs(site, armed))
		return 0;
	binding = binding_new(site, armed, freed, GFP_NOIO);
	if (IS_ERR(binding))
		return PTR_ERR(binding);
	list_add_tail(&binding->node, &armed->reserved);
	return 0;
}

/* The rule must be newer than all that are bound. */
void rf_reserved_bind(struct rf_armed *armed)
{
	struct rf_binding *binding, *next;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry_safe(binding, next, &armed->reserved, node) {
		list_del(&binding->node);
		bind_after(binding, binding->site->bindings.prev);
		cond_resched();
	}
}

void rf_reserved_cancel(struct rf_armed *armed)
{
	struct rf_binding *binding, *next;

	list_for_each_entry_safe(binding, next, &armed->reserved, node) {
		list_del(&binding->node);
		binding_free(binding);
	}
}

/* Binds the rule last, if it belongs, to a site at the wire that nobody else can see yet. */
void rf_site_bind_atomic(struct rf_site *site, struct rf_armed *armed)
{
	struct rf_binding *binding;

	if (!belongs(site, armed))
		return;
	binding = binding_for_later_qp(site, armed, GFP_ATOMIC | __GFP_NOWARN);
	if (!binding)
		return;
	list_add_tail(&binding->node, &site->bindings);
	summarise(site, armed);
}

static void unbind(struct rf_site *site, struct rf_binding *binding)
{
	spin_lock_irq(&site->lock);
	list_del(&binding->node);
	spin_unlock_irq(&site->lock);
	binding_free(binding);
}

/* Binds the rules from @first_rule_id on that belong here and are not yet bound. */
void rf_site_bind(struct rf_site *site, u32 first_rule_id)
{
	struct rf_binding *older, *binding;
	struct rf_armed *armed;
	unsigned long id;

	lockdep_assert_held(&rf_control_lock);
	xa_for_each_start(&rf_rules, id, armed, first_rule_id) {
		if (!belongs(site, armed))
			continue;
		list_for_each_entry_reverse(older, &site->bindings, node)
			if (older->armed->id <= id)
				break;
		if (!list_entry_is_head(older, &site->bindings, node) && older->armed == armed)
			continue;
		binding = binding_for_later_qp(site, armed, GFP_NOIO);
		if (binding)
			bind_after(binding, &older->node);
	}
}

static void unbind_unless(struct rf_site *site,
			  bool (*keep)(const struct rf_site *site, const struct rf_armed *armed))
{
	struct rf_binding *binding, *next;

	lockdep_assert_held(&rf_control_lock);
	if (list_empty(&site->bindings))
		return;
	list_for_each_entry_safe(binding, next, &site->bindings, node)
		if (!keep || !keep(site, binding->armed))
			unbind(site, binding);
	summarise_afresh(site);
}

static bool lives(const struct rf_site *site, const struct rf_armed *armed)
{
	return rf_armed_lives(armed);
}

void rf_site_unbind_dead(struct rf_site *site)
{
	unbind_unless(site, lives);
}

void rf_site_unbind_all(struct rf_site *site)
{
	unbind_unless(site, NULL);
}

/* After the subject has changed. Rules that stay keep their counts. */
void rf_site_rebind(struct rf_site *site)
{
	unbind_unless(site, belongs);
	rf_site_bind(site, 0);
}

bool rf_binding_fires(struct rf_site *site, struct rf_binding *binding, enum rf_point point,
		      const struct rf_item *item, u64 now)
{
	lockdep_assert_held(&site->lock);
	return rf_armed_fires(binding->armed, &binding->state, site->info, point, item, now);
}

/* Counts a fault once it has really been injected: a limit may still prevent that. */
void rf_site_record(struct rf_site *site, struct rf_binding *binding, const struct rf_item *item)
{
	lockdep_assert_held(&site->lock);
	site->injected++;
	if (site->tracker && site->plane == RDMAFAULT_PLANE_VERBS)
		rf_tracker_see_verb_fault(site, binding->armed, item);
	rf_guard_note_fault(site->info, binding->armed);
	rf_armed_record(binding->armed, site->info, site->plane, item);
	rf_qp_suspect(site);
}
