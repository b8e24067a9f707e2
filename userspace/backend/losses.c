// SPDX-License-Identifier: GPL-2.0
/* What the module and the library have had no room for. */
#include "library.h"
#include "netlink.h"

static void take_limit(const struct message *message, void *context)
{
	const char *name = message_string(message, RDMAFAULT_A_LIMIT_NAME);
	u64 hits = message_number(message, RDMAFAULT_A_LIMIT_HITS);
	struct qp_losses *losses = context;

	if (!strcmp(name, "closed_qps")) {
		losses->discarded = message_number(message, RDMAFAULT_A_DISCARDED_QPS);
		losses->closed = losses->discarded +
				 message_number(message, RDMAFAULT_A_LIMIT_USED);
		losses->room_for_closed = message_number(message, RDMAFAULT_A_LIMIT_MAX);
	} else if (!strcmp(name, "qps") || !strcmp(name, "connection_ends")) {
		losses->uncounted += hits;
	} else if (!strcmp(name, "bindings")) {
		losses->unbound += hits;
	}
}

static void take_shm(struct qp_losses *losses, const struct shm *shm)
{
	struct shm_header header = shm_header(shm);

	losses->uncounted += header.unlisted;
	losses->made_in_library += header.qps;
}

struct qp_losses qp_losses_fetch(void)
{
	struct shms shms = library_open();
	struct qp_losses losses = { .room_in_library = SHM_QPS };
	struct users_shm *each;

	if (private_shm)
		take_shm(&losses, private_shm);
	for_each_shm(each, &shms)
		take_shm(&losses, &each->shm);
	library_close(&shms);
	if (module_is_wanted())
		netlink_get(RDMAFAULT_CMD_LIMIT_GET, NULL, 0, take_limit, &losses);
	return losses;
}
