// SPDX-License-Identifier: GPL-2.0
/*
 * A rule that has spent its "times" or "nth" is still active while it holds a request.
 * Controllers see that by a lock on the board, which goes with us if we are killed.
 */
#include "library.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* By the rule's place on the board, which a later rule takes over. */
static struct {
	u32 serial;
	u32 requests;
} holders[SHM_RULES];

/* Other rules hold nothing once they have expired, so they pay no system call. */
void holding_begin(struct request *request, const struct armed *armed)
{
	typeof(holders[0]) *holder = &holders[armed->serial % SHM_RULES];
	const u64 *value = armed->rule.triggers.value;

	holding_end(request);
	if (!value[RF_TRIG_TIMES] && !value[RF_TRIG_NTH])
		return;
	request->holder = armed->serial;
	pthread_mutex_lock(&lock);
	if (holder->serial != armed->serial)
		*holder = (typeof(*holder)){ armed->serial };
	if (!holder->requests++)
		shm_file_lock(&shm, LOCK_HOLDING(armed->serial), F_RDLCK);
	pthread_mutex_unlock(&lock);
}

void holding_end(struct request *request)
{
	typeof(holders[0]) *holder = &holders[request->holder % SHM_RULES];

	if (!request->holder)
		return;
	pthread_mutex_lock(&lock);
	if (holder->serial != request->holder || !--holder->requests)
		shm_file_lock(&shm, LOCK_HOLDING(request->holder), F_UNLCK);
	pthread_mutex_unlock(&lock);
	request->holder = 0;
}

/* In the child of a fork: what is held stays the parent's. */
void holding_forget(void)
{
	pthread_mutex_init(&lock, NULL);
	memset(holders, 0, sizeof(holders));
}
