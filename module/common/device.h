/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_DEVICE_H
#define RF_COMMON_DEVICE_H

#include <rdma/ib_verbs.h>

#include "core/rule/selector.h"
#include "global.h"
#include "totals.h"

struct rf_tap;

/* Each QP holds a reference, because a closed QP outlives the device and still shows its name. */
struct rf_device {
	struct ib_device *ibdev;	/* It is valid while the device is on rf_devices. */
	struct list_head node;
	struct kref ref;
	struct rcu_head rcu;
	bool leaving;			/* The device takes no new QPs or faults. */
	u32 restracked_qps;		/* So many live QPs are both here and in restrack. */
	u32 untracked_qps;		/* Adoption found this many QPs, but could not track them. */
	u32 next_qpn;			/* Adoption tries this QP number next. */
	struct work_struct adoption_work;
	struct rf_tap *tap;		/* The wire plane owns it. It is NULL except for rxe. */
	const char *no_wire;
	char name[IB_DEVICE_NAME_MAX];
	struct ib_device_ops real;	/* These are the driver's own ops. */
	struct rf_totals totals[];	/* There is one for each port. */
};

/* Writers hold rf_control_lock. The wrappers read the list under RCU. */
extern struct list_head rf_devices;

/* It needs rf_control_lock. These are two nested loops, so "break" only leaves one device. */
#define rf_for_each_link(dev, port) \
	for (dev = list_first_entry(&rf_devices, struct rf_device, node); \
	     !list_entry_is_head(dev, &rf_devices, node); dev = list_next_entry(dev, node)) \
		rdma_for_each_port((dev)->ibdev, port)

static inline struct rf_device *rf_device_find(const struct ib_device *ibdev)
{
	struct rf_device *dev;

	list_for_each_entry_rcu(dev, &rf_devices, node, lockdep_is_held(&rf_control_lock))
		if (dev->ibdev == ibdev)
			return dev;
	return NULL;
}

struct rf_totals *rf_device_totals(struct rf_device *dev, u32 port);
void rf_device_put(struct rf_device *dev);
bool rf_device_is_driver(const struct rf_device *dev, const char *module);
void rf_device_describe(const struct rf_device *dev, u32 port, struct rf_qp_info *info);
struct net_device *rf_device_netdev_rcu(const struct rf_device *dev, u32 port);

#endif
