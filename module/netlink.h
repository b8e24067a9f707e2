/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_NETLINK_H
#define RF_NETLINK_H

#include <net/genetlink.h>

#include "core/base.h"

extern struct genl_family rf_family;

static inline int rf_nla_put_u64(struct sk_buff *skb, enum rdmafault_attr type, u64 value)
{
	return nla_put_u64_64bit(skb, type, value, RDMAFAULT_A_PAD);
}

int rf_netlink_init(void);
void rf_netlink_exit(void);

#endif
