/* SPDX-License-Identifier: GPL-2.0 */
/* These send requests to the module's family and to the kernel's RDMA netlink alike. */
#ifndef RF_BACKEND_COMMON_NETLINK_H
#define RF_BACKEND_COMMON_NETLINK_H

#include <libmnl/libmnl.h>

#define NETLINK_RECEIVE_SIZE 32768

struct mnl_socket *netlink_open(int protocol);
int netlink_talk(struct mnl_socket *socket, const struct nlmsghdr *request, mnl_cb_t callback,
		 void *data);

#endif
