// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static int run(int argc, char **argv)
{
	die(STATUS_USAGE, "'watch' is not built yet");
}

const struct command command_watch = { .name = "watch", .run = run, .summary = "", .help = "" };
