// SPDX-License-Identifier: GPL-2.0
/* These findings are about control verbs that failed. Only the module sees them. */
#include "shm/shm.h"
#include "state.h"
#include "util/errno_name.h"

#define FAILURES_MAX 1024
/* The kernel's own ENOTSUPP leaks out of some drivers. */
#define KERNEL_ENOTSUPP 524

/* This has the failed calls of one verb by one process or ULP. */
struct verb_failure {
	json_object *event;	/* This is the last that failed. */
	u64 count;
	u64 first_time;
	bool recovered;		/* The verb has succeeded since. */
};

static const struct {
	int err;
	const char *meaning, *advice;
} errnos[] = {
	{ ENOMEM, "the host or the device is out of memory, or of objects of this kind",
	  "Compare 'rdma resource show' with the device's maxima in 'ibv_devinfo -v', and read the kernel log (dmesg)." },
	{ EINVAL, "the driver does not accept one of the arguments",
	  "Compare the sizes, flags and attributes that are asked for with 'ibv_devinfo -v'." },
	{ EFAULT, "the memory is not mapped, is read-only, or cannot be pinned",
	  "Check the address, the length and the access flags. GPU memory needs dmabuf or the nvidia-peermem module, and memory of a file on a DAX mount needs on-demand paging." },
	{ 0, "the driver refused the call", "Read the driver's messages in the kernel log (dmesg)." },
};

static bool is_same_caller(json_object *a, json_object *b)
{
	return number_member(a, "pid") == number_member(b, "pid") &&
	       member_is(a, "verb", string_member(b, "verb")) &&
	       member_is(a, "owner", string_member(b, "owner") ?: "");
}

static bool is_unsupported(json_object *event)
{
	u64 err = number_member(event, "errno");

	return err == EOPNOTSUPP || err == EPROTONOSUPPORT || err == ENOSYS ||
	       err == KERNEL_ENOTSUPP;
}

void verbs_add_event(struct host_state *host, json_object *event, u64 time)
{
	u64 err = number_member(event, "errno");

	if (!err && !member_is(event, "verb", "modify_qp"))
		cgroups_add_object(host, event);
	array_for_each(each, host->failures, host->failure_count) {
		if (!is_same_caller(each->event, event) ||
		    (err && number_member(each->event, "errno") != err))
			continue;
		each->recovered = !err;
		if (!err)
			continue;
		each->count++;
		json_object_put(each->event);
		each->event = json_object_get(event);
		return;
	}
	if (err && host->failure_count == FAILURES_MAX)
		host->failures_left_out++;
	else if (err)
		*array_append(host->failures, host->failure_count) =
			(struct verb_failure){ json_object_get(event), 1, time };
}

bool process_had_failure(const struct host_state *host, u32 pid)
{
	array_for_each(each, host->failures, host->failure_count)
		if (number_member(each->event, "pid") == pid && !each->recovered &&
		    !is_unsupported(each->event))
			return true;
	return false;
}

/* These are the two ways in which ib_umem_get() enforces the limit. */
static bool hit_memlock(json_object *event)
{
	u64 limit = number_member(event, "memlock"), err = number_member(event, "errno");

	if (!member(event, "memlock"))
		return false;
	if (err == EPERM)
		return !limit && member(event, "length");
	return err == ENOMEM &&
	       number_member(event, "pinned") + (number_member(event, "length") ?: 1) > limit;
}

/* Return: whether the caller connected a QP after the failure, or still has one that works. */
static bool went_on(const struct host_state *host, const struct verb_failure *failure)
{
	u32 pid = number_member(failure->event, "pid");

	for_each_qp(qp, host->qps) {
		u64 began = host->boot_time + qp->progress[RDMAFAULT_P_BEGAN];

		if (qp->pid == pid && member_is(failure->event, "owner", qp->owner ?: "") &&
		    qp->connected && !qp->failed &&
		    (began > failure->first_time || (!qp->closed && !strcmp(qp->state, "RTS"))))
			return true;
	}
	return false;
}

/* Libraries find out what a device can do by trying it, and then do without. */
static bool is_probe(const struct host_state *host, const struct verb_failure *failure)
{
	u64 err = number_member(failure->event, "errno");

	if (is_unsupported(failure->event))
		return true;
	return member(failure->event, "pid") && !hit_memlock(failure->event) &&
	       (err == EINVAL || err == EFAULT || err == EPERM || err == EACCES || err == E2BIG) &&
	       (failure->recovered || went_on(host, failure));
}

static void describe_memlock(struct finding *finding, json_object *event, const char *call)
{
	u64 limit = number_member(event, "memlock"), length = number_member(event, "length");

	finding_set_verdict(finding, "%s, because the process may lock only %s of memory (ulimit -l %llu). It had %s pinned%s.",
			    call, bytes_text(limit), limit / 1024,
			    bytes_text(number_member(event, "pinned")),
			    length ? temp_format(", and asked for %s more", bytes_text(length)) :
				     "");
	finding_add_advice(finding, MEMLOCK_ADVICE);
	finding_blame_host(finding, NULL);
}

static void describe_errno(struct finding *finding, json_object *event, const char *call)
{
	u64 err = number_member(event, "errno"), length = number_member(event, "length");
	size_t i = 0;

	while (errnos[i].err && (u64)errnos[i].err != err)
		i++;
	finding_set_verdict(finding, "%s: %s.%s", call, errnos[i].meaning,
			    err == ENOMEM && length ?
			    " The limit on locked memory is not the cause." : "");
	if (err == ENOMEM && member(event, "memlock"))
		finding_add_evidence(finding, "The process had %s pinned, and may lock %s (ulimit -l).",
				     bytes_text(number_member(event, "pinned")),
				     bytes_text(number_member(event, "memlock")));
	if (length)
		finding_add_evidence(finding, "The call would have pinned %s.", bytes_text(length));
	else if (err == ENOMEM && member(event, "memlock"))
		finding_add_advice(finding, "A NIC pins its queues too, so try 'ulimit -l unlimited' first.");
	finding_add_advice(finding, "%s", errnos[i].advice);
}

static void explain_failure(struct host_state *host, const struct verb_failure *failure)
{
	json_object *event = failure->event;
	const char *name = string_member(event, "comm") ?: string_member(event, "owner");
	const char *verb = string_member(event, "verb"), *link = string_member(event, "link");
	const char *err = errno_name(number_member(event, "errno"));
	u32 pid = number_member(event, "pid");
	bool memlock = hit_memlock(event), first;
	struct finding *finding;
	char *call;

	if (is_probe(host, failure))
		return;
	/* The ranks of a job have one name, and fail for one reason. */
	finding = finding_of_subject(host->report, CAUSE_VERB_FAILED, "failed call",
				     temp_format("%s of %s, %s%s", verb, temp_text(escaped(name)),
						 err, memlock ? " from ulimit -l" : ""));
	first = finding->count == 1;
	finding->count += failure->count - 1;
	finding->fatal |= !failure->recovered && !went_on(host, failure);
	if (!first)
		return;
	call = format_string("The verb %s failed with %s for %s%s%s", verb, err,
			     process_text(name, pid), *link ? " on " : "",
			     temp_text(escaped(link)));
	finding_add_evidence(finding, "The first call failed at %s.%s",
			     clock_text(failure->first_time),
			     failure->recovered ? " A later call succeeded." :
			     pid && !pid_runs_since(pid, U64_MAX) ? " The process has ended." : "");
	(memlock ? describe_memlock : describe_errno)(finding, event, call);
	finding_add_verb_rule(finding, verb, number_member(event, "errno"));
	free(call);
}

void verbs_explain(struct host_state *host)
{
	array_for_each(each, host->failures, host->failure_count)
		if (process_is_selected(host, each->event,
					cgroup_path(host, number_member(each->event, "cgroup_id"))))
			explain_failure(host, each);
	if (host->failures_left_out)
		lines_add(&host->report->notes, "Verbs failed for too many processes, so the report leaves out %s.",
			  count_text(host->failures_left_out, "more call"));
}
