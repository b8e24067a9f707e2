// SPDX-License-Identifier: GPL-2.0
/* Putting the wrappers into a device's ops, and taking them out while they may be running. */
#include "call.h"
#include "objects.h"
#include "ops.h"

DEFINE_SRCU(rf_sleepers);

static const struct ib_device_ops wrappers = {
	.create_qp = rf_create_qp,
	.modify_qp = rf_modify_qp,
	.query_qp = rf_query_qp,
	.query_port = rf_query_port,
	.destroy_qp = rf_destroy_qp,
	.post_send = rf_post_send,
	.post_recv = rf_post_recv,
	.poll_cq = rf_poll_cq,
	.post_srq_recv = rf_post_srq_recv,
	.destroy_srq = rf_destroy_srq,
	.dereg_mr = rf_dereg_mr,
	.destroy_ah = rf_destroy_ah,
	.create_srq = rf_create_srq,
	.create_cq = rf_create_cq,
#ifdef RF_HAVE_USER_CQ
	.create_user_cq = rf_create_user_cq,
#endif
	.create_ah = rf_create_ah,
#ifdef RF_HAVE_CREATE_USER_AH
	.create_user_ah = rf_create_user_ah,
#endif
	.reg_user_mr = rf_reg_user_mr,
#ifdef RF_HAVE_DMABUF
	.reg_user_mr_dmabuf = rf_reg_user_mr_dmabuf,
#endif
	.alloc_mr = rf_alloc_mr,
	.map_mr_sg = rf_map_mr_sg,
	.alloc_pd = rf_alloc_pd,
};

/* Writes @with over each op of the driver's for which we have a wrapper. */
static void replace_ops(struct rf_device *dev, const struct ib_device_ops *with)
{
#define REPLACE(op) WRITE_ONCE(dev->ibdev->ops.op, dev->real.op ? with->op : NULL)
	/* These come first, so that nothing that we track can be destroyed unseen. */
	REPLACE(destroy_qp);
	REPLACE(destroy_srq);
	REPLACE(dereg_mr);
	REPLACE(destroy_ah);
	/* This pairs with the ordering that handing a new QP to another CPU needs anyway. */
	smp_wmb();
	REPLACE(modify_qp);
	REPLACE(query_qp);
	REPLACE(query_port);
	REPLACE(create_qp);
	REPLACE(poll_cq);
	REPLACE(post_send);
	REPLACE(post_recv);
	REPLACE(post_srq_recv);
	REPLACE(create_srq);
	REPLACE(create_cq);
#ifdef RF_HAVE_USER_CQ
	REPLACE(create_user_cq);
#endif
	REPLACE(create_ah);
#ifdef RF_HAVE_CREATE_USER_AH
	REPLACE(create_user_ah);
#endif
	REPLACE(reg_user_mr);
#ifdef RF_HAVE_DMABUF
	REPLACE(reg_user_mr_dmabuf);
#endif
	REPLACE(alloc_mr);
	REPLACE(map_mr_sg);
	REPLACE(alloc_pd);
#undef REPLACE
}

/* Each poll is followed by this verb, so it has a wrapper only while that is needed. */
void rf_verbs_update_notify(void)
{
	bool needed = rf_calls_have_rules(RF_AT_REQ_NOTIFY_CQ);
	struct rf_device *dev;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(dev, &rf_devices, node)
		WRITE_ONCE(dev->ibdev->ops.req_notify_cq,
			   needed && !dev->leaving && dev->real.req_notify_cq ?
			   rf_req_notify_cq : dev->real.req_notify_cq);
}

void rf_verbs_wrap(struct rf_device *dev)
{
	replace_ops(dev, &wrappers);
}

/* The device's QPs must be closed, and the device must still be on rf_devices. */
void rf_verbs_unwrap(struct rf_device *dev)
{
	replace_ops(dev, &dev->real);
	WRITE_ONCE(dev->ibdev->ops.req_notify_cq, dev->real.req_notify_cq);
	rf_objects_forget(dev);
}

/* Every device must be unwrapped. Tasks RCU waits for tasks that were preempted anywhere. */
void rf_verbs_wait_for_wrappers(void)
{
	/* Whoever has read a wrapper's address has now left it, or is a sleeper. */
	synchronize_rcu_tasks();
	synchronize_srcu(&rf_sleepers);
	/* The sleepers have now run their last instructions too. */
	synchronize_rcu_tasks();
}
