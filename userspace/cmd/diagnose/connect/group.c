// SPDX-License-Identifier: GPL-2.0
/* This file sorts the attempts into groups, and adds what all their findings have in common. */
#include "cmd/diagnose/findings/reject.h"
#include "group.h"

/* Each comparison walks over all attempts, so only this many groups get one. */
#define COMPARED_GROUPS_MAX 16

static const struct {
	enum finding_cause cause;
	const char *noun;
	void (*describe)(struct group *group);
} outcomes[OUTCOME_COUNT] = {
	[OUTCOME_RETRANSMITTED] = { CAUSE_TIMEOUT, "delayed connect", describe_retransmitted },
	[OUTCOME_ACCEPTED_LATE] = { CAUSE_SLOW, "slow connect", describe_accepted_late },
	[OUTCOME_REJECTED] = { CAUSE_REJECTED, "rejected connect", describe_rejected },
	[OUTCOME_REP_REJECTED] = { CAUSE_REJECTED, "rejected connect", describe_rejected },
	[OUTCOME_UNANSWERED] = { CAUSE_UNREACHABLE, "unanswered connect", describe_unanswered },
	[OUTCOME_NOT_ACCEPTED] = { CAUSE_UNREACHABLE, "unanswered connect", describe_not_accepted },
	[OUTCOME_REP_LOST] = { CAUSE_UNREACHABLE, "unfinished connect", describe_rep_lost },
	[OUTCOME_NO_RTU] = { CAUSE_UNREACHABLE, "unfinished connect", describe_no_rtu },
};

static const char *const message_names[MESSAGE_COUNT] = {
	[MESSAGE_REQ] = "REQ", [MESSAGE_MRA] = "MRA", [MESSAGE_REP] = "REP", [MESSAGE_RTU] = "RTU",
	[MESSAGE_REJ] = "the server's REJ", [MESSAGE_CLIENT_REJ] = "the client's REJ",
	[MESSAGE_DREQ] = "DREQ",
};

/* Return: the REJ that made the attempt fail. It is all zeros if none did. */
const struct rejection *attempt_rejection(const struct attempt *attempt)
{
	static const struct rejection none;

	if (attempt->outcome == OUTCOME_REJECTED)
		return &attempt->rejection;
	return attempt->outcome == OUTCOME_REP_REJECTED ? &attempt->client_rejection : &none;
}

static int compare_causes(const struct attempt *a, const struct attempt *b)
{
	const struct rejection *left = attempt_rejection(a), *right = attempt_rejection(b);

	return COMPARE(a->outcome, b->outcome) ?: COMPARE(left->reason, right->reason) ?:
	       COMPARE(left->sidr_status, right->sidr_status) ?:
	       COMPARE(attempt_nvme_status(a), attempt_nvme_status(b)) ?:
	       COMPARE(a->cause ? a->cause->index + 1 : 0, b->cause ? b->cause->index + 1 : 0);
}

static int compare_attempts(const void *left, const void *right)
{
	const struct attempt *a = *(struct attempt *const *)left;
	const struct attempt *b = *(struct attempt *const *)right;

	return compare_causes(a, b) ?: COMPARE(a->index, b->index);
}

static void add_example(struct finding *finding, const struct attempt *attempt)
{
	char *line = format_string("%s -> %s, %s", client_text(attempt), server_text(attempt),
				   service_text(attempt->request.service));
	const char *separator = ":";
	int message;

	for (message = 0; message < MESSAGE_COUNT; message++) {
		const struct sightings *seen = &attempt->messages[message];
		char *earlier = line;

		if (!seen->count)
			continue;
		line = format_string("%s%s %s %s %s", earlier, separator, message_names[message],
				     seen->count > 1 ?
				     temp_format("%s, first in", times_text(seen->count)) : "in",
				     finding_frame_text(finding, seen->where));
		separator = ";";
		free(earlier);
	}
	finding_add_evidence(finding, "%s.", line);
	free(line);
}

/* A reason that blames the path has a cause of its own, of which the rejection is the effect. */
static void add_finding(struct group *group)
{
	const struct attempt *first = group->attempts[0];
	struct finding *cause = first->cause, *added = finding_add(&group->finding);

	if (attempt_was_lost(first) || first->outcome == OUTCOME_RETRANSMITTED)
		*array_append(group->log->losses, group->log->loss_count) =
			(struct loss){ added, first, group->attempts[group->count - 1] };
	if (!cause && added->cause == CAUSE_REJECTED)
		cause = add_cause_of_rejection(group);
	if (cause)
		finding_explain(cause, added);
}

static void explain_group(struct group *group, bool compare)
{
	const struct attempt *first = group->attempts[0];
	struct finding *finding = &group->finding;
	size_t retried = 0;

	*finding = finding_init(group->log->report, outcomes[first->outcome].cause,
				outcomes[first->outcome].noun);
	finding->count = group->count;
	array_for_each(each, group->attempts, group->count) {
		const struct attempt *attempt = *each;

		names_add(&group->clients, client_text(attempt));
		names_add(&group->servers, server_text(attempt));
		names_add(&group->services, service_text(attempt->request.service));
		retried += attempt->succeeded_later;
		if (finding->cause != CAUSE_REJECTED)
			finding->time_lost += attempt->end - attempt->start;
		if (each < group->attempts + EXAMPLES_MAX)
			add_example(finding, attempt);
	}
	finding->subject = format_string("%s -> %s, %s", names_text(&group->clients),
					 names_text(&group->servers), names_text(&group->services));
	finding->fatal = !attempt_succeeded(first) && retried < group->count;
	if (compare && !attempt_succeeded(first))
		group_compare(group);
	outcomes[first->outcome].describe(group);
	if (!attempt_succeeded(first) && !finding->fatal)
		finding_extend_verdict(finding, "A later connect succeeded.");
	else if (group->difference)
		finding_extend_verdict(finding, group->difference);
	add_finding(group);
	free(group->difference);
	names_free(&group->clients);
	names_free(&group->servers);
	names_free(&group->services);
}

static void add_expected_note(struct report *report, const struct attempt *first, size_t count)
{
	lines_add(&report->notes, "%s was rejected in the normal course of connecting, and the two ends then connected. %s from %s to %s, with %s.",
		  count == 1 ? "A connect" : temp_format("Each of %zu connects", count),
		  count == 1 ? "It was" : "The first was", client_text(first), server_text(first),
		  reject_text(attempt_rejection(first)->reason));
}

static void add_pending_note(struct report *report, const struct attempt *first, size_t count)
{
	lines_add(&report->notes, "The result of %s is not in the capture: the REQ was neither answered nor retransmitted. %s from %s to %s, %s. Capture both directions, for at least %s after the connect starts.",
		  count_text(count, "connect"), count == 1 ? "It is" : "The first is",
		  client_text(first), server_text(first), service_text(first->request.service),
		  duration_text(2 * attempt_timeout_ns(first)));
}

/* These attempts give no finding, but the reader should not think that they were overlooked. */
static void add_notes(const struct connect_log *log)
{
	const struct attempt *first_expected = NULL, *first_pending = NULL;
	size_t expected = 0, pending = 0, succeeded = 0;
	struct report *report = log->report;

	array_for_each(attempt, log->attempts, log->attempt_count) {
		if ((*attempt)->expected && !expected++)
			first_expected = *attempt;
		if ((*attempt)->outcome == OUTCOME_PENDING && !(*attempt)->cause && !pending++)
			first_pending = *attempt;
		succeeded += attempt_succeeded(*attempt);
	}
	if (first_expected)
		add_expected_note(report, first_expected, expected);
	if (first_pending)
		add_pending_note(report, first_pending, pending);
	if (!log->attempt_count || report->connection_count || report->verdict)
		return;
	report->verdict = succeeded ? "Found nothing wrong." :
			  "The capture has no connect that succeeded, and does not show why. Capture both directions, for longer.";
}

void explain_attempts(struct connect_log *log)
{
	struct attempt **sorted = NULL;
	size_t count = 0, groups = 0, i, next;

	add_notes(log);
	array_for_each(attempt, log->attempts, log->attempt_count)
		if (outcomes[(*attempt)->outcome].describe && !(*attempt)->expected)
			*array_append(sorted, count) = *attempt;
	if (!count)
		return;
	qsort(sorted, count, sizeof(*sorted), compare_attempts);
	for (i = 0; i < count; i = next) {
		for (next = i + 1; next < count && !compare_causes(sorted[i], sorted[next]); next++)
			;
		explain_group(&(struct group){ log, sorted + i, next - i,
			      .differs_by = TRAIT_NONE },
			      groups++ < COMPARED_GROUPS_MAX);
	}
	free(sorted);
}
