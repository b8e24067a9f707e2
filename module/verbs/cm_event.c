// SPDX-License-Identifier: GPL-2.0
/*
 * The CM's events that answer no call: DISCONNECTED, ADDR_CHANGE and DEVICE_REMOVAL. The module
 * makes their causes happen, and the CM raises them.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/slab.h>
#include <rdma/rdma_netlink.h>

#include "cm.h"
#include "cm_hook.h"

/* A QP reaches RTS, and may send, before its connection is established. It gets this long. */
#define ESTABLISH_TRIES 250
#define ESTABLISH_RETRY_MS 20
#define NETDEVS_MAX 32

/* The work holds references to the device, and to the QP if there is one. */
struct cm_event {
	struct work_struct work;
	enum rf_cm_event type;
	struct ib_device *ibdev;
	u32 port;
	struct rf_qp *qp;
	bool done;
	u32 netdev_count;
	struct {
		struct net *net;	/* It is only compared. */
		int ifindex;
	} netdevs[NETDEVS_MAX];
};

/* Its work waits for ULPs' handlers and teardown, so nothing but the module's exit waits for it. */
static struct workqueue_struct *event_wq;

/*
 * The peer answers the DREQ, so both ULPs get DISCONNECTED without having asked for it. As with a
 * DREQ from the peer, the QP is left alone. The ID's pointer to it may dangle, so is not followed.
 */
static void send_dreq(struct rdma_cm_id *id, void *data)
{
	struct cm_event *event = data;
	struct ib_cm_id *ib_id;

	if (READ_ONCE(id->qp) != event->qp->ibqp)
		return;
	rf_cm_real(rdma_lock_handler)(id);
	ib_id = rf_cm_ib_id(id);
	if (ib_id && !READ_ONCE(event->qp->closed) &&
	    !rf_cm_real(ib_send_cm_dreq)(ib_id, NULL, 0))
		event->done = true;
	rf_cm_real(rdma_unlock_handler)(id);
}

static void disconnect(struct cm_event *event)
{
	int tries;

	for (tries = 0; tries < ESTABLISH_TRIES; tries++) {
		rf_cm_visit_ids(event->ibdev, send_dreq, event);
		if (event->done || READ_ONCE(event->qp->closed) ||
		    READ_ONCE(event->qp->info.state) == RDMAFAULT_STATE_ERR)
			return;
		msleep(ESTABLISH_RETRY_MS);
	}
}

/*
 * Tells the CM alone that a bond with this index has failed over to a port with another address.
 * The CM then queues ADDR_CHANGE for each ID on that interface. Return: 0 or -ENOMEM.
 */
int rf_cm_fail_over(struct net *net, int ifindex)
{
	static unsigned char no_address[ETH_ALEN] = { [0 ... ETH_ALEN - 1] = 0xff };
	struct net_device *bond = kzalloc(sizeof(*bond), GFP_NOIO);
	struct netdev_notifier_info info = { .dev = bond };
	notifier_fn_t notify = rf_cm_address(cma_netdev_callback);
	int err;

	if (!bond)
		return -ENOMEM;
	strscpy(bond->name, KBUILD_MODNAME, sizeof(bond->name));
	dev_net_set(bond, net);
	bond->ifindex = ifindex;
	bond->flags = IFF_MASTER;
	bond->priv_flags = IFF_BONDING;
	bond->dev_addr = no_address;
	bond->addr_len = ETH_ALEN;
	err = notify(NULL, NETDEV_BONDING_FAILOVER, &info);
	kfree(bond);
	return min(err, 0);
}

static void note_netdev(struct rdma_cm_id *id, void *data)
{
	const struct rdma_dev_addr *addr = &id->route.addr.dev_addr;
	int ifindex = READ_ONCE(addr->bound_dev_if);
	struct cm_event *event = data;
	u32 i;

	if (ifindex <= 0 || (event->port && id->port_num != event->port))
		return;
	for (i = 0; i < event->netdev_count; i++)
		if (event->netdevs[i].net == addr->net && event->netdevs[i].ifindex == ifindex)
			return;
	if (i == NETDEVS_MAX)
		return;
	event->netdevs[i].net = addr->net;
	event->netdevs[i].ifindex = ifindex;
	event->netdev_count++;
}

/* The port may have several interfaces, such as VLANs. Its IDs show which are in use. */
static void change_address(struct cm_event *event)
{
	u32 i;

	rf_cm_visit_ids(event->ibdev, note_netdev, event);
	for (i = 0; i < event->netdev_count; i++)
		rf_cm_fail_over(event->netdevs[i].net, event->netdevs[i].ifindex);
}

/* Return: the namespace of the device's interface, with a reference, or NULL. */
static struct net *get_netdev_of(struct ib_device *ibdev, int *ifindex)
{
	struct net_device *netdev;
	struct net *net = NULL;

	rcu_read_lock();
	netdev = rcu_dereference(ibdev->port_data[1].netdev);
	if (netdev) {
		net = maybe_get_net(dev_net(netdev));
		*ifindex = netdev->ifindex;
	}
	rcu_read_unlock();
	return net;
}

/*
 * A ULP learns of a removal through its ib_client as well as through the CM, in an order that the
 * core decides. So the device really goes, as with "rdma link delete", and is then added again.
 * This puts the reference to the device.
 */
static void replug(struct ib_device *ibdev)
{
	bool is_rxe = ibdev->ops.driver_id == RDMA_DRIVER_RXE;
	struct rf_wanted_symbol newlink = { is_rxe ? "rxe_newlink" : "siw_newlink" };
	struct module *driver = ibdev->ops.owner;
	char name[IB_DEVICE_NAME_MAX];
	struct net_device *netdev;
	int ifindex, err = -ENODEV;
	struct net *net = NULL;

	strscpy(name, dev_name(&ibdev->dev), sizeof(name));
	if (!try_module_get(driver)) {
		ib_device_put(ibdev);
		return;
	}
	rf_symbols_find_near((unsigned long)ibdev->ops.query_device, &newlink, 1);
	if (newlink.address)
		net = get_netdev_of(ibdev, &ifindex);
	if (!net) {
		pr_warn("%s is not removed, because it could not be added again\n", name);
		ib_device_put(ibdev);
		goto out;
	}

	ib_unregister_device_and_put(ibdev);
	netdev = dev_get_by_index(net, ifindex);
	if (netdev) {
		err = ((typeof_member(struct rdma_link_ops, newlink))newlink.address)(name, netdev);
		dev_put(netdev);
	}
	put_net(net);
	if (err)
		pr_warn("%s was removed, and cannot be added again: %d\n", name, err);
	else
		pr_info("%s was removed and added again\n", name);
out:
	module_put(driver);
}

static void run_event(struct work_struct *work)
{
	struct cm_event *event = container_of(work, struct cm_event, work);

	if (event->type == RF_CM_DEVICE_REMOVAL) {
		replug(event->ibdev);
		/* A removal can wait for ever for a device's users, and rmmod must not. */
		module_put(THIS_MODULE);
	} else {
		(event->qp ? disconnect : change_address)(event);
		ib_device_put(event->ibdev);
	}
	if (event->qp)
		rf_qp_put(event->qp);
	kfree(event);
}

/* @qp is only for DISCONNECTED. This sleeps. A device that is already going gets no event. */
void rf_cm_raise(struct rf_device *dev, u32 port, struct rf_qp *qp, enum rf_cm_event type)
{
	struct cm_event *event;

	if (!ib_device_try_get(dev->ibdev))
		return;
	if (type == RF_CM_DEVICE_REMOVAL && !try_module_get(THIS_MODULE)) {
		ib_device_put(dev->ibdev);
		return;
	}
	event = kzalloc(sizeof(*event), GFP_NOIO | __GFP_NOFAIL);
	INIT_WORK(&event->work, run_event);
	event->type = type;
	event->ibdev = dev->ibdev;
	event->port = port;
	event->qp = qp;
	if (qp)
		kref_get(&qp->ref);
	queue_work(event_wq, &event->work);
}

int rf_cm_events_init(void)
{
	event_wq = alloc_workqueue("rdmafault_cm", WQ_UNBOUND, 0);
	return event_wq ? 0 : -ENOMEM;
}

/* Call this when no event can be raised any more, before the hooks go. */
void rf_cm_events_exit(void)
{
	destroy_workqueue(event_wq);
}
