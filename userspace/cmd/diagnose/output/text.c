// SPDX-License-Identifier: GPL-2.0
#include "cmd/diagnose/replay/replay.h"
#include "output.h"

#define WIDTH 100
#define INDENT "   "
#define HEADING_WIDTH 10
#define FINDINGS_SHOWN 10

/* This wraps @text at spaces. Lines after the first are indented by the width of @lead. */
static void print_wrapped(const char *lead, const char *text)
{
	int margin = (int)strlen(lead), room = WIDTH - margin;

	for (; *text; lead = "") {
		const char *space = (int)strlen(text) > room ? memrchr(text, ' ', room + 1) : NULL;
		int len = (int)((space ?: strchrnul(text, '\0')) - text);

		printf("%-*s%.*s\n", margin, lead, len, text);
		text += len + !!space;
	}
}

static void print_item(const char *heading, size_t index, const char *text)
{
	print_wrapped(temp_format(INDENT "%-*s- ", HEADING_WIDTH,
				  index ? "" : heading), text);
}

struct printed_advice {
	const char *text;
	size_t rank;		/* The text was printed under the finding with this rank. */
};

static int compare_advice(const void *left, const void *right)
{
	const struct printed_advice *a = left, *b = right;

	return strcmp(a->text, b->text);
}

/* Each piece of advice is printed once. Later findings refer to the first that has it. */
static void print_advice(const struct lines *advice, size_t rank, void **tree)
{
	char ranks[128];
	struct rf_text earlier = rf_text_in(ranks, sizeof(ranks));
	size_t printed = 0, last = 0;

	array_for_each(line, advice->line, advice->count) {
		struct printed_advice key = { *line, rank }, *first;

		first = tree_get(tree, &key, sizeof(key), compare_advice);
		if (first->rank == rank) {
			print_item("Advice:", printed++, key.text);
		} else if (first->rank != last) {
			rf_text_add(&earlier, "%s%zu", last ? " and " : "", first->rank);
			last = first->rank;
		}
	}
	if (last)
		print_item("Advice:", printed,
			   temp_format("See %sthe advice for finding %s.",
				       printed ? "also " : "", ranks));
}

static void print_effects(const struct finding *cause)
{
	struct lines effects = finding_describe_effects(cause);

	array_for_each(line, effects.line, effects.count) {
		print_item("Effects:", line - effects.line, *line);
		free(*line);
	}
	free(effects.line);
}

static void print_finding(const struct finding *finding, void **advice_tree)
{
	const char *culprit = culprit_text(&finding->culprit);
	size_t i;

	printf("\n%zu. %s\n" INDENT "%s\n", finding->index + 1, finding_title(finding),
	       finding->subject);
	if (finding->caused_by)
		printf(INDENT "%s finding %zu.\n", finding->caused_by->cause == finding->cause ?
		       "It has the same cause as" : "It is an effect of",
		       finding->caused_by->index + 1);
	else if (finding->index)
		print_wrapped(INDENT, finding->verdict);
	if (culprit)
		print_item("Culprit:", 0, culprit);
	for (i = 0; i < finding->evidence.count; i++)
		print_item("Evidence:", i, finding->evidence.line[i]);
	if (!finding->caused_by)
		print_effects(finding);
	print_advice(&finding->advice, finding->index + 1, advice_tree);
}

/* Without @all, effects are only summarised under their causes. */
void report_print_text(const struct report *report, bool all)
{
	void *advice_tree = NULL;
	size_t shown = 0;

	print_wrapped("", report->verdict);
	if (report->finding_count && report->findings[0]->reproduce.count)
		printf("To reproduce it: %s\n", replay_command_text(report->findings[0]));
	putchar('\n');
	array_for_each(line, report->overview.line, report->overview.count)
		puts(*line);
	array_for_each(line, report->notes.line, report->notes.count)
		print_wrapped("Note: ", *line);
	while (shown < report->finding_count &&
	       (all || (shown < FINDINGS_SHOWN && !report->findings[shown]->caused_by)))
		print_finding(report->findings[shown++], &advice_tree);
	if (shown < report->finding_count)
		printf("\nUse --all to see %s.\n",
		       count_text(report->finding_count - shown, "more finding"));
}
