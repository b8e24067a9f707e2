/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_PROGRAM_H
#define RF_PROGRAM_H

int shell_status(int wait_status);
int program_run(char **argv);

#endif
