// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <syslog.h>
#include <unistd.h>

#include "library.h"
#include "control.h"
#include "netlink.h"

#define CATCH_UP_MS 10000

struct shm *private_shm;

static void try_shm(struct shms *shms, uid_t user)
{
	struct users_shm found = { .user = user };
	int err = shm_open_users(&found.shm, user);

	if (!err) {
		shms->list = grown(shms->list, shms->count, sizeof(found));
		shms->list[shms->count++] = found;
	} else if (err == EPROTO) {
		warning("cannot reach the attached jobs of user %u: %s", user, shm_strerror(err));
	}
}

struct shms library_open(void)
{
	char *pattern = format_string("%s/" SHM_PREFIX "[1-9]*", shm_folder());
	struct shms shms = {};
	glob_t others = {};
	size_t i;

	try_shm(&shms, geteuid());
	if (!geteuid())
		glob(pattern, 0, NULL, &others);
	for (i = 0; i < others.gl_pathc; i++) {
		char *end, *name = strrchr(others.gl_pathv[i], '/') + 1;
		unsigned long user = strtoul(name + strlen(SHM_PREFIX), &end, 10);

		if (!*end && user < U32_MAX)
			try_shm(&shms, user);
	}
	globfree(&others);
	free(pattern);
	return shms;
}

void library_close(struct shms *shms)
{
	while (shms->count)
		shm_file_close(&shms->list[--shms->count].shm);
	free(shms->list);
	shms->list = NULL;
}

/*
 * Whether we list the QPs of every board. A command that runs a program judges its own and
 * the attached jobs' alone: it can neither reach the others nor keep their counts from going.
 */
bool library_are_all_wanted(void)
{
	return !current_command->wraps_program && current_command->program == PROGRAM_NONE;
}

static void note_found(const struct users_shm *found, void *any)
{
	*(bool *)any = true;
}

/* Where there is no library either, asking the module tells the user what is missing. */
bool module_is_wanted(void)
{
	struct shms shms = library_open();
	bool have_library = private_shm || shms.count;

	library_close(&shms);
	if (module_is_ours())
		return true;
	if (!have_library && library_are_all_wanted() && !module_answers_us())
		library_search(note_found, &have_library);
	return !have_library;
}

struct shm_header shm_header(const struct shm *shm)
{
	struct shm_header header = {};

	shm_read(shm, 0, &header, sizeof(header));
	return header;
}

/*
 * Ends what shm_begin() began, and waits until every process has the change.
 * A stopped process costs one wait, not one for each rule and board.
 */
void shm_publish(const struct shm *shm)
{
	u32 generation = shm_commit(shm);
	static bool gave_up;
	int waited;

	if (gave_up)
		return;
	for (waited = 0; generation && shm_is_locked(shm, LOCK_SEEN(0), generation); waited++) {
		if (waited == CATCH_UP_MS) {
			warning("warning: a process does not answer; if it is stopped, it gets the change when it goes on");
			gave_up = true;
			return;
		}
		usleep(1000);
	}
}

/*
 * The text is printed anew, since it is a user's.
 * Return: false if no live rule is there, or if @id is not 0 and not the rule's.
 */
static bool read_rule(const struct shm *shm, u32 place, u32 id, struct shm_rule *posted,
		      struct rf_rule *rule)
{
	struct rf_error error;
	struct rf_text text;

	if (!shm_read(shm, SHM_AT(rules) + place * sizeof(*posted), posted,
		      sizeof(*posted)) ||
	    (id && posted->id != id && posted->own_id != id) ||
	    !shm_rule_lives(shm, posted->serial, posted->leased) ||
	    !rf_rule_parse(rule, posted->text, strnlen(posted->text, RF_LINE_MAX), &error))
		return false;
	text = rf_text_in(posted->text, sizeof(posted->text));
	rf_rule_print(&text, rule);
	return true;
}

/* The module aims a command's rule with a "tree", which the command's own board leaves out. */
bool rule_is_same(const char *listed, const char *posted)
{
	int aim = 0;

	sscanf(listed, "tree %*u %n", &aim);
	return !strcmp(listed, posted) || !strcmp(listed + aim, posted);
}

static bool read_wanted_rule(const struct shm *shm, u32 place, const struct rule_record *which,
			     struct shm_rule *posted)
{
	struct rf_rule rule;

	return read_rule(shm, place, which ? which->id : 0, posted, &rule) &&
	       (!which || rule_is_same(which->text, posted->text));
}

/* Deletes all the rules if @which is NULL. Return: false, after a warning, if one stays. */
bool shm_delete_rules(const struct shm *shm, const struct rule_record *which)
{
	struct shm_rule rule;
	bool locked = false;
	int err = 0;
	u32 place;

	for (place = 0; !err && place < SHM_RULES; place++) {
		if (!read_wanted_rule(shm, place, which, &rule))
			continue;
		err = locked ? 0 : shm_begin(shm);
		locked = !err;
		if (err || !read_wanted_rule(shm, place, which, &rule))
			continue;
		err = shm_delete(shm, rule.serial);
		/* Not its text, which any user may have written. */
		if (!err && shm != private_shm)
			syslog(LOG_NOTICE, "uid %u pid %d deleted rule %u from the library",
			       getuid(), getpid(), rule.id);
	}
	if (err)
		warning("cannot delete rule %u: %s", rule.id, shm_strerror(err));
	if (locked)
		shm_publish(shm);
	return !err;
}

static bool any_process_runs(const struct rf_selection *selection, const struct rf_clause *clause,
			     u64 since_ticks)
{
	const union rf_value *value = selection->values + clause->first;
	int i;

	/* A range is too much to search. Only the library tells its processes from later ones. */
	for (i = 0; i < clause->count; i++, value++)
		if (value->range.low != value->range.high ||
		    pid_runs_since(value->range.low, since_ticks))
			return true;
	return false;
}

/* Return: false if all the processes that a "pid" or "tree" named at that time have ended. */
bool named_processes_run(const struct rf_selection *selection, u64 since_ticks)
{
	const struct rf_clause *clause;

	rf_for_each_clause(clause, selection)
		if (clause_names_pids(clause) && !any_process_runs(selection, clause, since_ticks))
			return false;
	return true;
}

static bool has_expired(const struct shm *shm, const struct shm_rule *posted,
			const struct rf_rule *rule)
{
	if (shm_is_locked(shm, LOCK_HOLDING(posted->serial), 1))
		return false;
	if (rf_trigger_expired(&rule->triggers, &posted->shared, monotonic_ns()))
		return true;
	/* A job says so if it is meant: it may be in a container, or outlive its tree's root. */
	return !named_processes_run(&rule->selection, posted->added_ticks) &&
	       posted->pid_namespace == pid_namespace() &&
	       !shm_is_locked(shm, LOCK_NAMED(posted->serial), 1);
}

/* A rule that is in several places is listed once. Takes @rule's text over. */
static void merge_rule(struct rule_list *list, struct rule_record rule, u32 own_id)
{
	bool id_is_taken = false;
	size_t i;

	for (i = 0; i < list->count; i++) {
		struct rule_record *same = &list->rules[i];

		id_is_taken |= same->id == rule.id;
		if ((same->id != rule.id && same->id != own_id) ||
		    !rule_is_same(same->text, rule.text))
			continue;
		same->matched += rule.matched;
		same->fired += rule.fired;
		same->expired &= rule.expired;
		if (strcmp(same->plane, rule.plane) != 0)
			same->plane = rf_planes_name(RF_WIRE | RF_VERBS);
		free(rule.text);
		return;
	}
	/* A module that is loaded anew gives out again the IDs of rules that live on here. */
	if (id_is_taken)
		rule.id = own_id;
	list->rules = grown(list->rules, list->count, sizeof(rule));
	list->rules[list->count++] = rule;
}

struct entry {
	u32 serial;
	u32 own_id;
	struct rule_record record;
};

static int compare_ages(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	return (a->serial > b->serial) - (a->serial < b->serial);
}

/* Adds the board's rules to @list, oldest first, as those of process @pid. */
void shm_merge_rules(const struct shm *shm, u32 pid, struct rule_list *list)
{
	struct entry entries[SHM_RULES] = {};
	struct shm_rule posted;
	size_t count = 0, i;
	struct rf_rule rule;

	for (i = 0; i < SHM_RULES; i++)
		if (read_rule(shm, i, 0, &posted, &rule))
			entries[count++] = (struct entry){ posted.serial, posted.own_id, {
				.id = posted.id,
				.text = checked(strdup(posted.text)),
				.plane = rf_planes_name(RF_VERBS),
				.matched = posted.matched,
				.fired = posted.fired,
				.expired = has_expired(shm, &posted, &rule),
				.leased = posted.leased,
				.pid = pid,
			} };
	qsort(entries, count, sizeof(*entries), compare_ages);
	for (i = 0; i < count; i++)
		merge_rule(list, entries[i].record, entries[i].own_id);
}
