// SPDX-License-Identifier: GPL-2.0
/* The ib_client, which follows RDMA devices as they are added, renamed and removed. */
#include <linux/slab.h>

#include "common/compat.h"
#include "common/event.h"
#include "common/limit.h"
#include "common/qp_attr.h"
#include "common/qp_life.h"
#include "control.h"
#include "verbs/plane.h"
#include "wire/plane.h"
#include "wire/tap.h"

#define QPNS_AT_ONCE 256

static struct ib_client client;
static struct workqueue_struct *adoption_wq;

/*
 * QPs that are older than the module are adopted through restrack. It has no iterator, so each QP
 * number is tried until the table has as many QPs as restrack has. That can take 2^24 tries, so it
 * runs in a work item: a client is added under locks that the removal of any netdev waits for.
 */
static void adopt_by_id(struct rf_device *dev, u32 id)
{
	dev->untracked_qps += !rf_qp_adopt_by_id(dev->ibdev, id);
}

/* Return: whether there may be more QPs to adopt. */
static bool adopt_some(struct rf_device *dev)
{
	do {
		adopt_by_id(dev, dev->next_qpn);
	} while (++dev->next_qpn % QPNS_AT_ONCE);
	return dev->next_qpn <= RF_QPN_MASK && !READ_ONCE(dev->leaving) &&
	       READ_ONCE(dev->restracked_qps) + dev->untracked_qps <
	       rf_restrack_count(dev->ibdev, RDMA_RESTRACK_QP) &&
	       rf_limit_allows(RF_LIMIT_QPS, 1);
}

static void adopt_rest(struct work_struct *work)
{
	while (adopt_some(container_of(work, struct rf_device, adoption_work)))
		cond_resched();
}

/* A device that was just created has so few QPs that the work item is not needed. */
static void adopt_qps(struct rf_device *dev)
{
	u32 port;

	INIT_WORK(&dev->adoption_work, adopt_rest);
	rdma_for_each_port(dev->ibdev, port) {
		adopt_by_id(dev, port << 24);
		adopt_by_id(dev, port << 24 | 1);
	}
	if (adopt_some(dev))
		queue_work(adoption_wq, &dev->adoption_work);
}

/*
 * The core calls this and the ULPs' handlers under event_handler_rwsem. Theirs may call verbs,
 * which take rf_control_lock, so ours is registered and unregistered without that lock.
 */
static void report_event(struct ib_event_handler *handler, struct ib_event *event)
{
	const struct rf_device *dev = container_of(handler, struct rf_device, event_handler);
	struct rf_qp_info link = { .link = dev->name };

	if (event->event != IB_EVENT_DEVICE_FATAL)
		link.port = event->element.port_num;
	rf_event_async(&link, event->event);
}

static int device_add_one(struct ib_device *ibdev)
{
	u32 ports = rdma_end_port(ibdev) - rdma_start_port(ibdev) + 1;
	struct rf_device *dev = kzalloc(struct_size(dev, totals, ports), GFP_KERNEL);
	u32 port;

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
	rdma_for_each_port(dev->ibdev, port) {
		struct rf_totals *totals = rf_device_totals(dev, port);

		totals->link = dev->name;
		totals->port = port;
		totals->planes = dev->no_wire ? 0 : RF_WIRE;
		if (dev->ibdev->kverbs_provider && rf_count_verbs)
			totals->planes |= RF_VERBS;
		list_add_tail(&totals->node, &rf_all_totals);
	}
	mutex_unlock(&rf_control_lock);

	INIT_IB_EVENT_HANDLER(&dev->event_handler, ibdev, report_event);
	ib_register_event_handler(&dev->event_handler);
	/* The wrappers go in first, so that they see any new QP that the scan misses. */
	rf_verbs_wrap(dev);
	adopt_qps(dev);

	mutex_lock(&rf_control_lock);
	rf_verbs_update_notify();
	rf_links_tick();
	mutex_unlock(&rf_control_lock);
	return 0;
}

/* ULPs may still have live QPs here, whether the device or the module is going away. */
static void device_remove_one(struct ib_device *ibdev, void *client_data)
{
	struct rf_device *dev = client_data;
	struct rf_qp *qp;
	u32 port;

	mutex_lock(&rf_control_lock);
	WRITE_ONCE(dev->leaving, true);
	rf_wire_set_profile(dev, &(struct rf_nic_settings){});
	mutex_unlock(&rf_control_lock);
	cancel_work_sync(&dev->adoption_work);
	if (dev->nic)
		rf_wire_end_profiles();
	rf_srqs_flush(dev);
	if (dev->tap)
		rf_tap_wait_for_release(dev->tap);

	/* The wrappers stay meanwhile, so that no post overtakes a held request. */
	rf_for_each_qp_unlocked(qp)
		if (qp->dev == dev)
			rf_qp_close(qp, RF_POST_HELD);
	rf_links_flush_events();
	ib_unregister_event_handler(&dev->event_handler);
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
	/* Readers take no lock. The last byte always stays NUL for them. */
	strscpy(dev->name, dev_name(&ibdev->dev), sizeof(dev->name));
	xa_for_each(&rf_qps, id, qp)
		if (qp->dev == dev)
			rf_qp_rebind(qp);
	rf_srqs_select_again();
	rf_links_tick();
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
	int err;

	adoption_wq = alloc_workqueue("rdmafault_adopt", WQ_UNBOUND, 0);
	if (!adoption_wq)
		return -ENOMEM;
	err = ib_register_client(&client);
	/* The table of QPs must be complete when insmod returns. */
	flush_workqueue(adoption_wq);
	if (err)
		destroy_workqueue(adoption_wq);
	return err;
}

/* A fault on one device endangers the QPs of another, so none goes until all QPs have recovered. */
void rf_client_exit(void)
{
	struct rf_device *dev;

	mutex_lock(&rf_control_lock);
	list_for_each_entry(dev, &rf_devices, node)
		rf_wire_set_profile(dev, &(struct rf_nic_settings){});
	mutex_unlock(&rf_control_lock);
	rf_wire_end_profiles();
	rf_wire_wait_for_recovery();
	ib_unregister_client(&client);
	destroy_workqueue(adoption_wq);
}
