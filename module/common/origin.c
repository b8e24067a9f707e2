// SPDX-License-Identifier: GPL-2.0
/* Who made a QP. All of it is copied: the process, its cgroup or the module may go first. */
#include <linux/cgroup.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "origin.h"

static void copy_task(struct rf_origin *origin, struct task_struct *task, char *cgroup)
{
	int i;

	rcu_read_lock();
	/* A path too long for any rule to name is cut; the rules above it still match. */
	cgroup_path(task_dfl_cgroup(task), cgroup, RF_NAME_BYTES_MAX);
	/* The thread that made an adopted QP may have exited, while its process lives on. */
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

/* The kernel module @owner if there is one, else @task if there is one. */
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
