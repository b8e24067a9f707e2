// SPDX-License-Identifier: GPL-2.0
/* Putting the wrappers into a device's ops, and taking them out while they may be running. */
#include "call.h"
#include "objects.h"
#include "ops.h"

DEFINE_SRCU(rf_sleepers);
struct rf_device __rcu *rf_wrapped_devices[RF_WRAPPED_SLOTS] __read_mostly;

/* Puts our wrapper, or else the driver's own function, into each op that the driver has. */
static void replace_ops(struct rf_device *dev, bool wrap)
{
#define REPLACE(op) WRITE_ONCE(dev->ibdev->ops.op, wrap && dev->real.op ? rf_##op : dev->real.op)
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

/* Puts @new into the device's slot, if that holds @old. */
static void replace_slot(const struct rf_device *dev, struct rf_device *old, struct rf_device *new)
{
	struct rf_device __rcu **slot = &rf_wrapped_devices[dev->ibdev->index % RF_WRAPPED_SLOTS];

	mutex_lock(&rf_control_lock);
	if (rcu_access_pointer(*slot) == old)
		rcu_assign_pointer(*slot, new);
	mutex_unlock(&rf_control_lock);
}

void rf_verbs_wrap(struct rf_device *dev)
{
	replace_slot(dev, NULL, dev);
	replace_ops(dev, true);
}

/* The device's QPs must be closed, and the device must still be on rf_devices. */
void rf_verbs_unwrap(struct rf_device *dev)
{
	replace_ops(dev, false);
	WRITE_ONCE(dev->ibdev->ops.req_notify_cq, dev->real.req_notify_cq);
	replace_slot(dev, dev, NULL);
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
