// SPDX-License-Identifier: GPL-2.0
/* A report as text. */
#include <search.h>

#include "report.h"

#define WIDTH 100
#define INDENT "   "
#define HEADING_WIDTH 10

/* Breaks @text at spaces, with the lines after the first indented as far as @lead reaches. */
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
	print_wrapped(brief(format_string(INDENT "%-*s- ", HEADING_WIDTH, index ? "" : heading)),
		      text);
}

struct given {
	const char *advice;
	size_t rank;		/* of the first finding that has it */
};

static int compare_given(const void *a, const void *b)
{
	return strcmp(((const struct given *)a)->advice, ((const struct given *)b)->advice);
}

/* Each piece of advice is given in full once. */
static void print_advice(const struct lines *advice, size_t rank, void **tree)
{
	char ranks[128];
	struct rf_text earlier = rf_text_in(ranks, sizeof(ranks));
	size_t i, printed = 0, last = 0;

	for (i = 0; i < advice->count; i++) {
		struct given *given = checked(malloc(sizeof(*given))), *first;

		*given = (struct given){ advice->line[i], rank };
		first = *(struct given **)checked(tsearch(given, tree, compare_given));
		if (first == given) {
			print_item("Advice:", printed++, given->advice);
			continue;
		}
		if (first->rank != last)
			rf_text_add(&earlier, "%s%zu", last ? " and " : "", first->rank);
		last = first->rank;
		free(given);
	}
	if (last)
		print_item("Advice:", printed,
			   brief(format_string("See %sthe advice under %s.", printed ? "also " : "",
					       ranks)));
}

static void print_finding(const struct finding *finding, size_t rank, void **given)
{
	size_t i;

	printf("\n%zu. %s\n" INDENT "%s\n", rank, finding_title(finding), finding->subject);
	for (i = 0; i < finding->evidence.count; i++)
		print_item("Evidence:", i, finding->evidence.line[i]);
	print_advice(&finding->advice, rank, given);
}

void diagnosis_print(const struct report *report, size_t findings_max)
{
	struct lines overview = report_overview(report);
	void *given = NULL;
	size_t i;

	for (i = 0; i < overview.count; i++)
		puts(overview.line[i]);
	for (i = 0; i < report->notes.count; i++)
		print_wrapped("Note: ", report->notes.line[i]);
	if (!report->finding_count)
		puts("\nFound nothing wrong.");
	for (i = 0; i < min(report->finding_count, findings_max); i++)
		print_finding(&report->findings[i], i + 1, &given);
	if (i < report->finding_count)
		printf("\n--all shows %s.\n",
		       counted(report->finding_count - i, "further finding"));
	tdestroy(given, free);
	lines_free(&overview);
}
