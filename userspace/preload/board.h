/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A board is the file through which controllers give rules to the library, and
 * read its counts. The library maps it, so the counts outlive a killed program.
 * Controllers only read and write it: root's must survive whatever a user has
 * put there. The layout is private to one build.
 *
 * Who is alive is told by locks on bytes, which the kernel drops with their owner.
 */
#ifndef RF_BOARD_H
#define RF_BOARD_H

#include <fcntl.h>

#include "clock.h"
#include "core/progress.h"
#include "core/request.h"

#define BOARD_RULES 256
#define BOARD_QPS 16384
#define BOARD_PREFIX "rdmafault-"
#define BOARD_MEMFD "rdmafault"
#define LINK_NAME_MAX 64
/* Far from the module's, so that an ID names one rule on the machine. */
#define BOARD_FIRST_ID 1000001
/* The process of a rule that none is to take up. */
#define BOARD_NO_PROCESS U32_MAX

#define ENV_BOARD "RDMAFAULT_BOARD"	/* INODE:PATH */
#define ENV_ATTACH "RDMAFAULT_ATTACH"

#define LOCK_WRITER 0				/* held to change the rules */
#define LOCK_IN_USE 1				/* a board without it is stale */
#define LOCK_LEASE(serial) ((1LL << 33) + (serial))
#define LOCK_PROCESS(number) ((2LL << 33) + (number))
#define LOCK_SEEN(generation) ((3LL << 33) + (generation))
/* A process holds these while a rule is at work in it, which its triggers do not tell. */
#define LOCK_HOLDING(serial) ((4LL << 33) + (serial))	/* it holds a request */
#define LOCK_NAMED(serial) ((5LL << 33) + (serial))	/* its "pid" or "tree" names us */

struct board_header {
	u64 magic;
	u32 last_serial;
	atomic_uint generation;		/* a futex; rises with each change of the rules */
	atomic_uint processes;		/* that have opened a device so far */
	atomic_uint qps;		/* IDs given out so far */
	atomic_uint unlisted;		/* QPs for which there was no room */
};

/* It lies at its serial number modulo BOARD_RULES. */
struct board_rule {
	atomic_uint serial;		/* never reused; 0 if the place is free. Written last */
	u32 id;				/* as users know it: the module's, if that has it too */
	u32 own_id;			/* from board_new_id() */
	u32 process;			/* the only one that it is for; 0 for all */
	u32 leased;
	u32 aimed;			/* its "tree" is the controller that added it */
	u64 pid_namespace;		/* of the process that added it */
	u64 added_ticks;		/* "pid" and "tree" name no process that started later */
	atomic_uint ordinals;
	atomic64_t matched;
	atomic64_t fired;
	struct rf_trigger_shared shared;
	char wired[512];		/* " rxe0 rxe1 ": links where the module has the packets */
	char text[RF_LINE_MAX];
};

enum { BOARD_QP_FREE, BOARD_QP_CLAIMED, BOARD_QP_OPEN, BOARD_QP_CLOSED };

struct board_process {
	u32 number;
	u64 pid_namespace;
	u32 lineage[RF_LINEAGE_MAX];
	char comm[RF_COMM_LEN];
	char cgroup[RF_NAME_BYTES_MAX];
};

struct board_counts {
	u64 injected;
	struct rf_account account;
};

struct board_qp {
	atomic_uint use;
	u32 id;
	struct board_process process;
	char link[LINK_NAME_MAX];
	u32 port;
	u32 lqpn;
	u32 rqpn;
	u8 type;
	u8 state;
	u8 connected;
	u8 counting;			/* a rule selects it */
	struct rf_addr local;
	struct rf_addr peer;
	u8 counted;			/* a rule has selected it */
	struct board_counts counts;
	struct rf_lifetime lifetime;
	struct rf_progress progress;

	/* Written by "stat reset", which leaves the counts alone for those who are measuring. */
	struct board_reset {
		struct board_counts counts;	/* as they were then */
		u8 uncounted;			/* no rule has selected it since */
		u8 hidden;			/* it was closed */
	} reset;
};

/* Whether its account means anything. */
static inline bool board_qp_is_counted(const struct board_qp *qp)
{
	return qp->counting || qp->counted;
}

struct board_file {
	struct board_header header;
	struct board_rule rules[BOARD_RULES];
	struct board_qp qps[BOARD_QPS];
};

/* Locks are taken through a descriptor of their own, or we could not see ours. */
struct board {
	int fd;
	int lock_fd;
};

#define BOARD_AT(member) offsetof(struct board_file, member)

/* Those that return an int return 0 or an errno. */
const char *board_folder(void);
const char *board_strerror(int err);
int board_create(struct board *board);
int board_open(struct board *board, const char *path);
int board_open_commands(struct board *board, const char *address);
int board_open_users(struct board *board, uid_t user);
int board_attach(struct board *board);
void board_close(struct board *board);

u64 board_inode(const struct board *board);
bool board_lock(const struct board *board, off_t byte, short type);
bool board_is_locked(const struct board *board, off_t first, off_t count);
bool board_read(const struct board *board, size_t offset, void *data, size_t size);
bool board_write(const struct board *board, size_t offset, const void *data, size_t size);

u32 board_new_id(void);
int board_begin(const struct board *board);
int board_add(const struct board *board, struct board_rule *rule);
int board_delete(const struct board *board, u32 serial);
u32 board_commit(const struct board *board);
bool board_rule_lives(const struct board *board, u32 serial, bool leased);

const char *library_misses(const struct rf_rule *rule, enum rdmafault_transport transport);

/* pids.c */
u64 pid_namespace(void);
u64 boot_ticks(void);
bool pid_runs_since(u32 pid, u64 ticks);

static inline bool clause_names_pids(const struct rf_clause *clause)
{
	return !clause->negated &&
	       (clause->selector == RF_SEL_PID || clause->selector == RF_SEL_TREE);
}

#endif
