// SPDX-License-Identifier: GPL-2.0
/* The post verbs of a QP. The engine chooses which work requests are held. */
#include "account.h"
#include "common/site.h"
#include "ops.h"

/* Return: as rf_vqp_post() does. */
static __always_inline int intercept(struct rf_verbs *verbs, const void **wr,
				     enum rdmafault_dir dir)
{
	int result = RF_VQP_PASS;
	unsigned long flags;
	u32 earlier;

	spin_lock_irqsave(&verbs->qp.verbs_rules.lock, flags);
	earlier = verbs->vqp.posted[dir];
	/* They are counted first, because the device may complete them before its post returns. */
	rf_account_posts(verbs, *wr, dir, 1);
	if (unlikely(verbs->releaser) && *wr && !rf_wr_is_drivers_own(*wr, dir)) {
		verbs->vqp.site = rf_site_if_needed();
		result = rf_vqp_post(&verbs->vqp, wr, dir, earlier, false, ktime_get_ns());
	}
	if (result != RF_VQP_PASS)
		rf_releaser_arm(verbs->releaser);
	spin_unlock_irqrestore(&verbs->qp.verbs_rules.lock, flags);
	return result;
}

static __always_inline int post_to_device(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
					  enum rdmafault_dir dir)
{
	if (dir == RDMAFAULT_DIR_TX)
		return rf_real_op(ibqp->device, post_send)(ibqp, wr,
							   (const struct ib_send_wr **)bad_wr);
	return rf_real_op(ibqp->device, post_recv)(ibqp, wr, (const struct ib_recv_wr **)bad_wr);
}

/* An application's post reaches the kernel only as a doorbell, which may sleep. */
static noinline int ring_doorbell(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
				  enum rdmafault_dir dir)
{
	int cookie = srcu_read_lock(&rf_sleepers);
	int err = post_to_device(ibqp, wr, bad_wr, dir);

	srcu_read_unlock(&rf_sleepers, cookie);
	return err;
}

static noinline void count_error(struct rf_qp *qp, const void *untaken, enum rdmafault_dir dir,
				 int err)
{
	unsigned long flags;

	spin_lock_irqsave(&qp->verbs_rules.lock, flags);
	rf_account_posts(to_verbs(qp), untaken, dir, -1);
	if (to_verbs(qp)->account)
		rf_count_post_error(to_verbs(qp)->account, abs(err), ktime_get_real_ns());
	spin_unlock_irqrestore(&qp->verbs_rules.lock, flags);
}

static __always_inline int post_tracked(struct rf_qp *qp, const void *wr, const void **bad_wr,
					enum rdmafault_dir dir)
{
	const void *rest = wr;
	int err = intercept(to_verbs(qp), &rest, dir);
	bool by_driver = err == RF_VQP_PASS;

	if (likely(by_driver))
		err = rf_call_post(&qp->dev->real, qp->ibqp, wr, &rest, dir);
	if (likely(!err))
		return 0;
	*bad_wr = rest;
	/* When its queue is full, erdma blames the first request, which may be freed already. */
	if (by_driver && qp->dev->real.driver_id == RDMA_DRIVER_ERDMA && rest == wr)
		rest = NULL;
	count_error(qp, rest, dir, err);
	return err;
}

/* A kernel QP's post verbs never sleep: they may be called in any context. */
static __always_inline int post(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
				enum rdmafault_dir dir)
{
	struct rf_qp *qp;
	int err;

	rcu_read_lock();
	qp = rf_qp_find_rcu(ibqp);
	if (likely(qp && !qp->info.user))
		err = post_tracked(qp, wr, bad_wr, dir);
	else
		err = post_to_device(ibqp, wr, bad_wr, dir);
	rcu_read_unlock();
	return err;
}

/* These are not inline, so that a post straight to the driver needs no stack frame. */
static noinline int post_send(struct ib_qp *ibqp, const void *wr, const void **bad_wr)
{
	return post(ibqp, wr, bad_wr, RDMAFAULT_DIR_TX);
}

static noinline int post_recv(struct ib_qp *ibqp, const void *wr, const void **bad_wr)
{
	return post(ibqp, wr, bad_wr, RDMAFAULT_DIR_RX);
}

static __always_inline int dispatch(struct ib_qp *ibqp, const void *wr, const void **bad_wr,
				    enum rdmafault_dir dir)
{
	if (ibqp->uobject)
		return ring_doorbell(ibqp, wr, bad_wr, dir);
	if (rf_verbs_can_bypass())
		return post_to_device(ibqp, wr, bad_wr, dir);
	return (dir == RDMAFAULT_DIR_TX ? post_send : post_recv)(ibqp, wr, bad_wr);
}

int rf_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad_wr)
{
	return dispatch(ibqp, wr, (const void **)bad_wr, RDMAFAULT_DIR_TX);
}

int rf_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr)
{
	return dispatch(ibqp, wr, (const void **)bad_wr, RDMAFAULT_DIR_RX);
}
