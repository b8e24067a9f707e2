// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static int run(int argc, char **argv)
{
	die(STATUS_USAGE, "'export' is not built yet");
}

const struct command command_export = { .name = "export", .run = run, .summary = "", .help = "" };
