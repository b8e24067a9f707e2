/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMAND_H
#define RF_COMMAND_H

#include "core/text.h"

int rf_commands_run(const char *lines, size_t len, const void *lease, struct rf_text *reply);

#endif
