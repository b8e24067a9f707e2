// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <syslog.h>
#include <unistd.h>

#include "boards.h"
#include "control.h"
#include "core/names.h"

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
}

/* Where there is no library either, asking the module tells the user what is missing. */
bool module_is_wanted(void)
{
	struct boards boards = boards_open();
	bool have_library = private_board || boards.count;

	boards_close(&boards);
	return !have_library || module_is_ours();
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

/* Return: false if no live rule with such an ID is in that place. */
static bool read_rule(const struct board *board, u32 place, u32 first_id, u32 last_id,
		      struct board_rule *rule)
{
	if (!board_read(board, BOARD_AT(rules) + place * sizeof(*rule), rule, sizeof(*rule)))
		return false;
	rule->text[sizeof(rule->text) - 1] = '\0';
	return rule->id >= first_id && rule->id <= last_id &&
	       board_rule_lives(board, rule->serial, rule->leased);
}

/* Return: false, after a warning, if the board is locked and keeps them. */
bool board_delete_rules(const struct board *board, u32 first_id, u32 last_id)
{
	struct board_rule rule;
	bool found = false;
	u32 place;
	int err;

	for (place = 0; place < BOARD_RULES; place++) {
		if (!read_rule(board, place, first_id, last_id, &rule))
			continue;
		err = found ? 0 : board_begin(board);
		if (err) {
			warning("cannot delete rule %u: %s", rule.id, board_strerror(err));
			return false;
		}
		found = true;
		if (!read_rule(board, place, first_id, last_id, &rule))
			continue;
		board_delete(board, rule.serial);
		/* Not its text, which any user may have written. */
		if (board != private_board)
			syslog(LOG_NOTICE, "uid %u pid %d deleted rule %u from attached jobs",
			       getuid(), getpid(), rule.id);
	}
	if (found)
		board_publish(board);
	return true;
}

/* Each user gives out the library's IDs alone, so two rules can have the same. */
static bool comes_before(const struct rule_record *listed, const struct rule_record *rule)
{
	if (listed->id != rule->id)
		return listed->id < rule->id;
	return rule->id >= BOARD_FIRST_ID && strcmp(listed->text, rule->text) != 0;
}

static void merge_rule(struct rule_list *list, struct rule_record rule)
{
	struct rule_record *same = list->rules;
	size_t after;

	while (same != list->rules + list->count && comes_before(same, &rule))
		same++;
	after = list->rules + list->count - same;
	if (after && same->id == rule.id) {
		same->matched += rule.matched;
		same->fired += rule.fired;
		same->expired &= rule.expired;
		if (strcmp(same->plane, rule.plane) != 0)
			same->plane = rf_planes_name(RF_WIRE | RF_VERBS);
		free(rule.text);
		return;
	}
	list->rules = grown(list->rules, list->count, sizeof(rule));
	same = list->rules + list->count++ - after;
	memmove(same + 1, same, after * sizeof(rule));
	*same = rule;
}

/* A rule that is in several places is listed once. Its text is printed anew: it is a user's. */
void board_merge_rules(const struct board *board, u32 first_id, u32 last_id, struct rule_list *list)
{
	struct board_rule posted;
	char line[RF_LINE_MAX];
	struct rf_error error;
	struct rf_rule rule;
	u32 place;

	for (place = 0; place < BOARD_RULES; place++) {
		struct rf_text text = rf_text_in(line, sizeof(line));

		if (!read_rule(board, place, first_id, last_id, &posted) ||
		    !rf_rule_parse(&rule, posted.text, strlen(posted.text), &error))
			continue;
		rf_rule_print(&text, &rule);
		merge_rule(list, (struct rule_record){
			.id = posted.id,
			.text = checked(strdup(line)),
			.plane = rf_planes_name(RF_VERBS),
			.matched = posted.matched,
			.fired = posted.fired,
			.expired = rf_trigger_expired(&rule.triggers, &posted.shared,
						      monotonic_ns()),
			.leased = posted.leased,
		});
	}
}
