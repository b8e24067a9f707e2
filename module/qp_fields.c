// SPDX-License-Identifier: GPL-2.0
#include "control.h"

/* Passes each of the QP's fields to @emit. Return: 0, or the first error of @emit. */
int rf_qp_emit_fields(const struct rf_qp *qp, void *out,
		      int (*emit)(void *out, const struct rf_qp_field *field))
{
	const struct rf_qp_attrs *attrs = &qp->attrs;
	const struct rf_qp_info *info = &qp->info;
	const struct rf_origin *origin = &info->origin;
	const struct rf_process_info *process = rf_origin_process(origin);
	const struct rf_nic_profile *nic = READ_ONCE(qp->nic);
	const u32 pid = process->lineage[0], known = attrs->known;
	const struct rf_qp_field fields[] = {
		{ "lqpn", RDMAFAULT_A_LQPN, rf_qp_has_lqpn(info), info->lqpn },
		{ "rqpn", RDMAFAULT_A_RQPN, info->connected, info->rqpn },
		{ "type", RDMAFAULT_A_QP_TYPE, true, info->type, rf_type_names },
		{ NULL, RDMAFAULT_A_IN_LINE, true, info->in_line, .is_flag = true },
		{ "state", RDMAFAULT_A_STATE, !info->in_line, READ_ONCE(info->state),
		  rf_state_names },
		{ "closed", RDMAFAULT_A_CLOSED, true, READ_ONCE(qp->closed), .is_flag = true },
		{ "local", RDMAFAULT_A_LOCAL, rf_addr_is_set(&info->local), .addr = &info->local },
		{ "peer", RDMAFAULT_A_PEER, rf_addr_is_set(&info->peer), .addr = &info->peer },
		{ "pid", RDMAFAULT_A_PID, pid, pid },
		{ "comm", RDMAFAULT_A_COMM, pid, .text = process->comm },
		{ NULL, RDMAFAULT_A_CGROUP, process->cgroup, .text = process->cgroup },
		{ "owner", RDMAFAULT_A_OWNER, origin->owner, .text = origin->owner },
		{ NULL, RDMAFAULT_A_TIMEOUT, known & IB_QP_TIMEOUT, attrs->timeout },
		{ NULL, RDMAFAULT_A_RETRY_CNT, known & IB_QP_RETRY_CNT, attrs->retry_cnt },
		{ NULL, RDMAFAULT_A_RNR_RETRY, known & IB_QP_RNR_RETRY, attrs->rnr_retry },
		{ NULL, RDMAFAULT_A_MIN_RNR_TIMER, known & IB_QP_MIN_RNR_TIMER,
		  attrs->min_rnr_timer },
		{ NULL, RDMAFAULT_A_PATH_MTU, known & IB_QP_PATH_MTU, attrs->path_mtu },
		{ NULL, RDMAFAULT_A_GID_INDEX, !info->in_line && rf_addr_is_set(&info->local),
		  attrs->gid_index },
		{ "profile", RDMAFAULT_A_PROFILE, nic, .text = nic ? nic->name : NULL },
	};
	int err = 0, i;

	for (i = 0; !err && i < ARRAY_SIZE(fields); i++)
		if (fields[i].present)
			err = emit(out, &fields[i]);
	return err;
}
