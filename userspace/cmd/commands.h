/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_COMMANDS_H
#define RF_CMD_COMMANDS_H

#include "util/cli.h"

extern const struct command command_capture, command_diagnose, command_export, command_lab;
extern const struct command command_limit, command_link, command_monitor, command_rule;
extern const struct command command_run, command_scenario, command_stat, command_sweep;
extern const struct command command_top, command_watch;

#endif
