// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <syslog.h>
#include <unistd.h>

#include "boards.h"
#include "control.h"
#include "core/names.h"
#include "netlink.h"

#define CATCH_UP_MS 10000

struct board *private_board;

static void try_board(struct boards *boards, uid_t user)
{
	struct users_board found = { .user = user };
	int err = board_open_users(&found.board, user);

	if (!err) {
		boards->list = grown(boards->list, boards->count, sizeof(found));
		boards->list[boards->count++] = found;
	} else if (err == EPROTO) {
		warning("cannot reach the attached jobs of user %u: %s", user, board_strerror(err));
	}
}

struct boards boards_open(void)
{
	char *pattern = format_string("%s/" BOARD_PREFIX "[1-9]*", board_folder());
	struct boards boards = {};
	glob_t others = {};
	size_t i;

	try_board(&boards, geteuid());
	if (!geteuid())
		glob(pattern, 0, NULL, &others);
	for (i = 0; i < others.gl_pathc; i++) {
		char *end, *name = strrchr(others.gl_pathv[i], '/') + 1;
		unsigned long user = strtoul(name + strlen(BOARD_PREFIX), &end, 10);

		if (!*end && user < U32_MAX)
			try_board(&boards, user);
	}
	globfree(&others);
	free(pattern);
	return boards;
}

void boards_close(struct boards *boards)
{
	while (boards->count)
		board_close(&boards->list[--boards->count].board);
	free(boards->list);
	boards->list = NULL;
}

/*
 * Whether we list the QPs of every board. A command that runs a program judges its own and
 * the attached jobs' alone: it can neither reach the others nor keep their counts from going.
 */
bool boards_are_all_wanted(void)
{
	return !current_command->wraps_program;
}

static void note_found(const struct users_board *found, void *any)
{
	*(bool *)any = true;
}

/* Where there is no library either, asking the module tells the user what is missing. */
bool module_is_wanted(void)
{
	struct boards boards = boards_open();
	bool have_library = private_board || boards.count;

	boards_close(&boards);
	if (module_is_ours())
		return true;
	if (!have_library && boards_are_all_wanted() && !module_answers_us())
		boards_search(note_found, &have_library);
	return !have_library;
}

struct board_header board_header(const struct board *board)
{
	struct board_header header = {};

	board_read(board, 0, &header, sizeof(header));
	return header;
}

/*
 * Ends what board_begin() began, and waits until every process has the change.
 * A stopped process costs one wait, not one for each rule and board.
 */
void board_publish(const struct board *board)
{
	u32 generation = board_commit(board);
	static bool gave_up;
	int waited;

	if (gave_up)
		return;
	for (waited = 0; generation && board_is_locked(board, LOCK_SEEN(0), generation); waited++) {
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
static bool read_rule(const struct board *board, u32 place, u32 id, struct board_rule *posted,
		      struct rf_rule *rule)
{
	struct rf_error error;
	struct rf_text text;

	if (!board_read(board, BOARD_AT(rules) + place * sizeof(*posted), posted,
			sizeof(*posted)) ||
	    (id && posted->id != id && posted->own_id != id) ||
	    !board_rule_lives(board, posted->serial, posted->leased) ||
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

static bool read_wanted_rule(const struct board *board, u32 place, const struct rule_record *which,
			     struct board_rule *posted)
{
	struct rf_rule rule;

	return read_rule(board, place, which ? which->id : 0, posted, &rule) &&
	       (!which || rule_is_same(which->text, posted->text));
}

/* Deletes all the rules if @which is NULL. Return: false, after a warning, if one stays. */
bool board_delete_rules(const struct board *board, const struct rule_record *which)
{
	struct board_rule rule;
	bool locked = false;
	int err = 0;
	u32 place;

	for (place = 0; !err && place < BOARD_RULES; place++) {
		if (!read_wanted_rule(board, place, which, &rule))
			continue;
		err = locked ? 0 : board_begin(board);
		locked = !err;
		if (err || !read_wanted_rule(board, place, which, &rule))
			continue;
		err = board_delete(board, rule.serial);
		/* Not its text, which any user may have written. */
		if (!err && board != private_board)
			syslog(LOG_NOTICE, "uid %u pid %d deleted rule %u from the library",
			       getuid(), getpid(), rule.id);
	}
	if (err)
		warning("cannot delete rule %u: %s", rule.id, board_strerror(err));
	if (locked)
		board_publish(board);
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

static bool has_expired(const struct board *board, const struct board_rule *posted,
			const struct rf_rule *rule)
{
	if (board_is_locked(board, LOCK_HOLDING(posted->serial), 1))
		return false;
	if (rf_trigger_expired(&rule->triggers, &posted->shared, monotonic_ns()))
		return true;
	/* A job says so if it is meant: it may be in a container, or outlive its tree's root. */
	return !named_processes_run(&rule->selection, posted->added_ticks) &&
	       posted->pid_namespace == pid_namespace() &&
	       !board_is_locked(board, LOCK_NAMED(posted->serial), 1);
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
void board_merge_rules(const struct board *board, u32 pid, struct rule_list *list)
{
	struct entry entries[BOARD_RULES] = {};
	struct board_rule posted;
	size_t count = 0, i;
	struct rf_rule rule;

	for (i = 0; i < BOARD_RULES; i++)
		if (read_rule(board, i, 0, &posted, &rule))
			entries[count++] = (struct entry){ posted.serial, posted.own_id, {
				.id = posted.id,
				.text = checked(strdup(posted.text)),
				.plane = rf_planes_name(RF_VERBS),
				.matched = posted.matched,
				.fired = posted.fired,
				.expired = has_expired(board, &posted, &rule),
				.leased = posted.leased,
				.pid = pid,
			} };
	qsort(entries, count, sizeof(*entries), compare_ages);
	for (i = 0; i < count; i++)
		merge_rule(list, entries[i].record, entries[i].own_id);
}
