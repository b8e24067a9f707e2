// SPDX-License-Identifier: GPL-2.0
/* This file lists and deletes the rules in a shm file. */
#include <syslog.h>
#include <unistd.h>

#include "library.h"

#define CATCH_UP_MS 10000

struct listed_rule {
	u32 serial;
	u32 own_id;
	struct rule_record record;
};

/*
 * This commits what shm_begin() began, and waits until every process has seen the change.
 * A stopped process costs one timeout in all, not one for each rule and file.
 */
void library_publish(const struct shm *shm)
{
	u32 generation = shm_commit(shm);
	static bool gave_up;
	int waited;

	if (gave_up)
		return;
	for (waited = 0; generation && shm_is_locked(shm, LOCK_SEEN(0), generation); waited++) {
		if (waited == CATCH_UP_MS) {
			warning("warning: a process does not answer; if it is suspended, the change takes effect when it resumes");
			gave_up = true;
			return;
		}
		usleep(1000);
	}
}

/*
 * Any user may have written the text, so it is parsed and printed again.
 * Return: false if the slot has no live rule, or if @id is not 0 and not the rule's.
 */
static bool read_rule(const struct shm *shm, u32 slot, u32 id, struct shm_rule *posted,
		      struct rf_rule *rule)
{
	struct rf_error error;
	struct rf_text text;

	if (!shm_read(shm, SHM_AT(rules) + slot * sizeof(*posted), posted,
		      sizeof(*posted)) ||
	    (id && posted->id != id && posted->own_id != id) ||
	    !shm_rule_lives(shm, posted->serial, posted->leased) ||
	    !rf_rule_parse(rule, posted->text, strnlen(posted->text, RF_LINE_MAX), &error))
		return false;
	text = rf_text_in(posted->text, sizeof(posted->text));
	rf_rule_print(&text, rule);
	return true;
}

/* Return: the rule without the selector that rule_with_target() has put before it. */
const char *rule_skip_own_tree(const char *text)
{
	size_t len = strlen(own_tree_selector());

	return !strncmp(text, own_tree_selector(), len) && text[len] == ' ' ? text + len + 1 : text;
}

/* In the module a command's rule starts with a "tree" selector, which a private file omits. */
bool library_rule_is_same(const char *listed, const char *posted)
{
	int skip = 0;

	sscanf(listed, "tree %*u %n", &skip);
	return !strcmp(listed, posted) || !strcmp(listed + skip, posted);
}

static bool read_wanted_rule(const struct shm *shm, u32 slot, const struct rule_record *which,
			     struct shm_rule *posted)
{
	struct rf_rule rule;

	return read_rule(shm, slot, which ? which->id : 0, posted, &rule) &&
	       (!which || library_rule_is_same(which->text, posted->text));
}

/* This deletes every rule if @which is NULL. Return: false, after a warning, if one stays. */
bool library_delete_rules(const struct shm *shm, const struct rule_record *which)
{
	struct shm_rule rule;
	bool locked = false;
	int err = 0;
	u32 slot;

	for (slot = 0; !err && slot < SHM_RULES; slot++) {
		if (!read_wanted_rule(shm, slot, which, &rule))
			continue;
		/* The slot is read again under the lock, because another writer may reuse it. */
		err = locked ? 0 : shm_begin(shm);
		locked = !err;
		if (err || !read_wanted_rule(shm, slot, which, &rule))
			continue;
		err = shm_delete(shm, rule.serial);
		/* The text is not logged, because any user may have written it. */
		if (!err && shm != private_shm)
			syslog(LOG_NOTICE, "uid %u pid %d deleted rule %u from the library",
			       getuid(), getpid(), rule.id);
	}
	if (err)
		warning("cannot delete rule %u: %s", rule.id, shm_strerror(err));
	if (locked)
		library_publish(shm);
	return !err;
}

static bool any_process_runs(const struct rf_selection *selection, const struct rf_clause *clause,
			     u64 since_ticks)
{
	const union rf_value *value = selection->values + clause->first;
	int i;

	/* A range is too costly to search, so we assume that one of its processes runs. */
	for (i = 0; i < clause->count; i++, value++)
		if (value->range.low != value->range.high ||
		    pid_runs_since(value->range.low, since_ticks))
			return true;
	return false;
}

/* Return: false if all the processes that a "pid" or "tree" named at that time have ended. */
bool selection_pids_run(const struct rf_selection *selection, u64 since_ticks)
{
	const struct rf_clause *clause;

	rf_for_each_clause(clause, selection)
		if (clause_names_pids(clause) && !any_process_runs(selection, clause, since_ticks))
			return false;
	return true;
}

static bool rule_has_expired(const struct shm *shm, const struct shm_rule *posted,
			     const struct rf_rule *rule)
{
	if (shm_is_locked(shm, LOCK_HOLDING(posted->serial), 1))
		return false;
	if (rf_trigger_expired(&rule->triggers, &posted->shared, monotonic_ns()))
		return true;
	/* A job that the rule names holds a lock, as its PIDs may be hidden or have ended. */
	return !selection_pids_run(&rule->selection, posted->added_ticks) &&
	       posted->pid_namespace == pid_namespace() &&
	       !shm_is_locked(shm, LOCK_NAMED(posted->serial), 1);
}

/* A rule that is in several places is listed once. This takes ownership of @rule's text. */
static void merge_rule(struct rule_list *list, struct rule_record rule, u32 own_id)
{
	bool id_is_taken = false;

	array_for_each(same, list->rules, list->count) {
		id_is_taken |= same->id == rule.id;
		if ((same->id != rule.id && same->id != own_id) ||
		    !library_rule_is_same(same->text, rule.text))
			continue;
		same->matched += rule.matched;
		same->fired += rule.fired;
		same->expired &= rule.expired;
		if (strcmp(same->plane, rule.plane) != 0)
			same->plane = rf_planes_name(RF_WIRE | RF_VERBS);
		free(rule.text);
		return;
	}
	/* A reloaded module reuses IDs that rules in the library may still have. */
	if (id_is_taken)
		rule.id = own_id;
	*array_append(list->rules, list->count) = rule;
}

static int compare_serials(const void *first, const void *second)
{
	const struct listed_rule *a = first, *b = second;

	return COMPARE(a->serial, b->serial);
}

/* This adds the file's rules to @list, oldest first, and marks them as those of process @pid. */
void library_merge_rules(const struct shm *shm, u32 pid, struct rule_list *list)
{
	struct listed_rule entries[SHM_RULES] = {};
	struct shm_rule posted;
	size_t count = 0, i;
	struct rf_rule rule;

	for (i = 0; i < SHM_RULES; i++) {
		struct shm_rule_counts counts;

		if (!read_rule(shm, i, 0, &posted, &rule))
			continue;
		counts = shm_rule_counts(shm, posted.serial);
		entries[count++] = (struct listed_rule){ posted.serial, posted.own_id, {
			.id = posted.id,
			.text = checked(strdup(posted.text)),
			.plane = rf_planes_name(RF_VERBS),
			.matched = counts.matched,
			.fired = counts.fired,
			.expired = rule_has_expired(shm, &posted, &rule),
			.leased = posted.leased,
			.pid = pid,
		} };
	}
	qsort(entries, count, sizeof(*entries), compare_serials);
	array_for_each(entry, entries, count)
		merge_rule(list, entry->record, entry->own_id);
}
