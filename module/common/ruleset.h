/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_RULESET_H
#define RF_COMMON_RULESET_H

#include <linux/percpu.h>
#include <linux/xarray.h>

#include "core/packet/switch_port.h"

#define RF_LINK_BITS 1024

struct rf_rule_counts {
	u64 matched;
	u64 fired;
};

/*
 * A rule in the set. It is freed only after every binding of it. What it holds may
 * outlast it, and so knows it by ID.
 */
struct rf_rule_entry {
	u32 id;
	atomic_t ordinals;		/* given out so far */
	bool dead;			/* deleted */
	bool ended;			/* its processes are gone; it is only listed */
	bool timed;			/* whether it fires depends on the time */
	const void *lease;		/* the descriptor that it ends with, or NULL */
	struct list_head node;		/* in a change, on its way in or out */
	struct list_head reserved;	/* bindings that wait for the change to be committed */
	atomic_t bindings;		/* the reserved ones included */
	atomic_t holds;			/* packets and work requests that it has not let go */
	unsigned long survivor;		/* for rf_processes_are_gone() */
	struct rcu_head rcu;
	char *text;
	struct rf_rule_counts __percpu *counts;
	struct rf_rule rule;
	struct rf_trigger_shared shared;

	spinlock_t port_lock;		/* inside a flow's */
	struct rf_switch_port port;
	struct list_head in_line_node;	/* under rf_ends_lock */

	/* For the points with no QP: under the lock in verbs/call.c. */
	struct list_head call_node;
	struct rf_trigger_state call_state;
	/* For a link's event: the last window in which it was raised, and on which links. */
	u64 link_window;
	DECLARE_BITMAP(links_raised, RF_LINK_BITS);
};

/* Under rf_control_lock. */
static inline bool rf_rule_entry_is_active(const struct rf_rule_entry *entry)
{
	return !entry->dead && !entry->ended;
}

/* From any context. */
bool rf_rule_is_active(u32 id);
u64 rf_rule_begin_hold(u32 id, u64 due);
void rf_rule_end_hold(u32 id);

/* Under the lock that guards @state, which also keeps the rule from being freed. */
bool rf_rule_entry_fires_at(struct rf_rule_entry *entry, struct rf_trigger_state *state, u64 now);
void rf_rule_entry_record(struct rf_rule_entry *entry, const struct rf_qp_info *info,
			  enum rdmafault_plane plane, const struct rf_item *item);

/* @now matters only if the rule is timed. */
static __always_inline bool rf_rule_entry_fires(struct rf_rule_entry *entry, struct rf_trigger_state *state,
						const struct rf_qp_info *info, enum rf_point point,
						const struct rf_item *item, u64 now)
{
	if (!rf_rule_takes(&entry->rule, info, point, item))
		return false;
	if (entry->timed)
		return rf_rule_entry_fires_at(entry, state, now);
	this_cpu_inc(entry->counts->matched);
	return rf_trigger_fires(&entry->rule.triggers, &entry->shared, state);
}

/* By ID, which is also by age. Under rf_control_lock, as is all below but the last two. */
extern struct xarray rf_rules;

#endif
