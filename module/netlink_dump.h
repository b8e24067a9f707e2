/* SPDX-License-Identifier: GPL-2.0 */
/* The helpers that the netlink dumps share. */
#ifndef RF_NETLINK_DUMP_H
#define RF_NETLINK_DUMP_H

#include "common/compat.h"
#include "common/event.h"

/* These are indices into netlink_callback.args. */
enum { RF_ARG_NEXT, RF_ARG_FILTER };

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

static inline int rf_put_string(struct sk_buff *skb, enum rdmafault_attr type, const char *string)
{
	return string ? nla_put_string(skb, type, string) : 0;
}

static inline int rf_put_link_name(struct sk_buff *skb, const struct rf_qp_info *info)
{
	return nla_put_string(skb, RDMAFAULT_A_LINK, info->link) ||
	       (info->port && nla_put_u32(skb, RDMAFAULT_A_PORT, info->port)) ||
	       rf_put_string(skb, RDMAFAULT_A_NO_WIRE, READ_ONCE(info->no_wire));
}

/* netlink_qps.c */
int rf_dump_qps_start(struct netlink_callback *cb);
int rf_dump_qps(struct sk_buff *skb, struct netlink_callback *cb);
int rf_dump_qps_done(struct netlink_callback *cb);
int rf_dump_totals(struct sk_buff *skb, struct netlink_callback *cb);

#endif
