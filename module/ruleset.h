/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_RULESET_H
#define RF_RULESET_H

#include <linux/percpu.h>
#include <linux/xarray.h>

#include "core/packet/switch_port.h"

#define RF_LINKS_TOLD_APART 1024

struct rf_tally {
	u64 matched;
	u64 fired;
};

/*
 * A rule in the set. It is freed only after every binding of it. What it holds may
 * outlast it, and so knows it by ID.
 */
struct rf_armed {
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
	struct rf_tally __percpu *tally;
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
	DECLARE_BITMAP(links_raised, RF_LINKS_TOLD_APART);
};

/* Rules added and deleted together, so that it happens whole or not at all. */
struct rf_change {
	struct list_head added;
	struct list_head removed;
	u32 added_count;
	unsigned long freed_bindings;	/* those of @removed */
};

struct rf_rule_status {
	struct rf_tally tally;
	u32 planes;
	bool expired;
};

/* Under rf_control_lock. */
static inline bool rf_armed_lives(const struct rf_armed *armed)
{
	return !armed->dead && !armed->ended;
}

/* From any context. */
bool rf_rule_lives(u32 id);
u64 rf_rule_hold(u32 id, u64 due);
void rf_rule_let_go(u32 id);

/* Under the lock that guards @state, which also keeps the rule from being freed. */
bool rf_armed_fires_at(struct rf_armed *armed, struct rf_trigger_state *state, u64 now);
void rf_armed_record(struct rf_armed *armed, const struct rf_qp_info *info,
		     enum rdmafault_plane plane, const struct rf_item *item);

/* @now matters only if the rule is timed. */
static __always_inline bool rf_armed_fires(struct rf_armed *armed, struct rf_trigger_state *state,
					   const struct rf_qp_info *info, enum rf_point point,
					   const struct rf_item *item, u64 now)
{
	if (!rf_rule_takes(&armed->rule, info, point, item))
		return false;
	if (armed->timed)
		return rf_armed_fires_at(armed, state, now);
	this_cpu_inc(armed->tally->matched);
	return rf_trigger_fires(&armed->rule.triggers, &armed->shared, state);
}

/* By ID, which is also by age. Under rf_control_lock, as is all below but the last two. */
extern struct xarray rf_rules;

struct rf_armed *rf_armed_new(void);
void rf_armed_free(struct rf_armed *armed);
void rf_armed_status(const struct rf_armed *armed, struct rf_rule_status *status);

void rf_change_begin(struct rf_change *change);
int rf_change_add(struct rf_change *change, struct rf_armed *armed);
int rf_change_reserve(struct rf_change *change, struct rf_armed *armed);
bool rf_change_delete(struct rf_change *change, u32 id);
void rf_change_delete_all(struct rf_change *change, const void *lease);
void rf_change_commit(struct rf_change *change);
void rf_change_abort(struct rf_change *change);

void rf_ruleset_remove(const void *lease);
void rf_ruleset_exit(void);

#endif
