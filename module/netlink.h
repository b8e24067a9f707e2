/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_NETLINK_H
#define RF_NETLINK_H

#include <net/genetlink.h>

extern struct genl_family rf_family;

int rf_netlink_init(void);
void rf_netlink_exit(void);

#endif
