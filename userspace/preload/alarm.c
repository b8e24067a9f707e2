// SPDX-License-Identifier: GPL-2.0
/* The thread that acts on time, whether the program polls, sleeps or computes. */
#include <sys/prctl.h>

#include "library.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;	/* guards these and each alarm */
static pthread_cond_t sooner = PTHREAD_COND_INITIALIZER;
static pthread_cond_t rung = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(alarm_list, alarm) alarms = TAILQ_HEAD_INITIALIZER(alarms);	/* by time */
static struct alarm *ringing;

static void unset(struct alarm *alarm)
{
	if (alarm->set)
		TAILQ_REMOVE(&alarms, alarm, node);
	alarm->set = false;
}

static void *keep_time(void *unused)
{
	/* The default slack would add 50 us to each delay. */
	prctl(PR_SET_TIMERSLACK, 1);
	pthread_mutex_lock(&lock);
	for (;;) {
		struct alarm *first = TAILQ_FIRST(&alarms);

		if (!first) {
			pthread_cond_wait(&sooner, &lock);
		} else if (first->due > monotonic_ns()) {
			struct timespec due = timespec_of(first->due);

			pthread_cond_clockwait(&sooner, &lock, CLOCK_MONOTONIC, &due);
		} else {
			unset(first);
			ringing = first;
			pthread_mutex_unlock(&lock);
			first->ring(first);
			pthread_mutex_lock(&lock);
			ringing = NULL;
			pthread_cond_broadcast(&rung);
		}
	}
	return NULL;
}

bool alarms_start(void)
{
	return start_thread(keep_time);
}

/* In the child of a fork, which has no thread of ours. */
void alarms_forget(void)
{
	pthread_mutex_init(&lock, NULL);
	pthread_cond_init(&sooner, NULL);
	pthread_cond_init(&rung, NULL);
	TAILQ_INIT(&alarms);
	ringing = NULL;
}

/* It rings at @due, or earlier if it is already set to. */
void alarm_by(struct alarm *alarm, u64 due)
{
	struct alarm *before;

	if (due == RF_NEVER)
		return;
	pthread_mutex_lock(&lock);
	if (!alarm->set || due < alarm->due) {
		unset(alarm);
		alarm->set = true;
		alarm->due = due;
		TAILQ_FOREACH_REVERSE(before, &alarms, alarm_list, node)
			if (before->due <= due)
				break;
		if (before) {
			TAILQ_INSERT_AFTER(&alarms, before, alarm, node);
		} else {
			TAILQ_INSERT_HEAD(&alarms, alarm, node);
			pthread_cond_signal(&sooner);
		}
	}
	pthread_mutex_unlock(&lock);
}

/* Waits while it rings, so the caller holds no lock. */
void alarm_cancel(struct alarm *alarm)
{
	pthread_mutex_lock(&lock);
	for (unset(alarm); ringing == alarm; unset(alarm))
		pthread_cond_wait(&rung, &lock);
	pthread_mutex_unlock(&lock);
}
