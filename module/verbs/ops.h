/* SPDX-License-Identifier: GPL-2.0 */
/* The wrappers that replace a device's ops, and their way to the driver's own. */
#ifndef RF_VERBS_OPS_H
#define RF_VERBS_OPS_H

#include <linux/srcu.h>

#include "common/compat.h"
#include "common/device.h"
#include "plane.h"
#include "release.h"

/* The wrappers that may sleep hold this for reading. It guards only the module's text. */
extern struct srcu_struct rf_sleepers;

/* A wrapped device is here, by its index, unless another had that slot first. */
#define RF_WRAPPED_SLOTS 256
extern struct rf_device __rcu *rf_wrapped_devices[RF_WRAPPED_SLOTS];

/* A wrapper that finds no device was entered just before the driver's ops came back. */
static inline const struct ib_device_ops *rf_real_ops_rcu(const struct ib_device *ibdev)
{
	const struct rf_device *dev =
		rcu_dereference_check(rf_wrapped_devices[ibdev->index % RF_WRAPPED_SLOTS],
				      rcu_read_lock_sched_held());

	if (likely(dev && dev->ibdev == ibdev))
		return &dev->real;
	dev = rf_device_find(ibdev);
	return dev ? &dev->real : &ibdev->ops;
}

/*
 * This gives the driver's own function, which stays valid because the caller is using the
 * device. rcu_read_lock_sched() is enough for a grace period, and costs no calls.
 */
#define rf_real_op(ibdev, op) ({ \
	typeof_member(struct ib_device_ops, op) __op; \
	rcu_read_lock_sched(); \
	__op = READ_ONCE(rf_real_ops_rcu(ibdev)->op); \
	rcu_read_unlock_sched(); \
	__op; \
})

static __always_inline int rf_call_post(const struct ib_device_ops *ops, struct ib_qp *ibqp,
					const void *wr, const void **bad_wr, enum rdmafault_dir dir)
{
	if (dir == RDMAFAULT_DIR_TX)
		return ops->post_send(ibqp, wr, (const struct ib_send_wr **)bad_wr);
	return ops->post_recv(ibqp, wr, (const struct ib_recv_wr **)bad_wr);
}

/* Return: whether the posts and polls of kernel QPs can go straight to the driver. */
static inline bool rf_verbs_can_bypass(void)
{
	/* This pairs with the release in release.c: all that was held has been posted. */
	return !rf_count_verbs && !atomic_read_acquire(&rf_intercepted_qps);
}

/* control.c */
#ifdef RF_HAVE_CORE_ALLOCATES_QP
int rf_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata);
#else
struct ib_qp *rf_create_qp(struct ib_pd *pd, struct ib_qp_init_attr *init, struct ib_udata *udata);
#endif
int rf_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
int rf_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		struct ib_qp_init_attr *init);
int rf_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata);
int rf_dereg_mr(struct ib_mr *mr, struct ib_udata *udata);
int rf_destroy_ah(struct ib_ah *ah, u32 flags);

/* post.c */
int rf_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad_wr);
int rf_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr);

/* srq.c */
int rf_post_srq_recv(struct ib_srq *srq, const struct ib_recv_wr *wr,
		     const struct ib_recv_wr **bad_wr);
int rf_create_srq(struct ib_srq *srq, struct ib_srq_init_attr *init, struct ib_udata *udata);
int rf_destroy_srq(struct ib_srq *srq, struct ib_udata *udata);

/* call.c */
int rf_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *init, RF_CREATE_CQ_DATA *data);
int rf_create_user_cq(struct ib_cq *cq, const struct ib_cq_init_attr *init,
		      RF_CREATE_CQ_DATA *data);
int rf_create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata);
int rf_create_user_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata);
struct ib_mr *rf_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
			     RF_WITH_DMAH(struct ib_dmah *dmah, struct ib_udata *udata));
#ifdef RF_HAVE_DMABUF
struct ib_mr *rf_reg_user_mr_dmabuf(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
				    int access,
				    RF_DMABUF_WITH_DMAH(struct ib_dmah *dmah, RF_DMABUF_DATA data));
#endif
struct ib_mr *rf_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_sges);
int rf_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int count, unsigned int *offset);
int rf_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags);
int rf_alloc_pd(struct ib_pd *pd, struct ib_udata *udata);

/* link.c */
int rf_query_port(struct ib_device *ibdev, RF_PORT_NUM port, struct ib_port_attr *attr);

/* poll.c */
int rf_poll_cq(struct ib_cq *cq, int room, struct ib_wc *wc);

#endif
