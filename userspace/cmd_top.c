// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static int run(int argc, char **argv)
{
	die(STATUS_USAGE, "'top' is not built yet");
}

const struct command command_top = { .name = "top", .run = run, .summary = "", .help = "" };
