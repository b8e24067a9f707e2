// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static int run(int argc, char **argv)
{
	die(STATUS_USAGE, "'scenario' is not built yet");
}

const struct command command_scenario = { .name = "scenario", .run = run, .summary = "", .help = "" };
