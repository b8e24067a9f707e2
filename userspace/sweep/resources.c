// SPDX-License-Identifier: GPL-2.0
/* A census of RDMA resources, from the kernel's own tracker. */
#include <rdma/rdma_netlink.h>

#include "netlink.h"
#include "sweep.h"

static const struct kind {
	const char *name;
	u8 cmd;
	u16 table;
} kinds[] = {
	{ "pd", RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD },
	{ "cq", RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ },
	{ "qp", RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP },
	{ "mr", RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR },
	{ "srq", RDMA_NLDEV_CMD_RES_SRQ_GET, RDMA_NLDEV_ATTR_RES_SRQ },
	{ "cm_id", RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID },
	{ "context", RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX },
};

struct census {
	u32 *devices;
	size_t device_count;
	const struct kind *kind;
	json_object *counts;
};

static int take_device(const struct nlmsghdr *message, void *data)
{
	struct census *census = data;
	const struct nlattr *attr;

	mnl_attr_for_each(attr, message, 0) {
		if (mnl_attr_get_type(attr) != RDMA_NLDEV_ATTR_DEV_INDEX)
			continue;
		census->devices = grown(census->devices, census->device_count, sizeof(u32));
		census->devices[census->device_count++] = mnl_attr_get_u32(attr);
	}
	return MNL_CB_OK;
}

static void count_entry(struct census *census, const struct nlattr *entry)
{
	const char *owner = "a program";
	const struct nlattr *attr;
	char *key;

	mnl_attr_for_each_nested(attr, entry)
		if (mnl_attr_get_type(attr) == RDMA_NLDEV_ATTR_RES_KERN_NAME)
			owner = mnl_attr_get_str(attr);
	/* Its pool of CQs grows on demand, and never shrinks. */
	if (!strcmp(owner, "ib_core"))
		return;
	key = format_string("%s of %s", census->kind->name, owner);
	json_add_number(census->counts, key, number_member(census->counts, key) + 1);
	free(key);
}

static int take_table(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *attr, *entry;
	struct census *census = data;

	mnl_attr_for_each(attr, message, 0)
		if (mnl_attr_get_type(attr) == census->kind->table)
			mnl_attr_for_each_nested(entry, attr)
				count_entry(census, entry);
	return MNL_CB_OK;
}

/* Return: 0 or an errno. */
static int dump(u8 cmd, const u32 *device, mnl_cb_t callback, struct census *census)
{
	struct mnl_socket *socket = netlink_open(NETLINK_RDMA);
	char buffer[64] = {};
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	int err;

	request->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, cmd);
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	if (device)
		mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, *device);
	err = netlink_talk(socket, request, callback, census);
	mnl_socket_close(socket);
	return err;
}

json_object *resources_count(void)
{
	struct census census = { .counts = checked(json_object_new_object()) };
	int err = dump(RDMA_NLDEV_CMD_GET, NULL, take_device, &census);
	size_t i;

	if (err)
		die(STATUS_REFUSED, "cannot list the RDMA devices: %s", strerror(err));
	/* A device that has gone meanwhile answers with an error, and has nothing. */
	for (i = 0; i < census.device_count; i++)
		for (census.kind = kinds; census.kind < kinds + ARRAY_SIZE(kinds); census.kind++)
			dump(census.kind->cmd, &census.devices[i], take_table, &census);
	free(census.devices);
	return census.counts;
}

/* Return: what there is now and was not then, for the caller to free; or NULL. */
char *resources_beyond(json_object *census)
{
	json_object *now = resources_count();
	char list[512];
	struct rf_text text = rf_text_in(list, sizeof(list));

	json_object_object_foreach(now, key, count)
		if (json_object_get_uint64(count) > number_member(census, key))
			rf_text_add(&text, "%s%llu %s", text.len ? ", " : "",
				    json_object_get_uint64(count) - number_member(census, key),
				    key);
	json_object_put(now);
	return text.len ? checked(strdup(list)) : NULL;
}
