// SPDX-License-Identifier: GPL-2.0
/* The creator of a QP. Its details are copied, because the QP may outlive its creator. */
#include <linux/cgroup.h>
#include <linux/hashtable.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "origin.h"

/* Only this much of an environment is searched for a rank. */
#define ENVIRONMENT_MAX SZ_256K

/* The key is the PID. The last reference may be dropped by an RCU callback. */
static DEFINE_HASHTABLE(processes, 8);
static DEFINE_SPINLOCK(processes_lock);

static void copy_task(struct rf_process_info *info, struct task_struct *task, char *cgroup)
{
	int i;

	rcu_read_lock();
	/* A path that is too long for a rule is cut. Rules that name its ancestors still match. */
	cgroup_path(task_dfl_cgroup(task), cgroup, RF_NAME_BYTES_MAX);
	/* The thread that created an adopted QP may have exited while its process lives on. */
	task = pid_task(task_tgid(task), PIDTYPE_TGID) ?: task;
	strscpy(info->comm, task->comm, sizeof(info->comm));
	for (i = 0; i < RF_LINEAGE_MAX && task_tgid_nr(task); i++) {
		info->lineage[i] = task_tgid_nr(task);
		if (!pid_alive(task))
			break;
		info->starts[i] = rf_process_start(task->group_leader);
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

/* A process may change its name, parent or cgroup between two QPs, so all of it is compared. */
static struct rf_shared_process *get_equal(const struct rf_process_info *info)
{
	struct rf_shared_process *process;
	unsigned long flags;

	spin_lock_irqsave(&processes_lock, flags);
	hash_for_each_possible(processes, process, node, info->lineage[0]) {
		if (!memcmp(&process->info, info, offsetof(struct rf_process_info, cgroup)) &&
		    !strcmp(process->cgroup, info->cgroup)) {
			refcount_inc(&process->ref);
			break;
		}
	}
	spin_unlock_irqrestore(&processes_lock, flags);
	return process;
}

/* Two threads may both add their process. That wastes only its memory. */
static struct rf_shared_process *add_copy(const struct rf_process_info *info)
{
	size_t size = strlen(info->cgroup) + 1;
	struct rf_shared_process *process = kzalloc(struct_size(process, cgroup, size), GFP_NOIO);
	unsigned long flags;

	if (!process)
		return NULL;
	process->info = *info;
	process->info.cgroup = memcpy(process->cgroup, info->cgroup, size);
	refcount_set(&process->ref, 1);
	spin_lock_irqsave(&processes_lock, flags);
	hash_add(processes, &process->node, info->lineage[0]);
	spin_unlock_irqrestore(&processes_lock, flags);
	return process;
}

/* The origin is the kernel module @owner, or else @task with its @rank. Both may be NULL. */
int rf_origin_init(struct rf_origin *origin, const char *owner, struct task_struct *task,
		   struct rf_rank rank)
{
	struct rf_process_info info = { .rank = rank };
	struct rf_shared_process *process;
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
	copy_task(&info, task, cgroup);
	info.cgroup = cgroup;
	process = get_equal(&info) ?: add_copy(&info);
	kfree(cgroup);
	if (!process)
		return -ENOMEM;
	origin->process = &process->info;
	return 0;
}

static void put_process(struct rf_shared_process *process)
{
	unsigned long flags;

	spin_lock_irqsave(&processes_lock, flags);
	if (refcount_dec_and_test(&process->ref)) {
		hash_del(&process->node);
		kfree(process);
	}
	spin_unlock_irqrestore(&processes_lock, flags);
}

void rf_origin_free(struct rf_origin *origin)
{
	kfree(origin->owner);
	if (origin->process)
		put_process(rf_origin_shared(origin));
}
