// SPDX-License-Identifier: GPL-2.0
/* Parameters, names, and the way back from an expanded line to the file. */
#include "parser.h"

static size_t name_length(const char *text, size_t len)
{
	size_t i;

	for (i = 0; i < len && (isalnum((u8)text[i]) || text[i] == '_'); i++)
		;
	return i;
}

static bool name_equals(const char *name, const char *text, size_t len)
{
	return strlen(name) == len && !strncasecmp(name, text, len);
}

static const struct parameter *find_parameter(const struct scenario *scenario, const char *name,
					      size_t len)
{
	size_t i;

	for (i = 0; i < scenario->parameter_count; i++)
		if (name_equals(scenario->parameters[i].name, name, len))
			return &scenario->parameters[i];
	return NULL;
}

/* Widens the word, which is a '$', to the whole reference. Return: its value, or NULL. */
static const char *read_reference(struct parser *parser)
{
	struct rf_scan *scan = &parser->scan;
	const char *name = rf_scan_text(scan) + 1, *end = scan->line + scan->len;
	bool braced = name < end && *name == '{';
	size_t len = name_length(name + braced, end - name - braced);
	const struct parameter *parameter = find_parameter(parser->scenario, name + braced, len);

	scan->word.len += braced + len;
	if (!len) {
		rf_scan_fail(scan, "must be followed by a parameter's name; write a dollar sign in a name as \\x24");
		return NULL;
	}
	if (braced && (name + 1 + len == end || name[1 + len] != '}')) {
		rf_scan_fail(scan, "lacks its closing brace");
		return NULL;
	}
	scan->word.len += braced;
	if (!parameter)
		rf_scan_fail(scan, "is not a parameter; declare it above this line, as 'param NAME DEFAULT'");
	return parameter ? parameter->value : NULL;
}

/* From here on the scan reads the line with its parameters' values, from the same position. */
bool parser_expand(struct parser *parser)
{
	struct rf_scan *scan = &parser->scan, ahead = *scan;
	size_t end = scan->pos, from, len = 0;

	while (rf_scan_next(&ahead))
		end = ahead.pos;
	for (from = 0; from < end; from += scan->word.len) {
		const char *value = scan->line + from;
		size_t count = 1;

		scan->word = (struct rf_word){ from, 1 };
		if (*value == '$') {
			value = read_reference(parser);
			if (!value)
				return false;
			count = strlen(value);
		}
		if (len + count >= RF_LINE_MAX)
			return rf_scan_fail(scan, "makes the line too long: at most %d bytes",
					    RF_LINE_MAX - 1);
		while (count--) {
			parser->origin[len] = scan->word;
			parser->expanded[len++] = *value++;
		}
	}
	parser->origin[len] = (struct rf_word){ end };
	parser->expanded[len] = '\0';
	scan->line = parser->expanded;
	scan->len = len;
	scan->word = scan->keyword;
	return true;
}

/* Where a word of the scan is in the file. */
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

/* For what shows only when the whole file has been read. */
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

/* Takes the last word read as a rule's name. */
bool parser_read_name(struct parser *parser, char name[SCENARIO_NAME_MAX])
{
	struct rf_scan *scan = &parser->scan;
	const char *text = rf_scan_text(scan);
	size_t len = scan->word.len, i;

	for (i = 0; i < len && (name_length(text + i, 1) || text[i] == '-'); i++)
		;
	if (!len || i < len || len >= SCENARIO_NAME_MAX || !isalpha((u8)*text))
		return rf_scan_fail(scan, "is not a name: a letter, then up to %d letters, digits, '_' or '-'",
				    SCENARIO_NAME_MAX - 2);
	snprintf(name, SCENARIO_NAME_MAX, "%.*s", (int)len, text);
	return true;
}

/* Reads all the words that are left. */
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
	       rf_scan_fail(&keyword, "is one too many: a scenario takes %d", SCENARIO_ITEMS_MAX);
}

/* The command's selector goes first, where a lease looks for it. */
bool parser_add_selectors(struct parser *parser, struct rf_word own, const struct rf_selection *selection,
			  char combined[RF_LINE_MAX])
{
	const struct scenario_inputs *inputs = parser->inputs;
	struct rf_text text = rf_text_in(combined, RF_LINE_MAX);
	struct rf_selection given;
	struct rf_error unused;

	rf_filter_parse(&given, inputs->selectors, strlen(inputs->selectors), &unused);
	if (inputs->command && !rf_selection_names_target(selection) &&
	    !rf_selection_names_target(&given))
		rf_text_add(&text, "%s", inputs->command);
	rf_text_word(&text, "%.*s", own.len, parser->scan.line + own.start);
	if (*inputs->selectors)
		rf_text_word(&text, "%s", inputs->selectors);
	return text.len < RF_LINE_MAX - 1 ||
	       rf_fail(parser->scan.error, own, "the line is too long once it is aimed");
}

/* The error is about @combined, though @own alone was right. */
bool parser_fail_with_selectors(struct parser *parser, struct rf_word own, const char *combined)
{
	struct rf_error cause = *parser->scan.error;

	return rf_fail(parser->scan.error, own, "aimed at %s, this is '%.150s', and there %s",
		       *parser->inputs->selectors ? "your selectors" : "the command's processes",
		       combined, cause.text);
}

/* The last that the caller gave, or NULL. */
static const char *find_setting(const struct scenario_inputs *inputs, const char *name)
{
	const char *value = NULL;
	size_t i;

	for (i = 0; i < inputs->setting_count; i++) {
		const char *setting = inputs->settings[i];
		size_t len = strcspn(setting, "=");

		if (setting[len] && name_equals(name, setting, len))
			value = setting + len + 1;
	}
	return value;
}

/* param NAME [=] DEFAULT */
bool parse_parameter(struct parser *parser)
{
	struct scenario *scenario = parser->scenario;
	struct parameter *parameter = scenario->parameters + scenario->parameter_count;
	struct rf_scan *scan = &parser->scan;
	struct rf_word value;
	const char *setting;

	if (!parser_check_room(parser, scenario->parameter_count) ||
	    !rf_scan_value(scan, "a name and a default, such as: param loss 1%"))
		return false;
	if (rf_scan_split(scan, '=', &value))
		scan->pos = value.start;
	if (name_length(rf_scan_text(scan), scan->word.len) < scan->word.len)
		return rf_scan_fail(scan, "is not a parameter's name: letters, digits and '_'");
	if (!parser_read_name(parser, parameter->name))
		return false;
	if (find_parameter(scenario, parameter->name, scan->word.len))
		return rf_scan_fail(scan, "is declared twice");
	scan->keyword = scan->word;
	rf_scan_next(scan);
	rf_scan_prefix(scan, '=');
	scan->pos = scan->word.start;
	value = parser_read_rest(parser);
	if (!value.len)
		return rf_scan_value(scan, "a default value");

	setting = find_setting(parser->inputs, parameter->name);
	if (setting)
		snprintf(parameter->value, sizeof(parameter->value), "%s", setting);
	else
		snprintf(parameter->value, sizeof(parameter->value), "%.*s", value.len,
			 scan->line + value.start);
	scenario->parameter_count++;
	return true;
}

bool finish_parameters(struct parser *parser)
{
	const struct scenario *scenario = parser->scenario;
	const struct location file = {};
	struct rf_text text;
	size_t i, j;

	for (i = 0; i < parser->inputs->setting_count; i++) {
		const char *name = parser->inputs->settings[i];
		int len = strcspn(name, "=");

		if (find_parameter(scenario, name, len))
			continue;
		parser_fail_at(parser, file, "there is no parameter '%.*s'; %s",
			       min(len, SCENARIO_NAME_MAX), name,
			       scenario->parameter_count ? "there are:" : "the scenario has none");
		text = rf_error_text(&parser->error->cause);
		for (j = 0; j < scenario->parameter_count; j++)
			rf_text_add(&text, "%s %s", j ? "," : "", scenario->parameters[j].name);
		return false;
	}
	return true;
}
