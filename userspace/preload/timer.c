// SPDX-License-Identifier: GPL-2.0
/* The timer thread, which acts on time whether the application polls, sleeps or computes. */
#include <sys/prctl.h>

#include "library.h"

/* This guards the variables below, and the fields of every timer. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t sooner;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
/* The soonest is first. */
static TAILQ_HEAD(timer_list, timer) timers = TAILQ_HEAD_INITIALIZER(timers);
static struct timer *running;

static void unset(struct timer *timer)
{
	if (timer->set)
		TAILQ_REMOVE(&timers, timer, node);
	timer->set = false;
}

void *run_timers(void *unused)
{
	/* The default slack would add 50 us to each delay. */
	prctl(PR_SET_TIMERSLACK, 1);
	pthread_mutex_lock(&lock);
	for (;;) {
		struct timer *first = TAILQ_FIRST(&timers);

		if (!first) {
			pthread_cond_wait(&sooner, &lock);
		} else if (first->due > monotonic_ns()) {
			struct timespec due = timespec_of(first->due);

			pthread_cond_timedwait(&sooner, &lock, &due);
		} else {
			unset(first);
			running = first;
			pthread_mutex_unlock(&lock);
			first->expire(first);
			pthread_mutex_lock(&lock);
			running = NULL;
			pthread_cond_broadcast(&finished);
		}
	}
	return NULL;
}

void timers_init(void)
{
	pthread_condattr_t attr;

	pthread_condattr_init(&attr);
	pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
	pthread_cond_init(&sooner, &attr);
}

/* The child of a fork has no timer thread. */
void timers_after_fork(void)
{
	pthread_mutex_init(&lock, NULL);
	timers_init();
	pthread_cond_init(&finished, NULL);
	TAILQ_INIT(&timers);
	running = NULL;
}

/* The timer expires at @due, or earlier if it is already armed for an earlier time. */
void timer_arm(struct timer *timer, u64 due)
{
	struct timer *before;

	if (due == RF_NEVER)
		return;
	pthread_mutex_lock(&lock);
	if (!timer->set || due < timer->due) {
		unset(timer);
		timer->set = true;
		timer->due = due;
		TAILQ_FOREACH_REVERSE(before, &timers, timer_list, node)
			if (before->due <= due)
				break;
		if (before) {
			TAILQ_INSERT_AFTER(&timers, before, timer, node);
		} else {
			TAILQ_INSERT_HEAD(&timers, timer, node);
			pthread_cond_signal(&sooner);
		}
	}
	pthread_mutex_unlock(&lock);
}

/* This waits for a running expiry function, so the caller must hold no lock. */
void timer_cancel(struct timer *timer)
{
	pthread_mutex_lock(&lock);
	for (unset(timer); running == timer; unset(timer))
		pthread_cond_wait(&finished, &lock);
	pthread_mutex_unlock(&lock);
}
