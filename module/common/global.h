/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module's locks nest in this order, outermost first:
 *
 *	RTNL
 *	attach_lock		serialises the installation of the hooks in the RDMA CM.
 *	event_handler_rwsem	is a device's. ULPs' handlers run under it, and may call verbs.
 *	adoption_lock		keeps a QP that is being adopted from being destroyed.
 *	takeover_lock		serialises the changes to which QPs have a NIC's timers.
 *	rf_control_lock		guards the devices, the taps, the QP table, the rules and bindings.
 *	rf_releaser.mutex	serialises the steps of the verbs engine for one QP or SRQ.
 *	rf_releaser.posting	is held around the post of a held work request.
 *	rf_inline_lock		guards the table of in-line QPs.
 *	rf_rule_list.lock	guards one plane of one QP. The two planes' are never held together.
 *				Those of two in-line peers are taken in address order.
 *	The lock of a NIC, or of a port with PFC.
 *	rf_call_lock and the locks of a packet queue, of a rule's switch port, of a netdev's
 *	pauses, of a stall tracker and of the event queue.
 *	The locks of the call sites, of their census, of the CM's pending faults, of the shared
 *	processes and of the rules' lists of bindings are innermost.
 *
 * The wrappers of control verbs take rf_control_lock, and a driver may call one verb inside
 * another. Under that lock, the module therefore calls no verb and waits for no work that does.
 * Storage may need those verbs to make progress, so allocations under the lock use GFP_NOIO.
 */
#ifndef RF_COMMON_GLOBAL_H
#define RF_COMMON_GLOBAL_H

#include <linux/mutex.h>
#include <linux/workqueue.h>

extern struct mutex rf_control_lock;
extern struct workqueue_struct *rf_wq;

/* Return: jiffies for delayed work that must be on time. The timer wheel is exact below 64. */
static inline unsigned long rf_exact_delay(u64 ns)
{
	return min(nsecs_to_jiffies(ns) + 1, 60UL);
}

#endif
