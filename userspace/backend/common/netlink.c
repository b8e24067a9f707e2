// SPDX-License-Identifier: GPL-2.0
#include "ops.h"

struct mnl_socket *netlink_open(int protocol)
{
	struct mnl_socket *socket = mnl_socket_open2(protocol, SOCK_CLOEXEC);

	if (!socket || mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID))
		die(STATUS_REFUSED, "cannot open a netlink socket: %s", strerror(errno));
	return socket;
}

/* @callback must not send a request on the same socket. Return: 0 or an errno. */
int netlink_talk(struct mnl_socket *socket, const struct nlmsghdr *request, mnl_cb_t callback,
		 void *data)
{
	char buffer[NETLINK_RECEIVE_SIZE];
	int result = MNL_CB_OK;

	if (mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
		return errno;
	while (result > MNL_CB_STOP) {
		ssize_t len = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));

		if (len < 0)
			return errno;
		result = mnl_cb_run(buffer, len, request->nlmsg_seq, 0, callback, data);
	}
	return result < 0 ? errno : 0;
}
