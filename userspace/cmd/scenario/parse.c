// SPDX-License-Identifier: GPL-2.0
/* A scenario file has one statement on each line. This file splits it and dispatches them. */
#include "parser.h"

#define NO_BREAK_SPACE "\xc2\xa0"

const struct section_info sections[] = {
	[SECTION_MAIN] = { .checksum_key = "checksum" },
	[SECTION_WITHOUT_WIRE] = {
		{ "without", "wire" }, "without_wire", "has_without_wire", "without_wire_checksum"
	},
	[SECTION_CURE] = { { "with", "cure" }, "cure", "has_cure", "cure_checksum" },
};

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
	const char **lines = parser->scenario->section_lines;
	enum section section = SECTION_MAIN + 1;
	struct rf_scan *scan = &parser->scan;

	while (!rf_scan_is(scan, sections[section].words[0]))
		section++;
	if (!rf_scan_accept(scan, sections[section].words[1]))
		return rf_scan_fail(scan, "must be followed by '%s'", sections[section].words[1]);
	scan->word = scan->keyword;
	if (lines[section])
		return fail_twice(parser);
	lines[section] = parser->location.text;
	parser->section = section;
	return true;
}

/* A statement's scope says for which sections it holds. */
enum scope {
	SCOPE_FILE,		/* It holds for all, wherever it is. */
	SCOPE_HEADER,		/* It holds for all, and must be in the main section. */
	SCOPE_INHERITED,	/* In the main section it holds for all, and else for its own. */
	SCOPE_SECTION,		/* It holds only for its own. */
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
	{ "at", parse_at, SCOPE_SECTION, true },
	{ "add", parse_add, SCOPE_SECTION, true },
	{ "remove", parse_remove, SCOPE_SECTION, true },
	{ "expect", parse_expectation, SCOPE_SECTION, true },
	{ "without", parse_section, SCOPE_FILE },
	{ "with", parse_section, SCOPE_FILE },
};

static bool is_in_effect(const struct parser *parser, enum scope scope)
{
	return scope == SCOPE_FILE || parser->section == parser->inputs->section ||
	       (parser->section == SECTION_MAIN && scope != SCOPE_SECTION);
}

static enum section first_section(const struct scenario *scenario)
{
	const char *const *lines = scenario->section_lines;
	enum section first = SECTION_MAIN;

	for_each_section(id)
		if (lines[id] && (!first || lines[id] < lines[first]))
			first = id;
	return first;
}

static bool fail_not_in_header(struct parser *parser)
{
	const char *const *words = sections[first_section(parser->scenario)].words;

	return rf_scan_fail(&parser->scan, "holds for the whole file; move it above '%s %s'",
			    words[0], words[1]);
}

static bool fail_no_rules(struct parser *parser)
{
	enum section section = parser->inputs->section ?: first_section(parser->scenario);
	char where[64] = "";

	if (section)
		snprintf(where, sizeof(where), " %s '%s %s'",
			 parser->inputs->section ? "below" : "above", sections[section].words[0],
			 sections[section].words[1]);
	return parser_fail_at(parser, (struct location){},
			      "the scenario has no rules%s; add a line such as 'at 5s add drop prob 1%%'",
			      where);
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
	if (parser->section && statements[found].scope == SCOPE_HEADER)
		return fail_not_in_header(parser);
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
 * Of a file's sections, this reads the one that @inputs names.
 *
 * Return: true if the scenario is valid.
 */
bool scenario_parse(struct scenario *scenario, const char *text, size_t len,
		    const struct scenario_inputs *inputs, struct scenario_error *error)
{
	struct parser parser = { .scenario = scenario, .inputs = inputs, .error = error };
	const struct location file = {};

	memset(scenario, 0, offsetof(struct scenario, parameters));
	scenario->timed_selections[scenario->timing_count++] = BY_RULES;
	if (len > SCENARIO_BYTES_MAX)
		return parser_fail_at(&parser, file, "the file is too long; the limit is 1 MiB");
	if (memchr(text, '\0', len))
		return parser_fail_at(&parser, file,
				      "the file contains NUL bytes, so it may be UTF-16; save it as UTF-8 text");
	if (!parse_lines(&parser, text + rf_bom_length(text, len), text + len))
		return false;

	if (!parser.has_format)
		return parser_fail_at(&parser, file,
				      "the file has no statements; a scenario file starts with 'scenario 1'");
	if (!scenario->duration)
		return parser_fail_at(&parser, file,
				      "the scenario has no duration; add a line such as 'duration 30s'");
	if (!scenario->rule_count)
		return fail_no_rules(&parser);
	return finish_parameters(&parser) && finish_timeline(&parser) &&
	       finish_expectations(&parser);
}
