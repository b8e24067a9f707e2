/* SPDX-License-Identifier: GPL-2.0 */
/* Results, from the module's generic netlink family. A failure is fatal, unless it is outlived. */
#ifndef RF_BACKEND_NETLINK_H
#define RF_BACKEND_NETLINK_H

#include <libmnl/libmnl.h>

#include "util/cli.h"

struct message {
	enum rdmafault_cmd cmd;
	const struct nlattr *attr[__RDMAFAULT_A_COUNT];
};

typedef void message_handler(const struct message *message, void *context);

struct mnl_socket *netlink_open(int protocol);
int netlink_talk(struct mnl_socket *socket, const struct nlmsghdr *request, mnl_cb_t callback,
		 void *data);
void netlink_get(enum rdmafault_cmd cmd, const char *filter, u32 first_rule,
		 message_handler *handler, void *context);
void netlink_disconnect(void);
void netlink_outlive_module(void);
bool module_was_outlived(void);
struct mnl_socket *netlink_subscribe(void);
bool netlink_receive(struct mnl_socket *events, message_handler *handler, void *context);

/* 0 or NULL if the attribute is absent. */
u64 message_number(const struct message *message, enum rdmafault_attr type);
const char *message_string(const struct message *message, enum rdmafault_attr type);
const char *message_name(const struct message *message, enum rdmafault_attr type,
			 struct rf_names names);
char *message_link(const struct message *message);
void message_numbers(const struct message *message, enum rdmafault_attr type, u64 *values,
		     bool *present, size_t count);
void message_rtt(const struct message *message, u64 *buckets);

noreturn void die_not_loaded(void);
noreturn void die_not_root(void);
bool module_is_loaded(void);
bool module_answers_us(void);

#endif
