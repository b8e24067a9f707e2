/* SPDX-License-Identifier: GPL-2.0 */
/* This file has every difference between the kernels that the module builds on. */
#ifndef RF_COMMON_COMPAT_H
#define RF_COMMON_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/version.h>
#include <linux/workqueue.h>
#include <net/genetlink.h>
#include <rdma/ib_verbs.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
#error "rdmafault needs Linux 6.1 or later"
#endif

#if !IS_ENABLED(CONFIG_INFINIBAND) || !defined(CONFIG_NETFILTER_INGRESS) || \
	!defined(CONFIG_NETFILTER_EGRESS) || !defined(CONFIG_DEBUG_FS) || \
	!defined(CONFIG_CGROUPS) || !IS_ENABLED(CONFIG_CRC32)
#error "rdmafault needs INFINIBAND, NETFILTER_INGRESS, NETFILTER_EGRESS, DEBUG_FS, CGROUPS and CRC32"
#endif

#if defined(CONFIG_PREEMPTION) && !defined(CONFIG_TASKS_RCU)
#error "a preemptible kernel needs TASKS_RCU (FTRACE or BPF_SYSCALL selects it) to unload rdmafault"
#endif

/* This attribute is new in 6.10. */
#ifndef __uninitialized
#define __uninitialized
#endif

/* This flag was renamed in 6.8, and later in stable kernels too. */
#ifndef GENL_MCAST_CAP_NET_ADMIN
#define GENL_MCAST_CAP_NET_ADMIN GENL_UNS_ADMIN_PERM
#endif

/* rdma_restrack_count() gained an argument in 6.10 and in stable kernels, so its type decides. */
static inline int rf_restrack_count(struct ib_device *ibdev, enum rdma_restrack_type type)
{
	int (*with_details)(struct ib_device *dev, enum rdma_restrack_type type, bool details);
	int (*without)(struct ib_device *dev, enum rdma_restrack_type type);

	with_details = (void *)rdma_restrack_count;
	without = (void *)rdma_restrack_count;
	return __same_type(&rdma_restrack_count, without) ? without(ibdev, type) :
							    with_details(ibdev, type, true);
}

/* Until 6.2, rxe answered a NAK in the middle of a READ by completing the READ with success. */
#define RF_RXE_FAILS_ON_NAK_IN_READ (LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0))

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 6, 0)
#define rf_dump_info genl_dumpit_info
#else
#define rf_dump_info genl_info_dump
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 17, 0)
#define system_dfl_wq system_unbound_wq
#endif

/*
 * A vendor's RDMA stack brings new verbs to an old kernel, so the version does not decide what
 * follows. Kbuild defines RF_VERBS_HAVE_name for each name that it finds in ib_verbs.h.
 */

/* The last argument of create_cq changed in 6.11. */
#define RF_CREATE_CQ_DATA typeof(*_Generic(((const struct ib_device_ops *)NULL)->create_cq, \
	int (*)(struct ib_cq *, const struct ib_cq_init_attr *, struct ib_udata *) : \
	(struct ib_udata *)NULL, default : (struct uverbs_attr_bundle *)NULL))

/* The ops that register memory gained a DMA handle in 6.17. */
#ifdef RF_VERBS_HAVE_ib_dmah
#define RF_WITH_DMAH(dmah, udata) dmah, udata
#else
#define RF_WITH_DMAH(dmah, udata) udata
#endif

/* The last argument of reg_user_mr_dmabuf changed in 6.11. */
#define RF_DMABUF_DATA typeof(_Generic(((const struct ib_device_ops *)NULL)->reg_user_mr_dmabuf, \
	struct ib_mr *(*)(struct ib_pd *, u64, u64, u64, int, int, struct ib_udata *) : \
	(struct ib_udata *)NULL, default : (struct uverbs_attr_bundle *)NULL))

/* These opcodes came in 6.2. */
#ifdef RF_VERBS_HAVE_IB_WR_ATOMIC_WRITE
#define rf_is_flush_or_atomic_write(op) ((op) == IB_WR_FLUSH || (op) == IB_WR_ATOMIC_WRITE)
#else
#define rf_is_flush_or_atomic_write(op) false
#endif

/* In 7.3, a driver may have a separate op that creates the CQs of applications. */
#ifdef RF_VERBS_HAVE_create_user_cq
#define RF_HAVE_USER_CQ
#endif

/* Makes the task's Nth allocation from now fail. Return: what was left of the previous count. */
static inline unsigned int rf_swap_fail_nth(unsigned int nth)
{
#ifdef CONFIG_FAULT_INJECTION
	swap(current->fail_nth, nth);
#endif
	return nth;
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
static inline void rf_hrtimer_setup(struct hrtimer *timer,
				    enum hrtimer_restart (*function)(struct hrtimer *),
				    enum hrtimer_mode mode)
{
	hrtimer_init(timer, CLOCK_MONOTONIC, mode);
	timer->function = function;
}
#else
#define rf_hrtimer_setup(timer, function, mode) \
	hrtimer_setup(timer, function, CLOCK_MONOTONIC, mode)
#endif

#endif
