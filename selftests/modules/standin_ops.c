// SPDX-License-Identifier: GPL-2.0
/* The ops that replace rxe's. */
#include <linux/file.h>

#include "standin.h"

#define NARROW_MASK (IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY | IB_QP_SQ_PSN | \
		     IB_QP_CAP | IB_QP_RNR_RETRY)
/* mlx5's firmware has been reported to give the first. sw_comp() gives the second. */
#define MLX5_FLUSH_VENDOR_ERR 0xf9
#define MLX5_FATAL_VENDOR_ERR 0x05

static DEFINE_MUTEX(qps_lock);	/* It guards each device's list of QPs. */

static bool is_mlx5(void)
{
	return driver->id == RDMA_DRIVER_MLX5;
}

static bool is_fatal(const struct ib_device *device)
{
	return READ_ONCE(standin_of(device)->fatal);
}

/* In a fatal state, mlx5_ib_post_send() and its two siblings refuse every request. */
static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct ib_qp *sender = READ_ONCE(standin_of(qp->device)->qp1_sender);
	bool is_qp1 = qp->qp_type == IB_QPT_GSI;

	if (is_fatal(qp->device)) {
		*bad = wr;
		return -EIO;
	}
	if (is_qp1 && atomic_add_unless(&qp1_refusals, -1, 0)) {
		*bad = wr;
		return driver->qp1_refusal;
	}
	if (is_qp1 && sender)
		return standin_send_for_qp1(sender, wr, bad);
	return rxe.post_send(qp, wr, bad);
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	if (!is_fatal(qp->device))
		return rxe.post_recv(qp, wr, bad);
	*bad = wr;
	return -EIO;
}

static int post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad)
{
	if (!is_fatal(srq->device))
		return rxe.post_srq_recv(srq, wr, bad);
	*bad = wr;
	return -EIO;
}

/*
 * In a fatal state, mlx5_ib_poll_cq() reports as flushed even what had completed. ib_mad's CQ,
 * which is known by its workqueue, is spared here, because QP1 would stop receiving for the rest of
 * the run. mlx5 sets no opcode for an error, so a receive's and a send's look alike.
 */
static int poll_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	int count = rxe.poll_cq(cq, room, wc), i;
	bool fatal = is_fatal(cq->device);

	for (i = 0; i < count && is_mlx5(); i++) {
		if (fatal && cq->poll_ctx != IB_POLL_UNBOUND_WORKQUEUE)
			wc[i].status = IB_WC_WR_FLUSH_ERR;
		if (wc[i].status == IB_WC_WR_FLUSH_ERR)
			wc[i].vendor_err = fatal ? MLX5_FATAL_VENDOR_ERR : MLX5_FLUSH_VENDOR_ERR;
		if (wc[i].status != IB_WC_SUCCESS)
			wc[i].opcode = IB_WC_RECV;
	}
	return count;
}

static void track(struct ib_device *device, struct ib_qp *qp)
{
	struct tracked_qp *tracked = kmalloc(sizeof(*tracked), GFP_KERNEL | __GFP_NOFAIL);

	tracked->qp = qp;
	mutex_lock(&qps_lock);
	list_add(&tracked->node, &standin_of(device)->qps);
	mutex_unlock(&qps_lock);
}

/* In a fatal state, mlx5_internal_err_ret_value() lets only the commands of a teardown succeed. */
#ifdef HAVE_size_ib_qp
static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	int err = is_fatal(qp->device) ? -ENOLINK : rxe.create_qp(qp, init, udata);

	if (!err)
		track(qp->device, qp);
	return err;
}
#else
static struct ib_qp *create_qp(struct ib_pd *pd, struct ib_qp_init_attr *init,
			       struct ib_udata *udata)
{
	struct ib_qp *qp = is_fatal(pd->device) ? ERR_PTR(-ENOLINK) :
						  rxe.create_qp(pd, init, udata);

	if (!IS_ERR(qp))
		track(pd->device, qp);
	return qp;
}
#endif

static int destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	struct standin *standin = standin_of(qp->device);
	struct tracked_qp *tracked, *next;
	int err;

	mutex_lock(&qps_lock);
	err = rxe.destroy_qp(qp, udata);
	list_for_each_entry_safe(tracked, next, &standin->qps, node)
		if (!err && tracked->qp == qp) {
			list_del(&tracked->node);
			kfree(tracked);
		}
	mutex_unlock(&qps_lock);
	return err;
}

static bool is_in_state(struct ib_qp *qp, enum ib_qp_state state)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	return !rxe.query_qp(qp, &attr, IB_QP_STATE, &init) && attr.qp_state == state;
}

static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	bool is_teardown = mask & IB_QP_STATE &&
			   (attr->qp_state == IB_QPS_ERR || attr->qp_state == IB_QPS_RESET);

	if (is_fatal(qp->device) && !is_teardown)
		return -ENOLINK;
	/*
	 * mlx5_ib_modify_qp() chooses the firmware's command by cur_qp_state. The firmware is
	 * assumed to refuse a command that is meant for another state.
	 */
	if (is_mlx5() && mask & IB_QP_CUR_STATE && !is_in_state(qp, attr->cur_qp_state))
		return -EINVAL;
	return rxe.modify_qp(qp, attr, mask, udata);
}

static int query_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	int err;

	if (is_fatal(qp->device))
		return -ENOLINK;
	if (driver->query == QUERY_NARROW && mask & ~NARROW_MASK)
		return -EOPNOTSUPP;
	err = rxe.query_qp(qp, attr, mask, init);
	if (err || driver->query == QUERY_ALL)
		return err;
	attr->timeout = 0;
	attr->min_rnr_timer = 0;
	init->sq_sig_type = 0;
	if (driver->query != QUERY_WITHOUT_TIMEOUT)
		attr->retry_cnt = 0;
	if (driver->query == QUERY_WITHOUT_TIMERS)
		attr->rnr_retry = 0;
	else
		attr->ah_attr = (struct rdma_ah_attr){};
	return 0;
}

#ifdef HAVE_reg_user_mr_dmabuf
/*
 * The guest has no dma-buf, so this gives only the two errors of dma_buf_get(), which
 * mlx5_ib_reg_user_mr_dmabuf() passes on. The later arguments differ between kernels.
 */
static struct ib_mr *reg_user_mr_dmabuf(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd)
{
	struct file *file = fget(fd);

	if (!file)
		return ERR_PTR(-EBADF);
	fput(file);
	return ERR_PTR(-EINVAL);
}
#endif

static void replace_ops(struct ib_device_ops *ops, const struct ib_device_ops *with)
{
	WRITE_ONCE(ops->destroy_qp, with->destroy_qp);
	WRITE_ONCE(ops->create_qp, with->create_qp);
	WRITE_ONCE(ops->modify_qp, with->modify_qp);
	WRITE_ONCE(ops->query_qp, with->query_qp);
	WRITE_ONCE(ops->post_send, with->post_send);
	WRITE_ONCE(ops->post_recv, with->post_recv);
	WRITE_ONCE(ops->post_srq_recv, with->post_srq_recv);
	WRITE_ONCE(ops->poll_cq, with->poll_cq);
	WRITE_ONCE(ops->drain_sq, with->drain_sq);
	WRITE_ONCE(ops->drain_rq, with->drain_rq);
#ifdef HAVE_reg_user_mr_dmabuf
	WRITE_ONCE(ops->reg_user_mr_dmabuf, with->reg_user_mr_dmabuf);
#endif
}

void standin_wrap(struct standin *standin)
{
	/* This is too large for the stack. The module's parameter lock guards it. */
	static struct ib_device_ops ours = {
		.destroy_qp = destroy_qp,
		.create_qp = create_qp,
		.modify_qp = modify_qp,
		.post_send = post_send,
		.post_recv = post_recv,
		.post_srq_recv = post_srq_recv,
		.poll_cq = poll_cq,
	};

	ours.query_qp = driver->query == QUERY_NONE ? NULL : query_qp;
	ours.drain_sq = is_mlx5() ? standin_drain_sq : NULL;
	ours.drain_rq = is_mlx5() ? standin_drain_rq : NULL;
#ifdef HAVE_reg_user_mr_dmabuf
	ours.reg_user_mr_dmabuf = is_mlx5() ? (void *)reg_user_mr_dmabuf : NULL;
#endif
	INIT_LIST_HEAD(&standin->qps);
	replace_ops(&standin->device->ops, &ours);
}

void standin_unwrap(struct standin *standin)
{
	struct tracked_qp *tracked, *next;

	WRITE_ONCE(standin->fatal, false);
	replace_ops(&standin->device->ops, &rxe);
	mutex_lock(&qps_lock);
	list_for_each_entry_safe(tracked, next, &standin->qps, node)
		kfree(tracked);
	INIT_LIST_HEAD(&standin->qps);
	mutex_unlock(&qps_lock);
}

/*
 * As in mlx5_ib_handle_internal_error(), what was really posted is flushed, its CQs are notified,
 * and the event follows. No call passes through the device's ops.
 */
void standin_fail(struct standin *standin)
{
	struct ib_event event = { .device = standin->device, .event = IB_EVENT_DEVICE_FATAL };
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct tracked_qp *tracked;

	WRITE_ONCE(standin->fatal, true);
	mutex_lock(&qps_lock);
	list_for_each_entry(tracked, &standin->qps, node)
		if (tracked->qp != standin->qp1_sender)
			rxe.modify_qp(tracked->qp, &attr, IB_QP_STATE, NULL);
	mutex_unlock(&qps_lock);
	ib_dispatch_event(&event);
}
