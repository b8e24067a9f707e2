// SPDX-License-Identifier: GPL-2.0
#include "nldev.h"

struct devices {
	u32 *indexes;
	size_t count;
};

static int take_device(const struct nlmsghdr *message, void *data)
{
	struct devices *devices = data;
	const struct nlattr *attr;

	mnl_attr_for_each(attr, message, 0) {
		if (mnl_attr_get_type(attr) != RDMA_NLDEV_ATTR_DEV_INDEX)
			continue;
		devices->indexes = grown(devices->indexes, devices->count, sizeof(u32));
		devices->indexes[devices->count++] = mnl_attr_get_u32(attr);
	}
	return MNL_CB_OK;
}

/* Return: 0 or an errno. */
static int dump(u8 cmd, const u32 *device, mnl_cb_t callback, void *data)
{
	struct mnl_socket *socket = netlink_open(NETLINK_RDMA);
	char buffer[64] = {};
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	int err;

	request->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, cmd);
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	if (device)
		mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, *device);
	/* Counters are bound to no other resource, but the kernel wants it said. */
	if (cmd == RDMA_NLDEV_CMD_STAT_GET)
		mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_STAT_RES, RDMA_NLDEV_ATTR_RES_QP);
	err = netlink_talk(socket, request, callback, data);
	mnl_socket_close(socket);
	return err;
}

/*
 * Dumps @cmd for each device. One that has gone meanwhile answers with an error,
 * and has nothing. Return: 0, or an errno if the devices cannot be listed.
 */
int nldev_dump_devices(u8 cmd, mnl_cb_t callback, void *data)
{
	struct devices devices = {};
	int err = dump(RDMA_NLDEV_CMD_GET, NULL, take_device, &devices);
	size_t i;

	for (i = 0; i < devices.count; i++)
		dump(cmd, &devices.indexes[i], callback, data);
	free(devices.indexes);
	return err;
}
