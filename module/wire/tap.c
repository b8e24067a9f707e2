// SPDX-License-Identifier: GPL-2.0
#include <linux/delay.h>
#include <linux/mm.h>

#include "nic.h"
#include "port.h"

#define RELEASE_WAIT HZ

LIST_HEAD(rf_taps);

struct rf_tap *rf_tap_find(const struct net_device *netdev)
{
	struct rf_tap *tap;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(tap, &rf_taps, node)
		if (tap->netdev == netdev)
			return tap;
	return NULL;
}

static void tap_release(struct kref *ref)
{
	struct rf_tap *tap = container_of(ref, struct rf_tap, ref);
	int dir;

	for (dir = 0; dir < RF_DIRS; dir++)
		rf_queue_free(&tap->queues[dir]);
	kvfree(tap->cache);
	kfree(tap);
}

void rf_tap_put(struct rf_tap *tap)
{
	kref_put(&tap->ref, tap_release);
}

/*
 * Waits for the packets that are already due, so that nothing overtakes them once the hooks are
 * gone. The wait is limited, because traffic may arrive faster than it leaves.
 */
void rf_tap_wait_for_release(struct rf_tap *tap)
{
	unsigned long deadline = jiffies + RELEASE_WAIT;

	while ((rf_queue_is_releasing(&tap->queues[0]) || rf_queue_is_releasing(&tap->queues[1]) ||
		(tap->nic && work_busy(&tap->nic->work.work))) &&
	       time_before(jiffies, deadline))
		fsleep(USEC_PER_MSEC);
}

/* Releases the packets that are held by rules that have ended. */
void rf_taps_release_orphans(void)
{
	struct rf_tap *tap;
	int dir;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(tap, &rf_taps, node)
		for (dir = 0; dir < RF_DIRS; dir++)
			rf_queue_release_orphans(&tap->queues[dir]);
	rf_ports_wake(true);
}
