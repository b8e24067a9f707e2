/* SPDX-License-Identifier: GPL-2.0 */
/* From an ib_qp to ours. Inline, because each post and each completion does it. */
#ifndef RF_QP_LOOKUP_H
#define RF_QP_LOOKUP_H

#include <linux/rhashtable.h>

#include "hash.h"
#include "qp.h"

/* Those not closed. Changed under rf_control_lock. */
extern struct rhashtable rf_qps_by_ibqp;

static __always_inline int rf_ibqp_differs(struct rhashtable_compare_arg *arg, const void *qp)
{
	return ((const struct rf_qp *)qp)->ibqp != *(struct ib_qp *const *)arg->key;
}

static const struct rhashtable_params rf_by_ibqp_params = {
	.head_offset = offsetof(struct rf_qp, node),
	.key_offset = offsetof(struct rf_qp, ibqp),
	.key_len = sizeof(struct ib_qp *),
	.hashfn = rf_hash_words,
	.obj_cmpfn = rf_ibqp_differs,
	.automatic_shrinking = true,
};

/* Only compares @ibqp, which may dangle. */
static __always_inline __flatten struct rf_qp *rf_qp_find_rcu(const struct ib_qp *ibqp)
{
	return rhashtable_lookup(&rf_qps_by_ibqp, &ibqp, rf_by_ibqp_params);
}

#endif
