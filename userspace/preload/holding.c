// SPDX-License-Identifier: GPL-2.0
/*
 * A rule that has used up its "times" or "nth" is still active while it holds a request.
 * Controllers see that from a lock on the shm file, which the kernel drops if we are killed.
 */
#include "library.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* This is indexed by the rule's slot in the shm file, which a later rule may take over. */
static struct {
	u32 serial;
	u32 requests;
} holders[SHM_RULES];

static void count_request(u32 serial)
{
	typeof(holders[0]) *holder = &holders[serial % SHM_RULES];

	pthread_mutex_lock(&lock);
	if (holder->serial != serial)
		*holder = (typeof(*holder)){ serial };
	if (!holder->requests++)
		shm_file_lock(&shm, LOCK_HOLDING(serial), F_RDLCK);
	pthread_mutex_unlock(&lock);
}

static void uncount_request(u32 serial)
{
	typeof(holders[0]) *holder = &holders[serial % SHM_RULES];

	pthread_mutex_lock(&lock);
	if (holder->serial != serial || !--holder->requests)
		shm_file_lock(&shm, LOCK_HOLDING(serial), F_UNLCK);
	pthread_mutex_unlock(&lock);
}

void rf_side_set_holder(struct rf_held_wr *wr, const struct rf_binding *binding)
{
	struct held_wr *copy = container_of(wr, struct held_wr, engine);
	const u64 *triggers = binding ? binding->rule->triggers.value : NULL;

	if (copy->counted)
		uncount_request(wr->held.rule_id);
	wr->held.rule_id = binding ? binding->entry->serial : 0;
	/* Other rules hold nothing once they have expired, so they pay for no system call. */
	copy->counted = triggers && (triggers[RF_TRIG_TIMES] || triggers[RF_TRIG_NTH]);
	if (copy->counted)
		count_request(wr->held.rule_id);
}

/* The requests that were held at a fork remain the parent's. */
void holding_after_fork(void)
{
	pthread_mutex_init(&lock, NULL);
	memset(holders, 0, sizeof(holders));
}
