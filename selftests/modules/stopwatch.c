// SPDX-License-Identifier: GPL-2.0
/*
 * For the benchmarks, in a guest where a nanosecond is an instruction. It puts
 * hooks that do nothing last on veth0 and veth1. A frame that is written to
 * debugfs's "stopwatch" is given to the first hook of veth0 in each direction,
 * which must let it pass; a read then tells how long each took.
 */
#include <linux/debugfs.h>
#include <linux/etherdevice.h>
#include <linux/module.h>
#include <linux/netfilter.h>

static struct nf_hook_ops bare_hooks[4];
static struct dentry *file;
static char reply[32];

static unsigned int bare_hook(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	return NF_ACCEPT;
}

static u64 time_first(const struct nf_hook_entries *entries, u8 hook, struct sk_buff *skb)
{
	struct nf_hook_state state = { .hook = hook, .pf = NFPROTO_NETDEV, .net = &init_net };
	u64 times[3];

	local_irq_disable();
	times[0] = ktime_get_ns();
	times[1] = ktime_get_ns();
	nf_hook_entry_hookfn(entries->hooks, skb, &state);
	times[2] = ktime_get_ns();
	local_irq_enable();
	return (times[2] - times[1]) - (times[1] - times[0]);
}

static ssize_t stopwatch_write(struct file *file, const char __user *data, size_t count,
			       loff_t *pos)
{
	struct net_device *netdev = bare_hooks[0].dev;
	struct sk_buff *skb;
	u64 out, in;

	if (count < ETH_HLEN || count > ETH_FRAME_LEN)
		return -EINVAL;
	skb = netdev_alloc_skb(netdev, count);
	if (!skb || copy_from_user(skb_put(skb, count), data, count)) {
		kfree_skb(skb);
		return -ENOMEM;
	}
	rcu_read_lock_bh();
	skb_reset_mac_header(skb);
	out = time_first(rcu_dereference_bh(netdev->nf_hooks_egress), NF_NETDEV_EGRESS, skb);
	skb->protocol = eth_type_trans(skb, netdev);
	in = time_first(rcu_dereference_bh(netdev->nf_hooks_ingress), NF_NETDEV_INGRESS, skb);
	rcu_read_unlock_bh();
	consume_skb(skb);
	snprintf(reply, sizeof(reply), "%llu %llu\n", out, in);
	return count;
}

static ssize_t stopwatch_read(struct file *file, char __user *data, size_t count, loff_t *pos)
{
	return simple_read_from_buffer(data, count, pos, reply, strlen(reply));
}

static const struct file_operations stopwatch_fops = {
	.owner = THIS_MODULE,
	.read = stopwatch_read,
	.write = stopwatch_write,
};

/* The lab's netdevs outlive it, so it takes no references. */
static int __init stopwatch_init(void)
{
	int i, err;

	for (i = 0; i < ARRAY_SIZE(bare_hooks); i++) {
		rcu_read_lock();
		bare_hooks[i] = (struct nf_hook_ops){
			.hook = bare_hook,
			.dev = dev_get_by_name_rcu(&init_net, i < 2 ? "veth0" : "veth1"),
			.pf = NFPROTO_NETDEV,
			.hooknum = i % 2 ? NF_NETDEV_EGRESS : NF_NETDEV_INGRESS,
			.priority = INT_MAX,
		};
		rcu_read_unlock();
	}
	err = nf_register_net_hooks(&init_net, bare_hooks, ARRAY_SIZE(bare_hooks));
	if (!err)
		file = debugfs_create_file("stopwatch", 0600, NULL, NULL, &stopwatch_fops);
	return err;
}

static void __exit stopwatch_exit(void)
{
	debugfs_remove(file);
	nf_unregister_net_hooks(&init_net, bare_hooks, ARRAY_SIZE(bare_hooks));
}

module_init(stopwatch_init);
module_exit(stopwatch_exit);

MODULE_DESCRIPTION("Bare netdev hooks and a timer of hooks, for the benchmarks of rdmafault");
MODULE_LICENSE("GPL");
