// SPDX-License-Identifier: GPL-2.0
#include <linux/audit.h>
#include <linux/percpu.h>
#include <linux/slab.h>

#include "admit.h"
#include "compat.h"
#include "event.h"
#include "limit.h"
#include "main.h"
#include "process.h"
#include "qp.h"
#include "ruleset.h"
#include "verbs/call.h"
#include "wire/inline.h"

/* A module is not told when a process ends, so it looks this often. */
#define PROCESS_POLL_INTERVAL (HZ / 10)

DEFINE_XARRAY(rf_rules);
static u32 last_id;

static void poll_processes(struct work_struct *work);
static DECLARE_DELAYED_WORK(process_work, poll_processes);

/* Needs memalloc_noio_save(): the per-CPU allocator takes no GFP_NOIO. */
struct rf_armed *rf_armed_new(void)
{
	struct rf_armed *armed = kzalloc(sizeof(*armed), GFP_KERNEL);

	if (!armed)
		return NULL;
	spin_lock_init(&armed->port_lock);
	INIT_LIST_HEAD(&armed->reserved);
	armed->tally = alloc_percpu(struct rf_tally);
	if (armed->tally)
		return armed;
	kfree(armed);
	return NULL;
}

void rf_armed_free(struct rf_armed *armed)
{
	rf_reserved_cancel(armed);
	rf_netdevs_unclaim(&armed->rule);
	rf_processes_free(&armed->rule.selection);
	free_percpu(armed->tally);
	kfree(armed->text);
	/* Those who know it by ID look it up under RCU. */
	kfree_rcu(armed, rcu);
}

/* Brings in the @added rules. With @any_gone, unbinds the others and releases what they hold. */
static void update_planes(struct list_head *added, bool any_gone)
{
	rf_calls_update_rules(added);
	rf_srqs_release_orphans();
	rf_ends_update_rules(added);
	rf_qps_update_rules(any_gone, last_id + 1);
	if (any_gone)
		rf_taps_release_orphans();
}

static void end_rules_without_processes(void)
{
	bool any_ended = false, any_left = false;
	struct rf_armed *armed;
	unsigned long id;
	LIST_HEAD(none);

	xa_for_each(&rf_rules, id, armed) {
		if (armed->ended || !rf_processes_are_needed(&armed->rule.selection))
			continue;
		if (rf_processes_are_gone(&armed->rule.selection, &armed->survivor))
			WRITE_ONCE(armed->ended, true);
		any_ended |= armed->ended;
		any_left |= !armed->ended;
		cond_resched();
	}
	if (any_ended)
		update_planes(&none, true);
	if (any_left)
		queue_delayed_work(system_dfl_wq, &process_work, PROCESS_POLL_INTERVAL);
}

static void poll_processes(struct work_struct *work)
{
	mutex_lock(&rf_control_lock);
	end_rules_without_processes();
	mutex_unlock(&rf_control_lock);
}

/* A rule is expired once it will never fire again, and nothing waits because of it. */
static bool is_expired(const struct rf_armed *armed)
{
	const struct rf_rule *rule = &armed->rule;
	unsigned long survivor = armed->survivor;
	u64 now = ktime_get_ns();

	/* Whoever has waited for a process must not find its rule still armed. */
	if (!armed->ended && rf_processes_are_gone(&rule->selection, &survivor))
		end_rules_without_processes();
	if (!armed->ended &&
	    (!rf_trigger_expired(&rule->triggers, &armed->shared, now) ||
	     (rule->action == RF_ACT_PAUSE && rf_switch_port_is_paused(&armed->port, now))))
		return false;
	return !atomic_read(&armed->holds);
}

void rf_armed_status(const struct rf_armed *armed, struct rf_rule_status *status)
{
	int cpu;

	*status = (struct rf_rule_status){
		.planes = rf_admit_planes(&armed->rule),
		.expired = is_expired(armed),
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
	fires = pauses && rf_switch_port_is_paused(&armed->port, now);
	if (!fires && !rf_trigger_armed_for(&rule->triggers, &armed->shared, now))
		return false;
	this_cpu_inc(armed->tally->matched);
	if (!pauses)
		return rf_trigger_fires(&rule->triggers, &armed->shared, state);
	if (!fires) {
		spin_lock(&armed->port_lock);
		fires = rf_switch_port_stops(&armed->port, rule, &armed->shared, state, now);
		spin_unlock(&armed->port_lock);
	}
	return fires;
}

void rf_armed_record(struct rf_armed *armed, const struct rf_qp_info *info,
		     enum rdmafault_plane plane, const struct rf_item *item)
{
	this_cpu_inc(armed->tally->fired);
	rf_event_fault(info, armed, plane, item);
}

bool rf_rule_lives(u32 id)
{
	const struct rf_armed *armed;
	bool lives;

	rcu_read_lock();
	armed = xa_load(&rf_rules, id);
	lives = armed && !READ_ONCE(armed->ended);
	rcu_read_unlock();
	return lives;
}

/**
 * rf_rule_hold() - count a packet or a work request that a rule begins to hold
 * @id: the rule's, or 0 for what only waits its turn
 * @due: when the action would let go
 *
 * Call it under the lock of the queue. A rule that ends meanwhile then either finds
 * the item there, or is found to have ended. rf_rule_let_go() must follow.
 *
 * Return: @due, or the rule's end if that is sooner; 0 if the rule has gone.
 */
u64 rf_rule_hold(u32 id, u64 due)
{
	struct rf_armed *armed;
	u64 end = 0;

	if (!id)
		return due;
	rcu_read_lock();
	armed = xa_load(&rf_rules, id);
	if (armed) {
		atomic_inc(&armed->holds);
		if (!READ_ONCE(armed->ended))
			end = rf_trigger_end(&armed->rule.triggers, &armed->shared);
	}
	rcu_read_unlock();
	return min(due, end);
}

void rf_rule_let_go(u32 id)
{
	struct rf_armed *armed;

	if (!id)
		return;
	rcu_read_lock();
	armed = xa_load(&rf_rules, id);
	if (armed)
		atomic_dec(&armed->holds);
	rcu_read_unlock();
}

void rf_change_begin(struct rf_change *change)
{
	lockdep_assert_held(&rf_control_lock);
	INIT_LIST_HEAD(&change->added);
	INIT_LIST_HEAD(&change->removed);
	change->added_count = 0;
	change->freed_bindings = 0;
	/* From here to the commit no QP comes or goes, so bindings can be reserved for all. */
	rf_ends_list_changes();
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
	/* No reader sees it before the commit: they take the lock, or ask for an older ID. */
	err = xa_insert(&rf_rules, armed->id, armed, GFP_NOIO);
	if (err)
		return err;
	rf_limit_charge(RF_LIMIT_RULES, 1);
	list_add_tail(&armed->node, &change->added);
	change->added_count++;
	return 0;
}

/* Makes an added rule's bindings, so that the commit cannot fail. Return: 0, -ENOSPC or -ENOMEM. */
int rf_change_reserve(struct rf_change *change, struct rf_armed *armed)
{
	struct rf_qp *qp;
	unsigned long id;
	int err;

	xa_for_each(&rf_qps, id, qp) {
		if (qp->closing)
			continue;
		err = rf_site_reserve(&qp->flow.site, armed, change->freed_bindings) ?:
		      rf_site_reserve(&qp->verbs.site, armed, change->freed_bindings);
		if (err)
			return err;
		cond_resched();
	}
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
	change->freed_bindings += atomic_read(&armed->bindings);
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
	/* Ahead of the bindings, so that no fault goes untimed. */
	if (!list_empty(&change->removed) || !list_empty(&change->added))
		rf_trackers_update(last_id + 1);
	now = ktime_get_ns();
	list_for_each_entry(armed, &change->added, node) {
		armed->shared.added_at = now;
		rf_reserved_bind(armed);
	}

	if (!list_empty(&change->removed) || !list_empty(&change->added)) {
		update_planes(&change->added, !list_empty(&change->removed));
		rf_links_tick_soon();
		queue_delayed_work(system_dfl_wq, &process_work, PROCESS_POLL_INTERVAL);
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

/* Once no rule can be added any more. */
void rf_ruleset_exit(void)
{
	rf_ruleset_remove(NULL);
	cancel_delayed_work_sync(&process_work);
}
