/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UTIL_SPAWN_H
#define RF_UTIL_SPAWN_H

#include <signal.h>
#include <stdbool.h>

struct spawn_setup {
	const sigset_t *mask;	/* the child's signal mask; NULL means ours */
	int output;		/* If not 0, stdout and stderr go here, and stdin is /dev/null. */
	bool own_group;		/* The child leads a new process group. */
};

/* Searches $PATH for argv[0]. Return: the child, or -1 with errno set. */
pid_t spawn_process(char *const *argv, const struct spawn_setup *setup);
int shell_status(int wait_status);
void program_signals(sigset_t *signals);
void program_pass_signal(pid_t child, const siginfo_t *info);
int program_reap(pid_t child);
pid_t program_start(char **argv, const sigset_t *childs_mask);
/* Calls @tick a few times a second until the program has ended. */
int program_run(char **argv, void (*tick)(void *context), void *context);

#endif
