// SPDX-License-Identifier: GPL-2.0
#include <linux/audit.h>
#include <linux/percpu.h>
#include <linux/slab.h>

#include "common/compat.h"
#include "common/limit.h"
#include "common/process.h"
#include "common/site.h"
#include "common/stall_tracker.h"
#include "control.h"
#include "verbs/plane.h"
#include "wire/inline_qp.h"
#include "wire/plane.h"
#include "wire/port.h"

/* A module is not told when a process exits, so it checks at this interval. */
#define PROCESS_POLL_INTERVAL (HZ / 10)

static u32 last_id;

static void poll_processes(struct work_struct *work);
static DECLARE_DELAYED_WORK(process_work, poll_processes);

/* The caller uses memalloc_noio_save(), because the per-CPU allocator does not take GFP_NOIO. */
struct rf_rule_entry *rf_rule_entry_new(void)
{
	struct rf_rule_entry *entry = kzalloc(sizeof(*entry), GFP_KERNEL);

	if (!entry)
		return NULL;
	INIT_LIST_HEAD(&entry->bindings);
	spin_lock_init(&entry->port_lock);
	entry->call = rf_rule_entry_binding(entry);
	entry->counts = alloc_percpu(struct rf_rule_counts);
	if (entry->counts)
		return entry;
	kfree(entry);
	return NULL;
}

static void free_entry_rcu(struct rcu_head *rcu)
{
	struct rf_rule_entry *entry = container_of(rcu, struct rf_rule_entry, rcu);

	free_percpu(entry->counts);
	kfree(entry);
}

void rf_rule_entry_free(struct rf_rule_entry *entry)
{
	rf_rule_cancel_bindings(entry);
	rf_port_destroy(entry->pfc_port);
	rf_watch_unclaim(&entry->rule);
	kvfree(entry->rule.selection.processes);
	kfree(entry->text);
	/* Held packets and requests look the rule up by its ID, under RCU. */
	call_rcu(&entry->rcu, free_entry_rcu);
}

/* A QP may still hold the work requests of a rule that is no longer bound to it. */
static void release_verbs_orphans(void)
{
	struct rf_qp *qp;

	list_for_each_entry(qp, &rf_device_qps, list_node) {
		rf_verbs_release_orphans(qp);
		cond_resched();
	}
}

/* Gives the planes the @added rules. The @removed rules are unbound, and their holds end. */
static void update_planes(struct list_head *added, struct list_head *removed)
{
	struct rf_rule_entry *entry;
	bool at_verbs = false;

	rf_sites_need(RF_FOR_RULES, xa_marked(&rf_rules, RF_MARK_CALLER));
	rf_calls_update_rules(added);
	rf_srqs_release_orphans();
	rf_inline_update_rules(added);
	list_for_each_entry(entry, removed, node) {
		rf_rule_unbind(entry);
		at_verbs |= entry->was_bound_at_verbs;
	}
	if (at_verbs)
		release_verbs_orphans();
	if (!list_empty(removed))
		rf_taps_release_orphans();
	list_for_each_entry(entry, added, node)
		rf_rule_notify_planes(entry);
}

static void end_rules_without_processes(void)
{
	bool any_left = false;
	struct rf_rule_entry *entry;
	unsigned long id;
	LIST_HEAD(ended);
	LIST_HEAD(none);

	xa_for_each(&rf_rules, id, entry) {
		if (entry->ended || !rf_selection_names_process(&entry->rule.selection))
			continue;
		if (rf_processes_exited(&entry->rule.selection, &entry->next_qp_id)) {
			WRITE_ONCE(entry->ended, true);
			list_add_tail(&entry->node, &ended);
		}
		any_left |= !entry->ended;
		cond_resched();
	}
	if (!list_empty(&ended))
		update_planes(&none, &ended);
	if (any_left)
		queue_delayed_work(system_dfl_wq, &process_work, PROCESS_POLL_INTERVAL);
}

static void poll_processes(struct work_struct *work)
{
	mutex_lock(&rf_control_lock);
	end_rules_without_processes();
	mutex_unlock(&rf_control_lock);
}

/* A rule has expired when it can never fire again and holds nothing. */
static bool is_expired(const struct rf_rule_entry *entry)
{
	const struct rf_rule *rule = &entry->rule;
	unsigned long next_qp_id = entry->next_qp_id;
	u64 now = ktime_get_ns();

	/* A user who has waited for the process must not find its rule still active. */
	if (!entry->ended && rf_processes_exited(&rule->selection, &next_qp_id))
		end_rules_without_processes();
	if (!entry->ended &&
	    (!rf_trigger_expired(&rule->triggers, &entry->shared, now) ||
	     (rf_rule_action(rule)->pauses && rf_switch_port_is_paused(&entry->port, now))))
		return false;
	return !rf_rule_entry_holds(entry);
}

void rf_rule_entry_status(const struct rf_rule_entry *entry, struct rf_rule_status *status)
{
	int cpu;

	lockdep_assert_held(&rf_control_lock);
	*status = (struct rf_rule_status){
		.planes = rf_admit_planes(&entry->rule),
		.expired = is_expired(entry),
	};
	for_each_possible_cpu(cpu) {
		const struct rf_rule_counts *counts = per_cpu_ptr(entry->counts, cpu);

		status->counts.matched += READ_ONCE(counts->matched);
		status->counts.fired += READ_ONCE(counts->fired);
	}
}

void rf_change_begin(struct rf_change *change)
{
	lockdep_assert_held(&rf_control_lock);
	INIT_LIST_HEAD(&change->added);
	INIT_LIST_HEAD(&change->removed);
	change->added_count = 0;
	change->freed_bindings = 0;
	/* No QP is added or closed until the commit, so bindings can be reserved for all. */
	rf_inline_sync_locked();
	change->last_inline_id = list_empty(&rf_inline_qps) ? 0 :
		list_last_entry(&rf_inline_qps, struct rf_qp, list_node)->info.id;
}

/* Gives the rule its ID. On success, the change owns the rule. */
int rf_change_add(struct rf_change *change, struct rf_rule_entry *entry)
{
	int err;

	lockdep_assert_held(&rf_control_lock);
	entry->id = last_id + change->added_count + 1;
	entry->timed = rf_trigger_is_timed(&entry->rule.triggers) ||
		       rf_rule_action(&entry->rule)->pauses;
	if (entry->id == U32_MAX || !rf_limit_allows(RF_LIMIT_RULES, 1))
		return -ENOSPC;
	/* Readers hold the lock or look up older IDs, so none sees the rule before the commit. */
	err = xa_insert(&rf_rules, entry->id, entry, GFP_NOIO);
	if (err)
		return err;
	if (entry->timed)
		xa_set_mark(&rf_rules, entry->id, RF_MARK_TIMED);
	if (entry->rule.selection.selectors & BIT(RF_SEL_CALLER))
		xa_set_mark(&rf_rules, entry->id, RF_MARK_CALLER);
	rf_limit_charge(RF_LIMIT_RULES, 1);
	list_add_tail(&entry->node, &change->added);
	change->added_count++;
	return 0;
}

bool rf_change_delete(struct rf_change *change, u32 id)
{
	struct rf_rule_entry *entry = xa_load(&rf_rules, id);

	lockdep_assert_held(&rf_control_lock);
	if (!entry || entry->dead)
		return false;
	if (id > last_id)
		list_del(&entry->node);
	entry->dead = true;
	list_add_tail(&entry->node, &change->removed);
	change->freed_bindings += atomic_read(&entry->binding_count);
	rf_limit_charge(RF_LIMIT_RULES, -1);
	return true;
}

/* Deletes the rules of @lease, or all rules if that is NULL. */
void rf_change_delete_all(struct rf_change *change, const void *lease)
{
	struct rf_rule_entry *entry;
	unsigned long id;

	xa_for_each(&rf_rules, id, entry)
		if (!lease || entry->lease == lease)
			rf_change_delete(change, id);
}

/* The end of a lease is logged in the name of the process that closed it or died. */
static void log_change(const struct rf_rule_entry *entry, const char *what)
{
	char comm[4 * TASK_COMM_LEN];
	struct rf_text text = rf_text_in(comm, sizeof(comm));

	rf_text_escaped(&text, current->comm, strnlen(current->comm, TASK_COMM_LEN));
	pr_info("rule %u %s by %s (pid %d, uid %u, login uid %d): %s\n", entry->id, what, comm,
		task_tgid_nr(current), from_kuid(&init_user_ns, current_uid()),
		from_kuid(&init_user_ns, audit_get_loginuid(current)), entry->text);
}

/* No bindings were reserved for the in-line QPs that appeared during the change. */
static void bind_late_inline_qps(const struct rf_change *change)
{
	struct rf_qp *qp;

	list_for_each_entry_reverse(qp, &rf_inline_qps, list_node)
		if (qp->info.id <= change->last_inline_id)
			break;
	list_for_each_entry_continue(qp, &rf_inline_qps, list_node) {
		rf_tracker_update(qp);
		rf_rule_list_bind(&qp->wire_rules, last_id + 1);
		cond_resched();
	}
}

static void apply(struct rf_change *change)
{
	bool removed_timed = false, on_links = false, of_process = false;
	struct rf_rule_entry *entry;
	u64 now;

	list_for_each_entry(entry, &change->removed, node) {
		xa_erase(&rf_rules, entry->id);
		log_change(entry, "deleted");
		if (entry->id > last_id)
			rf_rule_cancel_bindings(entry);
		removed_timed |= entry->timed;
		on_links |= rf_rule_acts_on_links(&entry->rule);
	}
	list_for_each_entry(entry, &change->added, node) {
		log_change(entry, "added");
		on_links |= rf_rule_acts_on_links(&entry->rule);
		of_process |= rf_selection_names_process(&entry->rule.selection);
	}
	/* The trackers start before the rules are bound, so that they time the first fault. */
	list_for_each_entry(entry, &change->added, node)
		if (entry->timed)
			rf_trackers_add_rule(entry);
	if (removed_timed)
		rf_trackers_stop_orphans();
	now = ktime_get_ns();
	list_for_each_entry(entry, &change->added, node) {
		entry->shared.added_at = now;
		rf_rule_link_bindings(entry);
	}

	update_planes(&change->added, &change->removed);
	bind_late_inline_qps(change);
	if (on_links)
		rf_links_tick();
	if (of_process)
		queue_delayed_work(system_dfl_wq, &process_work, PROCESS_POLL_INTERVAL);
}

void rf_change_commit(struct rf_change *change)
{
	struct rf_rule_entry *entry, *next;

	lockdep_assert_held(&rf_control_lock);
	if (!list_empty(&change->removed) || !list_empty(&change->added))
		apply(change);
	last_id += change->added_count;

	list_for_each_entry_safe(entry, next, &change->removed, node)
		rf_rule_entry_free(entry);
	rf_watch_end_change(true);
}

void rf_change_abort(struct rf_change *change)
{
	struct rf_rule_entry *entry;
	unsigned long id;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(entry, &change->removed, node) {
		entry->dead = false;
		rf_limit_charge(RF_LIMIT_RULES, 1);
	}
	xa_for_each_start(&rf_rules, id, entry, last_id + 1) {
		xa_erase(&rf_rules, id);
		rf_rule_entry_free(entry);
		rf_limit_charge(RF_LIMIT_RULES, -1);
	}
	rf_watch_end_change(false);
}

/* Deletes the rules of @lease, or all rules if that is NULL, as a change of its own. */
void rf_rules_remove(const void *lease)
{
	struct rf_change change;

	mutex_lock(&rf_control_lock);
	rf_change_begin(&change);
	rf_change_delete_all(&change, lease);
	rf_change_commit(&change);
	mutex_unlock(&rf_control_lock);
}

/* Call this when no rule can be added any more. */
void rf_changes_exit(void)
{
	rf_rules_remove(NULL);
	cancel_delayed_work_sync(&process_work);
}
