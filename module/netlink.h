/* SPDX-License-Identifier: GPL-2.0 */
/* What the netlink dumps share. */
#ifndef RF_NETLINK_H
#define RF_NETLINK_H

#include "common/event.h"
#include "control.h"

/* These are indices into netlink_callback.args. */
enum { ARG_NEXT, ARG_FILTER };

/* netlink_qp.c */
int rf_dump_qps_start(struct netlink_callback *cb);
int rf_dump_qps(struct sk_buff *skb, struct netlink_callback *cb);
int rf_dump_qps_done(struct netlink_callback *cb);
int rf_dump_totals(struct sk_buff *skb, struct netlink_callback *cb);

static inline void *rf_dump_begin(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct genlmsghdr *request = nlmsg_data(cb->nlh);

	return genlmsg_put(skb, NETLINK_CB(cb->skb).portid, cb->nlh->nlmsg_seq,
			   rf_dump_info(cb)->family, NLM_F_MULTI, request->cmd);
}

/* Return: whether the message fitted. If not, the next call of the dump starts with it. */
static inline bool rf_dump_end(struct sk_buff *skb, void *header, bool overflowed)
{
	if (overflowed)
		genlmsg_cancel(skb, header);
	else
		genlmsg_end(skb, header);
	return !overflowed;
}

/* Adds one message, whose attributes the expression @put adds. Return: as rf_dump_end(). */
#define rf_dump_message(skb, cb, put) ({ \
	struct sk_buff *__skb = (skb); \
	void *__header = rf_dump_begin(__skb, cb); \
	__header && rf_dump_end(__skb, __header, put); \
})

static inline int rf_nla_put_link(struct sk_buff *skb, const struct rf_qp_info *info)
{
	const char *no_wire = READ_ONCE(info->no_wire);

	return nla_put_string(skb, RDMAFAULT_A_LINK, info->link) ||
	       (info->port && nla_put_u32(skb, RDMAFAULT_A_PORT, info->port)) ||
	       (no_wire && nla_put_string(skb, RDMAFAULT_A_NO_WIRE, no_wire));
}

/* The nest has the values from 1 on. Type 0 is padding. */
static inline int rf_nla_put_numbers(struct sk_buff *skb, int type, const u64 *values, int count)
{
	struct nlattr *nest = nla_nest_start(skb, type);
	int i;

	if (!nest)
		return -EMSGSIZE;
	for (i = 1; i < count; i++)
		if (nla_put_u64_64bit(skb, i, values[i], 0))
			return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

#endif
