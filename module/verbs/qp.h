/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_VERBS_QP_H
#define RF_VERBS_QP_H

#include "core/verbs/account.h"
#include "release.h"

/**
 * struct rf_verbs - a QP with the verbs plane's data
 * @qp: It must be first: see common/plane.h. The lock of its verbs_rules guards the rest.
 * @releaser: It is allocated when a rule is first bound or a census opens, and freed with the QP.
 * @account: Only a kernel QP has one, and only with count_verbs.
 * @waiting_since: This is the time of the last progress in jiffies, while a send is outstanding.
 * @polled_on_demand: The ULP may leave completed sends unpolled, so a wait is no stall.
 * @vqp: This is the engine's state.
 */
struct rf_verbs {
	struct rf_qp qp;
	struct rf_releaser *releaser;
	struct rf_account *account;
	u32 waiting_since;
	bool polled_on_demand;
	struct rf_vqp vqp;
};

/* An in-line QP has no such data. */
static inline struct rf_verbs *to_verbs(const struct rf_qp *qp)
{
	return container_of(qp, struct rf_verbs, qp);
}

/* Return: the releaser, or NULL if no rule was ever bound. The caller needs no lock. */
static inline struct rf_releaser *rf_qp_releaser(const struct rf_qp *qp)
{
	/* This pairs with verbs_prepare_rule(), so that the releaser is seen initialised. */
	return smp_load_acquire(&to_verbs(qp)->releaser);
}

/* Return: how many signalled sends the ULP is waiting for. */
static inline u32 rf_verbs_outstanding(const struct rf_verbs *verbs)
{
	lockdep_assert_held(&verbs->qp.verbs_rules.lock);
	return verbs->polled_on_demand ? 0 : rf_vqp_outstanding(&verbs->vqp);
}

#endif
