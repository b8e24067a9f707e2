// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/slab.h>

#include "device.h"

DEFINE_MUTEX(rf_control_lock);	/* global.h says what it guards. */
struct workqueue_struct *rf_wq __ro_after_init;
LIST_HEAD(rf_devices);
LIST_HEAD(rf_all_totals);

/* A QP that has no port yet is counted with the first port. */
struct rf_totals *rf_device_totals(struct rf_device *dev, u32 port)
{
	return &dev->totals[port ? port - rdma_start_port(dev->ibdev) : 0];
}

static void device_release(struct kref *ref)
{
	struct rf_device *dev = container_of(ref, struct rf_device, ref);

	kfree(dev->nic);
	kfree_rcu(dev, rcu);
}

void rf_device_put(struct rf_device *dev)
{
	kref_put(&dev->ref, device_release);
}

bool rf_device_is_driver(const struct rf_device *dev, const char *module)
{
	if (!module)
		return false;
	if (dev->real.owner)
		return !strcmp(module, module_name(dev->real.owner));
	/* A built-in driver has no module. Only these two drivers create UD QPs for themselves. */
	return !strcmp(module, "mlx4_ib") || !strcmp(module, "mlx5_ib");
}

/*
 * Return: whether the driver has made such a QP for itself, as mlx4 and mlx5 do to carry QP1's
 * traffic. Linux 5.10 names a QP after its PD, which is ib_mad's. ib_mad has no UD QP of its own.
 */
bool rf_device_is_creator(const struct rf_device *dev, const char *creator,
			  enum rdmafault_qp_type type)
{
	return rf_device_is_driver(dev, creator) ||
	       (creator && type == RDMAFAULT_QPT_UD && !strcmp(creator, "ib_core"));
}

/* Fills in the fields that a QP takes from its link. @port is 0 if the QP has none yet. */
void rf_device_describe(const struct rf_device *dev, u32 port, struct rf_qp_info *info)
{
	u32 first = rdma_start_port(dev->ibdev);

	if (!port || !rdma_is_port_valid(dev->ibdev, port))
		port = first == rdma_end_port(dev->ibdev) ? first : 0;
	info->link = dev->name;
	info->port = port;
	info->no_wire = dev->no_wire;
	info->user_only = !dev->ibdev->kverbs_provider;
	info->is_hardware = dev->real.driver_id != RDMA_DRIVER_RXE &&
			    dev->real.driver_id != RDMA_DRIVER_SIW;

	if (rdma_protocol_roce(dev->ibdev, port ?: first))
		info->transport = RDMAFAULT_TRANSPORT_ROCE;
	else if (rdma_protocol_iwarp(dev->ibdev, port ?: first))
		info->transport = RDMAFAULT_TRANSPORT_IWARP;
	else if (rdma_protocol_ib(dev->ibdev, port ?: first))
		info->transport = RDMAFAULT_TRANSPORT_IB;
	else
		info->transport = RDMAFAULT_TRANSPORT_OTHER;
}

/* ib_device_get_netdev() is not exported before 6.12. */
struct net_device *rf_device_netdev_rcu(const struct rf_device *dev, u32 port)
{
	return rcu_dereference(dev->ibdev->port_data[port].netdev);
}
