/* SPDX-License-Identifier: GPL-2.0 */
/* These query the module's generic netlink family. A failure ends the program. */
#ifndef RF_BACKEND_MODULE_GENL_H
#define RF_BACKEND_MODULE_GENL_H

#include "backend/common/netlink.h"
#include "module.h"

struct message {
	enum rdmafault_cmd cmd;
	const struct nlattr *attr[__RDMAFAULT_A_COUNT];
};

typedef void message_handler(const struct message *message, void *context);

void genl_get(enum rdmafault_cmd cmd, const char *filter, u32 first_rule,
	      message_handler *handler, void *context);
int genl_subscribe(void);
bool genl_receive(int fd, message_handler *handler, void *context);

/* These return 0 or NULL if the attribute is absent. */
u64 message_number(const struct message *message, enum rdmafault_attr type);
const char *message_string(const struct message *message, enum rdmafault_attr type);
const char *message_name(const struct message *message, enum rdmafault_attr type,
			 struct rf_names names);
char *message_link(const struct message *message);

noreturn void die_not_loaded(void);
noreturn void die_not_root(void);

#endif
