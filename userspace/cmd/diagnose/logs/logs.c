// SPDX-License-Identifier: GPL-2.0
/* This file reads the logs into a report, and adds one finding for each group of errors. */
#include "analysis.h"
#include "cmd/diagnose/report/input.h"
#include "util/output.h"

/* More files than this are only counted in the overview. */
#define FILES_LISTED 4

static bool is_named_like_log(const char *path)
{
	const char *name = basename(path);

	return strcasestr(name, "log") || strstr(name, ".out") || strstr(name, ".err") ||
	       strstr(name, "dmesg");
}

static void add_overview(struct report *report, const struct log_set *set)
{
	char programs[256];
	struct rf_text text = rf_text_in(programs, sizeof(programs));
	struct log_file sum = { .label = format_string("%zu logs", set->file_count) };
	bool listed = set->file_count <= FILES_LISTED;

	array_for_each(file, set->files, set->file_count) {
		sum.lines += file->lines;
		sum.errors += file->errors;
	}
	array_for_each(file, listed ? set->files : &sum, listed ? set->file_count : 1)
		lines_add(&report->overview, "%s: %s in %s.", file->label,
			  count_text(file->errors, "RDMA error message"),
			  count_text(file->lines, "line"));
	free(sum.label);
	array_for_each(program, set->programs, set->program_count)
		rf_text_add(&text, "%s%s", text.len ? ", " : "", (*program)->name);
	if (text.len)
		lines_add(&report->overview, "Recognised the lines of: %s.", programs);
}

static void add_notes(struct report *report, const struct log_set *set)
{
	array_for_each(file, set->files, set->file_count)
		if (file->problem)
			lines_add(&report->notes, "%s %s after line %llu. The report covers the lines that could be read.",
				  file->label, file->problem, file->lines);
	if (set->without_peers)
		lines_add(&report->notes, "The logs have more than %d different errors. Of the rest, %llu were counted without their peer, so a culprit may be missed.",
			  TALLIES_MAX, set->without_peers);
	if (set->without_names)
		lines_add(&report->notes, "The logs have more than %d names of hosts, addresses and devices. The rest were read as unknown.",
			  NAMES_MAX);
}

static void add_json(struct report *report, const struct log_set *set)
{
	report->logs_json = json_object_new_array();
	array_for_each(file, set->files, set->file_count) {
		json_object *object = json_append_object(report->logs_json);

		json_add_string(object, "file", input_name(file->path));
		json_add_number(object, "lines", file->lines);
		json_add_number(object, "errors", file->errors);
		json_add_bool(object, "cut_off", file->problem);
	}
}

void logs_read(struct report *report, char **paths, size_t count, bool required)
{
	struct log_set *set = checked(malloc(sizeof(*set)));
	bool named_like_log = false;

	log_set_init(set, paths, count);
	for (; set->file < count; set->file++) {
		log_read_file(set);
		named_like_log |= is_named_like_log(paths[set->file]);
	}
	if (required && !set->looks_like_log && !named_like_log)
		die(STATUS_USAGE, "%s is not a capture, and does not look like a log: no line has a time stamp, or a message of a program that diagnose knows",
		    count == 1 ? input_name(*paths) : temp_format("each of the %zu files", count));
	report->logs = set;
	add_overview(report, set);
	add_notes(report, set);
	add_json(report, set);
}

/* A link that went down to no effect must not hide which other link is the culprit. */
static int compare_kinds(const struct tally *a, const struct tally *b)
{
	const struct record_key *x = &a->first.key, *y = &b->first.key;
	bool by_centre = a->cause == a, by_effects = by_centre && x->kind == RECORD_LINK_DOWN;

	return COMPARE(x->kind, y->kind) ?: COMPARE(x->code, y->code) ?:
	       (x->kind == RECORD_CONNECT && x->code != CM_REJECTED ? 0 :
		COMPARE(x->error, y->error)) ?:
	       (by_centre ? COMPARE(a->centre ? a->centre->node->index + 1 : 0,
				    b->centre ? b->centre->node->index + 1 : 0) : 0) ?:
	       (by_effects ? COMPARE(b->has_effects, a->has_effects) : 0);
}

static int compare_groups(const struct tally *a, const struct tally *b)
{
	return (a->cause == a ? 0 : COMPARE(a->cause->finding->index, b->cause->finding->index)) ?:
	       compare_kinds(a, b);
}

static int compare_tallies(const void *left, const void *right)
{
	const struct tally *a = *(struct tally *const *)left, *b = *(struct tally *const *)right;

	return compare_groups(a, b) ?: COMPARE(a->first.file, b->first.file) ?:
	       COMPARE(a->first.line, b->first.line);
}

/* The first errors were found in the order of their evidence, and the findings keep that order. */
static int compare_turns(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	return COMPARE(a->turn, b->turn);
}

/* Return: the captures' findings that can be the same fault as @finding, as a set of causes. */
static u64 causes_on_the_wire(const struct finding *finding)
{
	switch (finding->cause == CAUSE_ERROR ? finding->status : NO_STATUS) {
	case WC_REM_INV_REQ_ERR:
		return CAUSE_BIT(MTU_MISMATCH) | CAUSE_BIT(INVALID) | CAUSE_BIT(ERROR);
	case WC_REM_ACCESS_ERR:
		return CAUSE_BIT(ACCESS) | CAUSE_BIT(ERROR);
	case WC_WR_FLUSH_ERR:
		return ALL_CAUSES;
	}
	if (finding->cause == CAUSE_BLACKHOLE || finding->cause == CAUSE_UNREACHABLE)
		return CAUSE_BIT(BLACKHOLE) | CAUSE_BIT(OUTAGE) | CAUSE_BIT(HOP_LIMIT) |
		       CAUSE_BIT(FILTERED) | CAUSE_BIT(GID_MISMATCH) | CAUSE_BIT(UNREACHABLE) |
		       CAUSE_BIT(PFC_STORM) | CAUSE_BIT(PFC_DEADLOCK);
	return finding->cause == CAUSE_RNR || finding->cause == CAUSE_REJECTED ?
	       1ULL << finding->cause : 0;
}

/* Return: whether the group names no peer, or the captures have traffic to one of the logs. */
static bool may_be_captured(const struct report *report, const struct group *group)
{
	array_for_each(each, report->connections, report->connection_count) {
		const char *peer = connection_addr_text(*each, &(*each)->qp.peer) ?: "";
		struct name *name = name_get(report->logs, peer, strlen(peer));

		if (name && name->is_address && name_resolve(name)->node)
			return true;
	}
	return !group->to.count || group->first->first.key.kind == RECORD_CONNECT;
}

/*
 * A capture shows why packets were lost, which a log cannot. A log shows which of many hosts is at
 * fault, and what happened inside a host, which a capture cannot.
 */
static void join_captures(struct report *report, size_t captured, struct finding *finding,
			  const struct group *group)
{
	u64 causes = is_timeout(group->first) && finding->caused_by ? CAUSE_BIT(BLACKHOLE) :
		     finding->caused_by ? 0 : causes_on_the_wire(finding);

	if (!captured || !causes || !may_be_captured(report, group))
		return;
	array_for_each(each, report->findings, captured) {
		struct finding *seen = *each;

		if (seen->caused_by || !finding_is_one_of(seen, causes) ||
		    (causes == ALL_CAUSES && !seen->fatal))
			continue;
		if (finding->caused_by || (group->first->centre && seen->cause == CAUSE_BLACKHOLE &&
					   seen->differs_by == TRAIT_NONE))
			finding_explain(finding_root(finding), seen);
		else
			finding_explain(seen, finding);
	}
}

static void add_findings(struct report *report, const struct analysis *analysis, bool effects,
			 size_t captured)
{
	size_t count = 0, group_count = 0, start, end;
	struct tally **tallies = NULL;
	struct group *groups = NULL;

	for_each_tally(tally, analysis)
		if (KEY(tally)->kind != RECORD_CLOSED && tally->cause &&
		    (effects ? tally->cause != tally : tally->cause == tally))
			*array_append(tallies, count) = tally;
	if (!count)
		return;
	qsort(tallies, count, sizeof(*tallies), compare_tallies);
	for (start = 0; start < count; start = end) {
		for (end = start + 1; end < count && !compare_groups(tallies[start], tallies[end]);)
			end++;
		*array_append(groups, group_count) = group_of(analysis->set, tallies + start,
							      end - start);
	}
	qsort(groups, group_count, sizeof(*groups), compare_turns);
	array_for_each(group, groups, group_count) {
		struct finding described = finding_of_group(report, group);
		struct finding *finding = finding_add(&described);

		if (effects)
			finding_explain(group->first->cause->finding, finding);
		array_for_each(tally, group->tallies, group->count)
			(*tally)->finding = finding;
		join_captures(report, captured, finding, group);
	}
	free(groups);
	free(tallies);
}

/* A log never shows that traffic worked, so this does not say that nothing is wrong. */
static const char *verdict_without_errors(const struct analysis *analysis)
{
	for_each_tally(tally, analysis)
		if (tally->first.key.kind == RECORD_CLOSED)
			return format_string("The log has no RDMA error, but a connection was closed or reset (line %llu of %s). If that was a failure, its cause is not in this log: give diagnose the log of %s too.",
					     tally->first.line,
					     analysis->set->files[tally->first.file].label,
					     tally->to ? tally->to->text : "the other end");
	return "The log has no RDMA error that diagnose knows. A log does not show packet loss or stalls that a QP survived: for those, run 'rdmafault diagnose' on the host while the traffic runs.";
}

void logs_explain(struct report *report)
{
	size_t captured = report->finding_count;
	/* The findings point into the analysis, so it lasts as long as the process. */
	static struct analysis analysis;

	if (!report->logs)
		return;
	analysis_init(&analysis, report->logs);
	causes_find(&analysis);
	add_findings(report, &analysis, false, captured);
	add_findings(report, &analysis, true, captured);
	if (!report->finding_count && !report->capture_count)
		report->verdict = verdict_without_errors(&analysis);
}
