// SPDX-License-Identifier: GPL-2.0
/* The checks of the live host share these questions and this wording. */
#include <sys/utsname.h>

#include "state.h"

/* Return: NULL unless the peer QP is a connection of the report too. */
struct end *end_of_peer(const struct host_state *host, const struct end *end)
{
	return end->peer ? bsearch(end->peer, host->ends, host->end_count, sizeof(*end),
				   qp_compare_ids) : NULL;
}

/* errors.c runs last, and decides whether @cause also explains the way in which the QP failed. */
void end_blame(struct end *end, struct finding *cause, u64 effects)
{
	finding_explain_connection(cause, end->connection, effects);
	end->cause = end->cause ?: cause;
}

/* A driver's counts for a whole port say neither which QP stalled nor when. */
void claim_shared_counts(const struct host_state *host, struct finding *cause,
			 const struct port *port)
{
	array_for_each(each, host->report->connections, host->report->connection_count)
		if ((*each)->shared_by && !strcmp((*each)->qp.link, port->link))
			finding_explain_connection(cause, *each, CAUSES_OF_STALL);
}

/*
 * A flush alone is no failure, because every connection ends with one. Without a completion, the
 * time is when the failure was noticed. Return: 0 if the QP has not failed.
 */
u64 qp_failure_time(const struct host_state *host, const struct qp_record *qp)
{
	if (qp->error_time && qp_error_status(qp) != WC_WR_FLUSH_ERR)
		return qp->error_time;
	return qp->failed ? host->boot_time + qp->progress[RDMAFAULT_P_ENDED] : 0;
}

bool end_has_failed(const struct host_state *host, const struct end *end)
{
	return qp_failure_time(host, &end->connection->qp) > host->report->start;
}

/* Return: whether the QP has failed, or has had to wait for its ACK timer. */
bool end_is_stuck(const struct host_state *host, const struct end *end)
{
	return end_has_failed(host, end) || qp_is_stalled(&end->connection->qp) ||
	       connection_finding(end->connection, CAUSE_BIT(TIMEOUT));
}

/* A verb has no QP, so its caller counts as selected if any QP of the same owner is. */
bool process_is_selected(const struct host_state *host, json_object *event, const char *cgroup)
{
	const char *link = string_member(event, "link"), *port = strchr(link, '/');
	struct rf_process_info process = { { number_member(event, "pid") }, .cgroup = cgroup };
	struct rf_qp_info info = {
		.link = temp_format("%.*s", (int)strcspn(link, "/"), link),
		.port = port ? strtoul(port + 1, NULL, 10) : 0,
		.user = member(event, "pid"),
		.origin = { &process, string_member(event, "owner") },
	};

	snprintf(process.comm, sizeof(process.comm), "%s", string_member(event, "comm") ?: "");
	if (rf_filter_matches(&host->filter, &info))
		return true;
	for_each_qp(qp, host->qps)
		if (!strcmp(qp->link, link) && qp->pid == process.lineage[0] &&
		    member_is(event, "owner", qp->owner ?: ""))
			return true;
	return false;
}

/* This counts one more for the finding that has @subject. The count of a new finding is 1. */
struct finding *finding_of_subject(struct report *report, enum finding_cause cause,
				   const char *noun, const char *subject)
{
	struct finding finding = finding_init(report, cause, noun);

	array_for_each(each, report->findings, report->finding_count)
		if ((*each)->cause == cause && !strcmp((*each)->subject ?: "", subject)) {
			(*each)->count++;
			return *each;
		}
	finding.count = 1;
	finding.subject = checked(strdup(subject));
	return finding_add(&finding);
}

/* @link is NULL if the fault is not that of one device. */
void finding_blame_host(struct finding *finding, const char *link)
{
	struct utsname machine;

	finding->culprit.host = uname(&machine) ? NULL : escaped(machine.nodename);
	finding->culprit.device = link ? checked(strdup(device_text(link))) : NULL;
}

const char *device_text(const char *link)
{
	char *text = escaped(link);

	*strchrnul(text, '/') = '\0';
	return temp_text(text);
}

/* @pid is 0 for a kernel ULP. */
const char *process_text(const char *name, u32 pid)
{
	const char *safe = temp_text(escaped(name ?: "?"));

	return pid ? temp_format("%s (PID %u)", safe, pid) :
		     temp_format("the kernel module %s", safe);
}

const char *bytes_text(u64 bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1024 && unit < ARRAY_SIZE(units) - 1; unit++)
		value /= 1024;
	return temp_format("%.4g %s", value, units[unit]);
}
