/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_PROGRAM_H
#define RF_PROGRAM_H

int program_run(char **argv);

#endif
