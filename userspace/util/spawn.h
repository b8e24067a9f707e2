/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UTIL_SPAWN_H
#define RF_UTIL_SPAWN_H

#include <signal.h>

int shell_status(int wait_status);
void program_preload(const char *variable, const char *value);
void program_end_preload(void);
void program_signals(sigset_t *signals);
void program_pass_signal(pid_t child, const siginfo_t *info);
pid_t program_start(char **argv, const sigset_t *childs_mask);
/* Calls @tick a few times a second until the program has ended. */
int program_run(char **argv, void (*tick)(void *context), void *context);

#endif
