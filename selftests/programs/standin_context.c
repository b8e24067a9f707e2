// SPDX-License-Identifier: GPL-2.0
/* Taking rxe's place in a context, and the provider's spinlocks. */
#include <err.h>

#include "standin.h"

struct verbs_context rxe;
pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;

void spin_init(pthread_mutex_t *lock)
{
	*lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

/* Where a real spinlock would hang its thread for ever, the test ends at once. */
void spin_lock(pthread_mutex_t *lock)
{
	if (pthread_mutex_lock(lock))
		errx(1, "stand-in: a thread takes a spinlock that it holds");
}

void spin_unlock(pthread_mutex_t *lock)
{
	if (pthread_mutex_unlock(lock))
		errx(1, "stand-in: a thread releases a spinlock that it does not hold");
}

/* Every device in the tests is an rxe, so one copy of the ops serves all contexts. */
EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device)(device);
	struct verbs_context *extended;

	if (!context)
		return NULL;
	extended = verbs_get_ctx(context);
	rxe.context.ops = context->ops;
	rxe.create_qp_ex = extended->create_qp_ex;
	rxe.create_cq_ex = extended->create_cq_ex;
	rxe.query_port = extended->query_port;

	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.poll_cq = poll_cq;
	context->ops._compat_modify_qp = (void *)modify_qp;
	context->ops._compat_query_qp = (void *)query_qp;
	extended->create_qp_ex = create_qp_ex;
	extended->create_cq_ex = create_cq_ex;
	extended->query_port = query_port;
	return context;
}
