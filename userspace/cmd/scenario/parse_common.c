// SPDX-License-Identifier: GPL-2.0
/* The parsers of the different statements share these helpers. */
#include "parser.h"

/* Return: the location in the file of a word of the current line, which may be expanded. */
struct location parser_locate(const struct parser *parser, struct rf_word word)
{
	struct location location = parser->location;
	struct rf_word last;

	location.word = word;
	if (parser->scan.line != parser->expanded)
		return location;
	last = parser->origin[word.start + max(word.len, 1) - 1];
	location.word.start = parser->origin[word.start].start;
	location.word.len = last.start + last.len - location.word.start;
	return location;
}

/* This reports an error that is found only after the whole file has been read. */
bool parser_fail_at(struct parser *parser, struct location location, const char *format, ...)
{
	struct rf_error *cause = &parser->error->cause;
	struct rf_text text = rf_text_in(cause->text, sizeof(cause->text));
	va_list args;

	parser->error->location = location;
	va_start(args, format);
	rf_text_vadd(&text, format, args);
	va_end(args);
	return false;
}

/* This checks that the word just scanned is a valid name, and copies it to @name. */
bool parser_read_name(struct parser *parser, char name[SCENARIO_NAME_MAX])
{
	struct rf_scan *scan = &parser->scan;
	const char *text = rf_scan_text(scan);
	size_t len = scan->word.len, i;

	for (i = 0; i < len && (isalnum((u8)text[i]) || text[i] == '_' || text[i] == '-'); i++)
		;
	if (!len || i < len || len >= SCENARIO_NAME_MAX || !isalpha((u8)*text))
		return rf_scan_fail(scan, "is not a valid name; use a letter, then up to %d letters, digits, '_' or '-'",
				    SCENARIO_NAME_MAX - 2);
	snprintf(name, SCENARIO_NAME_MAX, "%.*s", (int)len, text);
	return true;
}

/* Return: the rest of the line as one word, without its comment. */
struct rf_word parser_read_rest(struct parser *parser)
{
	struct rf_scan *scan = &parser->scan;
	struct rf_word rest;

	rf_scan_next(scan);
	rest = scan->word;
	while (rf_scan_next(scan))
		rest.len = scan->pos - rest.start;
	return rest;
}

bool parser_check_room(struct parser *parser, size_t count)
{
	struct rf_scan keyword = parser->scan;

	keyword.word = keyword.keyword;
	return count < SCENARIO_ITEMS_MAX ||
	       rf_scan_fail(&keyword, "is used too often; a scenario can have %d such statements",
			    SCENARIO_ITEMS_MAX);
}

static bool parse_text(struct rf_rule *rule, struct rf_selection *filter, const char *text,
		       size_t len, struct rf_error *error)
{
	return rule ? rf_rule_parse(rule, text, len, error) :
		      rf_filter_parse(filter, text, len, error);
}

/*
 * This writes to @combined the statement's @own text plus the selectors from the command line,
 * and parses that into @rule, or as a filter if @rule is NULL. If neither names a target, the
 * command's processes are selected. That selector comes first, where a lease looks for it.
 */
bool parser_add_selectors(struct parser *parser, struct rf_word own, struct rf_rule *rule,
			  char combined[RF_LINE_MAX])
{
	const struct scenario_inputs *inputs = parser->inputs;
	struct rf_text text = rf_text_in(combined, RF_LINE_MAX);
	struct rf_error *error = parser->scan.error, cause;
	struct rf_selection filter, given;

	/* The statement is parsed alone first, so that its own mistakes get an exact column. */
	if (!parse_text(rule, &filter, parser->scan.line + own.start, own.len, error)) {
		error->at.start += own.start;
		return false;
	}
	rf_filter_parse(&given, inputs->selectors, strlen(inputs->selectors), &cause);
	if (inputs->command && !rf_selection_names_target(rule ? &rule->selection : &filter) &&
	    !rf_selection_names_target(&given))
		rf_text_add(&text, "%s", inputs->command);
	rf_text_word(&text, "%.*s", own.len, parser->scan.line + own.start);
	if (*inputs->selectors)
		rf_text_word(&text, "%s", inputs->selectors);
	if (text.len >= RF_LINE_MAX - 1)
		return rf_fail(error, own, "the line is too long after selectors are added");
	return parse_text(rule, &filter, combined, text.len, &cause) ||
	       rf_fail(error, own, "with %s added, this line is '%.150s', where %s",
		       *inputs->selectors ? "your selectors" : "the command's selector",
		       combined, cause.text);
}
