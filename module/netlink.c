// SPDX-License-Identifier: GPL-2.0
/* The generic netlink family and its dumps. uapi/rdmafault.h describes the protocol. */
#include <linux/module.h>

#include "admit.h"
#include "compat.h"
#include "device.h"
#include "event.h"
#include "limit.h"
#include "main.h"
#include "netlink.h"
#include "qp.h"

/* The slots of netlink_callback.args. */
enum { ARG_NEXT, ARG_FILTER };

static void *begin_entry(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct genlmsghdr *request = nlmsg_data(cb->nlh);

	return genlmsg_put(skb, NETLINK_CB(cb->skb).portid, cb->nlh->nlmsg_seq, &rf_family,
			   NLM_F_MULTI, request->cmd);
}

/* Return: whether the entry went in. If not, the next call of the dump starts with it. */
static bool end_entry(struct sk_buff *skb, void *header, bool overflowed)
{
	if (overflowed)
		genlmsg_cancel(skb, header);
	else
		genlmsg_end(skb, header);
	return !overflowed;
}

static int put_string(struct sk_buff *skb, enum rdmafault_attr type, const char *string)
{
	return string ? nla_put_string(skb, type, string) : 0;
}

static int put_addr(struct sk_buff *skb, enum rdmafault_attr type, const struct rf_addr *addr)
{
	return rf_addr_is_set(addr) ? nla_put(skb, type, sizeof(*addr), addr) : 0;
}

static int put_link_name(struct sk_buff *skb, const struct rf_subject *subject)
{
	return nla_put_string(skb, RDMAFAULT_A_LINK, subject->link) ||
	       (subject->port && nla_put_u32(skb, RDMAFAULT_A_PORT, subject->port)) ||
	       put_string(skb, RDMAFAULT_A_NO_WIRE, READ_ONCE(subject->no_wire));
}

static int put_link(struct sk_buff *skb, const struct rf_device *dev, u32 port)
{
	const struct net_device *netdev;
	struct rf_subject link = {};
	int err;

	rf_device_describe(dev, port, &link);
	rcu_read_lock();
	netdev = rf_device_netdev_rcu(dev, port);
	err = put_link_name(skb, &link) ||
	      nla_put_u32(skb, RDMAFAULT_A_TRANSPORT, link.transport) ||
	      (netdev && nla_put_string(skb, RDMAFAULT_A_NETDEV, netdev->name));
	rcu_read_unlock();
	return err;
}

static int dump_links(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct rf_device *dev;
	long index = 0;
	void *header;
	u32 port;

	mutex_lock(&rf_control_lock);
	rf_for_each_link(dev, port) {
		if (index++ < cb->args[ARG_NEXT])
			continue;
		header = begin_entry(skb, cb);
		if (!header || !end_entry(skb, header, put_link(skb, dev, port)))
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
	       (tap->asked && nla_put_flag(skb, RDMAFAULT_A_ASKED_FOR));
}

static int dump_netdevs(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct rf_tap *tap;
	void *header;

	mutex_lock(&rf_control_lock);
	list_for_each_entry(tap, &rf_taps, node) {
		if (!tap->in_line || !tap->netdev || tap->id < cb->args[ARG_NEXT])
			continue;
		header = begin_entry(skb, cb);
		if (!header || !end_entry(skb, header, put_netdev(skb, tap)))
			break;
		cb->args[ARG_NEXT] = tap->id + 1L;
	}
	mutex_unlock(&rf_control_lock);
	return skb->len;
}

static int put_counters(struct sk_buff *skb, struct rf_qp *qp)
{
	struct nlattr *nest = nla_nest_start(skb, RDMAFAULT_A_COUNTERS);
	struct rf_first_error error;
	struct rf_counters counters;
	int i;

	if (!nest)
		return -EMSGSIZE;
	rf_qp_read_counters(qp, &counters, &error);
	for (i = 0; i < __RDMAFAULT_C_COUNT; i++)
		if (rf_qp_measures(qp, i) &&
		    nla_put_u64_64bit(skb, i, counters.value[i], RDMAFAULT_C_PAD))
			return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return error.time &&
	       (rf_nla_put_u64(skb, RDMAFAULT_A_ERROR_TIME, error.time) ||
		(error.post_errno ? nla_put_u32(skb, RDMAFAULT_A_ERROR_ERRNO, error.post_errno) :
			       nla_put_u32(skb, RDMAFAULT_A_ERROR_STATUS, error.status)));
}

static int put_bucket(struct sk_buff *skb, int bucket, u64 samples)
{
	return samples && nla_put_u64_64bit(skb, bucket + 1, samples, 0);
}

static noinline_for_stack int put_rtt(struct sk_buff *skb, struct rf_qp *qp)
{
	struct nlattr *nest;
	struct rf_rtt rtt;
	int i;

	rf_qp_read_rtt(qp, &rtt);
	if (!rtt.sum)
		return 0;
	nest = nla_nest_start(skb, RDMAFAULT_A_RTT);
	if (!nest)
		return -EMSGSIZE;
	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		if (put_bucket(skb, i, rtt.buckets[i]))
			return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return rf_nla_put_u64(skb, RDMAFAULT_A_RTT_SUM, rtt.sum);
}

static int put_attrs(struct sk_buff *skb, const struct rf_qp_attrs *attrs)
{
	return (attrs->known & IB_QP_TIMEOUT &&
		nla_put_u32(skb, RDMAFAULT_A_TIMEOUT, attrs->timeout)) ||
	       (attrs->known & IB_QP_RETRY_CNT &&
		nla_put_u32(skb, RDMAFAULT_A_RETRY_CNT, attrs->retry_cnt)) ||
	       (attrs->known & IB_QP_RNR_RETRY &&
		nla_put_u32(skb, RDMAFAULT_A_RNR_RETRY, attrs->rnr_retry)) ||
	       (attrs->known & IB_QP_MIN_RNR_TIMER &&
		nla_put_u32(skb, RDMAFAULT_A_MIN_RNR_TIMER, attrs->min_rnr_timer)) ||
	       (attrs->known & IB_QP_PATH_MTU &&
		nla_put_u32(skb, RDMAFAULT_A_PATH_MTU, attrs->path_mtu));
}

static int put_bound_rules(struct sk_buff *skb, const struct rf_qp *qp)
{
	const struct rf_site *sites[] = { &qp->flow.site, &qp->verbs.site };
	const struct rf_binding *binding;
	u32 ids[RDMAFAULT_BOUND_MAX];
	int count = 0, i;

	for (i = 0; i < ARRAY_SIZE(sites); i++) {
		list_for_each_entry(binding, &sites[i]->bindings, node) {
			if (count == ARRAY_SIZE(ids))
				break;
			ids[count++] = binding->armed->id;
		}
	}
	return count && nla_put(skb, RDMAFAULT_A_BOUND_RULES, count * sizeof(*ids), ids);
}

/* Under rf_control_lock, so that the counts and RESETS are of one moment. */
static int put_qp(struct sk_buff *skb, struct rf_qp *qp)
{
	const struct rf_subject *subject = &qp->subject;
	const struct rf_origin *origin = &subject->origin;

	return rf_nla_put_u64(skb, RDMAFAULT_A_QP_ID, subject->id) ||
	       put_link_name(skb, subject) ||
	       (rf_subject_has_lqpn(subject) &&
		nla_put_u32(skb, RDMAFAULT_A_LQPN, subject->lqpn)) ||
	       (subject->connected && nla_put_u32(skb, RDMAFAULT_A_RQPN, subject->rqpn)) ||
	       nla_put_u32(skb, RDMAFAULT_A_QP_TYPE, subject->type) ||
	       (subject->in_line ? nla_put_flag(skb, RDMAFAULT_A_IN_LINE) :
		nla_put_u32(skb, RDMAFAULT_A_STATE, READ_ONCE(subject->state))) ||
	       (READ_ONCE(qp->closed) && nla_put_flag(skb, RDMAFAULT_A_CLOSED)) ||
	       put_addr(skb, RDMAFAULT_A_LOCAL, &subject->local) ||
	       put_addr(skb, RDMAFAULT_A_PEER, &subject->peer) ||
	       (origin->lineage[0] && (nla_put_u32(skb, RDMAFAULT_A_PID, origin->lineage[0]) ||
				       nla_put_string(skb, RDMAFAULT_A_COMM, origin->comm))) ||
	       put_string(skb, RDMAFAULT_A_CGROUP, origin->cgroup) ||
	       put_string(skb, RDMAFAULT_A_OWNER, origin->owner) ||
	       nla_put_u32(skb, RDMAFAULT_A_RESETS, rf_qp_resets) ||
	       put_attrs(skb, &qp->attrs) ||
	       put_bound_rules(skb, qp) ||
	       put_rtt(skb, qp) ||
	       put_counters(skb, qp);
}

struct filter {
	struct rf_selection selection;
	struct rf_error error;
};

static int start_qps(struct netlink_callback *cb)
{
	struct nlattr **attrs = rf_dump_attrs(cb);
	const struct nlattr *attr = attrs ? attrs[RDMAFAULT_A_FILTER] : NULL;
	const char *text = attr ? nla_data(attr) : "";
	struct filter *filter = kmalloc(sizeof(*filter), GFP_KERNEL);
	int err = -EINVAL;

	if (!filter)
		return -ENOMEM;
	if (rf_filter_parse(&filter->selection, text, strlen(text), &filter->error))
		err = rf_admit_pids(&filter->selection, &filter->error);
	if (err) {
		NL_SET_ERR_MSG_ATTR(cb->extack, attr, "not a valid list of QP selectors");
		kfree(filter);
		return err;
	}
	cb->args[ARG_FILTER] = (long)filter;
	return 0;
}

static int done_qps(struct netlink_callback *cb)
{
	kfree((struct filter *)cb->args[ARG_FILTER]);
	return 0;
}

static bool dump_qp(struct sk_buff *skb, struct netlink_callback *cb, struct rf_qp *qp)
{
	const struct filter *filter = (struct filter *)cb->args[ARG_FILTER];
	void *header;
	bool room = true;

	/* The query is slow on hardware: spare the QPs that are left out whatever their state. */
	if (!rf_selection_takes_qp(&filter->selection, &qp->subject))
		return true;
	rf_qp_refresh_state(qp);
	if (!rf_filter_takes(&filter->selection, &qp->subject))
		return true;
	mutex_lock(&rf_control_lock);
	/* One that was forgotten meanwhile has left its counts to its link. */
	if (xa_load(&rf_qps, qp->subject.id)) {
		header = begin_entry(skb, cb);
		room = header && end_entry(skb, header, put_qp(skb, qp));
	}
	mutex_unlock(&rf_control_lock);
	return room;
}

static int dump_qps(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct rf_qp *qp;
	bool room = true;

	while (room && (qp = rf_qp_get_from(cb->args[ARG_NEXT]))) {
		room = dump_qp(skb, cb, qp);
		cb->args[ARG_NEXT] = qp->subject.id + room;
		rf_qp_put(qp);
		cond_resched();
	}
	return skb->len;
}

static bool is_summed(const struct rf_totals *totals, enum rdmafault_counter counter)
{
	/* A post is counted as it is offered, and taken back if it is refused. */
	if (counter >= RF_WIRE_COUNTERS)
		return totals->of_verbs && counter >= RDMAFAULT_C_POST_ERRORS;
	return counter == RDMAFAULT_C_INJECTED || totals->of_packets;
}

static int put_totals(struct sk_buff *skb, const struct rf_totals *totals)
{
	const struct rf_sums *sums = &totals->all;
	struct nlattr *nest = nla_nest_start(skb, RDMAFAULT_A_COUNTERS);
	int i;

	if (!nest)
		return -EMSGSIZE;
	for (i = RDMAFAULT_C_PAD + 1; i < __RDMAFAULT_C_COUNT; i++)
		if (is_summed(totals, i) &&
		    nla_put_u64_64bit(skb, i, sums->counters.value[i], RDMAFAULT_C_PAD))
			return -EMSGSIZE;
	nla_nest_end(skb, nest);

	nest = nla_nest_start(skb, RDMAFAULT_A_RTT);
	if (!nest)
		return -EMSGSIZE;
	for (i = 0; i < RDMAFAULT_RTT_BUCKETS; i++)
		if (put_bucket(skb, i, sums->rtt_buckets[i]))
			return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return rf_nla_put_u64(skb, RDMAFAULT_A_RTT_SUM, sums->rtt_sum) ||
	       nla_put_string(skb, RDMAFAULT_A_LINK, totals->link) ||
	       (totals->netns && nla_put_u32(skb, RDMAFAULT_A_NETNS, totals->netns)) ||
	       (totals->port && nla_put_u32(skb, RDMAFAULT_A_PORT, totals->port));
}

static int dump_totals(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct rf_totals *totals;
	long index = 0;
	void *header;

	mutex_lock(&rf_control_lock);
	if (!cb->args[ARG_NEXT])
		rf_totals_add_up();
	list_for_each_entry(totals, &rf_all_totals, node) {
		if (index++ < cb->args[ARG_NEXT])
			continue;
		header = begin_entry(skb, cb);
		if (!header || !end_entry(skb, header, put_totals(skb, totals)))
			break;
		cb->args[ARG_NEXT] = index;
	}
	mutex_unlock(&rf_control_lock);
	return skb->len;
}

static int put_rule(struct sk_buff *skb, const struct rf_armed *armed)
{
	struct rf_rule_status status;

	rf_armed_status(armed, &status);
	return nla_put_u32(skb, RDMAFAULT_A_RULE_ID, armed->id) ||
	       nla_put_string(skb, RDMAFAULT_A_RULE, armed->text) ||
	       nla_put_u32(skb, RDMAFAULT_A_PLANES, status.planes) ||
	       rf_nla_put_u64(skb, RDMAFAULT_A_MATCHED, status.tally.matched) ||
	       rf_nla_put_u64(skb, RDMAFAULT_A_FIRED, status.tally.fired) ||
	       (status.expired && nla_put_flag(skb, RDMAFAULT_A_EXPIRED)) ||
	       (armed->lease && nla_put_flag(skb, RDMAFAULT_A_LEASED));
}

static int start_rules(struct netlink_callback *cb)
{
	struct nlattr **attrs = rf_dump_attrs(cb);

	if (attrs && attrs[RDMAFAULT_A_RULE_ID])
		cb->args[ARG_NEXT] = nla_get_u32(attrs[RDMAFAULT_A_RULE_ID]);
	return 0;
}

static int dump_rules(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct rf_armed *armed;
	unsigned long id;
	void *header;

	mutex_lock(&rf_control_lock);
	xa_for_each_start(&rf_rules, id, armed, cb->args[ARG_NEXT]) {
		header = begin_entry(skb, cb);
		if (!header || !end_entry(skb, header, put_rule(skb, armed)))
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
	       rf_nla_put_u64(skb, RDMAFAULT_A_LIMIT_HITS, atomic_long_read(&rf_limits[id].hits));
}

static int dump_limits(struct sk_buff *skb, struct netlink_callback *cb)
{
	long *next = &cb->args[ARG_NEXT];
	void *header;

	for (; *next < RF_LIMIT_COUNT; ++*next) {
		header = begin_entry(skb, cb);
		if (!header || !end_entry(skb, header, put_limit(skb, *next)))
			break;
	}
	return skb->len;
}

static int get_stream(struct sk_buff *request, struct genl_info *info)
{
	struct sk_buff *skb = genlmsg_new(nla_total_size_64bit(sizeof(u64)), GFP_KERNEL);
	void *header;

	if (!skb)
		return -ENOMEM;
	header = genlmsg_put_reply(skb, info, &rf_family, 0, RDMAFAULT_CMD_STREAM_GET);
	if (header &&
	    end_entry(skb, header, rf_nla_put_u64(skb, RDMAFAULT_A_SEQ, rf_event_settled_seq())))
		return genlmsg_reply(skb, info);
	nlmsg_free(skb);
	return -EMSGSIZE;
}

static const struct nla_policy policy[RDMAFAULT_A_RULE_ID + 1] = {
	[RDMAFAULT_A_FILTER] = { .type = NLA_NUL_STRING, .len = RF_LINE_MAX },
	[RDMAFAULT_A_RULE_ID] = { .type = NLA_U32 },
};

static const struct genl_ops ops[] = {
	{
		.cmd = RDMAFAULT_CMD_LINK_GET,
		.flags = GENL_ADMIN_PERM,
		.dumpit = dump_links,
	}, {
		.cmd = RDMAFAULT_CMD_QP_GET,
		.flags = GENL_ADMIN_PERM,
		.start = start_qps,
		.dumpit = dump_qps,
		.done = done_qps,
	}, {
		.cmd = RDMAFAULT_CMD_RULE_GET,
		.flags = GENL_ADMIN_PERM,
		.start = start_rules,
		.dumpit = dump_rules,
	}, {
		.cmd = RDMAFAULT_CMD_LIMIT_GET,
		.flags = GENL_ADMIN_PERM,
		.dumpit = dump_limits,
	}, {
		.cmd = RDMAFAULT_CMD_STREAM_GET,
		.flags = GENL_ADMIN_PERM,
		.doit = get_stream,
	}, {
		.cmd = RDMAFAULT_CMD_TOTALS_GET,
		.flags = GENL_ADMIN_PERM,
		.dumpit = dump_totals,
	}, {
		.cmd = RDMAFAULT_CMD_NETDEV_GET,
		.flags = GENL_ADMIN_PERM,
		.dumpit = dump_netdevs,
	},
};

/* Root of a user namespace passes this check only in a network namespace that gets no events. */
static const struct genl_multicast_group groups[] = {
	{ .name = RDMAFAULT_MCGRP_EVENTS, .flags = GENL_MCAST_CAP_NET_ADMIN },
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

int __init rf_netlink_init(void)
{
	return genl_register_family(&rf_family);
}

void rf_netlink_exit(void)
{
	genl_unregister_family(&rf_family);
}
