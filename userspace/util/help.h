/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UTIL_HELP_H
#define RF_UTIL_HELP_H

#include "cli.h"

/* Prints @term, then @text from @column on, wrapped to the width of a terminal. */
void help_print_row(const char *term, int column, const char *text);
void help_print(const struct command *command);

#endif
