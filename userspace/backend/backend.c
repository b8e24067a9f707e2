// SPDX-License-Identifier: GPL-2.0
#include "backend/driver/driver.h"
#include "control.h"
#include "library.h"
#include "netlink.h"

bool backend_is_available(void)
{
	return module_is_ours() || !module_is_wanted();
}

void backend_check_access(void)
{
	if (module_is_ours())
		module_rules_fetch(U32_MAX, U32_MAX);
}

bool backend_module_is_loaded(void)
{
	return module_is_loaded();
}

void backend_disconnect(void)
{
	netlink_disconnect();
}

struct qp_list ports_fetch(void)
{
	struct qp_list list = {};

	driver_fetch_ports(&list);
	return list;
}

struct visit {
	link_handler *link;
	limit_handler *limit;
	void *context;
};

static void take_link(const struct message *message, void *context)
{
	const struct visit *visit = context;
	char *name = message_link(message);

	visit->link(&(struct link_record){
		.name = name, .transport = message_number(message, RDMAFAULT_A_TRANSPORT)
	}, visit->context);
	free(name);
}

void links_for_each(enum module_use use, link_handler *handler, void *context)
{
	struct visit visit = { .link = handler, .context = context };

	if (use == MODULE_REQUIRED || module_is_wanted())
		netlink_get(RDMAFAULT_CMD_LINK_GET, NULL, 0, take_link, &visit);
}

static void take_limit(const struct message *message, void *context)
{
	const struct visit *visit = context;

	visit->limit(&(struct limit_record){
		.name = message_string(message, RDMAFAULT_A_LIMIT_NAME),
		.hits = message_number(message, RDMAFAULT_A_LIMIT_HITS),
	}, visit->context);
}

void limits_for_each(limit_handler *handler, void *context)
{
	struct visit visit = { .limit = handler, .context = context };

	netlink_get(RDMAFAULT_CMD_LIMIT_GET, NULL, 0, take_limit, &visit);
}

static void warn_if_hit(const struct message *message, void *unused)
{
	/* The other limits announce themselves, or are reached in the normal course of things. */
	static const char *const silent[] = {
		"qps", "connection_ends", "bindings", "held_packet_bytes", "held_requests"
	};
	const char *name = message_string(message, RDMAFAULT_A_LIMIT_NAME);
	u64 hits = message_number(message, RDMAFAULT_A_LIMIT_HITS);
	size_t i;

	for (i = 0; hits && i < ARRAY_SIZE(silent); i++)
		if (!strcmp(name, silent[i]))
			warning("warning: the limit on %s was reached %llu times since the module was loaded, so QPs or faults may be missing",
				name, hits);
}

void limits_warn(void)
{
	struct shms shms = library_open();
	u32 unlisted = private_shm ? shm_header(private_shm).unlisted : 0;
	struct users_shm *each;

	for_each_shm(each, &shms)
		unlisted += shm_header(&each->shm).unlisted;
	library_close(&shms);
	if (unlisted)
		warning("warning: the library lists %u QPs at most; %u more got their faults, but are not shown",
			SHM_QPS, unlisted);
	if (module_is_wanted())
		netlink_get(RDMAFAULT_CMD_LIMIT_GET, NULL, 0, warn_if_hit, NULL);
}
