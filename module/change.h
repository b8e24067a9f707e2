/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CHANGE_H
#define RF_CHANGE_H

#include "common/ruleset.h"

/* A change collects the additions and deletions of one write, so that all or none take effect. */
struct rf_change {
	struct list_head added;
	struct list_head removed;
	u32 added_count;
	unsigned long freed_bindings;	/* The rules in @removed have this many bindings. */
};

struct rf_rule_status {
	struct rf_rule_counts counts;
	u32 planes;
	bool expired;
};

struct rf_rule_entry *rf_rule_entry_new(void);
void rf_rule_entry_free(struct rf_rule_entry *entry);
void rf_rule_entry_status(const struct rf_rule_entry *entry, struct rf_rule_status *status);

void rf_change_begin(struct rf_change *change);
int rf_change_add(struct rf_change *change, struct rf_rule_entry *entry);
int rf_change_reserve(struct rf_change *change, struct rf_rule_entry *entry);
bool rf_change_delete(struct rf_change *change, u32 id);
void rf_change_delete_all(struct rf_change *change, const void *lease);
void rf_change_commit(struct rf_change *change);
void rf_change_abort(struct rf_change *change);

void rf_rules_remove(const void *lease);
void rf_changes_exit(void);

#endif
