// SPDX-License-Identifier: GPL-2.0
/* This file parses "param" statements, and substitutes $NAME and ${NAME} in other lines. */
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

static struct parameter *find_parameter(struct scenario *scenario, const char *name, size_t len)
{
	array_for_each(parameter, scenario->parameters, scenario->parameter_count)
		if (name_equals(parameter->name, name, len))
			return parameter;
	return NULL;
}

/*
 * The current word is a '$'. This extends it over the whole reference. Return: the parameter's
 * value, or NULL after an error.
 */
static const char *read_reference(struct parser *parser)
{
	struct rf_scan *scan = &parser->scan;
	const char *name = rf_scan_text(scan) + 1, *end = scan->line + scan->len;
	bool braced = name < end && *name == '{';
	size_t len = name_length(name + braced, end - name - braced);
	struct parameter *parameter = find_parameter(parser->scenario, name + braced, len);

	scan->word.len += braced + len;
	if (!len) {
		rf_scan_fail(scan, "must be followed by a parameter's name; write a dollar sign in a name as \\x24");
		return NULL;
	}
	if (braced && (name + 1 + len == end || name[1 + len] != '}')) {
		rf_scan_fail(scan, "has no closing brace");
		return NULL;
	}
	scan->word.len += braced;
	if (!parameter) {
		rf_scan_fail(scan, "is not a parameter; declare it above this line, as 'param NAME DEFAULT'");
		return NULL;
	}
	parameter->is_used = true;
	return parameter->value;
}

/* This substitutes the parameters. The scan continues in the expanded line, at the same offset. */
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
			return rf_scan_fail(scan, "makes the line too long; the limit is %d bytes",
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

/* Return: the value of the last --set for @name, or NULL. */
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

/* The syntax is "param NAME [=] DEFAULT". */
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
		return rf_scan_fail(scan, "is not a valid parameter name; use letters, digits and '_'");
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
	parameter->is_set = setting;
	parameter->is_used = false;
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
	struct scenario *scenario = parser->scenario;
	const struct location file = {};
	struct rf_text text;
	size_t i, j;

	for (i = 0; i < parser->inputs->setting_count; i++) {
		const char *name = parser->inputs->settings[i];
		int len = strcspn(name, "=");

		if (find_parameter(scenario, name, len))
			continue;
		parser_fail_at(parser, file, "--set: the scenario has no parameter '%.*s'; %s",
			       min(len, SCENARIO_NAME_MAX), name,
			       scenario->parameter_count ? "its parameters are:" : "it has none");
		text = rf_error_text(&parser->error->cause);
		for (j = 0; j < scenario->parameter_count; j++)
			rf_text_add(&text, "%s %s", j ? "," : "", scenario->parameters[j].name);
		return false;
	}
	return true;
}
