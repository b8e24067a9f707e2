// SPDX-License-Identifier: GPL-2.0
/* This file writes the scenario. A verdict may quote a log, so it is only a title and a comment. */
#include "cmd/scenario/scenario.h"
#include "plan.h"
#include "replay.h"

#define MARK "# Written by 'rdmafault diagnose --scenario', which may overwrite it while this line is here"
#define COMMENT_WIDTH 96
#define TITLE_WIDTH 200
/* Faults with no end of their own last this long after the others. The CM gives up sooner. */
#define RUN_SECONDS 120
/* Rules forge no ICMP errors and choose no GIDs. */
#define LOOK_LIKE_LOSS (CAUSE_BIT(FILTERED) | CAUSE_BIT(HOP_LIMIT) | CAUSE_BIT(GID_MISMATCH))

const struct outfile_kind replay_scenario_kind = {
	.name = "a scenario from 'rdmafault diagnose'",
	.pattern = "^scenario 1\r?\n" MARK,
	.is_verdict = true,
};

/* Return: how much of @text fits into @width, ending before a space where there is one. */
static int fitting_length(const char *text, int width)
{
	const char *space;

	if ((int)strlen(text) <= width)
		return (int)strlen(text);
	space = memrchr(text + 1, ' ', width);
	return space ? (int)(space - text) : width;
}

static void print_comment(FILE *stream, const char *text)
{
	for (int len; *text; text += len + (text[len] == ' ')) {
		len = fitting_length(text, COMMENT_WIDTH);
		fprintf(stream, "# %.*s\n", len, text);
	}
}

/* The title is the verdict's first sentence. escaped() has left no '#' that would end it. */
static void print_title(FILE *stream, const char *verdict)
{
	const char *stop = strstr(verdict, ". ") ?: strchr(verdict, '\0');
	int len = min(fitting_length(verdict, TITLE_WIDTH), (int)(stop - verdict));

	fprintf(stream, "title %.*s%s\n", len - (verdict[len - 1] == '.'), verdict,
		verdict + len < stop ? "..." : "");
}

/* A name with no slash could be taken for an option, or for an entry of the catalogue. */
static char *path_word(const struct outfile *file)
{
	const char *prefix = *file->name == '-' || !strchr(file->name, '/') ? "./" : "";
	const char *word = shell_word(temp_format("%s%s", prefix, file->name));

	return checked(strdup(file->path && strlen(word) < RF_LINE_MAX / 2 ? word : "FILE"));
}

static void print_header(FILE *stream, const struct plan *plan, const char *path)
{
	const struct finding *finding = plan->finding;

	fputs("scenario 1\n" MARK ".\n", stream);
	print_title(stream, finding->verdict);
	fputc('\n', stream);
	print_comment(stream, finding->verdict);
	fprintf(stream, "#\n# Cause: %s\n#\n", finding_causes[finding->cause].name);
	if (finding_is_one_of(finding, LOOK_LIKE_LOSS))
		fputs("# No rule can make that cause. These rules lose the same packets, with no sign of why.\n#\n",
		      stream);
	plan_print_commands(plan, path, stream);
	fprintf(stream, "\nparam time %llus\nduration $time\n%s",
		plan->end / NSEC_PER_SEC + RUN_SECONDS,
		plan->on_traffic ? "start on traffic\n" : "");
}

static void print_section(FILE *stream, const struct plan *plan)
{
	fputc('\n', stream);
	for_each_step(step, plan) {
		char line[RF_LINE_MAX];
		struct rf_text text = rf_text_in(line, sizeof(line));

		if (step->at) {
			rf_text_add(&text, "at");
			rf_text_time(&text, step->at);
		}
		rf_text_word(&text, "add");
		if (*step->name)
			rf_text_word(&text, "%s:", step->name);
		rf_rule_print(&text, &step->rule);
		fprintf(stream, "%s\n", line);
	}
	fputc('\n', stream);
	plan_print_expectations(plan, stream);
}

/* This makes the checks of "scenario check", and exits if the text in the buffer fails them. */
static void check_section(struct outfile *file, enum section section)
{
	const struct scenario_inputs inputs = {
		.selectors = "", .at_verbs = section == SECTION_WITHOUT_WIRE, .section = section
	};
	struct scenario *scenario = checked(malloc(sizeof(*scenario)));
	struct scenario_error error;

	checked(fflush(file->buffer) ? NULL : file);
	if (!scenario_parse(scenario, file->data, file->len, &inputs, &error))
		die(STATUS_REFUSED, "--scenario: the finding's rules make no valid scenario: %s",
		    error.cause.text);
	free(scenario);
}

/* @file has been claimed, unless it is not wanted. Return: the command's exit status. */
int replay_write(const struct report *report, struct outfile *file)
{
	const struct finding *finding = report->finding_count ? report->findings[0] : NULL;
	struct plan plan, verbs;
	char *path;

	if (!file->name)
		return 0;
	/* The messages must follow the report, even if both go to one pipe. */
	fflush(stdout);
	if (!finding || !finding->reproduce.count) {
		warning("no scenario was written to %s, because %s", file->name,
			!finding ? "there is no finding to replay" :
			temp_format("no rule can replay the first finding (%s)",
				    finding_causes[finding->cause].name));
		return STATUS_UNMET;
	}
	plan = plan_of_finding(finding);
	if (plan.invalid)
		die(STATUS_REFUSED, "--scenario: the finding's rule '%s' is not valid",
		    plan.invalid);
	path = path_word(file);
	print_header(file->buffer, &plan, path);
	print_section(file->buffer, &plan);
	check_section(file, SECTION_MAIN);
	if (plan_without_wire(&plan, &verbs)) {
		fputs("\nwithout wire\n\n", file->buffer);
		print_comment(file->buffer, "A hardware NIC's packets are out of reach, so the application gets the fault at verbs.");
		print_section(file->buffer, &verbs);
		check_section(file, SECTION_WITHOUT_WIRE);
	}
	if (!outfile_replace(file))
		return STATUS_REFUSED;
	if (file->path)
		warning("wrote %s. To replay the first finding, run:\n  %s", file->name,
			plan_lab_command(&plan, path));
	free(path);
	free(plan.steps);
	free(verbs.steps);
	return 0;
}
