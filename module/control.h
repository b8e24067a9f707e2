/* SPDX-License-Identifier: GPL-2.0 */
/* The types and functions that the files of the top layer share. */
#ifndef RF_CONTROL_H
#define RF_CONTROL_H

#include "common/qp.h"
#include "common/ruleset.h"

/* A change collects the additions and deletions of one write, so that all or none take effect. */
struct rf_change {
	struct list_head added;
	struct list_head removed;
	u32 added_count;
	unsigned long freed_bindings;	/* The rules in @removed have this many bindings. */
	u64 last_inline_id;		/* Later in-line QPs have appeared during the change. */
};

struct rf_rule_status {
	struct rf_rule_counts counts;
	u32 planes;
	bool expired;
};

/* A field is a string if it has @text, an address if it has @addr, or else a number or a flag. */
struct rf_qp_field {
	const char *key;		/* Debugfs leaves out a field whose key is NULL. */
	u16 attr;
	bool present;
	u32 number;
	const char *const *names;	/* If set, debugfs prints the entry at @number. */
	const char *text;
	const struct rf_addr *addr;
	bool is_flag;
};

/* admit.c checks a well-formed rule against this machine's links and QPs. */
int rf_admit(struct rf_rule *rule, struct rf_error *error);
void rf_admit_notes(const struct rf_rule_entry *entry, struct rf_text *reply);
u32 rf_admit_planes(const struct rf_rule *rule);

/* change.c makes changes to the rule set, and ends the rules whose processes have exited. */
struct rf_rule_entry *rf_rule_entry_new(void);
void rf_rule_entry_free(struct rf_rule_entry *entry);
void rf_rule_entry_status(const struct rf_rule_entry *entry, struct rf_rule_status *status);

void rf_change_begin(struct rf_change *change);
int rf_change_add(struct rf_change *change, struct rf_rule_entry *entry);
bool rf_change_delete(struct rf_change *change, u32 id);
void rf_change_delete_all(struct rf_change *change, const void *lease);
void rf_change_commit(struct rf_change *change);
void rf_change_abort(struct rf_change *change);

void rf_rules_remove(const void *lease);
void rf_changes_exit(void);

/* client.c */
int rf_client_init(void);
void rf_client_exit(void);

/* command.c */
int rf_commands_run(const char *lines, size_t len, const void *lease, struct rf_text *reply);

/* debugfs.c */
void rf_debugfs_init(void);
void rf_debugfs_exit(void);

/* netlink.c */
extern struct genl_family rf_family;

/* profile.c */
int rf_profile_set(struct rf_scan *scan);
bool rf_profiles_end_change(struct rf_text *reply);

/* qp_fields.c lists the fields of a QP, for the debugfs file "qps" and for the netlink dump. */
int rf_qp_emit_fields(const struct rf_qp *qp, void *out,
		      int (*emit)(void *out, const struct rf_qp_field *field));

#endif
