// SPDX-License-Identifier: GPL-2.0
/* The ib_client, which follows RDMA devices as they are added, renamed and removed. */
#include <linux/slab.h>

#include "adoption.h"
#include "client.h"
#include "common/qp_attr.h"
#include "common/qp_life.h"
#include "verbs/call.h"
#include "verbs/ops.h"
#include "wire/plane.h"

static struct ib_client client;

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
	dev->no_wire = rf_wire_add_device(dev);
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

	mutex_lock(&rf_control_lock);
	WRITE_ONCE(dev->leaving, true);
	mutex_unlock(&rf_control_lock);
	rf_adoption_stop(dev);
	rf_srqs_flush(dev);
	if (dev->tap)
		rf_tap_wait_for_release(dev->tap);

	/* While the wrappers stand, nothing overtakes what is held and no QP goes unseen. */
	rf_for_each_qp_unlocked(qp)
		if (qp->dev == dev)
			rf_qp_close(qp, RF_POST_HELD);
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

int rf_client_init(void)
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

void rf_client_exit(void)
{
	ib_unregister_client(&client);
	rf_adoptions_exit();
}
