// SPDX-License-Identifier: GPL-2.0
/* This file adds findings to a report, links effects to their causes, and has shared wording. */
#include <ctype.h>

#include "findings.h"
#include "util/errno_name.h"

/* The caller fills in the result, and gives it to finding_add() if there is something to say. */
struct finding finding_init(struct report *report, enum finding_cause cause, const char *noun)
{
	return (struct finding){
		.report = report, .cause = cause, .noun = noun, .capture = report->captures,
		.status = NO_STATUS, .vendor_err = NO_CODE, .reason = NO_CODE,
		.differs_by = TRAIT_NONE,
	};
}

/* This returns the report's copy of @finding. A connection is its own subject by default. */
struct finding *finding_add(const struct finding *finding)
{
	struct finding *added = checked(malloc(sizeof(*added)));
	struct report *report = finding->report;

	*added = *finding;
	added->index = report->finding_count;
	*array_append(report->findings, report->finding_count) = added;
	if (finding->connection) {
		struct connection *connection = report->connections[finding->connection->index];

		added->subject = finding->subject ?: checked(strdup(connection_name(connection)));
		added->next_on_connection = connection->findings;
		connection->findings = added;
	}
	return added;
}

void finding_set_verdict(struct finding *finding, const char *format, ...)
{
	char *earlier = finding->verdict;
	va_list args;

	va_start(args, format);
	finding->verdict = vformat_string(format, args);
	va_end(args);
	free(earlier);
}

/* A verdict has at most two sentences, so @sentence may become a clause of the second. */
void finding_extend_verdict(struct finding *finding, const char *sentence)
{
	const char *verdict = finding->verdict;

	if (strstr(verdict, ". "))
		finding_set_verdict(finding, "%.*s; %c%s", (int)strlen(verdict) - 1, verdict,
				    tolower((u8)*sentence), sentence + 1);
	else
		finding_set_verdict(finding, "%s %s", verdict, sentence);
}

struct finding *finding_root(struct finding *finding)
{
	while (finding->caused_by)
		finding = finding->caused_by;
	return finding;
}

/* An effect keeps the first cause that it is given, and no finding can cause itself. */
void finding_explain(struct finding *cause, struct finding *effect)
{
	if (!effect->caused_by && finding_root(cause) != effect)
		effect->caused_by = cause;
}

/* @effects is the set of causes that @cause explains among the findings of @connection. */
void finding_explain_connection(struct finding *cause, const struct connection *connection,
				u64 effects)
{
	for_each_finding_of(effect, connection)
		if (finding_is_one_of(effect, effects))
			finding_explain(cause, effect);
}

/* Each of these three returns one of the connection's findings in the set @causes, or NULL. */
struct finding *connection_finding(const struct connection *connection, u64 causes)
{
	for_each_finding_of(finding, connection)
		if (finding_is_one_of(finding, causes))
			return finding;
	return NULL;
}

struct finding *explained_finding(const struct connection *connection, u64 causes)
{
	for_each_finding_of(finding, connection)
		if (finding_is_one_of(finding, causes) && finding->caused_by)
			return finding;
	return NULL;
}

struct finding *unexplained_finding(const struct connection *connection, u64 causes)
{
	for_each_finding_of(finding, connection)
		if (finding_is_one_of(finding, causes) && !finding->caused_by)
			return finding;
	return NULL;
}

/* This says in which direction packets were lost, if there are captures from both ends. */
void finding_add_losses(struct finding *finding, const struct connection *connection)
{
	const char *local = connection_addr_text(connection, &connection->qp.local);
	const char *peer = connection_addr_text(connection, &connection->qp.peer);

	if (connection->compared && connection->requests_lost)
		finding_add_evidence(finding, "Between the two sniffers, the direction %s -> %s lost %s.",
				     local, peer, count_text(connection->requests_lost, "request"));
	if (connection->compared && connection->responses_lost)
		finding_add_evidence(finding, "Between the two sniffers, the direction %s -> %s lost %s.",
				     peer, local,
				     count_text(connection->responses_lost, "response"));
}

const char *finding_title(const struct finding *finding)
{
	const char *summary = count_text(finding->count, finding->noun);

	if (!finding->time_lost)
		return summary;
	return temp_format("%s: %s%s lost", summary, finding->estimated ? "about " : "",
			   duration_text(finding->time_lost));
}

const char *finding_time_text(const struct finding *finding, u64 time)
{
	if (finding->report->live)
		return clock_text(time);
	return temp_format("%.6fs", (double)(time - finding->capture->start) / NSEC_PER_SEC);
}

const char *finding_frame_text(const struct finding *finding, struct frame_ref where)
{
	const struct capture *captures = finding->report->captures, *capture = finding->capture;
	bool two = finding->report->capture_count > 1;

	if (!where.frame)
		return clock_text(where.time);
	if (where.in_other_capture)
		capture = &captures[capture == captures];
	return temp_format("frame %llu%s%s at %.6fs", where.frame, two ? " of " : "",
			   two ? capture->label : "",
			   (double)(where.time - capture->start) / NSEC_PER_SEC);
}

/* A rule takes only the errnos that have a meaning for its verb. */
void finding_add_verb_rule(struct finding *finding, const char *verb, int err)
{
	const char *exact = temp_format("fail %s errno %s", verb, errno_name(err));
	struct rf_error error;
	struct rf_rule rule;

	if (rf_rule_parse(&rule, exact, strlen(exact), &error))
		finding_add_rule(finding, "%s", exact);
	else
		finding_add_rule(finding, "fail %s", verb);
}

/* This returns a space and a sentence that locates the first event, or "" for a bare count. */
const char *finding_first_text(const struct finding *finding, const struct event_count *events)
{
	if (!events->first.time)
		return "";
	return temp_format(" %s %s, PSN %u.",
			   events->count > 1 ? "The first is" : "See",
			   finding_frame_text(finding, events->first),
			   events->first.psn);
}
