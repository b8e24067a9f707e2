// SPDX-License-Identifier: GPL-2.0
/* Both the library and the controller are built with this file. */
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm.h"

/* Raise this number for any change of the layout that does not change the file's size. */
#define MAGIC (0x7266620300000000ULL + sizeof(struct shm_file))
/* The bytes above this bit are the same in every version. */
#define MAGIC_SHIFT 40
/* A suspended writer must not block the other writers for ever. */
#define WRITER_WAIT_MS 10000

/* These are fields of /proc/PID/stat, as proc(5) numbers them. */
enum { FIELD_STATE = 3, FIELD_THREADS = 20, FIELD_START = 22 };

const char *shm_folder(void)
{
	const char *dir = secure_getenv("RDMAFAULT_DIR");

	return dir && *dir ? dir : "/dev/shm";
}

const char *shm_strerror(int err)
{
	switch (err) {
	case EPROTO:
		return "another version of rdmafault is using it";
	case ENOEXEC:
		return "the file is not rdmafault's";
	case EPERM:
		return "the file is not the user's own, or others have access to it";
	case EDQUOT:
		return "the library holds at most 256 rules";
	case EBUSY:
		return "a process that is stopped has it locked; resume or end that process";
	default:
		return strerror(err);
	}
}

bool shm_read(const struct shm *shm, size_t offset, void *data, size_t size)
{
	return pread(shm->fd, data, size, offset) == (ssize_t)size;
}

struct shm_header shm_read_header(const struct shm *shm)
{
	struct shm_header header = {};

	shm_read(shm, 0, &header, sizeof(header));
	return header;
}

bool shm_write(const struct shm *shm, size_t offset, const void *data, size_t size)
{
	return pwrite(shm->fd, data, size, offset) == (ssize_t)size;
}

/* stat() would keep the library from loading with a glibc before 2.33. */
static int describe_file(int fd, const char *path, struct statx *file)
{
	return statx(fd, path, AT_EMPTY_PATH, STATX_BASIC_STATS, file);
}

static u64 inode_of(int fd)
{
	struct statx file;

	return describe_file(fd, "", &file) ? 0 : file.stx_ino;
}

u64 shm_inode(const struct shm *shm)
{
	return inode_of(shm->fd);
}

bool shm_file_lock(const struct shm *shm, off_t byte, short type)
{
	struct flock lock = { .l_type = type, .l_start = byte, .l_len = 1 };

	return !fcntl(shm->lock_fd, F_OFD_SETLK, &lock);
}

bool shm_is_locked(const struct shm *shm, off_t first, off_t count)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = first, .l_len = count };

	return !fcntl(shm->fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

void shm_file_close(struct shm *shm)
{
	close(shm->fd);
	close(shm->lock_fd);
}

static int close_on_error(struct shm *shm, int err)
{
	if (err)
		shm_file_close(shm);
	return err;
}

static int init_from_fd(struct shm *shm, int fd)
{
	char path[32];

	if (fd < 0)
		return errno;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	shm->fd = fd;
	shm->lock_fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	return close_on_error(shm, shm->lock_fd < 0 ? errno : 0);
}

/* The header and rules are allocated now, or a full file system would cause SIGBUS later. */
static int format_file(const struct shm *shm)
{
	struct shm_header header = { .magic = MAGIC };

	if (ftruncate(shm->fd, 0) || ftruncate(shm->fd, sizeof(struct shm_file)) ||
	    fallocate(shm->fd, 0, 0, SHM_AT(qps)) ||
	    !shm_write(shm, 0, &header, sizeof(header)))
		return errno;
	return 0;
}

static int check_format(const struct shm *shm)
{
	u64 magic;

	if (!shm_read(shm, 0, &magic, sizeof(magic)) || (magic ^ MAGIC) >> MAGIC_SHIFT)
		return ENOEXEC;
	return magic == MAGIC ? 0 : EPROTO;
}

/* This creates a file in memory, for one command or a single process. */
int shm_file_create(struct shm *shm, const char *name)
{
	return init_from_fd(shm, memfd_create(name, MFD_CLOEXEC)) ?:
	       close_on_error(shm, format_file(shm));
}

int shm_file_open(struct shm *shm, const char *path)
{
	return init_from_fd(shm, open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC)) ?:
	       close_on_error(shm, check_format(shm));
}

/* @address is ENV_SHM's value. The inode is checked, because its PID may be reused. */
int shm_open_commands(struct shm *shm, const char *address)
{
	char *colon;
	u64 inode = strtoull(address, &colon, 10);
	struct statx file;

	if (*colon != ':')
		return EPROTO;
	if (describe_file(AT_FDCWD, colon + 1, &file))
		return errno;
	return file.stx_ino == inode ? shm_file_open(shm, colon + 1) : ENOENT;
}

/* Anyone can write to the directory, and whoever can write to the file can inject faults. */
static int open_named(struct shm *shm, uid_t user, int flags)
{
	char path[PATH_MAX];
	struct statx file;
	int fd;

	snprintf(path, sizeof(path), "%s/" SHM_PREFIX "%u", shm_folder(), user);
	fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, 0600);
	if (fd >= 0 && (describe_file(fd, "", &file) || !S_ISREG(file.stx_mode) ||
			file.stx_uid != user || file.stx_nlink != 1 || file.stx_mode & 077)) {
		close(fd);
		return EPERM;
	}
	return init_from_fd(shm, fd);
}

/* This opens the file of a user's attached jobs. Return: ENOENT also if no such job runs. */
int shm_open_users(struct shm *shm, uid_t user)
{
	return open_named(shm, user, 0) ?:
	       close_on_error(shm, shm_is_locked(shm, LOCK_IN_USE, 1) ? check_format(shm) : ENOENT);
}

/* This opens our user's file and marks it in use. If no job was using it, it is cleared. */
int shm_attach(struct shm *shm)
{
	int err = open_named(shm, geteuid(), O_CREAT) ?: close_on_error(shm, shm_begin(shm));

	if (err)
		return err;
	err = shm_is_locked(shm, LOCK_IN_USE, 1) ? check_format(shm) : format_file(shm);
	shm_file_lock(shm, LOCK_IN_USE, F_RDLCK);
	shm_file_lock(shm, LOCK_WRITER, F_UNLCK);
	return close_on_error(shm, err);
}

/*
 * Users and containers share no file in which to count. But the kernel numbers all
 * memfds from one counter, so that number names one rule on the whole machine.
 * Return: 0, with errno set, on failure.
 */
u32 shm_new_id(void)
{
	int fd = memfd_create("rule ID", MFD_CLOEXEC);
	u64 number;

	if (fd < 0)
		return 0;
	number = inode_of(fd);
	close(fd);
	return SHM_FIRST_ID + number % (INT_MAX - SHM_FIRST_ID);
}

/* Call this before shm_add() and shm_delete(), and call shm_commit() after them. */
int shm_begin(const struct shm *shm)
{
	int waited;

	for (waited = 0; !shm_file_lock(shm, LOCK_WRITER, F_WRLCK); waited++) {
		if (waited == WRITER_WAIT_MS)
			return EBUSY;
		usleep(1000);
	}
	return 0;
}

bool shm_rule_lives(const struct shm *shm, u32 serial, bool leased)
{
	return serial && (!leased || shm_is_locked(shm, LOCK_LEASE(serial), 1));
}

static size_t slot_offset(u32 serial)
{
	return SHM_AT(rules) + serial % SHM_RULES * sizeof(struct shm_rule);
}

static size_t counters_offset(u32 serial)
{
	return SHM_AT(counters) + serial % SHM_RULES * sizeof(struct shm_counter[SHM_CPUS]);
}

struct shm_rule_counts shm_rule_counts(const struct shm *shm, u32 serial)
{
	struct shm_counter counters[SHM_CPUS];
	struct shm_rule_counts sums = {};
	int cpu;

	if (!shm_read(shm, counters_offset(serial), counters, sizeof(counters)))
		return sums;
	for (cpu = 0; cpu < SHM_CPUS; cpu++) {
		sums.matched += counters[cpu].matched;
		sums.fired += counters[cpu].fired;
	}
	return sums;
}

/* This also allocates them, so that a full file system cannot cause SIGBUS later. */
static bool zero_counters(const struct shm *shm, u32 serial)
{
	static struct shm_counter zeroes[SHM_CPUS];

	/* A short write sets no errno. */
	errno = ENOSPC;
	return shm_write(shm, counters_offset(serial), zeroes, sizeof(zeroes));
}

/* This gives @rule its serial number. A leased rule lives until @shm is closed. */
int shm_add(const struct shm *shm, struct shm_rule *rule)
{
	struct shm_header header;
	struct shm_rule old;
	u32 serial, tries;

	if (!shm_read(shm, 0, &header, sizeof(header)))
		return EPROTO;
	for (tries = 0, serial = header.last_serial + 1; tries < SHM_RULES; tries++, serial++)
		if (shm_read(shm, slot_offset(serial), &old, offsetof(struct shm_rule, wired)) &&
		    !shm_rule_lives(shm, old.serial, old.leased))
			break;
	if (tries == SHM_RULES)
		return EDQUOT;

	rule->pid_namespace = pid_namespace();
	rule->added_ticks = boot_ticks();
	rule->serial = 0;
	if ((rule->leased && !shm_file_lock(shm, LOCK_LEASE(serial), F_RDLCK)) ||
	    !shm_write(shm, SHM_AT(header.last_serial), &serial, sizeof(serial)) ||
	    !shm_write(shm, slot_offset(serial), rule, sizeof(*rule)) ||
	    !zero_counters(shm, serial) ||
	    !shm_write(shm, slot_offset(serial), &serial, sizeof(serial)))
		return errno;
	rule->serial = serial;
	return 0;
}

int shm_delete(const struct shm *shm, u32 serial)
{
	return shm_write(shm, slot_offset(serial), &(u32){ 0 }, sizeof(u32)) ? 0 : errno;
}

/* This unlocks the rules and wakes the processes. Return: the new generation. */
u32 shm_commit(const struct shm *shm)
{
	struct shm_header *header = mmap(NULL, sizeof(*header), PROT_READ, MAP_SHARED,
					 shm->fd, 0);
	u32 generation = 0;

	shm_read(shm, SHM_AT(header.generation), &generation, sizeof(generation));
	generation++;
	shm_write(shm, SHM_AT(header.generation), &generation, sizeof(generation));
	shm_file_lock(shm, LOCK_WRITER, F_UNLCK);
	if (header != MAP_FAILED) {
		syscall(SYS_futex, &header->generation, FUTEX_WAKE, INT_MAX);
		munmap(header, sizeof(*header));
	}
	return generation;
}

/* Return: why the library cannot fire the rule on a link of this transport, or NULL. */
const char *library_misses(const struct rf_rule *rule, enum rdmafault_transport transport)
{
	const struct rf_qp_info link = {
		.transport = transport,
		.no_wire = "it acts on packets, which the library never sees",
		.user = true,
		.preloaded = true,
	};
	u32 planes = 0;

	if (rf_selection_find(&rule->selection, RF_SEL_OWNER, false))
		return "'owner' names a kernel ULP";
	if (rf_option_given(rule, RF_OPT_ALLOC))
		return "'alloc' fails allocations inside the kernel";
	if (rule->action == RF_ACT_STALL)
		return "'stall' makes a verb sleep inside the kernel";
	if (rf_rule_event(rule) && rf_event_is_of_cm(rule->argument))
		return "the RDMA CM's events come from the kernel";
	if (!(rule->planes & RF_VERBS))
		return link.no_wire;
	return rf_rule_reach_link(rule, &link, &planes);
}

/* Return: a number that is the same in the processes that agree on what a PID means. */
u64 pid_namespace(void)
{
	struct statx file;

	return describe_file(AT_FDCWD, "/proc/thread-self/ns/pid", &file) ? 0 : file.stx_ino;
}

/* Return: the time now, in the clock ticks in which /proc gives a process's start. */
u64 boot_ticks(void)
{
	return clock_ns(CLOCK_BOOTTIME) / (NSEC_PER_SEC / sysconf(_SC_CLK_TCK));
}

/* Return: whether the process runs, and had started by @ticks. */
bool pid_runs_since(u32 pid, u64 ticks)
{
	char path[32], line[1024] = "", *fields[FIELD_START + 1], *rest;
	int fd, i;

	/* This also answers for another user's process that /proc hides. */
	if (!pid || pid > INT_MAX || (kill((pid_t)pid, 0) && errno == ESRCH))
		return false;
	snprintf(path, sizeof(path), "/proc/%u/stat", pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return true;
	rest = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;
	close(fd);
	for (i = FIELD_STATE - 1; rest && i <= FIELD_START; i++)
		fields[i] = strsep(&rest, " ");
	/* A process whose first thread has ended shows as a zombie while others run. */
	return rest && strtoull(fields[FIELD_START], NULL, 10) <= ticks &&
	       (*fields[FIELD_STATE] != 'Z' || strtoul(fields[FIELD_THREADS], NULL, 10) > 1);
}
