/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The lock of a QP or an SRQ, which every intercepted post and completion takes. It sleeps like a
 * pthread mutex, but costs 6 instructions instead of about 50. A lock of zeroes is free.
 */
#ifndef RF_LOCK_H
#define RF_LOCK_H

#include "core/base.h"

enum { LOCK_FREE, LOCK_TAKEN, LOCK_AWAITED };

struct lock {
	atomic_int state;
};

#pragma GCC visibility push(hidden)

void lock_wait(struct lock *lock);
void lock_wake(struct lock *lock);

#pragma GCC visibility pop

static inline bool lock_try(struct lock *lock)
{
	return atomic_compare_exchange_strong(&lock->state, &(int){ LOCK_FREE }, LOCK_TAKEN);
}

static inline void lock_take(struct lock *lock)
{
	if (unlikely(!lock_try(lock)))
		lock_wait(lock);
}

static inline void lock_release(struct lock *lock)
{
	if (unlikely(--lock->state))
		lock_wake(lock);
}

#endif
