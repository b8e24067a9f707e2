/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Locks, outermost first:
 *
 *	RTNL
 *	rf_control_lock		the devices, the taps, the QP table, the rules and what is bound
 *	rf_wr_queues.mutex	releasing one QP's held work requests
 *	rf_ends_lock		the connections learned in line
 *	rf_rule_list.lock		one QP's packets, or its work requests; never both.
 *				In line, those of two mates, the lower address first
 *	the locks of verbs/call.c and verbs/srq.c, and those of a packet queue, of a
 *	rule's port, of a QP's tracker and of the event queue
 *
 * The wrappers of control verbs take rf_control_lock, and a driver may call one
 * verb inside another. So no verb is called under that lock, and no work that
 * calls one is waited for. Storage may need those verbs to make progress, so
 * what is allocated under it is GFP_NOIO.
 */
#ifndef RF_COMMON_GLOBAL_H
#define RF_COMMON_GLOBAL_H

#include <linux/mutex.h>
#include <linux/workqueue.h>

extern struct mutex rf_control_lock;
extern struct workqueue_struct *rf_wq;

/* For delayed work that must be on time: the timer wheel is exact only up to 63 ticks. */
static inline unsigned long rf_exact_delay(u64 ns)
{
	return min(nsecs_to_jiffies(ns) + 1, 60UL);
}

#endif
