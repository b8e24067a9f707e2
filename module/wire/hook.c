// SPDX-License-Identifier: GPL-2.0
/* The entry to the general path of a packet, and the opening and closing of taps. */
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/sched/mm.h>

#include "common/compat.h"
#include "inline_qp.h"
#include "nic.h"
#include "pfc.h"
#include "port.h"
#include "predict.h"

#define HOOK_COUNT (1 + RF_HAS_EGRESS_HOOK)

static u32 last_id;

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

/* This is the general path, for a frame that was not predicted. Return: netfilter's verdict. */
noinline unsigned int rf_tap_process(struct rf_tap *tap, struct sk_buff *skb,
				     enum rdmafault_dir dir)
{
	u16 ethertype = ntohs(rf_skb_ethertype(skb, dir));
	struct rf_frame frame __uninitialized;

	frame.skb = skb;
	frame.tap = tap;
	frame.dir = dir;
	frame.origin = rf_skb_origin(skb, dir);
	if (!parse_frame(&frame, ethertype, dir == RDMAFAULT_DIR_TX ? ETH_HLEN : 0) ||
	    rf_skb_has_label(skb, RF_SKB_UNCOUNTED))
		return NF_ACCEPT;
	/* With NF_DROP, rxe would see a send error, but a real loss is silent. */
	return (tap->in_line ? rf_inline_process(&frame) : rf_rxe_process(&frame)) ? NF_ACCEPT :
										      NF_STOLEN;
}

/* The frame then goes on, to be dropped by the bridge or the stack. */
unsigned int rf_tap_receive_pause(struct rf_tap *tap, const struct sk_buff *skb)
{
	struct rf_nic *nic = rf_tap_nic(tap);
	bool obeys = tap->in_line || (nic && READ_ONCE(nic->settings.profile));

	if (!rf_pfc_receive(tap->pfc, skb, obeys))
		return NF_ACCEPT;
	if (nic)
		rf_nic_wake(nic);
	else
		rf_ports_wake(false);
	return NF_ACCEPT;
}

/* A socket with PACKET_QDISC_BYPASS comes to the egress hook with bottom halves on. */
unsigned int rf_tap_process_bh(struct rf_tap *tap, struct sk_buff *skb, enum rdmafault_dir dir)
{
	unsigned int verdict;

	local_bh_disable();
	verdict = rf_tap_process(tap, skb, dir);
	local_bh_enable();
	return verdict;
}

/* Describes a packet that is outside the hook, and is to leave by the tap's netdev. */
bool rf_frame_parse_kept(struct rf_frame *frame, struct rf_tap *tap, struct sk_buff *skb)
{
	*frame = (struct rf_frame){ skb, tap, RDMAFAULT_DIR_TX, RF_FROM_QUEUE };
	skb_reset_mac_header(skb);
	return parse_frame(frame, ntohs(eth_hdr(skb)->h_proto), ETH_HLEN);
}

/* With no egress hook to see it leave, a forged CNP is counted by this call instead. */
void rf_tap_count_reply(struct rf_packet_queue *queue, struct sk_buff *skb)
{
	struct rf_frame frame;

	rcu_read_lock();
	local_bh_disable();
	if (rf_frame_parse_kept(&frame, rf_queue_tap(queue), skb))
		rf_inline_process(&frame);
	local_bh_enable();
	rcu_read_unlock();
}

static int hook_netdev(struct rf_tap *tap)
{
	int dir;

	for (dir = 0; dir < RF_DIRS; dir++) {
		/* The hook is nearest to the QP, so that nftables drops count as loss too. */
		bool first = (dir == RDMAFAULT_DIR_TX) != tap->in_line;

		if (rf_queue_init(&tap->queues[dir], tap->netdev, dir))
			return -ENOMEM;
		tap->hooks[dir == RDMAFAULT_DIR_TX] = (struct nf_hook_ops){
			.priv = tap,
			.dev = tap->netdev,
			.pf = NFPROTO_NETDEV,
			.hooknum = dir == RDMAFAULT_DIR_TX ? RF_EGRESS_HOOK : NF_NETDEV_INGRESS,
			.priority = first ? INT_MIN : INT_MAX,
		};
		rf_tap_choose_hook(&tap->hooks[dir == RDMAFAULT_DIR_TX], tap->in_line, dir);
	}
	return nf_register_net_hooks(dev_net(tap->netdev), tap->hooks, HOOK_COUNT);
}

/* Held packets point at the netdev without a reference, so they must go before the tap's does. */
static void release_netdev(struct rf_tap *tap, bool deliver_held)
{
	struct net_device *netdev = tap->netdev;
	int dir;

	synchronize_net();
	if (tap->nic)
		rf_nic_stop(tap->nic);
	rf_ports_release_tap(tap);
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_queue_stop(&tap->queues[dir], deliver_held);
	tap->netdev = NULL;
	if (tap->in_line) {
		rf_inline_remove_tap(tap);
		list_del(&tap->totals.node);
	}
	dev_put(netdev);
}

void rf_tap_unhook(struct rf_tap *tap, bool deliver_held)
{
	unsigned int flags = memalloc_noio_save();

	nf_unregister_net_hooks(dev_net(tap->netdev), tap->hooks, HOOK_COUNT);
	memalloc_noio_restore(flags);
	release_netdev(tap, deliver_held);
}

static struct rf_tap *open_tap(struct net_device *netdev, bool in_line)
{
	struct rf_tap *tap = kzalloc(sizeof(*tap), GFP_KERNEL);
	struct rf_flow_cache *cache = kvzalloc(sizeof(*cache), GFP_KERNEL);
	struct rf_pfc *pfc = rf_pfc_get(netdev);

	if (!tap || !cache || !pfc || rf_rxe_tables_init(tap)) {
		kvfree(cache);
		kfree(tap);
		return NULL;
	}
	tap->cache = cache;
	dev_hold(netdev);
	tap->netdev = netdev;
	tap->pfc = pfc;
	tap->id = ++last_id;
	tap->in_line = in_line;
	kref_init(&tap->ref);
	strscpy(tap->name, netdev->name, sizeof(tap->name));
	tap->totals.link = tap->name;
	tap->totals.netns = dev_net(netdev)->ns.inum;
	tap->totals.planes = RF_WIRE;
	if (in_line)
		list_add_tail(&tap->totals.node, &rf_all_totals);
	list_add_tail_rcu(&tap->node, &rf_taps);
	/* The first hook has the kernel patch its code, which can take longer than a round trip. */
	if (!hook_netdev(tap)) {
		WRITE_ONCE(tap->hooked_at, ktime_get_ns());
		return tap;
	}

	/* One of the hooks may have run before the other failed to register. */
	release_netdev(tap, true);
	rf_tap_close(tap);
	return NULL;
}

/* The caller knows that the netdev has not had NETDEV_UNREGISTER. Return: NULL on failure. */
struct rf_tap *rf_tap_open(struct net_device *netdev, bool in_line)
{
	unsigned int flags = memalloc_noio_save();
	struct rf_tap *tap = NULL;

	if (netdev->type == ARPHRD_ETHER && !rf_tap_find(netdev) && last_id < U32_MAX)
		tap = open_tap(netdev, in_line);
	memalloc_noio_restore(flags);
	return tap;
}

/* If the tap serves an rxe device, its flows must have been detached. */
void rf_tap_close(struct rf_tap *tap)
{
	lockdep_assert_held(&rf_control_lock);
	list_del_rcu(&tap->node);
	/* Both branches wait for a grace period, so rf_rxe_note_fault() has left the tables. */
	if (tap->netdev)
		rf_tap_unhook(tap, true);
	else
		synchronize_net();
	rf_rxe_tables_destroy(tap);
	rf_tap_put(tap);
}
