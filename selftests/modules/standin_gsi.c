// SPDX-License-Identifier: GPL-2.0
/* As in mlx5's create_gsi_ud_qp(), a UD QP of the driver's own, on ib_mad's PD, sends for QP1. */
#include <linux/delay.h>
#include <rdma/ib_mad.h>
#include <rdma/restrack.h>

#include "standin.h"

#define PORT 1

static int modify(struct ib_qp *qp, enum ib_qp_state state, int mask)
{
	struct ib_qp_attr attr = { .qp_state = state, .port_num = PORT, .qkey = IB_QP1_QKEY };

	return ib_modify_qp(qp, &attr, IB_QP_STATE | mask);
}

/* The QP gets this module's name from ib_create_qp(). */
static struct ib_qp *create_beside(const struct ib_qp *qp1)
{
	struct ib_qp_init_attr init = {
		.send_cq = qp1->send_cq, .recv_cq = qp1->recv_cq, .qp_type = IB_QPT_UD,
		.cap = { .max_send_wr = 128, .max_send_sge = 2, .max_recv_wr = 1 },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
	};

	return ib_create_qp(qp1->pd, &init);
}

int standin_add_qp1_sender(struct standin *standin)
{
	struct rdma_restrack_entry *qp1;
	struct ib_qp *qp;
	int err;

	if (standin->qp1_sender)
		return 0;
	qp1 = rdma_restrack_get_byid(standin->device, RDMA_RESTRACK_QP, PORT << 24 | 1);
	/* Linux 5.10 leaves the port out of the ID. */
	if (IS_ERR(qp1))
		qp1 = rdma_restrack_get_byid(standin->device, RDMA_RESTRACK_QP, 1);
	if (IS_ERR(qp1))
		return PTR_ERR(qp1);
	qp = create_beside(container_of(qp1, struct ib_qp, res));
	rdma_restrack_put(qp1);
	if (IS_ERR(qp))
		return PTR_ERR(qp);

	err = modify(qp, IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY) ?:
	      modify(qp, IB_QPS_RTR, 0) ?: modify(qp, IB_QPS_RTS, IB_QP_SQ_PSN);
	if (err)
		ib_destroy_qp(qp);
	else
		WRITE_ONCE(standin->qp1_sender, qp);
	return err;
}

/* Like mlx5_ib_gsi_post_send(), this enters the device's post_send a second time, with a copy. */
int standin_send_for_qp1(struct ib_qp *sender, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad)
{
	for (; wr; wr = wr->next) {
		struct ib_ud_wr copy = *ud_wr(wr);
		int err;

		copy.wr.next = NULL;
		/* rxe puts in the well-known key only for QP1 itself. */
		copy.remote_qkey = IB_QP1_QKEY;
		err = ib_post_send(sender, &copy.wr, NULL);
		if (err) {
			*bad = wr;
			return err;
		}
	}
	return 0;
}

void standin_remove_qp1_sender(struct standin *standin)
{
	struct ib_qp *qp = xchg(&standin->qp1_sender, NULL);

	if (!qp)
		return;
	/* ib_mad waits for each of its sends, and rxe cannot drain a UD QP. It sends at once. */
	synchronize_rcu();
	msleep(100);
	ib_destroy_qp(qp);
}
