// SPDX-License-Identifier: GPL-2.0
/*
 * Finding every board on the machine. Whoever uses one has it open, so /proc leads
 * to it from outside any container, and the kernel decides whose we may see.
 */
#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "library.h"

/* What /proc adds to the path of a file that has no name any more. */
#define DELETED " (deleted)"

struct search {
	shm_visitor *visit;
	void *context;
	struct stat *seen;
	size_t count;
	bool complete;
};

static bool is_new(struct search *search, const struct stat *file)
{
	size_t i;

	for (i = 0; i < search->count; i++)
		if (search->seen[i].st_ino == file->st_ino &&
		    search->seen[i].st_dev == file->st_dev)
			return false;
	search->seen = grown(search->seen, search->count, sizeof(*file));
	search->seen[search->count++] = *file;
	return true;
}

enum link_kind { LINK_OTHER, LINK_NAMELESS, LINK_ATTACHED };

/* The name alone is read, so a file system that hangs cannot stop the search. */
static enum link_kind kind_of(int folder, const char *link)
{
	char target[PATH_MAX] = "";
	const char *name;
	int end = 0;

	if (readlinkat(folder, link, target, sizeof(target) - 1) < 0 || *target != '/')
		return LINK_OTHER;
	if (!strcmp(target, "/memfd:" SHM_MEMFD DELETED))
		return LINK_NAMELESS;
	name = strrchr(target, '/');
	sscanf(name, "/" SHM_PREFIX "%*[0-9]%n", &end);
	return end && (!name[end] || !strcmp(name + end, DELETED)) ? LINK_ATTACHED : LINK_OTHER;
}

/*
 * The process may put anything in the descriptor's place meanwhile. So @fd is an
 * O_PATH one, and the file is opened only when it has been checked through that.
 */
static void try_file(struct search *search, int fd, u32 pid)
{
	char *path = format_string("/proc/self/fd/%d", fd);
	enum link_kind kind = kind_of(AT_FDCWD, path);
	struct users_shm found = {};
	struct stat file;
	int err = ENOENT;

	if (kind != LINK_OTHER && !fstat(fd, &file) && S_ISREG(file.st_mode) &&
	    is_new(search, &file))
		err = shm_file_open(&found.shm, path);
	free(path);
	if (!err) {
		found.user = file.st_uid;
		found.pid = kind == LINK_NAMELESS ? pid : 0;
		found.inode = file.st_ino;
		if (kind == LINK_NAMELESS || shm_is_locked(&found.shm, LOCK_IN_USE, 1))
			search->visit(&found, search->context);
		shm_file_close(&found.shm);
	} else if (err != ENOENT && err != ENOEXEC && err != EACCES) {
		warning("cannot reach the rules of process %u: %s", pid, shm_strerror(err));
		search->complete = false;
	}
}

/* Return: the next name in the folder that is a number, or NULL. */
static const char *next_number(DIR *folder)
{
	const struct dirent *entry;

	do {
		/* cppcheck-suppress readdirCalled ; no other thread reads the folder */
		entry = readdir(folder);
	} while (entry && !isdigit((u8)*entry->d_name));
	return entry ? entry->d_name : NULL;
}

/* Return: whether the thread has any descriptor that we may see. */
static bool search_thread(struct search *search, const char *pid, const char *tid)
{
	char *path = format_string("/proc/%s/task/%s/fd", pid, tid);
	DIR *folder = opendir(path);
	bool any = false;
	const char *name;

	free(path);
	if (!folder)
		return false;
	while ((name = next_number(folder))) {
		int fd;

		any = true;
		if (kind_of(dirfd(folder), name) == LINK_OTHER)
			continue;
		fd = openat(dirfd(folder), name, O_PATH | O_CLOEXEC);
		if (fd < 0)
			continue;
		try_file(search, fd, strtoul(pid, NULL, 10));
		close(fd);
	}
	closedir(folder);
	return any;
}

/* A first thread that has ended has no descriptors, but the next one has them all. */
static void search_process(struct search *search, const char *pid)
{
	const char *tid;
	DIR *threads;
	char *path;

	if (search_thread(search, pid, pid))
		return;
	path = format_string("/proc/%s/task", pid);
	threads = opendir(path);
	free(path);
	if (!threads)
		return;
	while ((tid = next_number(threads)) && !strcmp(tid, pid))
		;
	if (tid)
		search_thread(search, pid, tid);
	closedir(threads);
}

/**
 * library_search() - visit each board that we may see, once
 * @visit: is called with one board open at a time: a large job has one in each process
 * @context: for @visit
 *
 * The attached jobs that share our folder are found even if /proc hides them.
 *
 * Return: false, after a warning, if there is a board that could not be visited.
 */
bool library_search(shm_visitor *visit, void *context)
{
	struct search search = { visit, context, .complete = true };
	struct shms attached = library_open();
	struct users_shm *each;
	struct stat file;
	const char *pid;
	DIR *processes;

	for_each_shm(each, &attached)
		if (!fstat(each->shm.fd, &file) && is_new(&search, &file))
			visit(each, context);
	library_close(&attached);

	processes = opendir("/proc");
	if (!processes)
		die(STATUS_REFUSED, "cannot list the processes in /proc: %s", strerror(errno));
	while ((pid = next_number(processes)))
		search_process(&search, pid);
	closedir(processes);
	free(search.seen);
	return search.complete;
}
