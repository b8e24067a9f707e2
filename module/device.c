// SPDX-License-Identifier: GPL-2.0
/* The ib_client: devices as they come, are renamed and go. */
#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <linux/slab.h>

#include "device.h"
#include "main.h"
#include "qp.h"
#include "verbs/call.h"
#include "verbs/ops.h"

LIST_HEAD(rf_devices);
static struct ib_client client;

/* From a NULL @dev, to the first link. Return: false after the last. */
bool rf_link_next(const struct rf_device **dev, u32 *port)
{
	lockdep_assert_held(&rf_control_lock);
	if (*dev && ++*port <= rdma_end_port((*dev)->ibdev))
		return true;
	*dev = list_entry(*dev ? (*dev)->node.next : rf_devices.next, struct rf_device, node);
	if (list_is_head(&(*dev)->node, &rf_devices))
		return false;
	*port = rdma_start_port((*dev)->ibdev);
	return true;
}

/* A QP that has no port yet counts with the first. */
struct rf_totals *rf_device_totals(struct rf_device *dev, u32 port)
{
	return &dev->totals[port ? port - rdma_start_port(dev->ibdev) : 0];
}

static void list_totals(struct rf_device *dev)
{
	u32 port;

	rdma_for_each_port(dev->ibdev, port) {
		struct rf_totals *totals = rf_device_totals(dev, port);

		totals->link = dev->name;
		totals->port = port;
		totals->of_packets = !dev->no_wire;
		totals->of_verbs = dev->ibdev->kverbs_provider && rf_count_verbs;
		list_add_tail(&totals->node, &rf_all_totals);
	}
}

static void device_release(struct kref *ref)
{
	struct rf_device *dev = container_of(ref, struct rf_device, ref);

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
	/* A driver that is built in has no name there. These two have UD QPs of their own. */
	return !strcmp(module, "mlx4_ib") || !strcmp(module, "mlx5_ib");
}

/* Fills in what a QP has from its link. @port may be 0, for one that has none yet. */
void rf_device_describe(const struct rf_device *dev, u32 port, struct rf_qp_info *info)
{
	u32 first = rdma_start_port(dev->ibdev);

	if (!port || !rdma_is_port_valid(dev->ibdev, port))
		port = first == rdma_end_port(dev->ibdev) ? first : 0;
	info->link = dev->name;
	info->port = port;
	info->no_wire = dev->no_wire;
	info->user_only = !dev->ibdev->kverbs_provider;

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

static struct rf_tap *hook(struct net_device *netdev)
{
	struct rf_tap *tap = NULL;

	rtnl_lock();
	mutex_lock(&rf_control_lock);
	if (netdev->reg_state == NETREG_REGISTERED)
		tap = rf_tap_open(netdev, false);
	mutex_unlock(&rf_control_lock);
	rtnl_unlock();
	return tap;
}

/* Return: why the device's packets cannot be seen, or NULL. */
static const char *open_tap(struct rf_device *dev)
{
	struct net_device *netdev;
	bool loopback;

	if (rdma_protocol_iwarp(dev->ibdev, rdma_start_port(dev->ibdev)))
		return "iWARP runs over TCP, which does its own retransmission";
	if (dev->ibdev->ops.driver_id != RDMA_DRIVER_RXE)
		return "the device sends and resends its packets without the kernel";

	rcu_read_lock();
	netdev = rf_device_netdev_rcu(dev, 1);
	dev_hold(netdev);
	rcu_read_unlock();
	loopback = netdev && netdev->flags & IFF_LOOPBACK;
	if (netdev && !loopback)
		dev->tap = hook(netdev);
	dev_put(netdev);

	if (loopback)
		return "rxe loops the packets of a loopback interface back inside itself";
	return dev->tap ? NULL : "its network interface is watched in line, or could not be hooked";
}

static int device_add_one(struct ib_device *ibdev)
{
	u32 ports = rdma_end_port(ibdev) - rdma_start_port(ibdev) + 1;
	struct rf_device *dev = kzalloc(struct_size(dev, totals, ports), GFP_KERNEL);

	if (!dev)
		return -ENOMEM;
	dev->ibdev = ibdev;
	dev->real = ibdev->ops;
	kref_init(&dev->ref);
	strscpy(dev->name, dev_name(&ibdev->dev), sizeof(dev->name));
	dev->no_wire = open_tap(dev);
	ib_set_client_data(ibdev, &client, dev);

	mutex_lock(&rf_control_lock);
	list_add_tail_rcu(&dev->node, &rf_devices);
	list_totals(dev);
	mutex_unlock(&rf_control_lock);

	/* Wrap first: a QP that the scan misses is then one that a wrapper saw made. */
	rf_verbs_wrap(dev);
	rf_adoption_start(dev);
	return 0;
}

/* Runs while the consumers' QPs are live, whether the device goes or the module. */
static void device_remove_one(struct ib_device *ibdev, void *client_data)
{
	struct rf_device *dev = client_data;
	struct rf_qp *qp;
	u32 port;
	u64 id;

	mutex_lock(&rf_control_lock);
	WRITE_ONCE(dev->leaving, true);
	mutex_unlock(&rf_control_lock);
	rf_adoption_stop(dev);
	rf_srqs_flush(dev);
	if (dev->tap)
		rf_tap_wait_for_release(dev->tap);

	/* While the wrappers stand, nothing overtakes what is held and no QP goes unseen. */
	for (id = 0; (qp = rf_qp_get_from(id)); rf_qp_put(qp)) {
		id = qp->info.id + 1;
		if (qp->dev == dev)
			rf_qp_close(qp, RF_POST_HELD);
		cond_resched();
	}
	rf_verbs_unwrap(dev);

	mutex_lock(&rf_control_lock);
	list_del_rcu(&dev->node);
	rdma_for_each_port(ibdev, port)
		list_del(&rf_device_totals(dev, port)->node);
	if (dev->tap)
		rf_tap_close(dev->tap);
	mutex_unlock(&rf_control_lock);
	rf_device_put(dev);
}

static void device_rename_one(struct ib_device *ibdev, void *client_data)
{
	struct rf_device *dev = client_data;
	struct rf_qp *qp;
	unsigned long id;

	mutex_lock(&rf_control_lock);
	/* Readers take no lock; the last byte stays NUL for them. */
	strscpy(dev->name, dev_name(&ibdev->dev), sizeof(dev->name));
	xa_for_each(&rf_qps, id, qp)
		if (qp->dev == dev)
			rf_qp_rebind(qp);
	mutex_unlock(&rf_control_lock);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = device_add_one,
	.remove = device_remove_one,
	.rename = device_rename_one,
	.no_kverbs_req = true,
};

int rf_devices_init(void)
{
	int err = rf_adoptions_init();

	if (err)
		return err;
	err = ib_register_client(&client);
	if (err)
		rf_adoptions_exit();
	else
		rf_adoptions_wait();
	return err;
}

void rf_devices_exit(void)
{
	ib_unregister_client(&client);
	rf_adoptions_exit();
}
