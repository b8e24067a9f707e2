// SPDX-License-Identifier: GPL-2.0
/*
 * A small RDMA consumer with a bug in one error path, for Documentation/tutorial-driver.md.
 * Writing a RoCE device's name to its "ping" parameter makes a QP, connects it
 * to itself, sends an empty message through it, and frees everything again.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

#define PORT 1
#define GID_INDEX 1
#define POLL_TRIES 1000

static int connect_to_itself(struct ib_qp *qp)
{
	const struct ib_gid_attr *gid = rdma_get_gid_attr(qp->device, PORT, GID_INDEX);
	struct ib_qp_attr attr = {
		.port_num = PORT, .path_mtu = IB_MTU_1024, .dest_qp_num = qp->qp_num,
		.timeout = 16, .retry_cnt = 3, .ah_attr.type = RDMA_AH_ATTR_TYPE_ROCE,
	};
	int err;

	if (IS_ERR(gid))
		return PTR_ERR(gid);
	rdma_ah_set_port_num(&attr.ah_attr, PORT);
	rdma_ah_set_grh(&attr.ah_attr, (union ib_gid *)&gid->gid, 0, GID_INDEX, 64, 0);
	err = rdma_read_gid_l2_fields(gid, NULL, attr.ah_attr.roce.dmac);
	rdma_put_gid_attr(gid);
	if (err)
		return err;

	attr.qp_state = IB_QPS_INIT;
	err = ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT |
			   IB_QP_ACCESS_FLAGS);
	if (err)
		return err;
	attr.qp_state = IB_QPS_RTR;
	err = ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
			   IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	if (err)
		return err;
	attr.qp_state = IB_QPS_RTS;
	return ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_TIMEOUT |
			    IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC);
}

static int wait_for_completion_on(struct ib_cq *cq)
{
	struct ib_wc wc;
	int tries;

	for (tries = 0; tries < POLL_TRIES; tries++) {
		if (ib_poll_cq(cq, 1, &wc) > 0)
			return wc.status == IB_WC_SUCCESS ? 0 : -EIO;
		msleep(20);
	}
	return -ETIMEDOUT;
}

static int exchange(struct ib_qp *qp)
{
	struct ib_send_wr send = { .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED };
	struct ib_recv_wr recv = {};

	return ib_post_recv(qp, &recv, NULL) ?: ib_post_send(qp, &send, NULL) ?:
	       wait_for_completion_on(qp->send_cq) ?: wait_for_completion_on(qp->send_cq);
}

static int ping_through(struct ib_device *device)
{
	struct ib_qp_init_attr init = { .qp_type = IB_QPT_RC, .cap = { 1, 1, 1, 1 } };
	struct ib_cq_init_attr cq_init = { .cqe = 2 };
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	int err;

	pd = ib_alloc_pd(device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);

	cq = ib_create_cq(device, NULL, NULL, NULL, &cq_init);
	if (IS_ERR(cq)) {
		err = PTR_ERR(cq);
		goto free_pd;
	}

	init.send_cq = cq;
	init.recv_cq = cq;
	qp = ib_create_qp(pd, &init);
	if (IS_ERR(qp)) {
		err = PTR_ERR(qp);
		goto free_pd;	/* The bug: this should be free_cq. */
	}

	err = connect_to_itself(qp) ?: exchange(qp);

	ib_destroy_qp(qp);
/* free_cq: */
	ib_destroy_cq(cq);
free_pd:
	ib_dealloc_pd(pd);
	return err;
}

static int ping(const char *value, const struct kernel_param *parameter)
{
	char name[IB_DEVICE_NAME_MAX];
	struct ib_device *device;
	int err;

	strscpy(name, value, sizeof(name));
	device = ib_device_get_by_name(strim(name), RDMA_DRIVER_UNKNOWN);
	if (!device)
		return -ENODEV;
	err = ping_through(device);
	ib_device_put(device);
	return err;
}

module_param_call(ping, ping, NULL, NULL, 0200);

MODULE_DESCRIPTION("An RDMA consumer with a planted bug");
MODULE_LICENSE("GPL");
