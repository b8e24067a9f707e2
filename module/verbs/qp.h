/* SPDX-License-Identifier: GPL-2.0 */
/* The verbs plane's data for a QP, and how posts and polls find it. */
#ifndef RF_VERBS_QP_H
#define RF_VERBS_QP_H

#include <linux/hashtable.h>

#include "core/verbs/account.h"
#include "release.h"

#define RF_VERBS_HASH_BITS 13

/**
 * struct rf_verbs - the verbs plane's data for a QP
 * @node: This links it into rf_verbs_table.
 * @ibqp: This is the key in that table. It may dangle, as the QP's own pointer may.
 * @qp: The lock of its verbs_rules guards the fields from @vqp on.
 * @real: These are the driver's own ops.
 * @releaser: It is allocated when a rule is first bound or a census opens.
 * @polled_on_demand: The ULP may leave completed sends unpolled, so a wait is no stall.
 * @vqp: This is the engine's state.
 * @waiting_since: This is the time of the last progress in jiffies, while a send is outstanding.
 * @account: It is reported only if the QP's counts_verbs is set.
 *
 * A kernel QP always has this. An application posts and polls without the kernel, so its QP gets
 * this only with its first rule at verbs. It is freed with the QP.
 *
 * The look-ups of other QPs read the first cache line, so no post or poll writes to that.
 */
struct rf_verbs {
	struct hlist_node node;
	struct ib_qp *ibqp;
	struct rf_qp *qp;
	const struct ib_device_ops *real;
	struct rf_releaser *releaser;
	bool polled_on_demand;

	struct rf_vqp vqp ____cacheline_aligned_in_smp;
	u32 waiting_since;
	struct rf_account account;
};

/* This is the plane's part of the QP's own allocation: see common/plane.h. */
struct rf_verbs_qp {
	struct rf_qp qp;
	struct rf_verbs *verbs;
};

/*
 * These are the kernel QPs whose posts and completions the module must see: those that it counts,
 * and those that have a releaser. Writers hold rf_control_lock.
 */
extern DECLARE_HASHTABLE(rf_verbs_table, RF_VERBS_HASH_BITS);

/*
 * Posts and polls read the table with preemption off, which RCU counts as a read-side section and
 * which costs no calls. Under PREEMPT_RT they could not take the QP's lock then.
 */
static __always_inline void rf_verbs_read_lock(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		rcu_read_lock();
	else
		rcu_read_lock_sched();
}

static __always_inline void rf_verbs_read_unlock(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		rcu_read_unlock();
	else
		rcu_read_unlock_sched();
}

/* The low bits of an address are enough, and are cheaper to hash. */
static inline u32 rf_verbs_key(const struct ib_qp *ibqp)
{
	return (unsigned long)ibqp;
}

/* @ibqp is only compared, so it may dangle. The result is valid until rf_verbs_read_unlock(). */
static __always_inline struct rf_verbs *rf_verbs_find(const struct ib_qp *ibqp)
{
	struct rf_verbs *verbs;

	hash_for_each_possible_rcu(rf_verbs_table, verbs, node, rf_verbs_key(ibqp))
		if (likely(verbs->ibqp == ibqp))
			break;
	return verbs;
}

/* The QP is not an in-line one. Return: NULL if it is an application's, and has had no rule. */
static inline struct rf_verbs *rf_qp_verbs(const struct rf_qp *qp)
{
	/* This pairs with add_verbs(), so that the data is seen initialised. */
	return smp_load_acquire(&container_of(qp, struct rf_verbs_qp, qp)->verbs);
}

/* @vqp is not that of an SRQ. */
static inline struct rf_qp *rf_vqp_qp(const struct rf_vqp *vqp)
{
	return container_of(vqp, struct rf_verbs, vqp)->qp;
}

/* Return: the releaser, or NULL if no rule was ever bound. The caller needs no lock. */
static inline struct rf_releaser *rf_qp_releaser(const struct rf_qp *qp)
{
	struct rf_verbs *verbs = rf_qp_verbs(qp);

	/* This pairs with add_releaser(), so that the releaser is seen initialised. */
	return verbs ? smp_load_acquire(&verbs->releaser) : NULL;
}

/* Return: how many signalled sends the ULP is waiting for. */
static inline u32 rf_verbs_outstanding(const struct rf_verbs *verbs)
{
	lockdep_assert_held(&verbs->qp->verbs_rules.lock);
	return verbs->polled_on_demand ? 0 : rf_vqp_outstanding(&verbs->vqp);
}

#endif
