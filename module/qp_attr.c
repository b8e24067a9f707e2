// SPDX-License-Identifier: GPL-2.0
/* What a QP is and what it is connected to, learned from its attributes. */
#include <linux/etherdevice.h>
#include <rdma/ib_cache.h>

#include "device.h"
#include "main.h"
#include "qp.h"

#define RECEIVER_ATTRS (IB_QP_AV | IB_QP_DEST_QPN | IB_QP_PATH_MTU | IB_QP_RQ_PSN | \
			IB_QP_MIN_RNR_TIMER)
#define SENDER_ATTRS (IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT)

static_assert((int)RDMAFAULT_STATE_ERR == IB_QPS_ERR && (int)RDMAFAULT_STATE_RTS == IB_QPS_RTS);

static enum rdmafault_qp_type type_of(const struct ib_qp *ibqp)
{
	switch (ibqp->qp_type) {
	case IB_QPT_RC:
		return RDMAFAULT_QPT_RC;
	case IB_QPT_UC:
		return RDMAFAULT_QPT_UC;
	case IB_QPT_UD:
		return RDMAFAULT_QPT_UD;
	case IB_QPT_GSI:
		return RDMAFAULT_QPT_GSI;
	case IB_QPT_SMI:
		return RDMAFAULT_QPT_SMI;
	default:
		return RDMAFAULT_QPT_OTHER;
	}
}

int rf_qp_describe(struct rf_qp *qp, struct ib_qp *ibqp)
{
	struct rf_subject *subject = &qp->subject;
	const char *owner = NULL;

	rf_device_describe(qp->dev, ibqp->port, subject);
	subject->lqpn = ibqp->qp_num;
	subject->type = type_of(ibqp);
	subject->user = !rdma_is_kernel_res(&ibqp->res);
	subject->has_srq = ibqp->srq;

	qp->restracked = rdma_restrack_is_tracked(&ibqp->res);
	qp->restrack_id = ibqp->qp_num;
	if (ibqp->qp_type == IB_QPT_SMI || ibqp->qp_type == IB_QPT_GSI)
		qp->restrack_id |= ibqp->port << 24;

	/* A QP made through the CM is named rdma_cm. Its PD has the consumer's name. */
	if (!subject->user)
		owner = (ibqp->pd ? ibqp->pd->res.kern_name : NULL) ?: ibqp->res.kern_name;
	return rf_origin_init(&subject->origin, owner, ibqp->res.task);
}

/* Return: the mask of the attributes that mean something in the QP's state. */
int rf_qp_query(struct ib_qp *ibqp, struct ib_qp_attr *attr)
{
	struct ib_qp_init_attr init = {};
	int mask = IB_QP_PORT;

	memset(attr, 0, sizeof(*attr));
	if (ib_query_qp(ibqp, attr, IB_QP_STATE | IB_QP_CAP | RECEIVER_ATTRS | SENDER_ATTRS,
			&init) ||
	    attr->qp_state > IB_QPS_ERR) {
		memset(attr, 0, sizeof(*attr));
		return 0;
	}
	attr->port_num = ibqp->port;
	if (attr->qp_state >= IB_QPS_RTR && attr->dest_qp_num)
		mask |= RECEIVER_ATTRS;
	if (attr->qp_state >= IB_QPS_RTS)
		mask |= SENDER_ATTRS;
	return mask;
}

/* A route through lo resolves to the device's own MAC as well. */
static bool loops_back(const struct rf_qp *qp, const struct rdma_ah_attr *av)
{
	const struct net_device *netdev;
	bool own;

	rcu_read_lock();
	netdev = rf_device_netdev_rcu(qp->dev, 1);
	own = netdev && ether_addr_equal_unaligned(netdev->dev_addr, av->roce.dmac);
	rcu_read_unlock();
	return own;
}

static void learn_peer(struct rf_qp *qp, const struct rdma_ah_attr *av)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(av);
	struct rf_subject *subject = &qp->subject;
	union ib_gid local;

	if (!(rdma_ah_get_ah_flags(av) & IB_AH_GRH))
		return;
	memcpy(&subject->peer, &grh->dgid, sizeof(subject->peer));
	if (!rdma_query_gid(qp->dev->ibdev, subject->port, grh->sgid_index, &local))
		memcpy(&subject->local, &local, sizeof(subject->local));
	qp->flow.src_port = rdma_get_udp_sport(grh->flow_label, subject->lqpn, subject->rqpn);
	if (qp->dev->tap && loops_back(qp, av))
		subject->no_wire = "its peer is on the same device, or is routed through lo: rxe loops such packets back inside itself";
}

/**
 * rf_qp_learn() - take note of attributes
 * @qp: the QP
 * @attr: as given to modify_qp, or as query_qp gave them
 * @mask: those that count
 * @in_flight: the QP is adopted, and may be in the middle of anything
 */
void rf_qp_learn(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask, bool in_flight)
{
	struct rf_subject *subject = &qp->subject;
	bool moves = mask & (IB_QP_AV | IB_QP_DEST_QPN) && !rf_subject_is_datagram(subject);

	lockdep_assert_held(&rf_control_lock);
	if (qp->closing)
		return;

	if (moves)
		rf_flow_detach(&qp->flow);
	if (mask & IB_QP_PORT && attr->port_num &&
	    rdma_is_port_valid(qp->dev->ibdev, attr->port_num))
		subject->port = attr->port_num;
	if (moves && mask & IB_QP_DEST_QPN) {
		subject->rqpn = attr->dest_qp_num & RF_QPN_MASK;
		subject->connected = true;
	}
	if (moves && mask & IB_QP_AV)
		learn_peer(qp, &attr->ah_attr);

	rf_flow_learn(&qp->flow, attr, mask, in_flight);
	rf_verbs_learn(&qp->verbs, attr, mask);
	if (moves || mask & IB_QP_PORT)
		rf_qp_rebind(qp);
	if (moves)
		rf_flow_attach(&qp->flow);
}

void rf_qp_forget_peer(struct rf_qp *qp)
{
	struct rf_subject *subject = &qp->subject;

	lockdep_assert_held(&rf_control_lock);
	if (qp->closing || !subject->connected)
		return;
	rf_flow_detach(&qp->flow);
	subject->connected = false;
	subject->no_wire = qp->dev->no_wire;
	memset(&subject->local, 0, sizeof(subject->local));
	memset(&subject->peer, 0, sizeof(subject->peer));
	rf_qp_rebind(qp);
}
