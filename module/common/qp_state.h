/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_QP_STATE_H
#define RF_COMMON_QP_STATE_H

#include "qp.h"
#include "ruleset.h"

/* These may be called in any context. */
void rf_qp_set_state(struct rf_qp *qp, enum rdmafault_state state);
void rf_qp_assume_rts(struct rf_qp *qp);
void rf_qp_end_lifetime(struct rf_qp *qp, bool failed);
void rf_qp_note_error(struct rf_qp *qp, bool certainly_failed);
void rf_qp_schedule_query(struct rf_rule_list *rules);
void rf_qp_record_fault(struct rf_rule_list *rules, struct rf_binding *binding,
			const struct rf_item *item);

/* These sleep. */
void rf_qp_query_state(struct rf_qp *qp, struct ib_qp *ibqp);
void rf_qp_refresh_state(struct rf_qp *qp);
void rf_qp_begin_teardown(struct rf_qp *qp, struct ib_qp *ibqp);
void rf_qp_cancel_queries(void);

#endif
