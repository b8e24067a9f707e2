/* SPDX-License-Identifier: GPL-2.0 */
/* Faults where there is no QP to bind a rule to. */
#ifndef RF_VERBS_CALL_H
#define RF_VERBS_CALL_H

#include "common/device.h"
#include "common/ruleset.h"

/* One call of a verb. The caller fills in the first five. */
struct rf_call {
	struct ib_device *ibdev;
	enum rf_point point;
	const struct rdma_restrack_entry *res;	/* names the consumer */
	enum rdmafault_qp_type type;
	struct rf_item item;

	/* If a rule fired. */
	u32 rule_id;
	u64 hold_until;		/* for "rnr" */
	u32 allocation;		/* which is to fail, for "alloc" */
	u32 outer_fail_nth;
};

/* call.c */
void rf_calls_update_rules(struct list_head *added);
bool rf_calls_have_rules(enum rf_point point);
int rf_call_begin(struct rf_call *call);
void rf_call_end(struct rf_call *call);

/* srq.c */
void rf_srqs_release_orphans(void);
void rf_srqs_flush(struct rf_device *dev);
void rf_srqs_exit(void);

/* async.c */
void rf_links_tick_soon(void);
void rf_links_stop_ticking(void);

#endif
