// SPDX-License-Identifier: GPL-2.0
/* The contended half of the lock. These keep errno, which may be the result of a verb. */
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lock.h"

static void futex(struct lock *lock, int operation, int value)
{
	int saved = errno;

	syscall(SYS_futex, &lock->state, operation, value, NULL);
	errno = saved;
}

/* A thread that has waited cannot know whether others still do, so it assumes that they do. */
void lock_wait(struct lock *lock)
{
	while (atomic_exchange(&lock->state, LOCK_AWAITED) != LOCK_FREE)
		futex(lock, FUTEX_WAIT_PRIVATE, LOCK_AWAITED);
}

void lock_wake(struct lock *lock)
{
	lock->state = LOCK_FREE;
	futex(lock, FUTEX_WAKE_PRIVATE, 1);
}
