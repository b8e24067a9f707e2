/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The interface through which the common layer calls the two planes.
 *
 * A QP is one allocation. The wire plane's data comes before struct rf_qp, and the verbs plane's
 * data comes after it. Each plane therefore embeds struct rf_qp in a structure of its own, and
 * converts between the two at a constant offset.
 *
 * An in-line QP has no device. The wire plane allocates it, and the verbs plane never sees it.
 */
#ifndef RF_COMMON_PLANE_H
#define RF_COMMON_PLANE_H

#include <rdma/ib_verbs.h>

#include "core/rule/rule.h"

struct rf_qp;
struct rf_qp_stats;
struct rf_rule_entry;

/* This says what becomes of held work requests when their queue is emptied early. */
enum rf_held_policy { RF_POST_HELD, RF_DISCARD_HELD };

/**
 * struct rf_plane_ops - a plane's part in the life of a QP
 * @qp_headroom: The plane needs this many bytes before struct rf_qp.
 * @qp_tailroom: The plane needs this many bytes after struct rf_qp.
 * @qp_init: Sets up the plane's zeroed data, before the QP can be found.
 * @qp_free: Frees that data after an RCU grace period, even if @qp_init failed or did not run.
 * @qp_update: Takes the attributes that the application set. @adopted means that they come from
 *	a query of a QP that may have requests in flight.
 * @qp_attach: Starts to look for the QP's traffic, by its current numbers and addresses.
 * @qp_detach: Stops looking, because the addresses will change or the QP is closed.
 * @qp_changed: Reacts to a change of the QP's state or rules. The caller may or may not hold
 *	rf_control_lock.
 * @qp_stop: Lets go of the ib_qp for good. It sleeps, and is called without rf_control_lock.
 * @qp_read_stats: Adds the plane's counters to @stats, and clears them if @zero is set.
 * @qp_awaits_response: Tells whether a request is unacknowledged. It is called without locks.
 * @modify_qp: Calls the driver's op, without locks. Only the wire plane has this function.
 * @prepare_rule: Allocates what the plane needs to apply @rule, before that is bound to the QP.
 * @note_fault: Learns of a fault on either plane before it takes effect. It is called in any
 *	context, under the lock of the rule list that fired.
 *
 * Except where noted, and for @qp_free and @qp_read_stats, the caller holds rf_control_lock.
 * Both planes have the first two functions. Any other may be NULL.
 */
struct rf_plane_ops {
	size_t qp_headroom;
	size_t qp_tailroom;
	int (*qp_init)(struct rf_qp *qp, const struct ib_qp_init_attr *init);
	void (*qp_free)(struct rf_qp *qp);
	void (*qp_update)(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask, bool adopted);
	void (*qp_attach)(struct rf_qp *qp);
	void (*qp_detach)(struct rf_qp *qp);
	void (*qp_changed)(struct rf_qp *qp);
	void (*qp_stop)(struct rf_qp *qp, enum rf_held_policy policy);
	void (*qp_read_stats)(struct rf_qp *qp, struct rf_qp_stats *stats, bool zero);
	bool (*qp_awaits_response)(struct rf_qp *qp);
	int (*modify_qp)(struct rf_qp *qp, struct ib_qp_attr *attr, int mask,
			 struct ib_udata *udata);
	int (*prepare_rule)(struct rf_qp *qp, const struct rf_rule *rule);
	void (*note_fault)(struct rf_qp *qp, enum rdmafault_plane plane,
			   const struct rf_rule_entry *entry, const struct rf_item *item);
};

/* main.c sets these before anything else runs. */
extern const struct rf_plane_ops *rf_wire_plane, *rf_verbs_plane;

/* Calls @op in each plane that has both the function and the QP. */
#define rf_planes_call(op, qp, ...) do { \
	struct rf_qp *__qp = (qp); \
	typeof_member(struct rf_plane_ops, op) __wire = rf_wire_plane->op; \
	typeof(__wire) __verbs = __qp->dev ? rf_verbs_plane->op : NULL; \
	if (__wire) \
		__wire(__qp, ##__VA_ARGS__); \
	if (__verbs) \
		__verbs(__qp, ##__VA_ARGS__); \
} while (0)

#endif
