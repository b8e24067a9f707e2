// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"

static void print_json(const struct limit_record *limit, void *context)
{
	json_object *object = checked(json_object_new_object());
	size_t *count = context;

	json_add_string(object, "name", limit->name);
	json_add_number(object, "max", limit->max);
	json_add_number(object, "used", limit->used);
	json_add_number(object, "hits", limit->hits);
	json_print_element(object, (*count)++);
}

static void add_row(const struct limit_record *limit, void *table)
{
	table_add_name(table, limit->name);
	table_add(table, "%llu", limit->max);
	table_add(table, "%llu", limit->used);
	table_add(table, "%llu", limit->hits);
}

static int limit_show(int argc, char **argv)
{
	struct table table;
	size_t count = 0;

	expect_no_arguments(argc, argv);
	if (json_output) {
		limits_for_each(print_json, &count);
		json_end_array(count);
	} else {
		table_begin(&table, WORDS("LIMIT", ">MAX", ">USED", ">HITS"));
		limits_for_each(add_row, &table);
		table_print(&table, stdout);
	}
	return 0;
}

static const struct command subcommands[] = { { "show", limit_show }, {} };

const struct command command_limit = {
	.name = "limit",
	.subcommands = subcommands,
	.summary = "show the module's limits, their use, and how often they were reached",
	.help =
"Usage: rdmafault [-j] limit show\n"
"\n"
"Lists the limits on what the module stores: each one's maximum, its current use, and\n"
"how often it was reached. To change a limit, write to the module parameter\n"
"/sys/module/rdmafault/parameters/max_NAME. The limit on 'events' is fixed.\n",
};
