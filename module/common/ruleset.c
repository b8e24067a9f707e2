// SPDX-License-Identifier: GPL-2.0
#include "census.h"
#include "event.h"
#include "ruleset.h"

DEFINE_XARRAY(rf_rules);

bool rf_rule_entry_fires_at(struct rf_rule_entry *entry, struct rf_trigger_state *state, u64 now)
{
	const struct rf_rule *rule = &entry->rule;
	bool pauses = rf_rule_action(rule)->pauses, fires;

	/* A pause may outlast the part of a period in which it could begin. */
	fires = pauses && rf_switch_port_is_paused(&entry->port, now);
	if (!fires && !rf_trigger_armed_for(&rule->triggers, &entry->shared, now))
		return false;
	this_cpu_inc(entry->counts->matched);
	if (!pauses)
		return rf_trigger_fires(&rule->triggers, &entry->shared, state);
	if (!fires) {
		spin_lock(&entry->port_lock);
		fires = rf_switch_port_match_pause(&entry->port, rule, &entry->shared, state, now);
		spin_unlock(&entry->port_lock);
	}
	return fires;
}

void rf_rule_entry_record(struct rf_rule_entry *entry, const struct rf_qp_info *info,
			  enum rdmafault_plane plane, const struct rf_item *item)
{
	this_cpu_inc(entry->counts->fired);
	rf_census_note_fault(&entry->rule, info, item);
	rf_event_fault(info, entry->id, &entry->rule, plane, item);
}

bool rf_rule_is_active(u32 id)
{
	const struct rf_rule_entry *entry;
	bool active;

	rcu_read_lock();
	entry = xa_load(&rf_rules, id);
	active = entry && !READ_ONCE(entry->ended);
	rcu_read_unlock();
	return active;
}

void rf_rule_entry_begin_hold(struct rf_rule_entry *entry)
{
	this_cpu_inc(entry->counts->holds_begun);
}

void rf_rule_entry_end_hold(struct rf_rule_entry *entry)
{
	/* This pairs with rf_rule_entry_holds(), which must not see an end before its beginning. */
	smp_wmb();
	this_cpu_inc(entry->counts->holds_ended);
}

/*
 * Both counts only grow, and the ends are summed first. Equal sums therefore prove that the rule
 * held nothing at the instant between the two loops. SRCU counts its readers in the same way.
 */
bool rf_rule_entry_holds(const struct rf_rule_entry *entry)
{
	unsigned long begun = 0, ended = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		ended += READ_ONCE(per_cpu_ptr(entry->counts, cpu)->holds_ended);
	/* This pairs with rf_rule_entry_end_hold(). */
	smp_rmb();
	for_each_possible_cpu(cpu)
		begun += READ_ONCE(per_cpu_ptr(entry->counts, cpu)->holds_begun);
	return begun != ended;
}

/*
 * Counts a packet or work request that rule @id begins to hold. @id is 0 for one that is held only
 * to keep the order. rf_rule_end_hold() must follow.
 *
 * The caller holds the lock of its queue. If the rule ends meanwhile, either its end finds the item
 * in the queue or this function finds that the rule has ended.
 *
 * Return: @due, or the end of the rule if that is sooner, or 0 if the rule has gone.
 */
u64 rf_rule_begin_hold(u32 id, u64 due)
{
	struct rf_rule_entry *entry;
	u64 end = 0;

	if (!id)
		return due;
	rcu_read_lock();
	entry = xa_load(&rf_rules, id);
	if (entry) {
		rf_rule_entry_begin_hold(entry);
		if (!READ_ONCE(entry->ended))
			end = rf_trigger_end(&entry->rule.triggers, &entry->shared);
	}
	rcu_read_unlock();
	return min(due, end);
}

void rf_rule_end_hold(u32 id)
{
	struct rf_rule_entry *entry;

	if (!id)
		return;
	rcu_read_lock();
	entry = xa_load(&rf_rules, id);
	if (entry)
		rf_rule_entry_end_hold(entry);
	rcu_read_unlock();
}
