// SPDX-License-Identifier: GPL-2.0
/* This file reads counters.map, and uses it to translate a driver's counters into ours. */
#include <fnmatch.h>

#include "driver.h"

#define LOCAL_MAP "/etc/rdmafault/counters.map"
#define MAP_BYTES_MAX (256 << 10)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"
/* A figure is an enum rdmafault_counter, or an enum driver_counter added to their count. */
#define FIGURES (__RDMAFAULT_C_COUNT + DRIVER_COUNTERS)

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

static const char *figure_name(int figure)
{
	static char text[RF_COUNTER_PATH_MAX];

	if (figure < __RDMAFAULT_C_COUNT)
		return rf_counter_path(text, figure);
	return temp_format("driver.%s", driver_counters[figure - __RDMAFAULT_C_COUNT].name);
}

static int parse_figure(const char *word, const char *file, int line)
{
	char names[2 * RF_LINE_MAX];
	struct rf_text known = rf_text_in(names, sizeof(names));
	int figure;

	for (figure = 0; figure < FIGURES; figure++) {
		if (figure < __RDMAFAULT_C_COUNT &&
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

static void parse_line(char *text, const char *file, int line)
{
	struct mapping mapping = {};
	char *word, *rest;

	*strchrnul(text, '#') = '\0';
	word = strtok_r(text, BLANKS, &rest);
	if (!word)
		return;
	mapping.figure = parse_figure(word, file, line);
	while ((word = strtok_r(NULL, BLANKS, &rest))) {
		if (!pattern_is_valid(word) || strpbrk(word, ",;\"'"))
			die(STATUS_USAGE, "%s:%d: '%.64s' is not a counter: write hw_counters/NAME, counters/NAME, ethtool/NAME or netdev/NAME, with blanks between them",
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

	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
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
	int figure = mapping->figure, extra = figure - __RDMAFAULT_C_COUNT;
	bool *measured = extra < 0 ? &set->measured[figure] : &set->driver.measured[extra];
	u64 *sum = extra < 0 ? &set->counters.value[figure] : &set->driver.value[extra];
	u64 value;

	if (*measured)
		return;
	array_for_each(counter, counters->list, counters->count) {
		if (!mapping_matches(mapping, counter->name) || !read_value(counter, &value))
			continue;
		*measured = true;
		*sum += value;
	}
}

/* This takes ownership of @name and @path. */
void raw_counters_add(struct raw_counters *counters, char *name, char *path, u64 value)
{
	*array_append(counters->list, counters->count) = (struct raw_counter){ name, path, value };
}

/* This frees @counters and takes ownership of @link. The set is valid until the next call. */
struct qp_record *driver_add_set(struct qp_list *list, char *link, struct raw_counters *counters)
{
	struct qp_record *set;

	set = array_append(list->sets, list->set_count);
	*set = (struct qp_record){ .link = link, .from_driver = true, .scope = SCOPE_PORT };
	if (!mapping_count) {
		load_local_map();
		parse_map(built_in_map, "counters.map");
	}
	array_for_each(mapping, mappings, mapping_count)
		apply_mapping(mapping, counters, set);
	array_for_each(counter, counters->list, counters->count) {
		free(counter->name);
		free(counter->path);
	}
	free(counters->list);
	return set;
}
