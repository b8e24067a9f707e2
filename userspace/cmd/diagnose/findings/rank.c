// SPDX-License-Identifier: GPL-2.0
/* This file merges like findings, puts causes before their effects, and gives the verdict. */
#include "findings.h"

/* For these, the responder is at fault, whichever requester meets it. */
#define CAUSES_AT_RESPONDER (CAUSE_BIT(RNR) | CAUSE_BIT(INVALID) | CAUSE_BIT(ACCESS) | \
			     CAUSE_BIT(OPERATION))
#define CAUSES_OF_NAKS (CAUSE_BIT(SEQUENCE) | CAUSE_BIT(IMPLIED))
#define CAUSES_OF_TIMERS (CAUSE_BIT(TIMEOUT) | CAUSE_BIT(ADAPTIVE) | CAUSE_BIT(UNKNOWN))
#define CAUSES_MERGED (CAUSES_AT_RESPONDER | CAUSES_OF_STALL | CAUSE_BIT(RNR_SENT) | \
		       CAUSE_BIT(ICRC) | CAUSE_BIT(ECN))

/* A group is the findings of one cause that have a host in common. Its worst one leads it. */
struct group {
	struct finding *lead;
	size_t members, failed;
	u64 count, time_lost;
	struct finding *naks;	/* This is a member connection's finding for NAKs, if any. */
	struct common_hosts hosts;
};

struct group_key {
	struct rf_addr host;
	enum finding_cause cause;
	struct group *group;
};

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = *(struct finding *const *)left;
	const struct finding *b = *(struct finding *const *)right;

	return COMPARE(a->depth, b->depth) ?: COMPARE(b->ends_traffic, a->ends_traffic) ?:
	       COMPARE(b->total_time_lost, a->total_time_lost) ?:
	       COMPARE(finding_causes[b->cause].severity, finding_causes[a->cause].severity) ?:
	       COMPARE(a->index, b->index);
}

static int compare_group_keys(const void *left, const void *right)
{
	return memcmp(left, right, offsetof(struct group_key, group));
}

/* These links need no more than one connection's own findings. */
static void link_symptoms(const struct connection *connection)
{
	struct finding *damage = unexplained_finding(connection, CAUSE_BIT(ICRC));
	struct finding *timeouts = connection_finding(connection, CAUSE_BIT(TIMEOUT));
	struct finding *early = connection_finding(connection, CAUSE_BIT(ADAPTIVE));
	u64 episodes = 0;

	for_each_finding_of(finding, connection)
		if (finding_is_one_of(finding, CAUSES_OF_LOSS) && finding != early)
			episodes += finding->count;
	/* A sniffer sees the damage of only one direction, unless it is at the receiving end. */
	if (damage && 3 * damage->count >= episodes)
		finding_explain_connection(damage, connection, CAUSES_OF_LOSS);
	if (!early || !connection->resends_early || !timeouts)
		return;
	if (timeouts->caused_by)
		finding_explain(timeouts->caused_by, early);
	else
		finding_explain(early, timeouts);
}

static struct group **group_at(void **tree, const struct finding *finding,
			       const struct rf_addr *host)
{
	struct group_key key = { *host, finding->cause };

	return &((struct group_key *)tree_get(tree, &key, sizeof(key), compare_group_keys))->group;
}

static void group_add(struct group *group, struct finding *finding)
{
	finding_explain(group->lead, finding);
	group->members++;
	group->count += finding->count;
	group->time_lost += finding->time_lost;
	group->naks = group->naks ?: connection_finding(finding->connection, CAUSES_OF_NAKS);
	group->failed += finding->fatal;
	common_hosts_add(&group->hosts, finding->connection);
	if (finding->fatal && group->failed == 1 && finding != group->lead) {
		finding_add_evidence(group->lead, "%s", finding->verdict);
		group->lead->reproduce = finding->reproduce;
	}
}

static void group_describe(const struct group *group)
{
	struct finding *lead = group->lead;
	const struct rf_addr *common = common_host(&group->hosts);
	const char *host, *failed;

	if (group->members == 1)
		return;
	host = common ? connection_addr_text(lead->connection, common) : NULL;
	if (host && !lead->culprit.address)
		lead->culprit.address = checked(strdup(host));
	failed = group->failed ? temp_format(", and %zu of them stopped for good", group->failed) :
				 "";
	finding_extend_verdict(lead, temp_format("In all, %zu connections%s%s show this%s.",
						 group->members, host ? " of " : "", host ?: "",
						 failed));
}

static int compare_time_lost(const void *left, const void *right)
{
	const struct finding *a = *(struct finding *const *)left;
	const struct finding *b = *(struct finding *const *)right;

	return COMPARE(b->time_lost, a->time_lost) ?: COMPARE(a->index, b->index);
}

/* Where NAKs repair most losses, a timeout is the same loss hitting a tail or a retransmission. */
static void link_timeouts_to_naks(void **tree, const struct group *timeouts)
{
	const struct finding *naks = timeouts->naks;
	const struct group *group;

	if (!naks || !finding_is_one_of(timeouts->lead, CAUSES_OF_TIMERS) || timeouts->failed)
		return;
	group = *group_at(tree, naks, &naks->connection->qp.peer) ?:
		*group_at(tree, naks, &naks->connection->qp.local);
	if (!group || group->count <= timeouts->count)
		return;
	finding_explain(group->lead, timeouts->lead);
	if (timeouts->time_lost <= group->time_lost)
		return;
	finding_extend_verdict(group->lead,
			       temp_format("The loss also led to %s, which cost %s.",
					   count_text(timeouts->count, timeouts->lead->noun),
					   duration_text(timeouts->time_lost)));
}

static void merge_like_findings(struct report *report)
{
	struct group *groups = checked(calloc(report->finding_count, sizeof(*groups)));
	size_t count = 0;
	void *tree = NULL;

	qsort(report->findings, report->finding_count, sizeof(struct finding *), compare_time_lost);
	array_for_each(each, report->findings, report->finding_count) {
		struct finding *finding = *each;
		const struct connection *connection = finding->connection;
		struct group **at_peer, **at_local, *group;

		if (!connection || finding->caused_by || !rf_addr_is_set(&connection->qp.peer) ||
		    !finding_is_one_of(finding, CAUSES_MERGED))
			continue;
		at_peer = group_at(&tree, finding, &connection->qp.peer);
		at_local = finding_is_one_of(finding, CAUSES_AT_RESPONDER) ? at_peer :
			   group_at(&tree, finding, &connection->qp.local);
		group = *at_peer ?: *at_local;
		if (!group) {
			group = &groups[count++];
			*group = (struct group){ finding };
			*at_peer = group;
			*at_local = group;
		}
		group_add(group, finding);
	}
	array_for_each(group, groups, count) {
		group_describe(group);
		link_timeouts_to_naks(&tree, group);
	}
	tdestroy(tree, free);
	free(groups);
}

/* An adaptive retransmission is a timeout too, so a cause takes its own time or its effects'. */
static void add_up_effects(struct report *report)
{
	array_for_each(each, report->findings, report->finding_count) {
		const struct finding *finding = *each;
		struct finding *cause;

		for (cause = *each; cause; cause = cause->caused_by) {
			cause->ends_traffic |= finding->fatal;
			if (__builtin_add_overflow(cause->total_time_lost, finding->time_lost,
						   &cause->total_time_lost))
				cause->total_time_lost = U64_MAX;
			(*each)->depth += cause != finding;
		}
	}
	array_for_each(each, report->findings, report->finding_count)
		if (!(*each)->time_lost && !(*each)->caused_by && !(*each)->connection)
			(*each)->time_lost = (*each)->total_time_lost;
}

static const char *verdict_without_findings(struct report *report)
{
	size_t working = 0, datagrams = 0;

	array_for_each(each, report->connections, report->connection_count) {
		const struct connection *connection = *each;

		working += !!connection->last_progress;
		datagrams += !connection->qp.reliable;
	}
	if (working)
		return "Found nothing wrong.";
	if (report->live)
		return "Found no fault, but saw no request complete either. Run this again while the application is sending.";
	if (datagrams && datagrams == report->connection_count)
		return "Found no fault, but UC and UD packets are never acknowledged, so the capture cannot show that they arrived.";
	return "Found no fault, but no request was seen to be answered either. Capture both directions, for longer.";
}

void findings_rank(struct report *report)
{
	if (!report->finding_count) {
		report->verdict = report->verdict ?: verdict_without_findings(report);
		return;
	}
	array_for_each(finding, report->findings, report->finding_count)
		if (!(*finding)->verdict)
			finding_set_verdict(*finding, "%s", finding_causes[(*finding)->cause].help);
	array_for_each(connection, report->connections, report->connection_count)
		link_symptoms(*connection);
	merge_like_findings(report);
	add_up_effects(report);
	qsort(report->findings, report->finding_count, sizeof(struct finding *), compare_findings);
	array_for_each(finding, report->findings, report->finding_count)
		(*finding)->index = finding - report->findings;
	report->verdict = report->findings[0]->verdict;
}
