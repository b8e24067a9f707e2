/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_RULESET_H
#define RF_COMMON_RULESET_H

#include <linux/percpu.h>
#include <linux/xarray.h>

#include "core/rule/binding.h"
#include "global.h"

#define RF_LINK_BITS 1024

struct rf_port;

struct rf_rule_counts {
	u64 matched;
	u64 fired;
	/* These count holds of packets and work requests. One may end on any CPU. */
	unsigned long holds_begun;
	unsigned long holds_ended;
};

/*
 * This is a rule in the rule set. It is freed only after all its bindings. A packet or request that
 * it holds may outlast it, and therefore refers to it by ID.
 */
struct rf_rule_entry {
	u32 id;
	atomic_t ordinals;		/* Each binding takes a number here for its random seed. */
	bool dead;			/* The rule has been deleted. */
	bool ended;			/* Its processes have exited, so it is only listed. */
	bool timed;			/* Whether it fires depends on the time. */
	const void *lease;		/* If set, closing this file deletes the rule. */
	struct list_head node;		/* This links it into a change. */
	struct list_head bindings;	/* Until the commit, they are only reserved. */
	atomic_t binding_count;
	bool misses_qps;		/* When it was added, it could not reach a selected QP. */
	bool was_bound_at_verbs;
	unsigned long next_qp_id;	/* See rf_processes_exited(). */
	struct rcu_head rcu;
	char *text;
	struct rf_rule_counts __percpu *counts;
	struct rf_rule rule;
	struct rf_trigger_shared shared;

	spinlock_t port_lock;		/* It guards @port, and nests inside a flow's lock. */
	struct rf_switch_port port;
	struct rf_port *pfc_port;	/* A "rate" rule with "pfc" uses this instead of @port. */
	struct list_head in_line_node;	/* rf_inline_lock guards it. */

	/* These are for verbs that have no QP. The lock in verbs/call.c guards them. */
	struct list_head call_node;
	struct rf_binding call;
	/* rf_control_lock guards this state of a rule that acts on whole links. */
	struct rf_trigger_state link_trigger;
	/* A link event was last raised in this window, on these links. */
	u64 link_window;
	DECLARE_BITMAP(links_raised, RF_LINK_BITS);
};

static inline struct rf_binding rf_rule_entry_binding(struct rf_rule_entry *entry)
{
	return (struct rf_binding){ NULL, entry, &entry->rule, &entry->shared };
}

static inline bool rf_rule_entry_is_active(const struct rf_rule_entry *entry)
{
	lockdep_assert_held(&rf_control_lock);
	return !entry->dead && !entry->ended;
}

/* These may be called in any context. */
bool rf_rule_is_active(u32 id);
u64 rf_rule_begin_hold(u32 id, u64 due);
void rf_rule_end_hold(u32 id);
void rf_rule_entry_begin_hold(struct rf_rule_entry *entry);
void rf_rule_entry_end_hold(struct rf_rule_entry *entry);
bool rf_rule_entry_holds(const struct rf_rule_entry *entry);

/* The caller holds the lock that guards @state, which also keeps the rule from being freed. */
bool rf_rule_entry_fires_at(struct rf_rule_entry *entry, struct rf_trigger_state *state, u64 now);
void rf_rule_entry_record(struct rf_rule_entry *entry, const struct rf_qp_info *info,
			  enum rdmafault_plane plane, const struct rf_item *item);

/* @now matters only if the rule is timed. */
static __always_inline bool rf_rule_entry_fires(struct rf_rule_entry *entry,
						struct rf_trigger_state *state,
						const struct rf_qp_info *info, enum rf_point point,
						const struct rf_item *item, u64 now)
{
	if (!rf_rule_matches(&entry->rule, info, point, item))
		return false;
	if (entry->timed)
		return rf_rule_entry_fires_at(entry, state, now);
	this_cpu_inc(entry->counts->matched);
	return rf_trigger_fires(&entry->rule.triggers, &entry->shared, state);
}

/* The index is the rule's ID, which grows with time. Writers hold rf_control_lock. */
extern struct xarray rf_rules;

/* These marks in rf_rules spare a walk over all rules. */
#define RF_MARK_TIMED XA_MARK_0
#define RF_MARK_CALLER XA_MARK_1	/* The rule has a "caller" selector. */

#endif
