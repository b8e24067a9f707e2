// SPDX-License-Identifier: GPL-2.0
#include "library.h"

struct deletion {
	const struct rule_record *rule;
	bool done;
};

static void merge_job_rules(const struct job_shm *job, void *list)
{
	library_merge_rules(&job->shm, job->pid, list);
}

static void list_rules(struct rule_list *list)
{
	library_search(merge_job_rules, list);
}

/* A failure in one job does not stop us from deleting in the others. */
static void delete_job_rules(const struct job_shm *job, void *context)
{
	struct deletion *deletion = context;

	deletion->done &= library_delete_rules(&job->shm, deletion->rule);
}

static void delete_rules(const struct rule_record *rule, bool *done)
{
	struct deletion deletion = { rule, true };
	bool reached_all = library_search(delete_job_rules, &deletion);

	/* A single rule was listed, so a job that cannot be reached is not the one that has it. */
	*done &= deletion.done && (reached_all || rule);
}

static void add_job_losses(const struct job_shm *job, void *context)
{
	struct shm_header header = shm_read_header(&job->shm);
	struct qp_losses *losses = context;

	losses->uncounted += header.unlisted;
	losses->made_in_library += header.qps;
}

static void add_losses(struct qp_losses *losses)
{
	losses->room_in_library = SHM_QPS;
	library_visit_known(add_job_losses, losses);
}

static void warn_of_limits(void)
{
	struct qp_losses losses = {};

	add_losses(&losses);
	if (losses.uncounted)
		warning("warning: the library lists %u QPs at most; %llu more got their faults, but are not shown",
			SHM_QPS, losses.uncounted);
}

const struct backend_ops library_ops = {
	.list_qps = library_list_qps,
	.reset_qps = library_reset_qps,
	.add_losses = add_losses,
	.warn_of_limits = warn_of_limits,
	.list_rules = list_rules,
	.delete_rules = delete_rules,
	.lease_add = library_lease_add,
	.lease_list = library_lease_list,
	.lease_delete = library_lease_delete,
	.lease_close = library_lease_close,
};
