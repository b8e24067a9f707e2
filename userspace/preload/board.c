// SPDX-License-Identifier: GPL-2.0
/* Both the library and the controller are built with this file. */
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "board.h"

/* Raise it with any change of the layout that leaves its size alone. */
#define MAGIC (0x7266620300000000ULL + sizeof(struct board_file))
/* The bytes above this bit are the same in every version. */
#define MAGIC_SHIFT 40
/* A writer that is stopped must not stop the others for good. */
#define WRITER_WAIT_MS 10000

const char *board_folder(void)
{
	const char *folder = secure_getenv("RDMAFAULT_DIR");

	return folder && *folder ? folder : "/dev/shm";
}

const char *board_strerror(int err)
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
		return "a process that is stopped has it locked";
	default:
		return strerror(err);
	}
}

bool board_read(const struct board *board, size_t offset, void *data, size_t size)
{
	return pread(board->fd, data, size, offset) == (ssize_t)size;
}

bool board_write(const struct board *board, size_t offset, const void *data, size_t size)
{
	return pwrite(board->fd, data, size, offset) == (ssize_t)size;
}

static u64 inode_of(int fd)
{
	struct stat file;

	return fstat(fd, &file) ? 0 : file.st_ino;
}

u64 board_inode(const struct board *board)
{
	return inode_of(board->fd);
}

bool board_lock(const struct board *board, off_t byte, short type)
{
	struct flock lock = { .l_type = type, .l_start = byte, .l_len = 1 };

	return !fcntl(board->lock_fd, F_OFD_SETLK, &lock);
}

bool board_is_locked(const struct board *board, off_t first, off_t count)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = first, .l_len = count };

	return !fcntl(board->fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

void board_close(struct board *board)
{
	close(board->fd);
	close(board->lock_fd);
}

/* Passes @err on, and closes the board if it is one. */
static int unless(struct board *board, int err)
{
	if (err)
		board_close(board);
	return err;
}

static int adopt(struct board *board, int fd)
{
	char path[32];

	if (fd < 0)
		return errno;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	board->fd = fd;
	board->lock_fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	return unless(board, board->lock_fd < 0 ? errno : 0);
}

/* What is mapped is allocated first: a full file system would be a SIGBUS. */
static int format(const struct board *board)
{
	struct board_header header = { .magic = MAGIC };

	if (ftruncate(board->fd, 0) || ftruncate(board->fd, sizeof(struct board_file)) ||
	    fallocate(board->fd, 0, 0, BOARD_AT(qps)) ||
	    !board_write(board, 0, &header, sizeof(header)))
		return errno;
	return 0;
}

static int check_format(const struct board *board)
{
	u64 magic;

	if (!board_read(board, 0, &magic, sizeof(magic)) || (magic ^ MAGIC) >> MAGIC_SHIFT)
		return ENOEXEC;
	return magic == MAGIC ? 0 : EPROTO;
}

/* One with no name, for a command or a single process. */
int board_create(struct board *board)
{
	return adopt(board, memfd_create(BOARD_MEMFD, MFD_CLOEXEC)) ?: unless(board, format(board));
}

int board_open(struct board *board, const char *path)
{
	return adopt(board, open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC)) ?:
	       unless(board, check_format(board));
}

/* @address is ENV_BOARD's value. Its path may lead to a later controller with the same PID. */
int board_open_commands(struct board *board, const char *address)
{
	char *colon;
	u64 inode = strtoull(address, &colon, 10);
	struct stat file;

	if (*colon != ':')
		return EPROTO;
	if (stat(colon + 1, &file))
		return errno;
	return file.st_ino == inode ? board_open(board, colon + 1) : ENOENT;
}

/* The folder is open to all, and whoever can write to the file can inject faults. */
static int open_named(struct board *board, uid_t user, int flags)
{
	char path[PATH_MAX];
	struct stat file;
	int fd;

	snprintf(path, sizeof(path), "%s/" BOARD_PREFIX "%u", board_folder(), user);
	fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, 0600);
	if (fd >= 0 && (fstat(fd, &file) || !S_ISREG(file.st_mode) || file.st_uid != user ||
			file.st_nlink != 1 || file.st_mode & 077)) {
		close(fd);
		return EPERM;
	}
	return adopt(board, fd);
}

/* That of a user's attached jobs. Return: ENOENT also if none of them runs. */
int board_open_users(struct board *board, uid_t user)
{
	return open_named(board, user, 0) ?:
	       unless(board, board_is_locked(board, LOCK_IN_USE, 1) ? check_format(board) : ENOENT);
}

/* Our own user's, and keeps it in use. The rules of jobs that have all ended are gone. */
int board_attach(struct board *board)
{
	int err = open_named(board, geteuid(), O_CREAT) ?: unless(board, board_begin(board));

	if (err)
		return err;
	err = board_is_locked(board, LOCK_IN_USE, 1) ? check_format(board) : format(board);
	board_lock(board, LOCK_IN_USE, F_RDLCK);
	board_lock(board, LOCK_WRITER, F_UNLCK);
	return unless(board, err);
}

/*
 * Users and containers share no file in which to count. But the kernel numbers all
 * memfds from one counter, so that number names one rule on the whole machine.
 * Return: 0, with errno set, on failure.
 */
u32 board_new_id(void)
{
	int fd = memfd_create("rule ID", MFD_CLOEXEC);
	u64 number = inode_of(fd);

	if (fd < 0)
		return 0;
	close(fd);
	return BOARD_FIRST_ID + number % (INT_MAX - BOARD_FIRST_ID);
}

/* Comes before board_add() and board_delete(); board_commit() follows them. */
int board_begin(const struct board *board)
{
	int waited;

	for (waited = 0; !board_lock(board, LOCK_WRITER, F_WRLCK); waited++) {
		if (waited == WRITER_WAIT_MS)
			return EBUSY;
		usleep(1000);
	}
	return 0;
}

bool board_rule_lives(const struct board *board, u32 serial, bool leased)
{
	return serial && (!leased || board_is_locked(board, LOCK_LEASE(serial), 1));
}

static size_t place_of(u32 serial)
{
	return BOARD_AT(rules) + serial % BOARD_RULES * sizeof(struct board_rule);
}

/* Gives @rule its serial number. If it is leased, it lives until @board is closed. */
int board_add(const struct board *board, struct board_rule *rule)
{
	struct board_header header;
	struct board_rule old;
	u32 serial, tries;

	if (!board_read(board, 0, &header, sizeof(header)))
		return EPROTO;
	for (tries = 0, serial = header.last_serial + 1; tries < BOARD_RULES; tries++, serial++)
		if (board_read(board, place_of(serial), &old, offsetof(struct board_rule, wired)) &&
		    !board_rule_lives(board, old.serial, old.leased))
			break;
	if (tries == BOARD_RULES)
		return EDQUOT;

	rule->pid_namespace = pid_namespace();
	rule->added_ticks = boot_ticks();
	rule->serial = 0;
	if ((rule->leased && !board_lock(board, LOCK_LEASE(serial), F_RDLCK)) ||
	    !board_write(board, BOARD_AT(header.last_serial), &serial, sizeof(serial)) ||
	    !board_write(board, place_of(serial), rule, sizeof(*rule)) ||
	    !board_write(board, place_of(serial), &serial, sizeof(serial)))
		return errno;
	rule->serial = serial;
	return 0;
}

int board_delete(const struct board *board, u32 serial)
{
	return board_write(board, place_of(serial), &(u32){ 0 }, sizeof(u32)) ? 0 : errno;
}

/* Tells the processes. Return: the generation that they will have seen. */
u32 board_commit(const struct board *board)
{
	struct board_header *header = mmap(NULL, sizeof(*header), PROT_READ, MAP_SHARED,
					   board->fd, 0);
	u32 generation = 0;

	board_read(board, BOARD_AT(header.generation), &generation, sizeof(generation));
	generation++;
	board_write(board, BOARD_AT(header.generation), &generation, sizeof(generation));
	board_lock(board, LOCK_WRITER, F_UNLCK);
	if (header != MAP_FAILED) {
		syscall(SYS_futex, &header->generation, FUTEX_WAKE, INT_MAX);
		munmap(header, sizeof(*header));
	}
	return generation;
}

/* Return: why the library could fire the rule on no QP of such a link, or NULL. */
const char *library_misses(const struct rf_rule *rule, enum rdmafault_transport transport)
{
	const struct rf_subject link = {
		.transport = transport,
		.no_wire = "it acts on packets, which the library never sees",
		.user = true,
		.preloaded = true,
	};
	u32 planes = 0;

	if (rf_selection_find(&rule->selection, RF_SEL_OWNER, false))
		return "'owner' names a kernel consumer";
	if (rf_option_given(rule, RF_OPT_ALLOC))
		return "'alloc' fails allocations inside the kernel";
	if (!(rule->planes & RF_VERBS))
		return link.no_wire;
	return rf_rule_reach_link(rule, &link, &planes);
}
