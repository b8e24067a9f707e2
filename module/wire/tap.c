// SPDX-License-Identifier: GPL-2.0
#include <linux/delay.h>
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/random.h>
#include <linux/sched/mm.h>

#include "common/compat.h"
#include "common/global.h"
#include "inline.h"

#define RELEASE_WAIT HZ

LIST_HEAD(rf_taps);
static u32 last_id;
static u32 brand_cookie __ro_after_init;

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

/*
 * A later hook must know what an earlier one did, and cannot afford to check. With
 * CHECKSUM_NONE the csum field is unused, and travels with the packet.
 */
void rf_tap_brand(struct sk_buff *skb, enum rf_brand brand)
{
	skb->csum = (__force __wsum)(brand_cookie + brand);
}

bool rf_tap_has_brand(const struct sk_buff *skb, enum rf_brand brand)
{
	return skb->csum == (__force __wsum)(brand_cookie + brand) &&
	       skb->ip_summed == CHECKSUM_NONE;
}

static noinline bool parse_scattered(struct rf_frame *frame, u16 ethertype, u32 start)
{
	u32 len = frame->skb->len - start, captured = min_t(u32, len, RF_HEADERS_MAX);
	u8 copy[RF_HEADERS_MAX];

	return !skb_copy_bits(frame->skb, start, copy, captured) &&
	       rf_packet_parse(&frame->packet, ethertype, copy, captured, len);
}

static bool parse_frame(struct rf_frame *frame, u16 ethertype, u32 start)
{
	const struct sk_buff *skb = frame->skb;
	u32 linear = skb_headlen(skb) - start;

	if (skb_is_gso(skb) || skb_shared(skb))
		return false;
	if (skb_is_nonlinear(skb) && linear < RF_HEADERS_MAX ?
	    !parse_scattered(frame, ethertype, start) :
	    !rf_packet_parse(&frame->packet, ethertype, skb->data + start, linear,
			     skb->len - start))
		return false;

	frame->ip_offset = start + frame->packet.ip_offset;
	if (skb_vlan_tag_present(skb)) {
		frame->packet.flags |= RF_PKT_VLAN;
		frame->packet.vlan_tci = skb_vlan_tag_get(skb);
	}
	return true;
}

/* Not inline, so that other traffic does not pay for its stack frame. */
static noinline unsigned int take_frame(struct rf_tap *tap, struct sk_buff *skb,
					enum rdmafault_dir dir, u16 ethertype)
{
	struct rf_frame frame __uninitialized;

	frame.skb = skb;
	frame.tap = tap;
	frame.dir = dir;
	frame.reinjected = is_reinjected(skb, dir);
	if (!parse_frame(&frame, ethertype, dir == RDMAFAULT_DIR_TX ? ETH_HLEN : 0) ||
	    rf_tap_has_brand(skb, RF_BRAND_DAMAGED))
		return NF_ACCEPT;
	/* Never NF_DROP: rxe would see a send error, and a real loss is silent. */
	return (tap->in_line ? rf_inline_process(&frame) : rf_flow_process(&frame)) ? NF_ACCEPT :
										      NF_STOLEN;
}

/* On the way in the Ethernet header has been pulled. */
static unsigned int ingress_hook(void *tap, struct sk_buff *skb, const struct nf_hook_state *state)
{
	u16 ethertype = ntohs(skb->protocol);

	if (!rf_packet_may_be_roce(ethertype, skb->data, skb_headlen(skb)))
		return NF_ACCEPT;
	return take_frame(tap, skb, RDMAFAULT_DIR_RX, ethertype);
}

/* A socket with PACKET_QDISC_BYPASS comes to the egress hook with bottom halves on. */
static noinline unsigned int take_frame_bh(struct rf_tap *tap, struct sk_buff *skb, u16 ethertype)
{
	unsigned int verdict;

	local_bh_disable();
	verdict = take_frame(tap, skb, RDMAFAULT_DIR_TX, ethertype);
	local_bh_enable();
	return verdict;
}

static unsigned int egress_hook(void *tap, struct sk_buff *skb, const struct nf_hook_state *state)
{
	u16 ethertype;

	if (skb_headlen(skb) < ETH_HLEN)
		return NF_ACCEPT;
	ethertype = ntohs(skb_eth_hdr(skb)->h_proto);
	if (!rf_packet_may_be_roce(ethertype, skb->data + ETH_HLEN, skb_headlen(skb) - ETH_HLEN))
		return NF_ACCEPT;
	if (unlikely(!in_softirq()))
		return take_frame_bh(tap, skb, ethertype);
	return take_frame(tap, skb, RDMAFAULT_DIR_TX, ethertype);
}

struct rf_tap *rf_tap_find(const struct net_device *netdev)
{
	struct rf_tap *tap;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(tap, &rf_taps, node)
		if (tap->netdev == netdev)
			return tap;
	return NULL;
}

static int hook_netdev(struct rf_tap *tap)
{
	int dir;

	for (dir = 0; dir < RF_DIRS; dir++) {
		/* Nearest to the QP, so that the drops of an nftables chain are loss too. */
		bool first = (dir == RDMAFAULT_DIR_TX) != tap->in_line;

		rf_queue_init(&tap->queues[dir], tap->netdev, dir);
		tap->hooks[dir] = (struct nf_hook_ops){
			.hook = dir == RDMAFAULT_DIR_TX ? egress_hook : ingress_hook,
			.priv = tap,
			.dev = tap->netdev,
			.pf = NFPROTO_NETDEV,
			.hooknum = dir == RDMAFAULT_DIR_TX ? NF_NETDEV_EGRESS : NF_NETDEV_INGRESS,
			.priority = first ? INT_MIN : INT_MAX,
		};
	}
	return nf_register_net_hooks(dev_net(tap->netdev), tap->hooks, RF_DIRS);
}

/* Held packets point at the netdev without a reference of their own, so they go with ours. */
static void let_go_of_netdev(struct rf_tap *tap, bool deliver_held)
{
	struct net_device *netdev = tap->netdev;
	int dir;

	synchronize_net();
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_queue_stop(&tap->queues[dir], deliver_held);
	tap->netdev = NULL;
	if (tap->in_line) {
		rf_ends_forget_tap(tap);
		list_del(&tap->totals.node);
	}
	dev_put(netdev);
}

static void unhook_netdev(struct rf_tap *tap, bool deliver_held)
{
	unsigned int flags = memalloc_noio_save();

	nf_unregister_net_hooks(dev_net(tap->netdev), tap->hooks, RF_DIRS);
	memalloc_noio_restore(flags);
	let_go_of_netdev(tap, deliver_held);
}

static struct rf_tap *open_tap(struct net_device *netdev, bool in_line)
{
	struct rf_tap *tap = kzalloc(sizeof(*tap), GFP_KERNEL);

	if (!tap || rf_flow_tables_init(tap)) {
		kfree(tap);
		return NULL;
	}
	dev_hold(netdev);
	tap->netdev = netdev;
	tap->id = ++last_id;
	tap->in_line = in_line;
	tap->opened_at = ktime_get_ns();
	kref_init(&tap->ref);
	strscpy(tap->name, netdev->name, sizeof(tap->name));
	tap->totals.link = tap->name;
	tap->totals.netns = dev_net(netdev)->ns.inum;
	tap->totals.of_packets = true;
	if (in_line)
		list_add_tail(&tap->totals.node, &rf_all_totals);
	list_add_tail_rcu(&tap->node, &rf_taps);
	if (!hook_netdev(tap))
		return tap;

	/* One of the hooks may have run. */
	let_go_of_netdev(tap, true);
	rf_tap_close(tap);
	return NULL;
}

/* The caller knows that NETDEV_UNREGISTER has not come for it. Return: NULL on failure. */
struct rf_tap *rf_tap_open(struct net_device *netdev, bool in_line)
{
	unsigned int flags = memalloc_noio_save();
	struct rf_tap *tap = NULL;

	if (netdev->type == ARPHRD_ETHER && !rf_tap_find(netdev) && last_id < U32_MAX)
		tap = open_tap(netdev, in_line);
	memalloc_noio_restore(flags);
	return tap;
}

static void tap_release(struct kref *ref)
{
	kfree(container_of(ref, struct rf_tap, ref));
}

void rf_tap_put(struct rf_tap *tap)
{
	kref_put(&tap->ref, tap_release);
}

/* After an rxe device's flows are detached. */
void rf_tap_close(struct rf_tap *tap)
{
	lockdep_assert_held(&rf_control_lock);
	list_del_rcu(&tap->node);
	/* Either way a grace period passes, for rf_guard_note_fault() to leave the tables. */
	if (tap->netdev)
		unhook_netdev(tap, true);
	else
		synchronize_net();
	rf_flow_tables_destroy(tap);
	rf_tap_put(tap);
}

/*
 * Waits for what is already due, so that nothing overtakes it once the hooks let
 * go. Not for long: traffic that comes faster than it leaves never lets up.
 */
void rf_tap_wait_for_release(struct rf_tap *tap)
{
	unsigned long deadline = jiffies + RELEASE_WAIT;

	while ((work_busy(&tap->queues[0].work) || work_busy(&tap->queues[1].work)) &&
	       time_before(jiffies, deadline))
		fsleep(USEC_PER_MSEC);
}

/* Lets go of what deleted rules hold. */
void rf_taps_release_orphans(void)
{
	struct rf_tap *tap;
	int dir;

	list_for_each_entry(tap, &rf_taps, node)
		for (dir = 0; dir < RF_DIRS; dir++)
			rf_queue_expedite(&tap->queues[dir], rf_rule_is_active);
}

/* A move to another namespace is announced the same way, and neither rxe nor a rule follows it. */
static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct rf_tap *tap;

	if (event != NETDEV_UNREGISTER)
		return NOTIFY_DONE;
	mutex_lock(&rf_control_lock);
	tap = rf_tap_find(netdev_notifier_info_to_dev(info));
	if (tap) {
		unhook_netdev(tap, false);
		rf_netdevs_settle(false);
	}
	mutex_unlock(&rf_control_lock);
	return NOTIFY_DONE;
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };

int __init rf_wire_init(void)
{
	int err = rf_ends_init();

	if (err)
		return err;
	brand_cookie = get_random_u32() >> 2 | BIT(31);
	err = register_netdevice_notifier(&netdev_notifier);
	if (err)
		rf_ends_exit();
	return err;
}

/* After the last tap. */
void rf_wire_exit(void)
{
	unregister_netdevice_notifier(&netdev_notifier);
	rf_ends_exit();
}
