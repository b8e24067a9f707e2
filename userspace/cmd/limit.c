// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"

static int limit_show(int argc, char **argv)
{
	expect_no_arguments(argc, argv);
	if (json_output)
		json_print_array(limits_fetch());
	else
		table_print_members(stdout, limits_fetch(),
				    WORDS("LIMIT", ">MAX", ">USED", ">HITS"),
				    WORDS("name", "max", "used", "hits"));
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
