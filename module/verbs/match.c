// SPDX-License-Identifier: GPL-2.0
/* How the engine reaches the module's triggers and its records of faults. */
#include "common/census.h"
#include "common/qp_state.h"
#include "common/ruleset.h"
#include "qp.h"

bool rf_side_fires(struct rf_vqp *vqp, struct rf_binding *binding, enum rf_point point,
		   const struct rf_item *item, u64 now)
{
	return rf_rule_entry_fires(binding->entry, &binding->state, vqp->info, point, item, now);
}

/* A rule selects QP1 only if it names that type, and matches only the opcodes that it can name. */
void rf_side_count_call(struct rf_vqp *vqp, enum rf_point point, const struct rf_item *item)
{
	if (point == RF_AT_MODIFY_QP || item->kinds & (RF_KINDS_REQUEST | RF_KINDS_LOCAL))
		rf_census_count(vqp->info, point, item);
}

void rf_side_record_fault(struct rf_vqp *vqp, struct rf_binding *binding,
			  const struct rf_item *item)
{
	if (vqp->is_srq)
		rf_rule_entry_record(binding->entry, vqp->info, RDMAFAULT_PLANE_VERBS, item);
	else
		rf_qp_record_fault(&rf_vqp_qp(vqp)->verbs_rules, binding, item);
}
