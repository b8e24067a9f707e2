// SPDX-License-Identifier: GPL-2.0
/* What a QP is and what it is connected to, as its attributes show. */
#include <rdma/ib_cache.h>

#include "origin.h"
#include "qp_attr.h"
#include "qp_stats.h"
#include "stall_tracker.h"

#define RECEIVER_ATTRS (IB_QP_AV | IB_QP_DEST_QPN | IB_QP_PATH_MTU | IB_QP_RQ_PSN | \
			IB_QP_MIN_RNR_TIMER)
#define SENDER_ATTRS (IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY)

static_assert((int)RDMAFAULT_STATE_ERR == IB_QPS_ERR && (int)RDMAFAULT_STATE_RTS == IB_QPS_RTS);

enum rdmafault_qp_type rf_qp_type(enum ib_qp_type type)
{
	switch (type) {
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

int rf_qp_describe(struct rf_qp *qp, struct ib_qp *ibqp, const struct rdma_restrack_entry *creator,
		   struct rf_rank rank)
{
	struct rf_qp_info *info = &qp->info;
	const char *owner = NULL;

	rf_device_describe(qp->dev, ibqp->port, info);
	qp->totals = rf_device_totals(qp->dev, info->port);
	info->lqpn = ibqp->qp_num;
	info->type = rf_qp_type(ibqp->qp_type);
	info->user = !rdma_is_kernel_res(creator);
	if (!info->user && rf_device_is_creator(qp->dev, creator->kern_name, info->type))
		info->type = RDMAFAULT_QPT_OTHER;
	info->lacks_cm_id = !info->user && !rf_may_be_made_by_cm(creator);
	info->has_srq = !!ibqp->srq;
	info->has_srq_handler = ibqp->srq && ibqp->srq->event_handler;
	info->has_cq_handler = ibqp->send_cq && ibqp->send_cq->event_handler;

	qp->restracked = rf_qp_is_restracked(ibqp);
	qp->restrack_id = ibqp->qp_num;
	if (ibqp->qp_type == IB_QPT_SMI || ibqp->qp_type == IB_QPT_GSI)
		qp->restrack_id |= ibqp->port << 24;

	/* A QP that the CM created is named rdma_cm. Its PD has the name of the ULP. */
	if (!info->user)
		owner = (ibqp->pd ? ibqp->pd->res.kern_name : NULL) ?: creator->kern_name;
	return rf_origin_init(&info->origin, owner, creator->task, rank);
}

/* Other drivers leave sq_sig_type zero in a query, which would read as IB_SIGNAL_ALL_WR. */
#define DRIVERS_WITH_SIG_TYPE (BIT(RDMA_DRIVER_RXE) | BIT(RDMA_DRIVER_MLX4) | \
	BIT(RDMA_DRIVER_MLX5) | BIT(RDMA_DRIVER_BNXT_RE) | BIT(RDMA_DRIVER_HNS) | \
	BIT(RDMA_DRIVER_CXGB4) | BIT(RDMA_DRIVER_HFI1) | BIT(RDMA_DRIVER_QIB))

static bool query(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		  struct ib_qp_init_attr *init)
{
	*attr = (struct ib_qp_attr){};
	*init = (struct ib_qp_init_attr){ .sq_sig_type = IB_SIGNAL_REQ_WR };
	return !ib_query_qp(ibqp, attr, IB_QP_STATE | IB_QP_CAP | mask, init) &&
	       attr->qp_state <= IB_QPS_ERR;
}

/* The QP is taken to be in use, with the deepest queues that its device allows. */
static void assume_attrs(const struct ib_qp *ibqp, struct ib_qp_attr *attr,
			 struct ib_qp_init_attr *init)
{
	u32 depth = ibqp->device->attrs.max_qp_wr;

	*attr = (struct ib_qp_attr){ .qp_state = IB_QPS_RTS };
	*init = (struct ib_qp_init_attr){
		.cap = { depth, depth, .max_inline_data = RF_INLINE_MAX_UNREPORTED },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
	};
}

/* Return: the mask of what is valid in @attr. Of @init, only cap and sq_sig_type are valid. */
int rf_qp_query(struct ib_qp *ibqp, struct ib_qp_attr *attr, struct ib_qp_init_attr *init)
{
	int mask = IB_QP_PORT, known = RECEIVER_ATTRS | SENDER_ATTRS;

	/* efa refuses a mask with attributes that it lacks, and mana has no query at all. */
	if (!query(ibqp, attr, known, init)) {
		known = 0;
		if (!query(ibqp, attr, known, init))
			assume_attrs(ibqp, attr, init);
	}
	/* irdma and erdma report no timeout. Its 0 would mean that the QP never retransmits. */
	if (!attr->timeout && ibqp->device->ops.driver_id != RDMA_DRIVER_RXE)
		known &= ~(IB_QP_TIMEOUT | IB_QP_RETRY_CNT);
	attr->port_num = ibqp->port;
	/* Drivers fill in one of the two, and mlx5 reports the capacities of QP1 only in @init. */
	if (attr->cap.max_send_wr)
		init->cap = attr->cap;
	if (!(BIT_ULL(ibqp->device->ops.driver_id) & DRIVERS_WITH_SIG_TYPE))
		init->sq_sig_type = IB_SIGNAL_REQ_WR;
	if (attr->qp_state >= IB_QPS_RTR && attr->dest_qp_num)
		mask |= RECEIVER_ATTRS & known;
	if (attr->qp_state >= IB_QPS_RTS)
		mask |= SENDER_ATTRS & known;
	return mask;
}

void rf_qp_rebind(struct rf_qp *qp)
{
	lockdep_assert_held(&rf_control_lock);
	if (qp->closing)
		return;
	rf_tracker_update(qp);
	rf_rule_list_rebind(&qp->wire_rules);
	rf_rule_list_rebind(&qp->verbs_rules);
	rf_planes_call(qp_changed, qp);
}

static void update_peer(struct rf_qp *qp, const struct rdma_ah_attr *av)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(av);
	struct rf_qp_info *info = &qp->info;
	union ib_gid local;

	if (!(rdma_ah_get_ah_flags(av) & IB_AH_GRH))
		return;
	memcpy(&info->peer, &grh->dgid, sizeof(info->peer));
	if (!rdma_query_gid(qp->dev->ibdev, info->port, grh->sgid_index, &local))
		memcpy(&info->local, &local, sizeof(info->local));
	qp->attrs.gid_index = grh->sgid_index;
	info->no_wire = qp->dev->no_wire;
}

/* A query returns all attributes, even those that do not apply to the QP's type. */
static void update_attrs(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct rf_qp_attrs *attrs = &qp->attrs;

	if (rf_qp_is_datagram(&qp->info) ||
	    qp->info.transport == RDMAFAULT_TRANSPORT_IWARP)
		return;
	if (qp->info.type == RDMAFAULT_QPT_UC)
		mask &= IB_QP_PATH_MTU;
	if (ib_mtu_enum_to_int(attr->path_mtu) < 0)
		mask &= ~IB_QP_PATH_MTU;
	attrs->known |= mask;
	if (mask & IB_QP_SQ_PSN)
		WRITE_ONCE(attrs->first_psns[RDMAFAULT_DIR_TX], (attr->sq_psn & RF_PSN_MASK) + 1);
	if (mask & IB_QP_RQ_PSN)
		WRITE_ONCE(attrs->first_psns[RDMAFAULT_DIR_RX], (attr->rq_psn & RF_PSN_MASK) + 1);
	if (mask & IB_QP_TIMEOUT)
		attrs->timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		attrs->retry_cnt = attr->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		attrs->rnr_retry = attr->rnr_retry;
	if (mask & IB_QP_MIN_RNR_TIMER)
		attrs->min_rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_PATH_MTU)
		attrs->path_mtu = ib_mtu_enum_to_int(attr->path_mtu);
}

/* When a QP changes its port, what it has counted so far stays with the old port. */
static void move_stats(struct rf_qp *qp, struct rf_totals *totals)
{
	struct rf_qp_stats stats;

	lockdep_assert_held(&rf_control_lock);
	if (totals == qp->totals)
		return;
	/* There are no RTT samples to move, because an rxe device has only one port. */
	rf_qp_read_stats(qp, &stats);
	rf_counters_add_signed(&qp->totals->retired.counters, &stats.counters, 1);
	rf_counters_add_signed(&totals->retired.counters, &stats.counters, -1);
	qp->totals = totals;
}

/*
 * Records the attributes in @mask, as they were given to modify_qp. If @adopted is set, they come
 * from query_qp instead, and the QP may have requests in flight.
 */
void rf_qp_update(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask, bool adopted)
{
	struct rf_qp_info *info = &qp->info;
	bool sets_peer = rf_qp_mask_sets_peer(qp, mask);

	lockdep_assert_held(&rf_control_lock);
	if (qp->closing)
		return;

	if (sets_peer)
		rf_planes_call(qp_detach, qp);
	if (mask & IB_QP_PORT && attr->port_num &&
	    rdma_is_port_valid(qp->dev->ibdev, attr->port_num)) {
		info->port = attr->port_num;
		move_stats(qp, rf_device_totals(qp->dev, info->port));
	}
	if (sets_peer && mask & IB_QP_DEST_QPN) {
		info->rqpn = attr->dest_qp_num & RF_QPN_MASK;
		info->connected = true;
	}
	if (sets_peer && mask & IB_QP_AV)
		update_peer(qp, &attr->ah_attr);

	update_attrs(qp, attr, mask);
	if (mask & IB_QP_SQ_PSN && info->type == RDMAFAULT_QPT_RC && !adopted)
		WRITE_ONCE(qp->nic, qp->dev->settings.profile);
	rf_planes_call(qp_update, qp, attr, mask, adopted);
	if (sets_peer || mask & IB_QP_PORT)
		rf_qp_rebind(qp);
	if (sets_peer)
		rf_planes_call(qp_attach, qp);
}

/* The caller holds no lock. A closed QP still shows the profile that it had. */
void rf_qp_clear_profile(struct rf_qp *qp)
{
	mutex_lock(&rf_control_lock);
	if (!qp->closing) {
		WRITE_ONCE(qp->nic, NULL);
		rf_planes_call(qp_changed, qp);
	}
	mutex_unlock(&rf_control_lock);
}

void rf_qp_clear_peer(struct rf_qp *qp)
{
	struct rf_qp_info *info = &qp->info;

	lockdep_assert_held(&rf_control_lock);
	if (qp->closing || !info->connected)
		return;
	rf_planes_call(qp_detach, qp);
	qp->attrs.known = 0;
	info->connected = false;
	info->no_wire = qp->dev->no_wire;
	memset(&info->local, 0, sizeof(info->local));
	memset(&info->peer, 0, sizeof(info->peer));
	rf_qp_rebind(qp);
}
