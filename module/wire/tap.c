// SPDX-License-Identifier: GPL-2.0
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/rtnetlink.h>

#include "../main.h"
#include "flow.h"
#include "tap.h"

static LIST_HEAD(taps);

/*
 * The hook that the packet which this CPU is reinjecting will come to first.
 * Not the skb, which tc or XDP may replace on the way. Bottom halves are off.
 */
struct reinjection {
	const struct net_device *netdev;
	enum rdmafault_dir dir;
};

static DEFINE_PER_CPU(struct reinjection, reinjection);

void rf_tap_reinject(struct sk_buff *skb, enum rdmafault_dir dir)
{
	struct reinjection *mark;

	local_bh_disable();
	mark = this_cpu_ptr(&reinjection);
	*mark = (struct reinjection){ skb->dev, dir };
	/* netif_receive_skb() could move it to another CPU, and away from the mark. */
	if (dir == RDMAFAULT_DIR_TX)
		dev_queue_xmit(skb);
	else
		netif_receive_skb_core(skb);
	mark->netdev = NULL;
	local_bh_enable();
}

static bool is_reinjected(const struct sk_buff *skb, enum rdmafault_dir dir)
{
	struct reinjection *mark = this_cpu_ptr(&reinjection);

	if (mark->netdev != skb->dev || mark->dir != dir)
		return false;
	mark->netdev = NULL;
	return true;
}

/* On the way in the Ethernet header has been pulled; on the way out it is there. */
static bool parse_frame(struct rf_frame *frame)
{
	const struct sk_buff *skb = frame->skb;
	u32 start = frame->dir == RDMAFAULT_DIR_TX ? ETH_HLEN : 0, captured;
	u8 copy[RF_HEADERS_MAX];
	__be16 ethertype;
	const u8 *data;

	if (skb->len <= start || skb_headlen(skb) < start || skb_is_gso(skb) || skb_shared(skb))
		return false;
	captured = min_t(u32, skb->len - start, sizeof(copy));
	data = skb_header_pointer(skb, start, captured, copy);
	ethertype = start ? skb_eth_hdr(skb)->h_proto : skb->protocol;
	if (!data ||
	    !rf_packet_parse(&frame->packet, ntohs(ethertype), data, captured, skb->len - start))
		return false;

	frame->ip_offset = start + frame->packet.ip_offset;
	if (skb_vlan_tag_present(skb)) {
		frame->packet.flags |= RF_PKT_VLAN;
		frame->packet.vlan_tci = skb_vlan_tag_get(skb);
	}
	return true;
}

static unsigned int tap_hook(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	struct rf_frame frame;
	struct rf_flow *flow;
	bool reinjected;

	frame.skb = skb;
	frame.dir = state->hook == NF_NETDEV_EGRESS ? RDMAFAULT_DIR_TX : RDMAFAULT_DIR_RX;
	reinjected = is_reinjected(skb, frame.dir);
	if ((reinjected && frame.dir == RDMAFAULT_DIR_TX) || !parse_frame(&frame))
		return NF_ACCEPT;
	flow = rf_flow_lookup(priv, &frame);
	if (!flow)
		return NF_ACCEPT;
	if (reinjected) {
		rf_flow_deliver(flow, &frame);
		return NF_ACCEPT;
	}
	/* Never NF_DROP: rxe would see a send error, and a real loss is silent. */
	return rf_flow_process(flow, &frame) ? NF_ACCEPT : NF_STOLEN;
}

static int hook_netdev(struct rf_tap *tap, struct net_device *netdev)
{
	int dir, err;

	ASSERT_RTNL();
	if (netdev->reg_state != NETREG_REGISTERED || netdev->type != ARPHRD_ETHER)
		return -ENODEV;
	for (dir = 0; dir < RF_DIRS; dir++)
		tap->hooks[dir] = (struct nf_hook_ops){
			.hook = tap_hook,
			.priv = tap,
			.dev = netdev,
			.pf = NFPROTO_NETDEV,
			/* On the QP's side of any nftables chain: their drops are loss too. */
			.hooknum = dir == RDMAFAULT_DIR_TX ? NF_NETDEV_EGRESS : NF_NETDEV_INGRESS,
			.priority = dir == RDMAFAULT_DIR_TX ? INT_MIN : INT_MAX,
		};
	err = nf_register_net_hooks(dev_net(netdev), tap->hooks, RF_DIRS);
	if (err)
		return err;
	dev_hold(netdev);
	tap->netdev = netdev;
	list_add(&tap->node, &taps);
	return 0;
}

static void stop_holders(struct rf_tap *tap, bool deliver)
{
	struct rf_held_packets *held, *next;

	mutex_lock(&rf_control_lock);
	list_for_each_entry_safe(held, next, &tap->holders, node)
		rf_held_packets_stop(held, deliver);
	mutex_unlock(&rf_control_lock);
}

/* Held packets point at the netdev without a reference of their own, so they go with ours. */
static void unhook_netdev(struct rf_tap *tap, bool deliver_held)
{
	ASSERT_RTNL();
	nf_unregister_net_hooks(dev_net(tap->netdev), tap->hooks, RF_DIRS);
	synchronize_net();
	stop_holders(tap, deliver_held);

	list_del(&tap->node);
	dev_put(tap->netdev);
	tap->netdev = NULL;
}

/* Return: NULL on failure. */
struct rf_tap *rf_tap_open(struct net_device *netdev)
{
	struct rf_tap *tap = kzalloc(sizeof(*tap), GFP_KERNEL);
	int err;

	if (!tap)
		return NULL;
	INIT_LIST_HEAD(&tap->holders);
	if (rf_flow_tables_init(tap))
		goto err_free;

	rtnl_lock();
	err = hook_netdev(tap, netdev);
	rtnl_unlock();
	if (!err)
		return tap;

	/* One of the hooks may have run. */
	synchronize_net();
	rf_flow_tables_destroy(tap);
err_free:
	kfree(tap);
	return NULL;
}

/* After its flows are detached. */
void rf_tap_close(struct rf_tap *tap)
{
	rtnl_lock();
	if (tap->netdev)
		unhook_netdev(tap, true);
	rtnl_unlock();

	/* Rules may have been bound since the netdev went. They held nothing. */
	stop_holders(tap, false);
	rf_flow_tables_destroy(tap);
	kfree(tap);
}

/* A move to another namespace is announced the same way, and rxe does not follow it. */
static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct rf_tap *tap, *next;

	if (event != NETDEV_UNREGISTER)
		return NOTIFY_DONE;
	list_for_each_entry_safe(tap, next, &taps, node)
		if (tap->netdev == netdev_notifier_info_to_dev(info))
			unhook_netdev(tap, false);
	return NOTIFY_DONE;
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };

int rf_taps_init(void)
{
	return register_netdevice_notifier(&netdev_notifier);
}

void rf_taps_exit(void)
{
	unregister_netdevice_notifier(&netdev_notifier);
}
