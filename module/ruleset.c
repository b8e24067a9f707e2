// SPDX-License-Identifier: GPL-2.0
#include <linux/audit.h>
#include <linux/percpu.h>
#include <linux/slab.h>

#include "admit.h"
#include "event.h"
#include "limit.h"
#include "main.h"
#include "qp.h"
#include "ruleset.h"
#include "verbs/call.h"
#include "wire/inline.h"

DEFINE_XARRAY(rf_rules);
static u32 last_id;

/* Needs memalloc_noio_save(): the per-CPU allocator takes no GFP_NOIO. */
struct rf_armed *rf_armed_new(void)
{
	struct rf_armed *armed = kzalloc(sizeof(*armed), GFP_KERNEL);

	if (!armed)
		return NULL;
	spin_lock_init(&armed->port_lock);
	armed->tally = alloc_percpu(struct rf_tally);
	if (armed->tally)
		return armed;
	kfree(armed);
	return NULL;
}

void rf_armed_free(struct rf_armed *armed)
{
	rf_netdevs_unclaim(&armed->rule);
	free_percpu(armed->tally);
	kfree(armed->text);
	kfree(armed);
}

void rf_armed_status(const struct rf_armed *armed, struct rf_rule_status *status)
{
	int cpu;

	*status = (struct rf_rule_status){
		.planes = rf_admit_planes(&armed->rule),
		.expired = rf_trigger_expired(&armed->rule.triggers, &armed->shared,
					      ktime_get_ns()),
	};
	for_each_possible_cpu(cpu) {
		const struct rf_tally *tally = per_cpu_ptr(armed->tally, cpu);

		status->tally.matched += READ_ONCE(tally->matched);
		status->tally.fired += READ_ONCE(tally->fired);
	}
}

bool rf_armed_fires_at(struct rf_armed *armed, struct rf_trigger_state *state, u64 now)
{
	const struct rf_rule *rule = &armed->rule;
	bool pauses = rule->action == RF_ACT_PAUSE, fires;

	/* A pause may outlast the part of a period in which it could begin. */
	fires = pauses && rf_port_is_paused(&armed->port, now);
	if (!fires && !rf_trigger_armed_for(&rule->triggers, &armed->shared, now))
		return false;
	this_cpu_inc(armed->tally->matched);
	if (!pauses)
		return rf_trigger_fires(&rule->triggers, &armed->shared, state);
	if (!fires) {
		spin_lock(&armed->port_lock);
		fires = rf_port_stops(&armed->port, rule, &armed->shared, state, now);
		spin_unlock(&armed->port_lock);
	}
	return fires;
}

void rf_armed_record(struct rf_armed *armed, const struct rf_subject *subject,
		     enum rdmafault_plane plane, const struct rf_item *item)
{
	this_cpu_inc(armed->tally->fired);
	rf_event_fault(subject, armed, plane, item);
}

bool rf_rule_lives(u32 id)
{
	return xa_load(&rf_rules, id);
}

void rf_change_begin(struct rf_change *change)
{
	lockdep_assert_held(&rf_control_lock);
	INIT_LIST_HEAD(&change->added);
	INIT_LIST_HEAD(&change->removed);
	change->added_count = 0;
}

/* Gives the rule its ID, and on success owns it. */
int rf_change_add(struct rf_change *change, struct rf_armed *armed)
{
	int err;

	armed->id = last_id + change->added_count + 1;
	armed->timed = rf_trigger_is_timed(&armed->rule.triggers) ||
		       armed->rule.action == RF_ACT_PAUSE;
	if (armed->id == U32_MAX || !rf_limit_allows(RF_LIMIT_RULES, 1))
		return -ENOSPC;
	/* No reader sees it before the commit: they all take the lock. */
	err = xa_insert(&rf_rules, armed->id, armed, GFP_NOIO);
	if (err)
		return err;
	rf_limit_charge(RF_LIMIT_RULES, 1);
	list_add_tail(&armed->node, &change->added);
	change->added_count++;
	return 0;
}

bool rf_change_delete(struct rf_change *change, u32 id)
{
	struct rf_armed *armed = xa_load(&rf_rules, id);

	if (!armed || armed->dead)
		return false;
	if (id > last_id)
		list_del(&armed->node);
	armed->dead = true;
	list_add_tail(&armed->node, &change->removed);
	rf_limit_charge(RF_LIMIT_RULES, -1);
	return true;
}

/* Those of @lease, or with NULL all. */
void rf_change_delete_all(struct rf_change *change, const void *lease)
{
	struct rf_armed *armed;
	unsigned long id;

	xa_for_each(&rf_rules, id, armed)
		if (!lease || armed->lease == lease)
			rf_change_delete(change, id);
}

/* A lease ends in the process that closes it, or dies. */
static void log_change(const struct rf_armed *armed, const char *what)
{
	char comm[4 * TASK_COMM_LEN];
	struct rf_text text = rf_text_in(comm, sizeof(comm));

	rf_text_escaped(&text, current->comm, strnlen(current->comm, TASK_COMM_LEN));
	pr_info("rule %u %s by %s (pid %d, uid %u, login uid %d): %s\n", armed->id, what, comm,
		task_tgid_nr(current), from_kuid(&init_user_ns, current_uid()),
		from_kuid(&init_user_ns, audit_get_loginuid(current)), armed->text);
}

void rf_change_commit(struct rf_change *change)
{
	struct rf_armed *armed, *next;
	u64 now;

	list_for_each_entry(armed, &change->removed, node) {
		xa_erase(&rf_rules, armed->id);
		log_change(armed, "deleted");
	}
	list_for_each_entry(armed, &change->added, node)
		log_change(armed, "added");
	now = ktime_get_ns();
	list_for_each_entry(armed, &change->added, node)
		armed->shared.added_at = now;

	if (!list_empty(&change->removed) || !list_empty(&change->added)) {
		rf_calls_update_rules(&change->added);
		rf_srqs_release_orphans();
		rf_ends_update_rules(&change->added);
		rf_qps_update_rules(!list_empty(&change->removed), last_id + 1);
		if (!list_empty(&change->removed))
			rf_taps_release_orphans();
		rf_links_tick_soon();
	}
	last_id += change->added_count;

	list_for_each_entry_safe(armed, next, &change->removed, node)
		rf_armed_free(armed);
	rf_netdevs_settle(true);
}

void rf_change_abort(struct rf_change *change)
{
	struct rf_armed *armed;
	unsigned long id;

	list_for_each_entry(armed, &change->removed, node) {
		armed->dead = false;
		rf_limit_charge(RF_LIMIT_RULES, 1);
	}
	xa_for_each_start(&rf_rules, id, armed, last_id + 1) {
		xa_erase(&rf_rules, id);
		rf_armed_free(armed);
		rf_limit_charge(RF_LIMIT_RULES, -1);
	}
	rf_netdevs_settle(false);
}

/* Ends the rules of @lease, or with NULL all rules. */
void rf_ruleset_remove(const void *lease)
{
	struct rf_change change;

	mutex_lock(&rf_control_lock);
	rf_change_begin(&change);
	rf_change_delete_all(&change, lease);
	rf_change_commit(&change);
	mutex_unlock(&rf_control_lock);
}
