// SPDX-License-Identifier: GPL-2.0
/* The generic netlink family, and its smaller dumps. uapi/rdmafault.h describes the protocol. */
#include <linux/module.h>

#include "common/event.h"
#include "common/limit.h"
#include "common/qp_life.h"
#include "netlink.h"
#include "wire/pfc.h"
#include "wire/tap.h"

static int put_profile(struct sk_buff *skb, const struct rf_nic_settings *settings)
{
	char buf[RF_NIC_SETTINGS_TEXT_MAX];
	struct rf_text text = rf_text_in(buf, sizeof(buf));

	rf_nic_settings_print(&text, settings);
	return settings->profile && nla_put_string(skb, RDMAFAULT_A_PROFILE, buf);
}

static int put_link(struct sk_buff *skb, const struct rf_device *dev, u32 port)
{
	const struct net_device *netdev;
	struct rf_qp_info link = {};
	int err;

	rf_device_describe(dev, port, &link);
	rcu_read_lock();
	netdev = rf_device_netdev_rcu(dev, port);
	err = rf_nla_put_link(skb, &link) ||
	      nla_put_u32(skb, RDMAFAULT_A_TRANSPORT, link.transport) ||
	      put_profile(skb, &dev->settings) ||
	      (netdev && nla_put_string(skb, RDMAFAULT_A_NETDEV, netdev->name));
	rcu_read_unlock();
	return err;
}

static int dump_links(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct rf_device *dev;
	long index = 0;
	u32 port;

	mutex_lock(&rf_control_lock);
	rf_for_each_link(dev, port) {
		if (index++ < cb->args[ARG_NEXT])
			continue;
		if (!rf_dump_message(skb, cb, put_link(skb, dev, port)))
			goto full;
		cb->args[ARG_NEXT] = index;
	}
full:
	mutex_unlock(&rf_control_lock);
	return skb->len;
}

static int put_netdev(struct sk_buff *skb, const struct rf_tap *tap)
{
	return nla_put_string(skb, RDMAFAULT_A_NETDEV, tap->netdev->name) ||
	       nla_put_u32(skb, RDMAFAULT_A_NETNS, dev_net(tap->netdev)->ns.inum) ||
	       (tap->watched && nla_put_flag(skb, RDMAFAULT_A_ASKED_FOR)) ||
	       (!RF_HAS_EGRESS_HOOK &&
		nla_put_string(skb, RDMAFAULT_A_INGRESS_ONLY, RF_NO_EGRESS_HOOK));
}

static int dump_netdevs(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct rf_tap *tap;

	mutex_lock(&rf_control_lock);
	list_for_each_entry(tap, &rf_taps, node) {
		if (!tap->in_line || !tap->netdev || tap->id < cb->args[ARG_NEXT])
			continue;
		if (!rf_dump_message(skb, cb, put_netdev(skb, tap)))
			break;
		cb->args[ARG_NEXT] = tap->id + 1L;
	}
	mutex_unlock(&rf_control_lock);
	return skb->len;
}

static int put_pfc(struct sk_buff *skb, const struct rf_pfc *pfc, u32 priority,
		   const struct rf_pfc_stats *stats)
{
	struct rf_qp_info link = { .port = 1 };
	const struct rf_device *dev;

	list_for_each_entry(dev, &rf_devices, node)
		if (dev->tap && dev->tap->netdev == pfc->netdev)
			link.link = dev->name;
	return (link.link && rf_nla_put_link(skb, &link)) ||
	       nla_put_string(skb, RDMAFAULT_A_NETDEV, pfc->netdev->name) ||
	       nla_put_u32(skb, RDMAFAULT_A_NETNS, dev_net(pfc->netdev)->ns.inum) ||
	       nla_put_u32(skb, RDMAFAULT_A_PRIORITY, priority) ||
	       (stats->paused && nla_put_flag(skb, RDMAFAULT_A_PAUSED)) ||
	       rf_nla_put_u64(skb, RDMAFAULT_A_STALLED_NS, stats->held_ns) ||
	       rf_nla_put_numbers(skb, RDMAFAULT_A_PFC, stats->counts, __RDMAFAULT_PFC_COUNT) ||
	       rf_nla_put_numbers(skb, RDMAFAULT_A_PFC_UNRESET, stats->unreset,
				  __RDMAFAULT_PFC_COUNT);
}

static int dump_pfc(struct sk_buff *skb, struct netlink_callback *cb)
{
	long *next = &cb->args[ARG_NEXT];
	struct rf_pfc_stats stats;
	struct rf_pfc *pfc;

	mutex_lock(&rf_control_lock);
	rcu_read_lock();
	list_for_each_entry_rcu(pfc, &rf_pfcs, node) {
		long first = (long)pfc->id * RDMAFAULT_PRIORITIES;

		for (*next = max(*next, first); *next < first + RDMAFAULT_PRIORITIES; ++*next)
			if (rf_pfc_read(pfc, *next - first, &stats) &&
			    !rf_dump_message(skb, cb, put_pfc(skb, pfc, *next - first, &stats)))
				goto full;
	}
full:
	rcu_read_unlock();
	mutex_unlock(&rf_control_lock);
	return skb->len;
}

static int put_rule(struct sk_buff *skb, const struct rf_rule_entry *entry)
{
	struct rf_rule_status status;

	rf_rule_entry_status(entry, &status);
	return nla_put_u32(skb, RDMAFAULT_A_RULE_ID, entry->id) ||
	       nla_put_string(skb, RDMAFAULT_A_RULE, entry->text) ||
	       nla_put_u32(skb, RDMAFAULT_A_PLANES, status.planes) ||
	       rf_nla_put_u64(skb, RDMAFAULT_A_MATCHED, status.counts.matched) ||
	       rf_nla_put_u64(skb, RDMAFAULT_A_FIRED, status.counts.fired) ||
	       (status.expired && nla_put_flag(skb, RDMAFAULT_A_EXPIRED)) ||
	       (entry->lease && nla_put_flag(skb, RDMAFAULT_A_LEASED));
}

static int dump_rules_start(struct netlink_callback *cb)
{
	struct nlattr **attrs = rf_dump_info(cb)->attrs;

	if (attrs && attrs[RDMAFAULT_A_RULE_ID])
		cb->args[ARG_NEXT] = nla_get_u32(attrs[RDMAFAULT_A_RULE_ID]);
	return 0;
}

static int dump_rules(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct rf_rule_entry *entry;
	unsigned long id;

	mutex_lock(&rf_control_lock);
	xa_for_each_start(&rf_rules, id, entry, cb->args[ARG_NEXT]) {
		if (!rf_dump_message(skb, cb, put_rule(skb, entry)))
			break;
		cb->args[ARG_NEXT] = id + 1;
	}
	mutex_unlock(&rf_control_lock);
	return skb->len;
}

static int put_limit(struct sk_buff *skb, enum rf_limit_id id)
{
	return nla_put_string(skb, RDMAFAULT_A_LIMIT_NAME, rf_limits[id].name) ||
	       rf_nla_put_u64(skb, RDMAFAULT_A_LIMIT_MAX, rf_limit_max(id)) ||
	       rf_nla_put_u64(skb, RDMAFAULT_A_LIMIT_USED, rf_limit_used(id)) ||
	       rf_nla_put_u64(skb, RDMAFAULT_A_LIMIT_HITS, atomic_long_read(&rf_limits[id].hits)) ||
	       (id == RF_LIMIT_CLOSED_QPS &&
		rf_nla_put_u64(skb, RDMAFAULT_A_DISCARDED_QPS, READ_ONCE(rf_qps_discarded)));
}

static int dump_limits(struct sk_buff *skb, struct netlink_callback *cb)
{
	long *next = &cb->args[ARG_NEXT];

	while (*next < RF_LIMIT_COUNT && rf_dump_message(skb, cb, put_limit(skb, *next)))
		++*next;
	return skb->len;
}

static int get_event_seq(struct sk_buff *request, struct genl_info *info)
{
	struct sk_buff *skb = genlmsg_new(nla_total_size_64bit(sizeof(u64)), GFP_KERNEL);
	void *header;

	if (!skb)
		return -ENOMEM;
	header = genlmsg_put_reply(skb, info, &rf_family, 0, RDMAFAULT_CMD_STREAM_GET);
	if (header &&
	    rf_dump_end(skb, header, rf_nla_put_u64(skb, RDMAFAULT_A_SEQ, rf_event_settled_seq())))
		return genlmsg_reply(skb, info);
	nlmsg_free(skb);
	return -EMSGSIZE;
}

/* The controller tells from the size of the policy which attributes the module knows. */
static const struct nla_policy policy[__RDMAFAULT_A_COUNT] = {
	[RDMAFAULT_A_FILTER] = { .type = NLA_NUL_STRING, .len = RF_LINE_MAX },
	[RDMAFAULT_A_RULE_ID] = { .type = NLA_U32 },
	[RDMAFAULT_A_DRIVER_ERRORS] = { .type = NLA_U64 },
};

#define OP(name, ...) { .cmd = RDMAFAULT_CMD_##name, .flags = GENL_ADMIN_PERM, __VA_ARGS__ }
#define QP_OP(name) \
	OP(name, .start = rf_dump_qps_start, .dumpit = rf_dump_qps, .done = rf_dump_qps_done)

static const struct genl_ops ops[] = {
	OP(LINK_GET, .dumpit = dump_links),
	QP_OP(QP_GET),
	OP(RULE_GET, .start = dump_rules_start, .dumpit = dump_rules),
	OP(LIMIT_GET, .dumpit = dump_limits),
	OP(STREAM_GET, .doit = get_event_seq),
	OP(TOTALS_GET, .dumpit = rf_dump_totals),
	OP(NETDEV_GET, .dumpit = dump_netdevs),
	QP_OP(QP_GET_UNRESET),
	OP(PFC_GET, .dumpit = dump_pfc),
};

/* Root in a user namespace passes this check only in a network namespace that gets no events. */
static const struct genl_multicast_group groups[] = {
	{ .name = RDMAFAULT_MCGRP_EVENTS, RF_PRIVILEGED_GROUP },
};

struct genl_family rf_family __ro_after_init = {
	.name = RDMAFAULT_GENL_NAME,
	.version = RDMAFAULT_GENL_VERSION,
	.module = THIS_MODULE,
	.parallel_ops = true,
	.maxattr = ARRAY_SIZE(policy) - 1,
	.policy = policy,
	.ops = ops,
	.n_ops = ARRAY_SIZE(ops),
	.mcgrps = groups,
	.n_mcgrps = ARRAY_SIZE(groups),
};
