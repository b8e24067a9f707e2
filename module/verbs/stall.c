// SPDX-License-Identifier: GPL-2.0
/*
 * Making a verb take longer. Half of the time passes before the verb acts and half after it,
 * because a race may need either: a teardown that overtakes the verb, or an event that overtakes
 * its return.
 */
#include <linux/wait.h>

#include "common/ruleset.h"
#include "stall.h"

static DECLARE_WAIT_QUEUE_HEAD(stalled);

static void sleep_for_rule(u32 rule_id, u64 ns)
{
	u64 now = ktime_get_ns(), due = rf_rule_begin_hold(rule_id, now + ns);

	might_sleep();
	if (due > now)
		wait_event_killable_timeout(stalled, !rf_rule_is_active(rule_id),
					    nsecs_to_jiffies(due - now) + 2);
	rf_rule_end_hold(rule_id);
}

void rf_stall_begin(const struct rf_stall *stall)
{
	if (stall->ns)
		sleep_for_rule(stall->rule_id, stall->ns / 2);
}

void rf_stall_end(const struct rf_stall *stall)
{
	if (stall->ns)
		sleep_for_rule(stall->rule_id, stall->ns - stall->ns / 2);
}

/* Call this when rules have been deleted or have ended. */
void rf_stalls_wake(void)
{
	wake_up_all(&stalled);
}
