// SPDX-License-Identifier: GPL-2.0
/* The creator of a QP. Its details are copied, because the QP may outlive its creator. */
#include <linux/cgroup.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "origin.h"

/* Only this much of an environment is searched for a rank. */
#define ENVIRONMENT_MAX SZ_256K

static void copy_task(struct rf_origin *origin, struct task_struct *task, char *cgroup)
{
	int i;

	rcu_read_lock();
	/* A path that is too long for a rule is cut. Rules that name its ancestors still match. */
	cgroup_path(task_dfl_cgroup(task), cgroup, RF_NAME_BYTES_MAX);
	/* The thread that created an adopted QP may have exited while its process lives on. */
	task = pid_task(task_tgid(task), PIDTYPE_TGID) ?: task;
	strscpy(origin->comm, task->comm, sizeof(origin->comm));
	for (i = 0; i < RF_LINEAGE_MAX && task_tgid_nr(task); i++) {
		origin->lineage[i] = task_tgid_nr(task);
		if (!pid_alive(task))
			break;
		origin->starts[i] = rf_process_start(task->group_leader);
		task = rcu_dereference(task->real_parent);
	}
	rcu_read_unlock();
}

/*
 * Return: the rank in the environment that @task, which may be NULL, was started with. This may
 * wait for swap on an RDMA device, so the caller must not hold rf_control_lock.
 */
struct rf_rank rf_task_rank(struct task_struct *task)
{
	struct mm_struct *mm = task ? get_task_mm(task) : NULL;
	struct rf_rank rank = {};
	unsigned long start;
	char *copy, *setting;
	int len;

	if (!mm)
		return rank;
	spin_lock(&mm->arg_lock);
	start = mm->env_start;
	len = min_t(unsigned long, mm->env_end - start, ENVIRONMENT_MAX);
	spin_unlock(&mm->arg_lock);
	mmput(mm);

	copy = kvmalloc(len + 1, GFP_KERNEL);
	if (!copy)
		return rank;
	/* FOLL_ANON keeps a process from making us wait for a file system of its own. */
	len = access_process_vm(task, start, copy, len, FOLL_ANON);
	copy[len] = '\0';
	for (setting = copy; setting < copy + len; setting += strlen(setting) + 1)
		rf_rank_read(&rank, setting);
	kvfree(copy);
	return rank;
}

/* The origin is the kernel module @owner, or else @task. Both may be NULL. */
int rf_origin_init(struct rf_origin *origin, const char *owner, struct task_struct *task)
{
	char *cgroup;

	if (owner) {
		origin->owner = kstrdup(owner, GFP_NOIO);
		return origin->owner ? 0 : -ENOMEM;
	}
	if (!task)
		return 0;

	cgroup = kzalloc(RF_NAME_BYTES_MAX, GFP_NOIO);
	if (!cgroup)
		return -ENOMEM;
	copy_task(origin, task, cgroup);
	origin->cgroup = kstrdup(cgroup, GFP_NOIO);
	kfree(cgroup);
	return origin->cgroup ? 0 : -ENOMEM;
}

void rf_origin_free(struct rf_origin *origin)
{
	kfree(origin->owner);
	kfree(origin->cgroup);
}
