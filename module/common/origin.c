// SPDX-License-Identifier: GPL-2.0
/* The creator of a QP. Its details are copied, because the QP may outlive its creator. */
#include <linux/cgroup.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "origin.h"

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
