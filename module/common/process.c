// SPDX-License-Identifier: GPL-2.0
/*
 * The processes that a rule's "pid" and "tree" selectors name. PIDs are reused, so a rule keeps the
 * PID and the start time of each process that it matched when it was added.
 */
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "origin.h"
#include "process.h"
#include "qp.h"

static bool is_pid_clause(const struct rf_clause *clause)
{
	return clause->selector == RF_SEL_PID || clause->selector == RF_SEL_TREE;
}

/* A process ends with its last thread, even before it is reaped. The caller is under RCU. */
static bool is_running(const struct task_struct *leader)
{
	return atomic_read(&leader->signal->live);
}

/* QPs have PIDs of the initial namespace, but a user in a container gives PIDs of its own. */
static int translate_pids(struct rf_selection *selection, struct rf_error *error)
{
	const struct rf_clause *clause;
	u32 i, pid;

	if (task_active_pid_ns(current) == &init_pid_ns)
		return 0;
	rf_for_each_clause(clause, selection) {
		if (!is_pid_clause(clause))
			continue;
		for (i = 0; i < clause->count; i++) {
			union rf_value *value = &selection->values[clause->first + i];

			rcu_read_lock();
			pid = pid_nr(find_vpid(value->range.low));
			rcu_read_unlock();
			if (!pid || value->range.high != value->range.low) {
				rf_fail(error, clause->word,
					"inside a PID namespace, only single processes that exist can be named; check the PID, and do not use a range");
				return -ESRCH;
			}
			value->range.low = pid;
			value->range.high = pid;
		}
	}
	return 0;
}

/* Parses the QP selectors that a process has given to narrow a dump or a capture. */
int rf_filter_from_user(struct rf_selection *filter, const char *text, size_t len)
{
	struct rf_error error;

	if (!rf_filter_parse(filter, text, len, &error))
		return -EINVAL;
	return translate_pids(filter, &error);
}

static bool is_listed(const struct rf_selection *selection, u32 pid)
{
	const struct rf_clause *clause;

	rf_for_each_clause(clause, selection)
		if (is_pid_clause(clause) && rf_clause_contains(selection, clause, pid))
			return true;
	return false;
}

/* Stores up to @room of the listed processes, oldest first. Return: how many there are in all. */
static u32 collect(const struct rf_selection *selection, struct rf_process *processes, u32 room)
{
	struct task_struct *task;
	u32 count = 0;

	rcu_read_lock();
	for_each_process(task) {
		if (!is_running(task) || !is_listed(selection, task_tgid_nr(task)))
			continue;
		if (count < room)
			processes[count] = (struct rf_process){
				.pid = task_tgid_nr(task),
				.start = rf_process_start(task),
			};
		count++;
	}
	rcu_read_unlock();
	return count;
}

static int check_found(const struct rf_selection *selection, const struct rf_clause *clause,
		       const union rf_value *value, struct rf_error *error)
{
	u32 low = value->range.low, high = value->range.high, i;

	for (i = 0; i < selection->process_count; i++)
		if (selection->processes[i].pid >= low && selection->processes[i].pid <= high)
			return 0;
	if (low == high)
		rf_fail(error, clause->word, "no running process has the PID %u", low);
	else
		rf_fail(error, clause->word, "no running process has a PID from %u to %u", low,
			high);
	return -ESRCH;
}

/* Fills in selection->processes, which the caller must kvfree() even after a failure. */
int rf_processes_find(struct rf_selection *selection, struct rf_error *error)
{
	const struct rf_clause *clause;
	u32 room, i;
	int err = translate_pids(selection, error);

	if (err || !(selection->selectors & (BIT(RF_SEL_PID) | BIT(RF_SEL_TREE))))
		return err;
	room = collect(selection, NULL, 0);
	selection->processes = kvcalloc(room, sizeof(*selection->processes), GFP_KERNEL);
	if (!selection->processes)
		return -ENOMEM;
	selection->process_count = min(room, collect(selection, selection->processes, room));

	rf_for_each_clause(clause, selection)
		for (i = 0; !err && is_pid_clause(clause) && i < clause->count; i++)
			err = check_found(selection, clause, &selection->values[clause->first + i],
					  error);
	return err;
}

static bool any_is_running(const struct rf_selection *selection, const struct rf_clause *clause)
{
	bool running = false;
	u32 i;

	rcu_read_lock();
	for (i = 0; !running && i < selection->process_count; i++) {
		const struct rf_process *process = &selection->processes[i];
		const struct task_struct *task;

		if (!rf_clause_contains(selection, clause, process->pid))
			continue;
		task = pid_task(find_pid_ns(process->pid, &init_pid_ns), PIDTYPE_TGID);
		running = task && rf_process_start(task) == process->start && is_running(task);
	}
	rcu_read_unlock();
	return running;
}

/* Orphans get another parent, so no QP that is created after the root's exit is in the tree. */
static bool tree_has_live_qp(const struct rf_selection *selection, const struct rf_clause *tree,
			     unsigned long *next_qp_id)
{
	const struct rf_qp *qp;
	unsigned long id;

	xa_for_each_start(&rf_qps, id, qp, *next_qp_id) {
		*next_qp_id = id;
		if (!qp->closing && rf_clause_contains_origin(selection, tree, &qp->info.origin))
			return true;
	}
	return false;
}

/*
 * Return: whether the processes that a rule is for have exited. A tree lasts as long as its root,
 * and then as long as the QPs that its members created. The search for those QPs resumes at
 * *@next_qp_id, which is 0 before the first call.
 */
bool rf_processes_exited(const struct rf_selection *selection, unsigned long *next_qp_id)
{
	const struct rf_clause *pid = rf_selection_find(selection, RF_SEL_PID, false);
	const struct rf_clause *tree = rf_selection_find(selection, RF_SEL_TREE, false);

	lockdep_assert_held(&rf_control_lock);
	if (pid && !any_is_running(selection, pid))
		return true;
	return tree && !any_is_running(selection, tree) &&
	       !tree_has_live_qp(selection, tree, next_qp_id);
}
