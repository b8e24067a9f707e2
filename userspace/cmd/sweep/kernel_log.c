// SPDX-License-Identifier: GPL-2.0
/* This file finds the kernel's own reports in its log or, after a crash, in the console's log. */
#include <fcntl.h>
#include <regex.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sweep.h"

#define RECORD_MAX 8192
/* The evidence begins with the ULP's last messages, and is long enough for KASAN's three stacks. */
#define LINES_BEFORE 8
#define LINES_AFTER 220

/* The Makefile takes KERNEL_TROUBLE from lab/common.sh. The lab's watchdog writes the rest. */
static const char report_pattern[] = KERNEL_TROUBLE "|the guest gave no sign of life";
/* What follows this in such a line differs between two reports of the same bug. */
static const char particulars_pattern[] = ": CPU|: [0-9]|,| in | at | for [^m]| [0-9(]|\\. |$";

static int kmsg = -1;

void kernel_log_skip(void)
{
	static bool tried;

	if (!tried)
		kmsg = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	/* This is not an error, because a sweep through the library needs no root. */
	if (!tried && kmsg < 0)
		warning("warning: cannot read /dev/kmsg, so kernel warnings will not be detected: %s",
			strerror(errno));
	tried = true;
	if (kmsg >= 0)
		lseek(kmsg, 0, SEEK_END);
}

/* Return: an array of the lines since kernel_log_skip(). */
json_object *kernel_log_lines(void)
{
	json_object *lines = checked(json_object_new_array());
	char record[RECORD_MAX], *text;

	for (;;) {
		ssize_t len = read(kmsg, record, sizeof(record) - 1);

		/* EPIPE only says that older records were overwritten. */
		if (len < 0 && errno == EPIPE)
			continue;
		if (len <= 0)
			return lines;
		record[len] = '\0';
		*strchrnul(record, '\n') = '\0';
		text = strchr(record, ';');
		/* One record may hold several lines. */
		for (char *end; text; text = end ? end + strlen("\\x0a") - 1 : NULL) {
			end = strstr(++text, "\\x0a");
			if (end)
				*end = '\0';
			json_append_string(lines, text);
		}
	}
}

u64 console_size(void)
{
	struct stat status;

	return stat(getenv("RDMAFAULT_CONSOLE") ?: "", &status) ? 0 : status.st_size;
}

/* Return: an array of the console's lines from @offset to the panic, without their timestamps. */
json_object *console_lines(u64 offset)
{
	json_object *lines = checked(json_object_new_array());
	char *log = read_text(getenv("RDMAFAULT_CONSOLE") ?: "", offset), *rest = log, *line;

	while ((line = strsep(&rest, "\n"))) {
		int stamp = 0;

		*strchrnul(line, '\r') = '\0';
		sscanf(line, "[%*[ 0-9.]]%n", &stamp);
		line += stamp ? stamp + (line[stamp] == ' ') : 0;
		if (strstr(line, "Kernel Offset:") || strstr(line, "Linux version "))
			break;
		json_append_string(lines, line);
	}
	free(log);
	return lines;
}

/* Return: a title such as "WARNING in nvme_rdma_submit_async_event", from temp_text(). */
static const char *report_title(json_object *lines, size_t first, const char *start,
				json_object *modules)
{
	char *function = stack_culprit(lines, first, modules, false);
	regmatch_t particulars;
	const char *title;
	regex_t pattern;

	regcomp(&pattern, particulars_pattern, REG_EXTENDED);
	regexec(&pattern, start, 1, &particulars, 0);
	regfree(&pattern);
	title = temp_format("%.*s%s%s", particulars.rm_so, start, function ? " in " : "",
			    function ?: "");
	free(function);
	return title;
}

/*
 * This adds the first report in @lines to @problems, unless its title is one of the keys of @known.
 * Return: the problem, or NULL.
 */
json_object *kernel_log_report(json_object *lines, const char *kind, json_object *modules,
			       json_object *known, json_object *problems)
{
	json_object *problem = NULL, *evidence;
	regex_t pattern;

	regcomp(&pattern, report_pattern, REG_EXTENDED);
	for_each_element(line, i, lines) {
		const char *text = json_object_get_string(line), *title;
		size_t next = i - min(i, LINES_BEFORE);
		regmatch_t match;

		/* The kernel survives a warning, so the cause of a crash is a later report. */
		if (regexec(&pattern, text, 1, &match, 0) ||
		    (!strcmp(kind, "crash") && strstr(text, "WARNING:")))
			continue;
		title = report_title(lines, i, text + match.rm_so, modules);
		if (member(known, title))
			continue;
		problem = add_problem(problems, kind, text);
		json_add_string(problem, "title", title);
		evidence = json_add_array(problem, "evidence");
		elements_from(kept, next, lines)
			if (next < i + LINES_AFTER)
				json_object_array_add(evidence, json_object_get(kept));
		break;
	}
	regfree(&pattern);
	return problem;
}
