// SPDX-License-Identifier: GPL-2.0
/* Finding a scenario, in the catalogue or in a file, and telling what is wrong with it. */
#include <unistd.h>

#include "catalogue.h"
#include "report.h"
#include "run.h"

static const char *after(const char *string)
{
	return string + strlen(string) + 1;
}

#define for_each_entry(name) for (name = catalogue; *name; name = after(after(name)))

static const char *find_entry(const char *wanted)
{
	const char *name;

	for_each_entry(name)
		if (!strcasecmp(name, wanted))
			return name;
	return NULL;
}

static struct source load_entry(const char *name)
{
	return (struct source){
		name, checked(strdup(name)), checked(strdup(after(name))), strlen(after(name))
	};
}

/* One byte past the limit, so that the parser can refuse it. */
static struct source load_file(const char *path)
{
	struct source source = { path, checked(strdup(basename(path))) };
	FILE *stream = fopen(path, "re");
	char *dot = strrchr(source.name, '.');

	if (!stream && errno == ENOENT && !strchr(path, '/'))
		die(STATUS_USAGE, "'%s' is neither a file nor in the catalogue; see 'rdmafault scenario list'",
		    path);
	source.text = checked(malloc(SCENARIO_BYTES_MAX + 1));
	if (stream)
		source.len = fread(source.text, 1, SCENARIO_BYTES_MAX + 1, stream);
	if (!stream || ferror(stream))
		die(STATUS_USAGE, "cannot read %s: %s", path, strerror(errno));
	fclose(stream);
	if (dot && dot != source.name)
		*dot = '\0';
	return source;
}

struct source source_load(const char *name_or_path)
{
	const char *name = find_entry(name_or_path);

	return name ? load_entry(name) : load_file(name_or_path);
}

void source_free(struct source *source)
{
	free(source->name);
	free(source->text);
}

static void print_error_json(const struct source *source, const struct scenario_error *error)
{
	json_object *object = checked(json_object_new_object());
	const struct location *location = &error->location;

	json_add_string(object, "scenario", source->name);
	json_add_bool(object, "valid", false);
	json_add_known(object, "line", location->line, location->line);
	json_add_known(object, "column", location->line, location->word.start + 1);
	json_add_string(object, "error", error->cause.text);
	json_print_line(object);
}

static noreturn void die_invalid(const struct source *source, const struct scenario_error *error)
{
	const struct location *location = &error->location;
	struct rf_error located;

	if (json_output)
		print_error_json(source, error);
	if (!location->line)
		die(STATUS_USAGE, "%s: %s", source->origin, error->cause.text);
	rf_fail(&located, location->word, "%s:%u:%u: %s", source->origin, location->line,
		location->word.start + 1, error->cause.text);
	die_at(STATUS_USAGE, checked(strndup(location->text, location->len)), &located);
}

/* The caller frees it. */
struct scenario *source_parse(const struct source *source, const struct scenario_inputs *inputs)
{
	struct scenario *scenario = checked(malloc(sizeof(*scenario)));
	struct scenario_error error;

	if (!scenario_parse(scenario, source->text, source->len, inputs, &error))
		die_invalid(source, &error);
	return scenario;
}

static json_object *entry_json(const char *name)
{
	static const struct scenario_inputs none = { .selectors = "" };
	json_object *entry = checked(json_object_new_object());
	struct source source = load_entry(name);
	struct scenario *scenario = source_parse(&source, &none);

	json_add_string(entry, "scenario", name);
	json_add_string(entry, "title", scenario->title);
	json_object_object_add(entry, "parameters", parameters_json(scenario));
	json_add_string(entry, "text", source.text);
	free(scenario);
	source_free(&source);
	return entry;
}

void catalogue_list(void)
{
	static const char *const headers[] = { "NAME", "IN PRODUCTION", NULL };
	struct table table;
	const char *name;
	size_t count = 0;

	if (json_output) {
		for_each_entry(name)
			json_print_element(entry_json(name), count++);
		json_end_array(count);
		return;
	}
	table_begin(&table, headers);
	for_each_entry(name) {
		json_object *entry = entry_json(name);

		table_add(&table, "%s", name);
		table_add(&table, "%s", string_member(entry, "title"));
		json_object_put(entry);
	}
	table_print(&table, stdout);
}

void catalogue_show(const char *wanted)
{
	const char *name = find_entry(wanted);

	if (!name)
		die(STATUS_USAGE, "'%s' is not in the catalogue; see 'rdmafault scenario list'",
		    wanted);
	if (json_output)
		json_print_line(entry_json(name));
	else
		fputs(after(name), stdout);
}
