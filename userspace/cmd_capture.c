// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static int run(int argc, char **argv)
{
	die(STATUS_USAGE, "'capture' is not built yet");
}

const struct command command_capture = { .name = "capture", .run = run, .summary = "", .help = "" };
