/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_DEVICE_H
#define RF_COMMON_DEVICE_H

#include <rdma/ib_verbs.h>

#include "core/rule/selector.h"
#include "global.h"
#include "totals.h"

struct rf_tap;

struct rf_adoption {
	struct work_struct work;
	u32 next_qpn;
	u32 left_out;			/* found, but not tracked */
};

/* Its QPs hold references, closed ones too: they outlive the device, and keep its name. */
struct rf_device {
	struct ib_device *ibdev;	/* valid while on rf_devices */
	struct list_head node;
	struct kref ref;
	struct rcu_head rcu;
	bool leaving;			/* takes no new QPs or faults */
	u32 restracked_qps;		/* live QPs of ours that restrack has too */
	struct rf_adoption adoption;
	struct rf_tap *tap;		/* Soft-RoCE only */
	const char *no_wire;
	char name[IB_DEVICE_NAME_MAX];
	struct ib_device_ops real;	/* the driver's own */
	struct rf_totals totals[];	/* by port, from the first */
};

/* Changed under rf_control_lock; the wrappers read it under RCU. */
extern struct list_head rf_devices;

/* Over every port of every device. Under rf_control_lock. */
#define rf_for_each_link(dev, port) \
	for (dev = NULL; rf_link_next(&(dev), &(port));)

/* Under RCU or rf_control_lock. */
static inline struct rf_device *rf_device_find(const struct ib_device *ibdev)
{
	struct rf_device *dev;

	list_for_each_entry_rcu(dev, &rf_devices, node, lockdep_is_held(&rf_control_lock))
		if (dev->ibdev == ibdev)
			return dev;
	return NULL;
}

bool rf_link_next(const struct rf_device **dev, u32 *port);
struct rf_totals *rf_device_totals(struct rf_device *dev, u32 port);
void rf_device_put(struct rf_device *dev);
bool rf_device_is_driver(const struct rf_device *dev, const char *module);
void rf_device_describe(const struct rf_device *dev, u32 port, struct rf_qp_info *info);
struct net_device *rf_device_netdev_rcu(const struct rf_device *dev, u32 port);

#endif
