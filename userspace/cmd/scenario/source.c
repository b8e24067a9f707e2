// SPDX-License-Identifier: GPL-2.0
/* This file reads a scenario file, and reports its syntax errors. */
#include "run.h"

/* This reads one byte more than the limit, so that the parser can refuse a longer file. */
struct source source_read(const char *path)
{
	char *name = checked(strdup(basename(path))), *dot = strrchr(name, '.');
	char *text = checked(malloc(SCENARIO_BYTES_MAX + 1));
	FILE *stream = fopen(path, "re");
	size_t len = stream ? fread(text, 1, SCENARIO_BYTES_MAX + 1, stream) : 0;

	if (!stream && errno == ENOENT && !strchr(path, '/'))
		die(STATUS_USAGE, "'%s' is neither a file nor a scenario in the catalogue; see 'rdmafault scenario list'",
		    path);
	if (!stream || ferror(stream))
		die(STATUS_USAGE, "cannot read %s: %s", path, strerror(errno));
	fclose(stream);
	if (dot && dot != name)
		*dot = '\0';
	return (struct source){ path, name, text, len };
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

/* This exits if the scenario is invalid. The caller frees the result. */
struct scenario *source_parse(const struct source *source, const struct scenario_inputs *inputs)
{
	struct scenario *scenario = checked(malloc(sizeof(*scenario)));
	struct scenario_error error;

	if (!scenario_parse(scenario, source->text, source->len, inputs, &error))
		die_invalid(source, &error);
	return scenario;
}
