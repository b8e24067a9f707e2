/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A site is one QP on one plane, with the rules that are bound to it. Rules are
 * bound on the control path, so that the fast path never walks the rule set.
 */
#ifndef RF_SITE_H
#define RF_SITE_H

#include <linux/list.h>
#include <linux/spinlock.h>

#include "ruleset.h"

struct rf_binding {
	struct list_head node;		/* among its site's, or its rule's reserved ones */
	struct rf_armed *armed;
	struct rf_trigger_state state;
	/* "set" decides once for a connect, which takes two calls. */
	bool decided;
	bool fires;
	u64 window;		/* the last in which its moment came */
	struct rf_site *site;
};

struct rf_site {
	/* Guards the bindings' state, @injected and the plane's own data for the QP. */
	spinlock_t lock;
	/* Oldest rule first. Changed under both @lock and rf_control_lock. */
	struct list_head bindings;
	const struct rf_qp_info *info;
	enum rdmafault_plane plane;
	/* The QP may fail without telling: see qp_state.c. */
	bool suspect;
	/* Over the bound rules, so that the fast path works out no more than they ask. */
	u8 dirs;
	bool timed;
	bool has_needs;
	u64 injected;
	struct rf_tracker *tracker;	/* the QP's, while it runs */
};

void rf_site_bind_atomic(struct rf_site *site, struct rf_armed *armed);

/* Under rf_control_lock. */
int rf_site_reserve(struct rf_site *site, struct rf_armed *armed, unsigned long freed);
void rf_reserved_bind(struct rf_armed *armed);
void rf_reserved_cancel(struct rf_armed *armed);
void rf_site_bind(struct rf_site *site, u32 first_rule_id);
void rf_site_unbind_dead(struct rf_site *site);
void rf_site_unbind_all(struct rf_site *site);
void rf_site_rebind(struct rf_site *site);

/* Under the site's lock. */
bool rf_binding_fires(struct rf_site *site, struct rf_binding *binding, enum rf_point point,
		      const struct rf_item *item, u64 now);
void rf_site_record(struct rf_site *site, struct rf_binding *binding, const struct rf_item *item);

/* Return: the oldest rule that fires on the item, or NULL. @now matters if the site is timed. */
static __always_inline struct rf_binding *rf_site_match(struct rf_site *site, enum rf_point point,
							const struct rf_item *item, u64 now)
{
	struct rf_binding *binding;

	lockdep_assert_held(&site->lock);
	list_for_each_entry(binding, &site->bindings, node)
		if (rf_armed_fires(binding->armed, &binding->state, site->info, point, item,
				   now))
			return binding;
	return NULL;
}

#endif
