/* SPDX-License-Identifier: GPL-2.0 */
/* This back end is the module. Control goes in by debugfs, and results come out by netlink. */
#ifndef RF_BACKEND_MODULE_MODULE_H
#define RF_BACKEND_MODULE_MODULE_H

#include "backend/common/ops.h"

#define DEBUGFS_ADD "add "

extern const struct backend_ops module_ops;

/* genl.c */
bool module_is_loaded(void);
bool module_is_readable(void);
void module_disconnect(void);
void module_allow_unload(void);
bool module_was_unloaded(void);

/* debugfs.c */
bool module_is_writable(void);
int debugfs_open(const char *file);
u32 debugfs_write(int fd, const char *lines, bool with_notes);
void debugfs_command(const char *file, const char *line);

/* rules.c */
void module_list_rules(struct rule_list *list);
void module_delete_rules(const struct rule_record *rule, bool *done);
void module_lease_add(const struct lease *lease, struct leased_rule *rules, size_t count);
void module_lease_list(struct rule_list *list);
void module_lease_delete(const struct lease *lease, const struct leased_rule *rule, bool *done);
void module_lease_close(const struct lease *lease);

/* qps.c */
void module_list_qps(const char *filter, struct qp_list *list);
void module_list_totals(struct totals_list *list);

/* events.c */
void module_open_events(struct event_stream *stream);
void module_read_events(struct event_stream *stream, bool catch_up);

#endif
