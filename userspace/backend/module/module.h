/* SPDX-License-Identifier: GPL-2.0 */
/* This back end is the module. Control goes in by debugfs, and results come out by netlink. */
#ifndef RF_BACKEND_MODULE_MODULE_H
#define RF_BACKEND_MODULE_MODULE_H

#include "backend/common/ops.h"

#define DEBUGFS_ADD "add "

extern const struct backend_ops module_ops;

/* genl.c queries the generic netlink family. A failure ends the program. */
struct message {
	enum rdmafault_cmd cmd;
	const struct nlattr *attr[__RDMAFAULT_A_COUNT];
};

typedef void message_handler(const struct message *message, void *context);

void genl_get(enum rdmafault_cmd cmd, const char *filter, u32 first_rule,
	      message_handler *handler, void *context);
void genl_get_qps(const char *filter, u64 driver_errors, message_handler *handler, void *context);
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
bool module_is_readable(void);

/* debugfs.c */
int debugfs_try_open(const char *file, int flags);
int debugfs_open(const char *file);
u32 debugfs_write(int fd, const char *lines, bool with_notes);
void debugfs_command(const char *file, const char *line);

/* qps.c */
void module_list_qps(const char *filter, struct qp_list *list);
void module_list_pfc(const struct rf_selection *filter, struct pfc_list *list);

/* events.c */
void module_open_events(struct event_stream *stream);

#endif
