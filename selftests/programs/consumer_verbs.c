// SPDX-License-Identifier: GPL-2.0
/* Posting and polling through either API. */
#include "consumer.h"

static void build(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;

	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags;
	switch (wr->opcode) {
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		break;
	case IBV_WR_BIND_MW:
		ibv_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
		return;
	case IBV_WR_LOCAL_INV:
		ibv_wr_local_inv(qp, wr->invalidate_rkey);
		return;
	default:
		ibv_wr_send(qp);
	}
	if (qp->qp_base.qp_type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	if (wr->send_flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data(qp, (void *)(uintptr_t)sge->addr, sge->length);
	else if (wr->num_sge > 1)
		ibv_wr_set_sge_list(qp, wr->num_sge, sge);
	else
		ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
}

int post_chain(const struct session *session, struct end *end, struct ibv_send_wr *wr,
	       struct ibv_send_wr **bad)
{
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)end->qp;

	if (!session->extended)
		return ibv_post_send(end->qp, wr, bad);
	/* A batch fails as a whole. */
	*bad = wr;
	ibv_wr_start(qp);
	for (; wr; wr = wr->next)
		build(qp, wr);
	return ibv_wr_complete(qp);
}

/* The batch stays open, as SPDK leaves it, until end_batch(). */
void add_to_batch(struct end *end, const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)end->qp;

	if (!end->in_batch)
		ibv_wr_start(qp);
	end->in_batch = true;
	for (; wr; wr = wr->next)
		build(qp, wr);
}

int end_batch(struct end *end, bool abort)
{
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)end->qp;

	end->in_batch = false;
	if (!abort)
		return ibv_wr_complete(qp);
	ibv_wr_abort(qp);
	return 0;
}

static void read_current(struct ibv_cq_ex *cq, struct ibv_wc *wc)
{
	*wc = (struct ibv_wc){ .wr_id = cq->wr_id, .status = cq->status,
			       .qp_num = ibv_wc_read_qp_num(cq) };
	if (wc->status == IBV_WC_SUCCESS)
		wc->opcode = ibv_wc_read_opcode(cq);
	else
		wc->vendor_err = ibv_wc_read_vendor_err(cq);
}

int poll_some(const struct session *session, struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	struct ibv_cq_ex *extended = (struct ibv_cq_ex *)cq;
	int count = 0;

	if (!session->extended)
		return ibv_poll_cq(cq, room, wc);
	if (ibv_start_poll(extended, &(struct ibv_poll_cq_attr){}))
		return 0;
	for (;;) {
		read_current(extended, &wc[count++]);
		if (count == room)
			break;
		if (!ibv_next_poll(extended))
			continue;
		if (session->ends_polls)
			break;
		/* An older rxe has ended the poll itself. Ending it again would skip an entry. */
		return count;
	}
	ibv_end_poll(extended);
	return count;
}
