// SPDX-License-Identifier: GPL-2.0
#include "backend/library.h"
#include "backend/netlink.h"

static const struct column {
	const char *key;
	enum rdmafault_attr attr;
} columns[] = {
	{ "max", RDMAFAULT_A_LIMIT_MAX },
	{ "used", RDMAFAULT_A_LIMIT_USED },
	{ "hits", RDMAFAULT_A_LIMIT_HITS },
};

static void print_json(const struct message *message, void *context)
{
	json_object *object = checked(json_object_new_object());
	size_t *count = context, i;

	json_add_string(object, "name", message_string(message, RDMAFAULT_A_LIMIT_NAME));
	for (i = 0; i < ARRAY_SIZE(columns); i++)
		json_add_number(object, columns[i].key, message_number(message, columns[i].attr));
	json_print_element(object, (*count)++);
}

static void add_row(const struct message *message, void *table)
{
	size_t i;

	table_add_name(table, message_string(message, RDMAFAULT_A_LIMIT_NAME));
	for (i = 0; i < ARRAY_SIZE(columns); i++)
		table_add(table, "%llu", message_number(message, columns[i].attr));
}

static int limit_show(int argc, char **argv)
{
	static const char *const headers[] = { "LIMIT", ">MAX", ">USED", ">HITS", NULL };
	struct table table;
	size_t count = 0;

	expect_no_arguments(argc, argv);
	if (json_output) {
		netlink_get(RDMAFAULT_CMD_LIMIT_GET, NULL, 0, print_json, &count);
		json_end_array(count);
	} else {
		table_begin(&table, headers);
		netlink_get(RDMAFAULT_CMD_LIMIT_GET, NULL, 0, add_row, &table);
		table_print(&table, stdout);
	}
	return 0;
}

static int run(int argc, char **argv)
{
	static const struct command subcommands[] = { { "show", limit_show }, {} };

	return run_subcommand(subcommands, argc, argv);
}

const struct command command_limit = {
	.name = "limit",
	.run = run,
	.summary = "show the module's limits, their use, and how often they were reached",
	.help =
"Usage: rdmafault [-j] limit show\n"
"\n"
"Lists the bounds on what the module keeps. All but 'events' are module parameters:\n"
"/sys/module/rdmafault/parameters/max_NAME.\n",
};
