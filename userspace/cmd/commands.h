/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CMD_COMMANDS_H
#define RF_CMD_COMMANDS_H

#include "util/cli.h"

extern const struct command command_capture, command_check, command_diagnose, command_export;
extern const struct command command_lab, command_limit, command_link, command_monitor;
extern const struct command command_rule, command_run, command_scenario, command_stat;
extern const struct command command_sweep, command_top, command_watch, command_workload;

#endif
