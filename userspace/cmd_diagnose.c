// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static int run(int argc, char **argv)
{
	die(STATUS_USAGE, "'diagnose' is not built yet");
}

const struct command command_diagnose = { .name = "diagnose", .run = run, .summary = "", .help = "" };
