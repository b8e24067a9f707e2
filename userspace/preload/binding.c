// SPDX-License-Identifier: GPL-2.0
/*
 * Counting a rule's matches, and running its triggers. Each match is counted in the shm file at
 * once, so the counts are exact even after a kill. But each CPU has a counter of its own there.
 *
 * "nth N" needs the count of the whole job, and yet CPUs must not share one. So each counter has
 * an equal share of the first N - 1 matches. A match that finds room in any counter's share cannot
 * be the Nth. A CPU that has filled a share moves on to another counter. When all are full, fewer
 * than SHM_CPUS matches are left before the Nth, and the triggers count those in one place.
 */
#include <sched.h>

#include "library.h"

/* Threads move, so a binding looks up its CPU again after this many matches. */
#define MATCHES_PER_CPU_CHECK 4096

static u32 current_cpu(void)
{
	return (u32)sched_getcpu() % SHM_CPUS;
}

void binding_init(struct binding *binding, struct rf_rule_entry *entry, u32 ordinal)
{
	*binding = (struct binding){
		.engine.entry = entry,
		.engine.rule = &entry->rule,
		.engine.shared = &entry->slot->shared,
		.engine.state.ordinal = ordinal,
		.slot_serial = &entry->slot->serial,
		.serial = entry->serial,
	};
}

/* Return: NULL if there is no memory. */
struct rf_binding *binding_new(struct rf_rule_entry *entry, u32 ordinal)
{
	struct binding *binding = calloc_lines(sizeof(*binding));

	if (!binding)
		return NULL;
	binding_init(binding, entry, ordinal);
	return &binding->engine;
}

/* A deleted rule's slot in the shm file, and its counters, may belong to another rule already. */
static bool has_slot(const struct rf_rule_entry *entry)
{
	return entry->slot->serial == entry->serial;
}

void binding_free(struct rf_binding *binding)
{
	if (has_slot(binding->entry))
		rf_trigger_end_burst(&binding->rule->triggers, binding->shared, &binding->state);
	free(container_of(binding, struct binding, engine));
}

static void update_armed(struct binding *binding, u64 now)
{
	const struct rf_triggers *triggers = &binding->engine.rule->triggers;
	/* A rule that is used up still counts matches in its later windows. */
	const struct rf_trigger_shared unused = { .added_at = binding->engine.shared->added_at };
	u64 left = rf_trigger_armed_for(triggers, &unused, now);

	binding->armed = left;
	binding->stays_armed = left == RF_NEVER;
	binding->armed_changes = left && left != RF_NEVER ? now + left : RF_NEVER;
	if (!left)
		rf_trigger_window(triggers, &unused, now, &binding->armed_changes);
}

/* Return: a counter with fewer than @limit matches, or NULL. Each CPU begins at its own. */
static struct shm_counter *find_below(const struct rf_rule_entry *entry, u32 cpu, s64 limit)
{
	u32 i;

	for (i = cpu; i < cpu + SHM_CPUS; i++)
		if (entry->all_counters[i % SHM_CPUS].matched < limit)
			return &entry->all_counters[i % SHM_CPUS];
	return NULL;
}

/* Return: false, with the match not counted, if every counter's share of an "nth" is full. */
static bool count_in_share(struct rf_rule_entry *entry, u32 cpu, s64 share)
{
	struct shm_counter *counter = entry->counters[cpu];
	atomic64_t *before_nth = &entry->slot->shared.matches;

	if (!share || *before_nth)
		return false;
	while (!counter || !counter_add(counter, 1, share)) {
		/* No other CPU is using a counter that is still at zero. */
		counter = find_below(entry, cpu, 1) ?: find_below(entry, cpu, share);
		if (!counter) {
			atomic_compare_exchange_strong(before_nth, &(s64){ 0 }, share * SHM_CPUS);
			return false;
		}
		entry->counters[cpu] = counter;
	}
	return true;
}

static void count_on_cpu(struct rf_rule_entry *entry, u32 cpu)
{
	struct shm_counter *counter = &entry->all_counters[cpu];

	/* Neighbouring CPUs read this line on each match. */
	if (entry->counters[cpu] != counter)
		entry->counters[cpu] = counter;
	counter->matched++;
}

/* Counts a match. The caller holds the lock that guards the binding. Return: whether it fires. */
bool binding_triggers(struct rf_binding *engine, u64 now)
{
	struct binding *binding = container_of(engine, struct binding, engine);
	const struct rf_triggers *triggers = &engine->rule->triggers;
	s64 share = ((triggers->value[RF_TRIG_NTH] ?: 1) - 1) / SHM_CPUS;
	struct rf_trigger_state *state = &engine->state;
	struct rf_rule_entry *entry = engine->entry;
	bool fires;
	u32 cpu;

	if (!has_slot(entry))
		return false;
	if (now >= binding->armed_changes)
		update_armed(binding, now);
	if (!binding->armed)
		return false;
	cpu = current_cpu();
	binding->counter = &entry->counters[cpu];
	if (count_in_share(entry, cpu, share)) {
		binding->counter_limit = share;
		binding->quiet_until = ++state->matches + MATCHES_PER_CPU_CHECK;
		return false;
	}
	count_on_cpu(entry, cpu);
	fires = rf_trigger_fires(triggers, engine->shared, state);
	binding->counter_limit = LLONG_MAX;
	binding->quiet_until = min(state->quiet_until, state->matches + MATCHES_PER_CPU_CHECK);
	return fires;
}

void rule_count_fault(struct rf_rule_entry *entry)
{
	entry->all_counters[current_cpu()].fired++;
}

bool rf_side_fires(struct rf_vqp *vqp, struct rf_binding *binding, enum rf_point point,
		   const struct rf_item *item, u64 now)
{
	return rf_rule_matches(binding->rule, vqp->info, point, item) &&
	       binding_triggers(binding, now);
}

/* Only a kernel ULP's calls have sites. */
void rf_side_count_call(struct rf_vqp *vqp, enum rf_point point, const struct rf_item *item)
{
}

void rf_side_record_fault(struct rf_vqp *vqp, struct rf_binding *binding,
			  const struct rf_item *item)
{
	struct rf_fault fault = { binding->rule, binding->shared, binding->entry->slot->id };
	struct shm_qp *record;

	rule_count_fault(binding->entry);
	if (vqp->is_srq)
		return;
	record = container_of(vqp, struct qp, vqp)->record;
	rf_progress_hit_verb(&record->progress, item, rf_vqp_outstanding(vqp), &fault,
			     monotonic_ns());
	record->counts.injected++;
}
