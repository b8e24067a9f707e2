/* SPDX-License-Identifier: GPL-2.0 */
/* The library, from the controller's side: the boards of our command and of attached jobs. */
#ifndef RF_BOARDS_H
#define RF_BOARDS_H

#include "preload/board.h"
#include "records.h"

struct users_board {
	struct board board;
	uid_t user;
	/* These two are known if it was found through /proc. */
	u64 inode;
	u32 pid;		/* a process that has it, unless it is for attached jobs */
};

/* Those of the attached jobs that we may control: our user's, or as root everyone's. */
struct boards {
	struct users_board *list;
	size_t count;
};

#define for_each_board(each, boards) \
	for (each = (boards)->list; each != (boards)->list + (boards)->count; each++)

/* That of a command which is not attached, once there is one. */
extern struct board *private_board;

/* boards.c */
struct boards boards_open(void);
void boards_close(struct boards *boards);
bool boards_are_all_wanted(void);
bool module_is_wanted(void);
struct board_header board_header(const struct board *board);
void board_publish(const struct board *board);
bool rule_is_same(const char *listed, const char *posted);
bool board_delete_rules(const struct board *board, const struct rule_record *which);
void board_merge_rules(const struct board *board, u32 pid, struct rule_list *list);
bool named_processes_run(const struct rf_selection *selection, u64 since_ticks);

/* board_search.c */
typedef void board_visitor(const struct users_board *found, void *context);

bool boards_search(board_visitor *visit, void *context);

/* rule_record.c */
bool module_rules_are_wanted(void);
struct rule_list module_rules_fetch(u32 first_id, u32 last_id);

/* board_qps.c */
void boards_merge_qps(const char *filter, struct qp_list *list);
bool boards_have_qp(const struct boards *boards, const struct rf_selection *selection);
void board_reset_qps(const struct board *board);

/* route.c */
struct route {
	bool module;
	bool library;
	bool could_be_wire;	/* on some link the library acts where the wire plane cannot */
};

struct route route_rule(const char *text, bool have_library, struct board_rule *posted);

#endif
