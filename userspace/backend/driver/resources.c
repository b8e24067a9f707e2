// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"
#include "backend/nldev.h"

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

struct counts {
	const struct kind *kind;
	json_object *counts;
};

static void count_entry(struct counts *counts, const struct nlattr *entry)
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
	key = format_string("%s of %s", counts->kind->name, owner);
	json_add_number(counts->counts, key, number_member(counts->counts, key) + 1);
	free(key);
}

static int take_table(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *attr, *entry;
	struct counts *counts = data;

	mnl_attr_for_each(attr, message, 0)
		if (mnl_attr_get_type(attr) == counts->kind->table)
			mnl_attr_for_each_nested(entry, attr)
				count_entry(counts, entry);
	return MNL_CB_OK;
}

json_object *resources_count(void)
{
	struct counts counts = { .counts = checked(json_object_new_object()) };

	for (counts.kind = kinds; counts.kind < kinds + ARRAY_SIZE(kinds); counts.kind++) {
		int err = nldev_dump_devices(counts.kind->cmd, take_table, &counts);

		if (err)
			die(STATUS_REFUSED, "cannot list the RDMA devices: %s", strerror(err));
	}
	return counts.counts;
}
