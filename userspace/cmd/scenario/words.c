// SPDX-License-Identifier: GPL-2.0
/* Parameters, names, and the way back from an expanded line to the file. */
#include "reader.h"

static size_t name_length(const char *text, size_t len)
{
	size_t i;

	for (i = 0; i < len && (isalnum((u8)text[i]) || text[i] == '_'); i++)
		;
	return i;
}

static bool is_named(const char *name, const char *text, size_t len)
{
	return strlen(name) == len && !strncasecmp(name, text, len);
}

static const struct parameter *find_parameter(const struct scenario *scenario, const char *name,
					      size_t len)
{
	size_t i;

	for (i = 0; i < scenario->parameter_count; i++)
		if (is_named(scenario->parameters[i].name, name, len))
			return &scenario->parameters[i];
	return NULL;
}

/* Widens the word, which is a '$', to the whole reference. Return: its value, or NULL. */
static const char *read_reference(struct reader *reader)
{
	struct rf_scan *scan = &reader->scan;
	const char *name = rf_scan_text(scan) + 1, *end = scan->line + scan->len;
	bool braced = name < end && *name == '{';
	size_t len = name_length(name + braced, end - name - braced);
	const struct parameter *parameter = find_parameter(reader->scenario, name + braced, len);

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
bool reader_expand(struct reader *reader)
{
	struct rf_scan *scan = &reader->scan, ahead = *scan;
	size_t end = scan->pos, from, len = 0;

	while (rf_scan_next(&ahead))
		end = ahead.pos;
	for (from = 0; from < end; from += scan->word.len) {
		const char *value = scan->line + from;
		size_t count = 1;

		scan->word = (struct rf_word){ from, 1 };
		if (*value == '$') {
			value = read_reference(reader);
			if (!value)
				return false;
			count = strlen(value);
		}
		if (len + count >= RF_LINE_MAX)
			return rf_scan_fail(scan, "makes the line too long: at most %d bytes",
					    RF_LINE_MAX - 1);
		while (count--) {
			reader->origin[len] = scan->word;
			reader->expanded[len++] = *value++;
		}
	}
	reader->origin[len] = (struct rf_word){ end };
	reader->expanded[len] = '\0';
	scan->line = reader->expanded;
	scan->len = len;
	scan->word = scan->keyword;
	return true;
}

/* Where a word of the scan is in the file. */
struct place reader_place(const struct reader *reader, struct rf_word word)
{
	struct place place = reader->place;
	struct rf_word last;

	place.word = word;
	if (reader->scan.line != reader->expanded)
		return place;
	last = reader->origin[word.start + max(word.len, 1) - 1];
	place.word.start = reader->origin[word.start].start;
	place.word.len = last.start + last.len - place.word.start;
	return place;
}

/* For what shows only when the whole file has been read. */
bool reader_fail_at(struct reader *reader, struct place place, const char *format, ...)
{
	struct rf_error *cause = &reader->error->cause;
	struct rf_text text = rf_text_in(cause->text, sizeof(cause->text));
	va_list args;

	reader->error->place = place;
	va_start(args, format);
	rf_text_vadd(&text, format, args);
	va_end(args);
	return false;
}

/* Takes the last word read as a rule's name. */
bool reader_take_name(struct reader *reader, char name[SCENARIO_NAME_MAX])
{
	struct rf_scan *scan = &reader->scan;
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
struct rf_word reader_take_rest(struct reader *reader)
{
	struct rf_scan *scan = &reader->scan;
	struct rf_word rest;

	rf_scan_next(scan);
	rest = scan->word;
	while (rf_scan_next(scan))
		rest.len = scan->pos - rest.start;
	return rest;
}

bool reader_has_room(struct reader *reader, size_t count)
{
	struct rf_scan keyword = reader->scan;

	keyword.word = keyword.keyword;
	return count < SCENARIO_ITEMS_MAX ||
	       rf_scan_fail(&keyword, "is one too many: a scenario takes %d", SCENARIO_ITEMS_MAX);
}

/* The command's selector goes first, where a lease looks for it. */
bool reader_aim(struct reader *reader, struct rf_word own, const struct rf_selection *selection,
		char aimed[RF_LINE_MAX])
{
	const struct scenario_inputs *inputs = reader->inputs;
	struct rf_text text = rf_text_in(aimed, RF_LINE_MAX);
	struct rf_selection given;
	struct rf_error unused;

	rf_filter_parse(&given, inputs->selectors, strlen(inputs->selectors), &unused);
	if (inputs->command && !rf_selection_names_target(selection) &&
	    !rf_selection_names_target(&given))
		rf_text_add(&text, "%s", inputs->command);
	rf_text_word(&text, "%.*s", own.len, reader->scan.line + own.start);
	if (*inputs->selectors)
		rf_text_word(&text, "%s", inputs->selectors);
	return text.len < RF_LINE_MAX - 1 ||
	       rf_fail(reader->scan.error, own, "the line is too long once it is aimed");
}

/* The error is about @aimed, though @own alone was right. */
bool reader_fail_aimed(struct reader *reader, struct rf_word own, const char *aimed)
{
	struct rf_error cause = *reader->scan.error;

	return rf_fail(reader->scan.error, own, "aimed at %s, this is '%.150s', and there %s",
		       *reader->inputs->selectors ? "your selectors" : "the command's processes",
		       aimed, cause.text);
}

/* The last that the caller gave, or NULL. */
static const char *setting_of(const struct scenario_inputs *inputs, const char *name)
{
	const char *value = NULL;
	size_t i;

	for (i = 0; i < inputs->setting_count; i++) {
		const char *setting = inputs->settings[i];
		size_t len = strcspn(setting, "=");

		if (setting[len] && is_named(name, setting, len))
			value = setting + len + 1;
	}
	return value;
}

/* param NAME [=] DEFAULT */
bool parse_parameter(struct reader *reader)
{
	struct scenario *scenario = reader->scenario;
	struct parameter *parameter = scenario->parameters + scenario->parameter_count;
	struct rf_scan *scan = &reader->scan;
	struct rf_word value;
	const char *setting;

	if (!reader_has_room(reader, scenario->parameter_count) ||
	    !rf_scan_value(scan, "a name and a default, such as: param loss 1%"))
		return false;
	if (rf_scan_split(scan, '=', &value))
		scan->pos = value.start;
	if (name_length(rf_scan_text(scan), scan->word.len) < scan->word.len)
		return rf_scan_fail(scan, "is not a parameter's name: letters, digits and '_'");
	if (!reader_take_name(reader, parameter->name))
		return false;
	if (find_parameter(scenario, parameter->name, scan->word.len))
		return rf_scan_fail(scan, "is declared twice");
	scan->keyword = scan->word;
	rf_scan_next(scan);
	rf_scan_prefix(scan, '=');
	scan->pos = scan->word.start;
	value = reader_take_rest(reader);
	if (!value.len)
		return rf_scan_value(scan, "a default value");

	setting = setting_of(reader->inputs, parameter->name);
	if (setting)
		snprintf(parameter->value, sizeof(parameter->value), "%s", setting);
	else
		snprintf(parameter->value, sizeof(parameter->value), "%.*s", value.len,
			 scan->line + value.start);
	scenario->parameter_count++;
	return true;
}

bool check_settings(struct reader *reader)
{
	const struct scenario *scenario = reader->scenario;
	const struct place file = {};
	struct rf_text text;
	size_t i, j;

	for (i = 0; i < reader->inputs->setting_count; i++) {
		const char *name = reader->inputs->settings[i];
		int len = strcspn(name, "=");

		if (find_parameter(scenario, name, len))
			continue;
		reader_fail_at(reader, file, "there is no parameter '%.*s'; %s",
			       min(len, SCENARIO_NAME_MAX), name,
			       scenario->parameter_count ? "there are:" : "the scenario has none");
		text = rf_error_text(&reader->error->cause);
		for (j = 0; j < scenario->parameter_count; j++)
			rf_text_add(&text, "%s %s", j ? "," : "", scenario->parameters[j].name);
		return false;
	}
	return true;
}
