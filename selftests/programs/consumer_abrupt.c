// SPDX-License-Identifier: GPL-2.0
/* A thread, or the process, that ends in the middle of a post. Each returns 0 or an errno. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "consumer.h"

#define UNMAPPED ((struct ibv_send_wr *)64)

static int exit_status;

static void *cancel_and_post(void *session)
{
	pthread_cancel(pthread_self());
	write_number(session, 0, 0, 0);
	pthread_testcancel();
	return NULL;
}

/* The cancellation is pending when the post begins. Its request has the ID 0. */
int post_while_cancelled(struct session *session)
{
	void *result = NULL;
	pthread_t thread;

	return pthread_create(&thread, NULL, cancel_and_post, session) ?:
	       pthread_join(thread, &result) ?: result == PTHREAD_CANCELED ? 0 : EINVAL;
}

static void call_exit(int number)
{
	exit(exit_status);
}

/* The request cannot be read, so the handler runs under whatever locks the post has taken. */
int exit_within_post(struct session *session, int status)
{
	struct ibv_send_wr *bad;

	exit_status = status;
	signal(SIGSEGV, call_exit);
	return ibv_post_send(session->ends[CLIENT].qp, UNMAPPED, &bad);
}
