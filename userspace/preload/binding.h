/* SPDX-License-Identifier: GPL-2.0 */
/* This process's copy of a rule, and the state that the rule has for one QP or SRQ. */
#ifndef RF_BINDING_H
#define RF_BINDING_H

#include <sys/queue.h>

#include "core/rule/binding.h"
#include "shm/shm.h"

typedef struct shm_counter *_Atomic atomic_counter;

/* The lock of its QP or SRQ guards it. binding_triggers() sets the fields for binding_pass(). */
struct binding {
	struct rf_binding engine;
	const atomic_uint *slot_serial;	/* It differs from @serial once the rule is deleted. */
	u32 serial;
	bool stays_armed;		/* It is armed, and its time never ends. */
	bool armed;
	u64 armed_changes;		/* @armed is valid before this time. */
	u64 quiet_until;		/* The triggers need not see the matches up to this one. */
	const atomic_counter *counter;	/* It belongs to the CPU that last ran the triggers. */
	s64 counter_limit;		/* This is a counter's share of an "nth", if it has one. */
};

/* These are the rules that select a QP or an SRQ. They change under its lock and control_lock. */
struct bindings {
	struct rf_binding *first;
	bool timed;			/* One of them has "start", "for" or "period". */
};

/* This is the process's own copy of a rule in the shm file. */
struct rf_rule_entry {
	TAILQ_ENTRY(rf_rule_entry) node;
	u32 serial;
	u32 srqs;			/* This many have been bound to it. */
	bool leased;
	bool deleted;
	struct shm_rule *slot;
	struct shm_counter *all_counters;	/* There are SHM_CPUS of them. */
	atomic_counter counters[SHM_CPUS];	/* Each CPU counts its matches here. */
	struct rf_rule rule;
	struct binding call;		/* It serves the verbs that have no QP and no SRQ. */
	char wired[sizeof(((struct shm_rule *)0)->wired)];
};

#pragma GCC visibility push(hidden)

void binding_init(struct binding *binding, struct rf_rule_entry *entry, u32 ordinal);
struct rf_binding *binding_new(struct rf_rule_entry *entry, u32 ordinal);
void binding_free(struct rf_binding *binding);
bool binding_triggers(struct rf_binding *engine, u64 now);
void rule_count_fault(struct rf_rule_entry *entry);

#pragma GCC visibility pop

/* Return: the time, or 0 if none of the rules needs to know it. */
static inline u64 bindings_now(const struct bindings *bindings)
{
	return unlikely(bindings->timed) ? monotonic_ns() : 0;
}

/* Return: false if the count would pass @limit, or if another thread has just changed it. */
static __always_inline bool counter_add(struct shm_counter *counter, u32 matches, s64 limit)
{
	s64 count = counter->matched;

	return likely(count + matches <= limit) &&
	       atomic_compare_exchange_strong(&counter->matched, &count, count + matches);
}

/*
 * Does what binding_triggers() would do with @matches, if the rule is sure to fire on none of them.
 * @now may be 0. Return: false, with nothing changed, if it may fire.
 */
static __always_inline bool binding_pass(struct binding *binding, u32 matches, u64 now)
{
	if (unlikely(!binding->stays_armed)) {
		if (binding->armed_changes != RF_NEVER &&
		    (now ?: monotonic_ns()) >= binding->armed_changes)
			return false;
		if (!binding->armed)
			return true;
	}
	if (unlikely(binding->engine.state.matches + matches > binding->quiet_until ||
		     *binding->slot_serial != binding->serial ||
		     !counter_add(*binding->counter, matches, binding->counter_limit)))
		return false;
	binding->engine.state.matches += matches;
	return true;
}

#endif
