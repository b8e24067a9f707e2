// SPDX-License-Identifier: GPL-2.0
/* A scenario file has one statement on each line. This file splits it and dispatches them. */
#include "parser.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static bool fail_twice(struct parser *parser)
{
	return rf_scan_fail(&parser->scan, "is given twice");
}

static bool parse_format(struct parser *parser)
{
	struct rf_scan *scan = &parser->scan;
	u64 format;

	if (parser->has_format)
		return rf_scan_fail(scan, "is given twice; a file can hold only one scenario");
	parser->has_format = true;
	if (!rf_scan_value(scan, "the format version: write 'scenario 1'"))
		return false;
	if (!rf_scan_number(scan, 1, U32_MAX, &format))
		return rf_scan_fail(scan, "is not a format version; write 'scenario 1'");
	return format == SCENARIO_FORMAT ||
	       rf_scan_fail(scan, "is a newer format than this rdmafault can read (format %d); upgrade rdmafault",
			    SCENARIO_FORMAT);
}

static bool parse_title(struct parser *parser)
{
	struct scenario *scenario = parser->scenario;
	struct rf_scan *scan = &parser->scan;
	struct rf_text title;

	if (*scenario->title)
		return fail_twice(parser);
	title = rf_text_in(scenario->title, sizeof(scenario->title));
	while (rf_scan_next(scan))
		rf_text_word(&title, "%.*s", scan->word.len, rf_scan_text(scan));
	return title.len || rf_scan_value(scan, "a short description of the scenario");
}

static bool parse_seed(struct parser *parser)
{
	if (parser->scenario->has_seed)
		return fail_twice(parser);
	parser->scenario->has_seed = true;
	return rf_scan_value(&parser->scan, "a number") &&
	       rf_scan_number(&parser->scan, 0, U32_MAX, &parser->scenario->seed);
}

static bool parse_duration(struct parser *parser)
{
	u64 *duration = &parser->scenario->duration;
	struct rf_scan *scan = &parser->scan;

	if (*duration)
		return fail_twice(parser);
	return rf_scan_value(scan, "a time, such as 30s") &&
	       rf_scan_time(scan, SCENARIO_TIME_MAX, duration) &&
	       (*duration || rf_scan_fail(scan, "must be more than zero"));
}

static bool parse_start(struct parser *parser)
{
	struct rf_scan *scan = &parser->scan;

	if (parser->scenario->starts_on_traffic)
		return fail_twice(parser);
	parser->scenario->starts_on_traffic = true;
	return (rf_scan_accept(scan, "on") && rf_scan_accept(scan, "traffic")) ||
	       rf_fail(scan->error, scan->keyword,
		       "'start' must be followed by 'on traffic'; to start a rule later, write 'at 5s add ...'");
}

static bool parse_section(struct parser *parser)
{
	struct rf_scan *scan = &parser->scan;

	if (parser->scenario->section)
		return fail_twice(parser);
	parser->scenario->section = parser->location.text;
	return rf_scan_accept(scan, "wire") ||
	       rf_fail(scan->error, scan->keyword, "'without' must be followed by 'wire'");
}

/* A statement's scope says how the line "without wire" affects it. */
enum scope {
	SCOPE_FILE,		/* It holds on both planes, wherever it is. */
	SCOPE_HEADER,		/* It holds on both planes, and must be above that line. */
	SCOPE_INHERITED,	/* Above that line it holds on both planes, and below it on one. */
	SCOPE_PLANE,		/* The statements below that line replace those above it. */
};

static const struct statement {
	const char *name;
	bool (*parse)(struct parser *parser);
	enum scope scope;
	bool takes_parameters;
} statements[] = {
	{ "scenario", parse_format, SCOPE_FILE },
	{ "title", parse_title, SCOPE_HEADER },
	{ "param", parse_parameter, SCOPE_FILE, true },
	{ "seed", parse_seed, SCOPE_HEADER, true },
	{ "duration", parse_duration, SCOPE_HEADER, true },
	{ "start", parse_start, SCOPE_INHERITED },
	{ "at", parse_at, SCOPE_PLANE, true },
	{ "add", parse_add, SCOPE_PLANE, true },
	{ "remove", parse_remove, SCOPE_PLANE, true },
	{ "expect", parse_expectation, SCOPE_PLANE, true },
	{ "without", parse_section, SCOPE_FILE },
};

static bool is_in_effect(const struct parser *parser, enum scope scope)
{
	if (!parser->scenario->section)
		return scope != SCOPE_PLANE || !parser->inputs->without_wire;
	return scope == SCOPE_FILE || parser->inputs->without_wire;
}

static bool fail_unknown(struct rf_scan *scan)
{
	const char *closest = NULL;
	u32 distance = U32_MAX;

	rf_scan_closest(scan, RF_NAMES(statements), &closest, &distance);
	if (closest)
		return rf_scan_fail(scan, "is not a statement; did you mean '%s'?", closest);
	if (rf_action_starts(scan) || rf_selector_starts(scan))
		return rf_scan_fail(scan, "is not a statement; a rule needs 'add' before it, and must be on one line");
	rf_scan_fail(scan, "is not a statement; a line starts with '#' or one of: ");
	return rf_fail_list(scan->error, RF_NAMES(statements));
}

/*
 * Text that is copied from a web page or a terminal can contain invisible bytes. They would
 * silently become part of a name, so they are replaced or refused here.
 */
static bool start_line(struct parser *parser)
{
	const struct location *location = &parser->location;
	struct rf_scan *scan = &parser->scan, ahead;
	char *space = parser->line;
	size_t i;

	if (!rf_scan_start(scan, location->text, location->len, &parser->error->cause))
		return false;
	*(char *)mempcpy(parser->line, scan->line, scan->len) = '\0';
	while ((space = strstr(space, NO_BREAK_SPACE)))
		memset(space, ' ', strlen(NO_BREAK_SPACE));
	scan->line = parser->line;

	for (ahead = *scan; rf_scan_next(&ahead);)
		for (i = 0; i < ahead.word.len; i++)
			if (iscntrl((u8)rf_scan_text(&ahead)[i]))
				return rf_scan_fail(&ahead, "contains a control character, such as a terminal colour code; save the file as plain text");
	return true;
}

static bool parse_line(struct parser *parser)
{
	struct rf_scan *scan = &parser->scan;
	int found;

	if (!start_line(parser))
		return false;
	if (!rf_scan_next(scan))
		return true;
	scan->keyword = scan->word;
	found = rf_scan_find(scan, RF_NAMES(statements));
	if (found && !parser->has_format)
		return rf_scan_fail(scan, "comes before the format version; a scenario file starts with 'scenario 1'");
	if (found < 0)
		return fail_unknown(scan);
	if (parser->scenario->section && statements[found].scope == SCOPE_HEADER)
		return rf_scan_fail(scan, "holds on both planes; move it above 'without wire'");
	if (!is_in_effect(parser, statements[found].scope))
		return true;
	parser->time = 0;
	if ((statements[found].takes_parameters && !parser_expand(parser)) ||
	    !statements[found].parse(parser))
		return false;
	return !rf_scan_next(scan) ||
	       rf_scan_fail(scan, "is unexpected: this statement has too many words");
}

static bool parse_lines(struct parser *parser, const char *line, const char *end)
{
	while (line < end) {
		const char *next = line;

		while (next < end && *next != '\n' && *next != '\r')
			next++;
		parser->location.line++;
		parser->location.text = line;
		parser->location.len = next - line;
		if (!parse_line(parser)) {
			parser->error->location = parser_locate(parser, parser->error->cause.at);
			return false;
		}
		if (next == end)
			break;
		line = next + (end - next > 1 && !memcmp(next, "\r\n", 2) ? 2 : 1);
	}
	return true;
}

/**
 * scenario_parse() - parse a scenario, and make every check that does not need the module
 * @scenario: receives the result, whose locations point into @text
 * @text: the file's content, which need not end with NUL
 * @len: the length of @text
 * @inputs: the caller's parameters and selectors
 * @error: receives the cause and the location of an error
 *
 * Of the two parts of a file with a "without wire" section, this reads the one that @inputs names.
 *
 * Return: true if the scenario is valid.
 */
bool scenario_parse(struct scenario *scenario, const char *text, size_t len,
		    const struct scenario_inputs *inputs, struct scenario_error *error)
{
	struct parser parser = { .scenario = scenario, .inputs = inputs, .error = error };
	const struct location file = {};
	size_t skip = strlen(UTF8_BOM);

	memset(scenario, 0, offsetof(struct scenario, parameters));
	if (len > SCENARIO_BYTES_MAX)
		return parser_fail_at(&parser, file, "the file is too long; the limit is 1 MiB");
	if (memchr(text, '\0', len))
		return parser_fail_at(&parser, file,
				      "the file contains NUL bytes, so it may be UTF-16; save it as UTF-8 text");
	if (len < skip || memcmp(text, UTF8_BOM, skip) != 0)
		skip = 0;
	if (!parse_lines(&parser, text + skip, text + len))
		return false;

	if (!parser.has_format)
		return parser_fail_at(&parser, file,
				      "the file has no statements; a scenario file starts with 'scenario 1'");
	if (!scenario->duration)
		return parser_fail_at(&parser, file,
				      "the scenario has no duration; add a line such as 'duration 30s'");
	if (!scenario->rule_count)
		return parser_fail_at(&parser, file,
				      "the scenario has no rules%s; add a line such as 'at 5s add drop prob 1%%'",
				      !scenario->section ? "" : inputs->without_wire ?
				      " below 'without wire'" : " above 'without wire'");
	return finish_parameters(&parser) && finish_timeline(&parser) &&
	       finish_expectations(&parser);
}
