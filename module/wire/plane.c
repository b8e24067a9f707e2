// SPDX-License-Identifier: GPL-2.0
/* The wire plane's part in the life of a device and of a QP. */
#include <linux/etherdevice.h>
#include <linux/random.h>
#include <linux/rtnetlink.h>
#include <net/ip6_route.h>
#include <net/route.h>

#include "common/qp_attr.h"
#include "common/qp_stats.h"
#include "inline_qp.h"
#include "nic.h"
#include "pfc.h"
#include "pkt_ctx.h"
#include "plane.h"
#include "port.h"
#include "predict.h"

#define BUCKET_HALF_FULL BIT(31)

static_assert(offsetofend(struct rf_flow, qp) == sizeof(struct rf_flow));

/* Return: why the device's packets cannot be seen, or NULL. */
const char *rf_wire_add_device(struct rf_device *dev)
{
	struct net_device *netdev;
	bool loopback;

	if (rdma_protocol_iwarp(dev->ibdev, rdma_start_port(dev->ibdev)))
		return "iWARP runs over TCP, which does its own retransmission";
	if (dev->ibdev->ops.driver_id != RDMA_DRIVER_RXE)
		return "the device sends and retransmits its packets without the kernel";
	if (!RF_HAS_EGRESS_HOOK)
		return RF_NO_EGRESS_HOOK "; 'netdev' rules still reach the packets that arrive";

	rcu_read_lock();
	netdev = rf_device_netdev_rcu(dev, 1);
	if (netdev)
		dev_hold(netdev);
	rcu_read_unlock();
	if (!netdev)
		return "it has no network interface";
	loopback = netdev->flags & IFF_LOOPBACK;
	if (!loopback) {
		rtnl_lock();
		mutex_lock(&rf_control_lock);
		if (netdev->reg_state == NETREG_REGISTERED)
			dev->tap = rf_tap_open(netdev, false);
		mutex_unlock(&rf_control_lock);
		rtnl_unlock();
	}
	dev_put(netdev);

	if (loopback)
		return "rxe loops the packets of a loopback interface back inside itself";
	return dev->tap ? NULL : "its network interface is watched in line, or could not be hooked";
}

/* Allocates what the device needs to have a profile. */
int rf_wire_prepare_profile(struct rf_device *dev)
{
	struct rf_nic *nic;
	struct rf_qp *qp;

	lockdep_assert_held(&rf_control_lock);
	if (dev->nic || !dev->tap || !dev->tap->netdev)
		return 0;
	nic = rf_nic_create(dev->tap);
	if (!nic)
		return -ENOMEM;
	/* This pairs with rf_tap_nic(). */
	smp_store_release(&dev->tap->nic, nic);
	/* This pairs with rf_nic_modify_qp(). */
	smp_store_release(&dev->nic, nic);
	/* Every packet must pass the NIC now. The flow's lock makes the NIC visible to learn.c. */
	list_for_each_entry(qp, &rf_device_qps, list_node) {
		if (qp->dev == dev)
			rf_flow_end_predictions(to_flow(qp));
		cond_resched();
	}
	return 0;
}

void rf_wire_set_profile(struct rf_device *dev, const struct rf_nic_settings *settings)
{
	lockdep_assert_held(&rf_control_lock);
	dev->settings = *settings;
	if (dev->nic)
		rf_nic_configure(dev->nic, settings);
}

static bool is_routed_through_lo(const struct rf_qp_info *qp, struct net_device *netdev)
{
	struct flowi4 flow4 = { .flowi4_oif = netdev->ifindex };
	struct flowi6 flow6 = { .flowi6_oif = netdev->ifindex };
	struct dst_entry *route = NULL;
	bool through_lo;

	if (rf_addr_is_v4(&qp->peer)) {
		memcpy(&flow4.saddr, qp->local.bytes + RF_ADDR_V4_OFFSET, sizeof(flow4.saddr));
		memcpy(&flow4.daddr, qp->peer.bytes + RF_ADDR_V4_OFFSET, sizeof(flow4.daddr));
		route = (struct dst_entry *)ip_route_output_key(dev_net(netdev), &flow4);
	} else if (IS_BUILTIN(CONFIG_IPV6)) {
		memcpy(&flow6.saddr, &qp->local, sizeof(flow6.saddr));
		memcpy(&flow6.daddr, &qp->peer, sizeof(flow6.daddr));
		route = ip6_route_output(dev_net(netdev), NULL, &flow6);
	}
	if (IS_ERR_OR_NULL(route))
		return false;
	through_lo = !route->error && route->dev->flags & IFF_LOOPBACK;
	dst_release(route);
	return through_lo;
}

/* A route through lo resolves to the device's own MAC. A query of an rxe QP gives no MAC. */
static bool is_loopback(const struct rf_qp *qp, const struct rdma_ah_attr *av)
{
	const struct rf_qp_info *info = &qp->info;
	struct net_device *netdev;
	u8 mac[ETH_ALEN] __aligned(2);
	bool loops = false;

	memcpy(mac, av->roce.dmac, sizeof(mac));
	rcu_read_lock();
	netdev = rf_device_netdev_rcu(qp->dev, 1);
	if (netdev && is_zero_ether_addr(mac))
		loops = rf_addr_equal(&info->local, &info->peer) ||
			is_routed_through_lo(info, netdev);
	else if (netdev)
		loops = ether_addr_equal(netdev->dev_addr, mac);
	rcu_read_unlock();
	return loops;
}

static int wire_qp_init(struct rf_qp *qp, const struct ib_qp_init_attr *init)
{
	to_flow(qp)->tap = qp->dev->tap;
	return 0;
}

static void wire_qp_free(struct rf_qp *qp)
{
	struct rf_flow *flow = to_flow(qp);
	int dir;

	kfree(flow->nic_qp);
	if (!flow->history)
		return;
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_pending_nak_clear(&flow->history->naks[dir]);
	if (qp->info.in_line) {
		rf_tap_put(flow->tap);
		kfree(container_of(flow, struct rf_inline_qp, flow));
	} else {
		rf_history_free(flow->history);
	}
}

static void wire_qp_update(struct rf_qp *qp, const struct ib_qp_attr *attr, int mask, bool adopted)
{
	const struct rdma_ah_attr *av = &attr->ah_attr;
	bool sets_peer = rf_qp_mask_sets_peer(qp, mask);
	struct rf_qp_info *info = &qp->info;
	struct rf_flow *flow = to_flow(qp);

	if (!flow->tap)
		return;
	if (sets_peer && mask & IB_QP_AV && rdma_ah_get_ah_flags(av) & IB_AH_GRH) {
		u32 label = av->grh.flow_label ?: rdma_calc_flow_label(info->lqpn, info->rqpn);

		flow->src_port = rdma_flow_label_to_udp_sport(label);
		if (is_loopback(qp, av))
			info->no_wire = "its peer is on the same device, or is routed through lo: rxe loops such packets back inside itself";
	}
	spin_lock_bh(&qp->wire_rules.lock);
	rf_flow_set_attrs(flow, attr, mask, adopted);
	spin_unlock_bh(&qp->wire_rules.lock);
}

static void add_rtt(const struct rf_rtt *rtt, u64 *buckets, u64 *sum)
{
	int i;

	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		buckets[i] += rtt->buckets[i];
	*sum += rtt->sum;
}

static void retire_rtt(struct rf_flow *flow)
{
	struct rf_sums *retired = &flow->qp.totals->retired;

	lockdep_assert_held(&flow->qp.wire_rules.lock);
	add_rtt(&flow->history->rtt, retired->rtt_buckets, &retired->rtt_sum);
	flow->history->rtt = (struct rf_rtt){};
}

/* Adds the QP's RTT samples to a histogram. */
void rf_flow_add_rtt(struct rf_qp *qp, u64 *buckets, u64 *sum)
{
	struct rf_flow *flow = to_flow(qp);
	u32 bits = 0;
	int i;

	lockdep_assert_held(&rf_control_lock);
	if (!READ_ONCE(flow->history))
		return;
	spin_lock_bh(&qp->wire_rules.lock);
	add_rtt(&flow->history->rtt, buckets, sum);
	/* Before a 32-bit bucket can wrap, which takes hours, the samples move to the totals. */
	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		bits |= flow->history->rtt.buckets[i];
	if (bits & BUCKET_HALF_FULL)
		retire_rtt(flow);
	spin_unlock_bh(&qp->wire_rules.lock);
}

static void wire_qp_read_stats(struct rf_qp *qp, struct rf_qp_stats *stats, bool zero)
{
	struct rf_flow *flow = to_flow(qp);

	spin_lock_bh(&qp->wire_rules.lock);
	stats->counters.value[RDMAFAULT_C_INJECTED] += qp->wire_rules.injected;
	if (zero)
		qp->wire_rules.injected = 0;
	if (flow->history)
		rf_counters_add_wire(&stats->counters, &flow->history->retx.counters);
	if (flow->history && zero) {
		rf_retx_zero(&flow->history->retx);
		retire_rtt(flow);
	}
	if (qp->info.in_line && zero)
		rf_retx_zero(&container_of(flow, struct rf_inline_qp, flow)->end.unpaired_rx);
	spin_unlock_bh(&qp->wire_rules.lock);
}

/* Return: whether a stall can be measured. @ns is 0 if no request awaits its response. */
bool rf_flow_read_stall(struct rf_qp *qp, u64 *ns)
{
	bool measured;
	u64 since;

	spin_lock_bh(&qp->wire_rules.lock);
	measured = rf_flow_has_responses(to_flow(qp));
	since = rf_flow_waiting_since(to_flow(qp));
	spin_unlock_bh(&qp->wire_rules.lock);
	*ns = since ? ktime_get_ns() - since : 0;
	return measured;
}

static bool wire_qp_awaits_response(struct rf_qp *qp)
{
	struct rf_flow *flow = to_flow(qp);
	bool awaits;

	spin_lock_bh(&qp->wire_rules.lock);
	awaits = flow->history && rf_retx_awaits_response(&flow->history->retx);
	spin_unlock_bh(&qp->wire_rules.lock);
	return awaits;
}

const struct rf_plane_ops rf_wire_ops = {
	.qp_headroom = offsetof(struct rf_flow, qp),
	.qp_init = wire_qp_init,
	.qp_free = wire_qp_free,
	.qp_update = wire_qp_update,
	.qp_attach = rf_rxe_attach,
	.qp_detach = rf_rxe_detach,
	.qp_changed = rf_nic_qp_changed,
	.qp_stop = rf_nic_qp_stop,
	.qp_read_stats = wire_qp_read_stats,
	.qp_awaits_response = wire_qp_awaits_response,
	.modify_qp = rf_nic_modify_qp,
	.note_fault = rf_rxe_note_fault,
};

/* A move to another namespace also sends NETDEV_UNREGISTER. rxe and rules do not follow it. */
static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *netdev = netdev_notifier_info_to_dev(info);
	struct rf_pfc *pfc;
	struct rf_tap *tap;

	if (event != NETDEV_UNREGISTER)
		return NOTIFY_DONE;
	mutex_lock(&rf_control_lock);
	tap = rf_tap_find(netdev);
	if (tap) {
		rf_tap_unhook(tap, false);
		rf_watch_end_change(false);
	}
	pfc = rf_pfc_unlist(netdev);
	if (pfc) {
		rf_ports_forget(pfc);
		rf_pfc_free(pfc);
	}
	mutex_unlock(&rf_control_lock);
	return NOTIFY_DONE;
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };

int __init rf_wire_init(void)
{
	int err;

	rf_skb_label_base = get_random_u32() >> 2 | BIT(31);
	err = rf_history_init() ?: rf_inline_init();
	if (err)
		goto err_history;
	err = register_netdevice_notifier(&netdev_notifier);
	if (!err)
		return 0;
	rf_inline_exit();
err_history:
	rf_history_exit();
	return err;
}

/* Call this after the last tap has been closed. Each netdev then gets NETDEV_UNREGISTER. */
void rf_wire_stop(void)
{
	unregister_netdevice_notifier(&netdev_notifier);
	rf_takeover_exit();
	rf_inline_exit();
}

/* Call this once the QP table is empty. It waits for the RCU callbacks, which use the cache. */
void rf_wire_exit(void)
{
	rcu_barrier();
	rf_history_exit();
}
