// SPDX-License-Identifier: GPL-2.0
/* This file reads counters.map, and uses it to translate a driver's counters into ours. */
#include <fnmatch.h>

#include "model/qp_fields.h"
#include "driver.h"

#define LOCAL_MAP "/etc/rdmafault/counters.map"
#define MAP_BYTES_MAX (256 << 10)
#define BLANKS " \t"
#define QUOTES "\"'"

asm(".pushsection .rodata\n"
	"built_in_map: .incbin \"backend/driver/counters.map\"\n"
	".byte 0\n"
	".popsection");

struct mapping {
	int figure;
	char **patterns;
	size_t pattern_count;
};

static struct mapping *mappings;
static size_t mapping_count;

static int parse_figure(const char *word, const char *file, int line)
{
	char names[2 * RF_LINE_MAX];
	struct rf_text known = rf_text_in(names, sizeof(names));
	int figure;

	for (figure = 0; figure < QP_FIGURES; figure++) {
		if (figure < FIRST_DRIVER_FIGURE &&
		    (!rf_counter_is_wire(figure) || rf_counter_info[figure].module_only))
			continue;
		if (!strcasecmp(word, figure_name(figure)))
			return figure;
		rf_text_word(&known, "%s", figure_name(figure));
	}
	die(STATUS_USAGE, "%s:%d: '%.64s' is not a figure; the figures are: %s", file, line, word, names);
}

static bool pattern_is_valid(const char *pattern)
{
	static const char *const sources[] = {
		"hw_counters/?*", "counters/?*", "ethtool/?*", "netdev/?*"
	};

	array_for_all(source, sources)
		if (!fnmatch(*source, pattern, FNM_CASEFOLD | FNM_PATHNAME))
			return true;
	return false;
}

/* The name is rewritten in place. Each run of blanks becomes one space, or none at an end. */
static char *copy_quoted(char *out, const char *from, const char *end)
{
	const char *start = out;

	for (from += strspn(from, BLANKS); from < end; from += strspn(from, BLANKS)) {
		size_t len = min(strcspn(from, BLANKS), (size_t)(end - from));

		if (out > start)
			*out++ = ' ';
		out = (char *)memmove(out, from, len) + len;
		from += len;
	}
	return out;
}

/*
 * Any part of a word may be in quotes, as in the shell. A comma or semicolon outside them is
 * refused, because it is meant to separate counters and would silently become part of a name.
 * Return: the next word of *@text, without its quotes, or NULL.
 */
static char *next_word(char **text, const char *file, int line)
{
	char *word = *text + strspn(*text, BLANKS), *in = word, *out = word, *end;

	if (!*word)
		return NULL;
	for (; *in && !strchr(BLANKS, *in); in++) {
		if (strchr(",;", *in))
			die(STATUS_USAGE, "%s:%d: separate the words with blanks, not with '%c'; if it is part of a counter's name, put the name in double quotes",
			    file, line, *in);
		if (!strchr(QUOTES, *in)) {
			*out++ = *in;
			continue;
		}
		end = strchr(in + 1, *in);
		if (!end)
			die(STATUS_USAGE, "%s:%d: the quote %c is not closed", file, line, *in);
		out = copy_quoted(out, in + 1, end);
		in = end;
	}
	*text = in + !!*in;
	*out = '\0';
	return word;
}

static void parse_line(char *text, const char *file, int line)
{
	struct mapping mapping = {};
	char *word;

	*strchrnul(text, '#') = '\0';
	word = next_word(&text, file, line);
	if (!word)
		return;
	mapping.figure = parse_figure(word, file, line);
	while ((word = next_word(&text, file, line))) {
		if (!pattern_is_valid(word))
			die(STATUS_USAGE, "%s:%d: '%.64s' is not a counter: write hw_counters/NAME, counters/NAME, ethtool/NAME or netdev/NAME, and put a name that has blanks in double quotes (\")",
			    file, line, word);
		*array_append(mapping.patterns, mapping.pattern_count) = checked(strdup(word));
	}
	if (!mapping.pattern_count)
		die(STATUS_USAGE, "%s:%d: no counter follows the figure", file, line);
	*array_append(mappings, mapping_count) = mapping;
}

static void parse_map(const char *text, const char *file)
{
	int line;

	text += rf_bom_length(text, strlen(text));
	for (line = 1; *text; line++) {
		size_t len = strcspn(text, "\r\n");
		char *copy = checked(strndup(text, len));

		parse_line(copy, file, line);
		free(copy);
		text += len;
		text += *text == '\r';
		text += *text == '\n';
	}
}

static void load_local_map(void)
{
	const char *named = secure_getenv("RDMAFAULT_COUNTERS_MAP");
	const char *path = named && *named ? named : LOCAL_MAP;
	FILE *file = fopen(path, "re");
	char *text;
	size_t len;

	if (!file && errno == ENOENT && path != named)
		return;
	text = checked(calloc(MAP_BYTES_MAX + 2, 1));
	len = file ? fread(text, 1, MAP_BYTES_MAX + 1, file) : 0;
	if (!file || ferror(file))
		die(STATUS_REFUSED, "cannot read %s: %s", path, strerror(errno));
	if (len != strlen(text))
		die(STATUS_USAGE, "%s is not plain text; if it is UTF-16, save it as UTF-8", path);
	if (len > MAP_BYTES_MAX)
		die(STATUS_USAGE, "%s is longer than %d KiB", path, MAP_BYTES_MAX >> 10);
	parse_map(text, path);
	fclose(file);
	free(text);
}

/* A port that has the file but not the counter gives an error, or "N/A". */
static bool read_value(const struct raw_counter *counter, u64 *value)
{
	char line[32];

	*value = counter->value;
	if (!counter->path)
		return true;
	if (!sysfs_read(counter->path, line, sizeof(line)) || !isdigit((u8)*line))
		return false;
	*value = strtoull(line, NULL, 10);
	return true;
}

static bool mapping_matches(const struct mapping *mapping, const char *name)
{
	array_for_each(pattern, mapping->patterns, mapping->pattern_count)
		if (!fnmatch(*pattern, name, FNM_CASEFOLD))
			return true;
	return false;
}

/* The first line that matches any counter gives the figure, and later lines are ignored. */
static void apply_mapping(const struct mapping *mapping, const struct raw_counters *counters,
			  struct qp_record *set)
{
	u64 value;

	if (qp_measured(set, mapping->figure))
		return;
	array_for_each(counter, counters->list, counters->count) {
		if (!mapping_matches(mapping, counter->name) || !read_value(counter, &value))
			continue;
		qp_measured(set, mapping->figure) = true;
		qp_value(set, mapping->figure) += value;
	}
}

/* This gives @set the figures that it lacks and that @counters have. */
void set_add_figures(struct qp_record *set, const struct raw_counters *counters)
{
	if (!mapping_count) {
		load_local_map();
		parse_map(built_in_map, "counters.map");
	}
	array_for_each(mapping, mappings, mapping_count)
		apply_mapping(mapping, counters, set);
}

/* This takes ownership of @name and @path. */
void raw_counters_add(struct raw_counters *counters, char *name, char *path, u64 value)
{
	*array_append(counters->list, counters->count) = (struct raw_counter){ name, path, value };
}

void raw_counters_free(struct raw_counters *counters)
{
	array_for_each(counter, counters->list, counters->count) {
		free(counter->name);
		free(counter->path);
	}
	free(counters->list);
}

/* This frees @counters and takes ownership of @link. The set is valid until the next call. */
struct qp_record *driver_add_set(struct qp_list *list, char *link, struct raw_counters *counters)
{
	struct qp_record *set;

	set = array_append(list->sets, list->set_count);
	*set = (struct qp_record){ .link = link, .from_driver = true, .scope = SCOPE_PORT };
	set_add_figures(set, counters);
	raw_counters_free(counters);
	return set;
}
