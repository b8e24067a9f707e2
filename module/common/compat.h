/* SPDX-License-Identifier: GPL-2.0 */
/*
 * This file has every difference between the kernels that the module builds on. probe.mk defines
 * the RF_HAVE_* names. Where only a type has changed, the compiler finds that out here.
 */
#ifndef RF_COMMON_COMPAT_H
#define RF_COMMON_COMPAT_H

#include <linux/ftrace.h>
#include <linux/hrtimer.h>
#include <linux/version.h>
#include <linux/workqueue.h>
#include <net/genetlink.h>
#include <rdma/ib_verbs.h>

/* dkms.conf makes the same three tests, so that DKMS skips such a kernel. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 10, 0)
#error "rdmafault needs Linux 5.10 or later"
#endif

#if !IS_ENABLED(CONFIG_INFINIBAND) || !defined(CONFIG_NETFILTER_INGRESS) || \
	!defined(CONFIG_DEBUG_FS) || !defined(CONFIG_CGROUPS) || !IS_ENABLED(CONFIG_CRC32)
#error "rdmafault needs INFINIBAND, NETFILTER_INGRESS, DEBUG_FS, CGROUPS and CRC32"
#endif

#if defined(CONFIG_PREEMPTION) && !defined(CONFIG_TASKS_RCU)
#error "a preemptible kernel needs TASKS_RCU (FTRACE or BPF_SYSCALL selects it) to unload rdmafault"
#endif

#ifndef __flatten
#define __flatten __attribute__((__flatten__))
#endif

#ifndef __uninitialized
#define __uninitialized
#endif

/* Without this hook, a tap has only its ingress hook, and rxe's own packets cannot be followed. */
#ifdef CONFIG_NETFILTER_EGRESS
#define RF_EGRESS_HOOK NF_NETDEV_EGRESS
#else
#define RF_EGRESS_HOOK NF_NETDEV_NUMHOOKS
#endif
#define RF_HAS_EGRESS_HOOK IS_ENABLED(CONFIG_NETFILTER_EGRESS)
#define RF_NO_EGRESS_HOOK \
	"this kernel has no netfilter egress hook (CONFIG_NETFILTER_EGRESS, from Linux 5.16)"

/* This flag was renamed in 6.8, and later in stable kernels too. */
#ifndef GENL_MCAST_CAP_NET_ADMIN
#define GENL_MCAST_CAP_NET_ADMIN GENL_UNS_ADMIN_PERM
#endif

#ifdef RF_HAVE_GROUP_FLAGS
#define RF_PRIVILEGED_GROUP .flags = GENL_MCAST_CAP_NET_ADMIN
#define rf_multicast_privileged(family, skb) genlmsg_multicast(family, skb, 0, 0, GFP_KERNEL)
#else
/* Anybody can join the group here, so each listener is checked when a message is sent. */
#define RF_PRIVILEGED_GROUP

static inline int rf_is_unprivileged(struct sock *listener, struct sk_buff *skb, void *data)
{
	bool privileged;

	read_lock_bh(&listener->sk_callback_lock);
	privileged = listener->sk_socket && listener->sk_socket->file &&
		     file_ns_capable(listener->sk_socket->file, &init_user_ns, CAP_NET_ADMIN);
	read_unlock_bh(&listener->sk_callback_lock);
	return !privileged;
}

#define rf_multicast_privileged(family, skb) netlink_broadcast_filtered(init_net.genl_sock, skb, \
	0, (family)->mcgrp_offset, GFP_KERNEL, rf_is_unprivileged, NULL)
#endif

/* These numbers are part of the user ABI. RHEL 9 lacks the second name, and 5.10 lacks both. */
#define RDMA_DRIVER_IRDMA RDMA_DRIVER_I40IW
#define RDMA_DRIVER_ERDMA (RDMA_DRIVER_SIW + 1)

/* Return: whether restrack has the QP, or is about to. */
static inline bool rf_qp_is_restracked(struct ib_qp *qp)
{
#ifdef RF_HAVE_NO_TRACK
	return rdma_restrack_is_tracked(&qp->res);
#else
	return qp->qp_type == IB_QPT_DRIVER ||
	       (qp->qp_type < IB_QPT_MAX && qp->qp_type != IB_QPT_XRC_INI &&
		qp->qp_type != IB_QPT_XRC_TGT);
#endif
}

/* Linux 5.10 names a QP after its PD, so there any QP may be the RDMA CM's. */
static inline bool rf_may_be_made_by_cm(const struct rdma_restrack_entry *qp)
{
#ifdef RF_HAVE_CORE_ALLOCATES_QP
	return qp->kern_name && !strcmp(qp->kern_name, "rdma_cm");
#else
	return true;
#endif
}

/* The hooks in the RDMA CM change registers, which has been written only for x86-64. */
#if defined(CONFIG_X86_64) && defined(CONFIG_DYNAMIC_FTRACE_WITH_REGS)
#define RF_HAS_FTRACE
#endif

#ifndef RF_HAVE_FTRACE_REGS
#define ftrace_regs pt_regs
#define ftrace_get_regs(regs) (regs)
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

/*
 * rxe answered a NAK in the middle of a READ by completing the READ with success. No header shows
 * the fix, but it came in the same release as ATOMIC_WRITE, in RHEL too.
 */
#ifdef RF_HAVE_ATOMIC_WRITE
#define RF_RXE_FAILS_ON_NAK_IN_READ false
#define rf_is_flush_or_atomic_write(op) ((op) == IB_WR_FLUSH || (op) == IB_WR_ATOMIC_WRITE)
#else
#define RF_RXE_FAILS_ON_NAK_IN_READ true
#define rf_is_flush_or_atomic_write(op) false
#endif

/* These kernels leave all softirqs to ksoftirqd while it is runnable. Their rxe uses tasklets. */
#define RF_DEFERS_SOFTIRQS (LINUX_VERSION_CODE < KERNEL_VERSION(6, 5, 0))

#ifdef RF_HAVE_GENL_INFO_DUMP
#define rf_dump_info genl_info_dump
#else
#define rf_dump_info genl_dumpit_info
#endif

#if !defined(RF_HAVE_DFL_WQ) && !defined(system_dfl_wq)
#define system_dfl_wq system_unbound_wq
#endif

/* A port number had eight bits until 5.13. */
#define RF_PORT_NUM typeof(_Generic(((const struct ib_device_ops *)NULL)->query_port, \
	int (*)(struct ib_device *, u8, struct ib_port_attr *) : (u8)0, default : (u32)0))

/* The last argument of create_cq changed in 6.11. */
#define RF_CREATE_CQ_DATA typeof(*_Generic(((const struct ib_device_ops *)NULL)->create_cq, \
	int (*)(struct ib_cq *, const struct ib_cq_init_attr *, struct ib_udata *) : \
	(struct ib_udata *)NULL, default : (struct uverbs_attr_bundle *)NULL))

/* Each op that registers memory may take a DMA handle. */
#ifdef RF_HAVE_DMAH
#define RF_WITH_DMAH(dmah, udata) dmah, udata
#else
#define RF_WITH_DMAH(dmah, udata) udata
#endif
#ifdef RF_HAVE_DMABUF_DMAH
#define RF_DMABUF_WITH_DMAH(dmah, data) dmah, data
#else
#define RF_DMABUF_WITH_DMAH(dmah, data) data
#endif

/* The last argument of reg_user_mr_dmabuf changed in 6.11. */
#define RF_DMABUF_DATA typeof(_Generic(((const struct ib_device_ops *)NULL)->reg_user_mr_dmabuf, \
	struct ib_mr *(*)(struct ib_pd *, u64, u64, u64, int, int, struct ib_udata *) : \
	(struct ib_udata *)NULL, default : (struct uverbs_attr_bundle *)NULL))

/* Makes the task's Nth allocation from now fail. Return: what was left of the previous count. */
static inline unsigned int rf_swap_fail_nth(unsigned int nth)
{
#ifdef CONFIG_FAULT_INJECTION
	swap(current->fail_nth, nth);
#endif
	return nth;
}

#ifndef RF_HAVE_HRTIMER_SETUP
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
