// SPDX-License-Identifier: GPL-2.0
/*
 * As in mlx5_ib_drain_sq() and mlx5_ib_drain_rq(), the move to ERR goes through the device's ops,
 * but the last request does not. That request is taken even in a fatal state.
 */
#include "standin.h"

struct drain {
	struct ib_cqe cqe;
	struct completion done;
};

static void on_drained(struct ib_cq *cq, struct ib_wc *wc)
{
	complete(&container_of(wc->wr_cqe, struct drain, cqe)->done);
}

static void drain_queue(struct ib_qp *qp, bool sends)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct ib_cq *cq = sends ? qp->send_cq : qp->recv_cq;
	struct drain drain = { .cqe.done = on_drained };
	struct ib_rdma_wr send = { .wr = { .wr_cqe = &drain.cqe, .opcode = IB_WR_RDMA_WRITE } };
	struct ib_recv_wr receive = { .wr_cqe = &drain.cqe };
	const struct ib_send_wr *bad_send;
	const struct ib_recv_wr *bad_recv;

	init_completion(&drain.done);
	if (WARN_ON(ib_modify_qp(qp, &attr, IB_QP_STATE)) ||
	    WARN_ON(sends ? rxe.post_send(qp, &send.wr, &bad_send) :
			    rxe.post_recv(qp, &receive, &bad_recv)))
		return;
	while (!wait_for_completion_timeout(&drain.done, HZ / 10))
		if (cq->poll_ctx == IB_POLL_DIRECT)
			ib_process_cq_direct(cq, -1);
}

void standin_drain_sq(struct ib_qp *qp)
{
	drain_queue(qp, true);
}

void standin_drain_rq(struct ib_qp *qp)
{
	drain_queue(qp, false);
}
