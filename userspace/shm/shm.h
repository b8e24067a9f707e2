/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Through a shm file, controllers give rules to the library and read its counts. The library
 * maps the file, so the counts outlive a killed application. Controllers use only pread() and
 * pwrite(), because root's controller must survive whatever a user does to the file. The layout
 * is private to one build.
 *
 * Byte-range locks show who is alive, because the kernel drops them when their owner dies.
 */
#ifndef RF_SHM_SHM_H
#define RF_SHM_SHM_H

#include <fcntl.h>

#include "util/clock.h"
#include "core/nic/profile.h"
#include "core/rule/progress.h"
#include "core/verbs/account.h"

#define SHM_RULES 256
#define SHM_QPS 16384
/* On a larger machine, some CPUs share their counters. */
#define SHM_CPUS 256
#define CACHE_LINE 64
#define SHM_PREFIX "rdmafault-"
#define SHM_MEMFD "rdmafault"		/* Controllers find a job by a file of this name. */
#define SHM_MEMFD_UNLISTED "rdmafault-unlisted"
#define LINK_NAME_MAX 64
/* The library's rule IDs start far above the module's, so an ID is unique on the machine. */
#define SHM_FIRST_ID 1000001
/* No process applies a rule that has this as its @process. */
#define SHM_NO_PROCESS U32_MAX

#define ENV_SHM "RDMAFAULT_BOARD"	/* Its value is INODE:PATH. */
#define ENV_ATTACH "RDMAFAULT_ATTACH"
#define ENV_PROFILE "RDMAFAULT_PROFILE"

#define LOCK_WRITER 0				/* It is held to change the rules. */
#define LOCK_IN_USE 1				/* A file without this lock is stale. */
#define LOCK_LEASE(serial) ((1LL << 33) + (serial))
#define LOCK_PROCESS(number) ((2LL << 33) + (number))
#define LOCK_SEEN(generation) ((3LL << 33) + (generation))
/* A process holds these to keep a rule listed as active, whatever its triggers say. */
#define LOCK_HOLDING(serial) ((4LL << 33) + (serial))	/* The rule holds a request. */
#define LOCK_NAMED(serial) ((5LL << 33) + (serial))	/* "pid" or "tree" names the process. */

struct shm_header {
	u64 magic;
	u32 last_serial;
	atomic_uint generation;		/* This futex rises with each change of the rules. */
	atomic_uint processes;		/* This many have opened a device. */
	atomic_uint qps;		/* This many QP IDs have been given out. */
	atomic_uint unlisted;		/* There was no room for this many QPs. */
};

/* A rule's slot is its serial number modulo SHM_RULES. */
struct shm_rule {
	atomic_uint serial;		/* It is unique and written last. 0 means a free slot. */
	u32 id;				/* Users see this. It is the module's ID if there is one. */
	u32 own_id;			/* It comes from shm_new_id(). */
	u32 process;			/* Only this process applies the rule. 0 means all. */
	u32 leased;
	u32 aimed;			/* Its "tree" is the controller that added it. */
	u64 pid_namespace;		/* It is that of the process that added the rule. */
	u64 added_ticks;		/* "pid" and "tree" name no process that started later. */
	atomic_uint ordinals;
	struct rf_trigger_shared shared;
	char wired[512];		/* The module sees these links' packets: " rxe0 rxe1 ". */
	char text[RF_LINE_MAX];
};

/* A rule has SHM_CPUS of these, and its counts are their sums. */
struct shm_counter {
	atomic64_t matched;
	atomic64_t fired;
} __attribute__((aligned(CACHE_LINE)));

struct shm_rule_counts {
	u64 matched;
	u64 fired;
};

enum { SHM_QP_FREE, SHM_QP_CLAIMED, SHM_QP_OPEN, SHM_QP_CLOSED };

struct shm_process {
	u32 number;
	u64 pid_namespace;
	u32 lineage[RF_LINEAGE_MAX];
	struct rf_rank rank;
	char comm[RF_COMM_LEN];
	char cgroup[RF_NAME_BYTES_MAX];
};

/* The result refers to @process. */
static inline struct rf_process_info shm_process_info(const struct shm_process *process)
{
	struct rf_process_info info = { .rank = process->rank, .cgroup = process->cgroup };

	memcpy(info.lineage, process->lineage, sizeof(info.lineage));
	memcpy(info.comm, process->comm, sizeof(info.comm));
	return info;
}

struct shm_counts {
	u64 injected;
	struct rf_account account;
};

struct shm_qp {
	atomic_uint use;
	u32 id;
	struct shm_process process;
	char link[LINK_NAME_MAX];
	u32 port;
	u32 lqpn;
	u32 rqpn;
	u8 type;
	u8 state;
	u8 connected;
	u8 counting;			/* A rule selects it now. */
	struct rf_addr local;
	struct rf_addr peer;
	struct shm_connect {		/* This is the last ibv_modify_qp() that named a peer. */
		u64 failed;		/* It failed at this real time, or 0. */
		u32 err;
		u32 gid_index;
		struct rf_addr local, peer;
	} connect;
	u8 counted;			/* A rule has selected it at some time. */
	u8 profile;			/* It is its enum rf_nic_id plus one, or 0. */
	struct shm_counts counts;
	struct rf_lifetime lifetime;
	struct rf_progress progress;

	/* "stat reset" writes only this, so a running measurement keeps its counts. */
	struct shm_reset {
		struct shm_counts counts;	/* These were the counts at the reset. */
		u8 uncounted;			/* No rule has selected the QP since. */
		u8 hidden;			/* The QP was already closed. */
	} reset;
};

/* Posts and completions are counted only after a rule has selected the QP. */
static inline bool shm_qp_is_counted(const struct shm_qp *qp)
{
	return qp->counting || qp->counted;
}

struct shm_file {
	struct shm_header header;
	struct shm_rule rules[SHM_RULES];
	struct shm_qp qps[SHM_QPS];
	struct shm_counter counters[SHM_RULES][SHM_CPUS];
};

/* Locks are taken through @lock_fd, because a descriptor cannot see its own locks. */
struct shm {
	int fd;
	int lock_fd;
};

#define SHM_AT(member) offsetof(struct shm_file, member)

/* Each function that returns an int returns 0 or an errno. */
const char *shm_folder(void);
const char *shm_strerror(int err);
int shm_file_create(struct shm *shm, const char *name);
int shm_file_open(struct shm *shm, const char *path);
int shm_open_commands(struct shm *shm, const char *address);
int shm_open_users(struct shm *shm, uid_t user);
int shm_attach(struct shm *shm);
void shm_file_close(struct shm *shm);

u64 shm_inode(const struct shm *shm);
bool shm_file_lock(const struct shm *shm, off_t byte, short type);
bool shm_is_locked(const struct shm *shm, off_t first, off_t count);
bool shm_read(const struct shm *shm, size_t offset, void *data, size_t size);
struct shm_header shm_read_header(const struct shm *shm);
bool shm_write(const struct shm *shm, size_t offset, const void *data, size_t size);

u32 shm_new_id(void);
int shm_begin(const struct shm *shm);
int shm_add(const struct shm *shm, struct shm_rule *rule);
int shm_delete(const struct shm *shm, u32 serial);
u32 shm_commit(const struct shm *shm);
bool shm_rule_lives(const struct shm *shm, u32 serial, bool leased);
struct shm_rule_counts shm_rule_counts(const struct shm *shm, u32 serial);

const char *library_misses(const struct rf_rule *rule, enum rdmafault_transport transport);

/* link_profile.c */
const struct rf_nic_profile *link_profile(const char *device);
const struct rf_nic_profile *library_profile(const char *device);

/* A process is told from a later one with the same PID by its start time. */
u64 pid_namespace(void);
u64 boot_ticks(void);
bool pid_runs_since(u32 pid, u64 ticks);

static inline bool clause_names_pids(const struct rf_clause *clause)
{
	return !clause->negated &&
	       (clause->selector == RF_SEL_PID || clause->selector == RF_SEL_TREE);
}

#endif
