// SPDX-License-Identifier: GPL-2.0
/*
 * A QP with a NIC profile has that NIC's timers in the engine, and its vendor_err values. The
 * device's own errors need those values too, even if no rule selects the QP. They are therefore
 * filled in just above the provider, for every QP of a CQ.
 */
#include "library.h"

static u32 vendor_err_of(const struct cq *cq, enum ibv_wc_status status)
{
	const struct rf_nic_profile *nic = cq->nic;

	return nic && status < RDMAFAULT_WC_STATUSES ? nic->vendor_errs[status] : 0;
}

static int poll_with_profile(struct ibv_cq *ibv, int room, struct ibv_wc *wc)
{
	const struct cq *cq = find(ibv);
	int count = cq->context->real.context.ops.poll_cq(ibv, room, wc), i;

	for (i = 0; i < count; i++)
		if (wc[i].status && !wc[i].vendor_err)
			wc[i].vendor_err = vendor_err_of(cq, wc[i].status);
	return count;
}

/* An extended CQ always has this reader, because applications call it only after an error. */
uint32_t profile_read_vendor_err(struct ibv_cq_ex *ibv)
{
	const struct cq *cq = find(ibv);

	return cq->read_vendor_err(ibv) ?: vendor_err_of(cq, ibv->status);
}

static void cq_set_profile(struct ibv_cq *ibv, const struct rf_nic_profile *nic)
{
	struct cq *cq = ibv ? find(ibv) : NULL;

	if (!cq)
		return;
	cq->nic = nic;
	if (nic)
		cq->poll = poll_with_profile;
}

/* The QP takes the profile that its link has now. The caller holds no lock. */
void qp_read_profile(struct qp *qp)
{
	const struct rf_nic_profile *nic = NULL;

	if (qp->context->transport != RDMAFAULT_TRANSPORT_IWARP)
		nic = library_profile(qp->context->link);
	qp_lock(qp);
	qp->vqp.nic = nic;
	qp->record->profile = nic ? nic - rf_nic_profiles + 1 : 0;
	qp_unlock(qp);
	cq_set_profile(qp->ibv->send_cq, nic);
	cq_set_profile(qp->ibv->recv_cq, nic);
}
