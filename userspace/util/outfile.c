// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <regex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "outfile.h"
#include "random.h"

#define HEAD_BYTES 4096
#define LINKS_MAX 40

static bool cannot_write(const struct outfile *file, int err)
{
	warning("cannot write %s: %s", file->name, strerror(err));
	return false;
}

static const char *directory_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? temp_format("%.*s/", (int)(slash - path), path) : ".";
}

static bool is_same_inode(const char *path, const char *other)
{
	struct stat a, b;

	return !stat(path, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Neither file has to exist yet. */
static bool is_same_file(const char *path, const char *other)
{
	return is_same_inode(path, other) ||
	       (!strcmp(basename(path), basename(other)) &&
		is_same_inode(directory_of(path), directory_of(other)));
}

/*
 * A rename would replace a symbolic link, and realpath() cannot follow a link whose target
 * does not exist yet. This sets file->path, or file->fd if the name is one of our descriptors.
 */
static int follow_links(struct outfile *file)
{
	char path[2 * PATH_MAX], directory[PATH_MAX], target[PATH_MAX];
	int links;

	snprintf(path, sizeof(path), "%s", file->name);
	for (links = 0; links < LINKS_MAX; links++) {
		int err = realpath(directory_of(path), directory) ? 0 : errno;
		ssize_t len;

		if (err || !*path)
			return err ?: ENOENT;
		len = readlink(path, target, sizeof(target) - 1);
		if (len < 0) {
			file->path = format_string("%s/%s", directory, basename(path));
			return 0;
		}
		if (is_same_inode(directory, "/proc/self/fd")) {
			file->fd = fcntl(atoi(basename(path)), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
			return file->fd < 0 ? errno : 0;
		}
		target[len] = '\0';
		snprintf(path, sizeof(path), "%s/%s", *target == '/' ? "" : directory, target);
	}
	return ELOOP;
}

/* Return: 0, or the exit status. */
static int locate(struct outfile *file)
{
	struct stat status = { .st_mode = S_IFREG };
	/* stat() goes first, because the kernel refuses links that others planted in /tmp. */
	int err = stat(file->name, &status) && errno != ENOENT ? errno : follow_links(file);

	if (err) {
		cannot_write(file, err);
		return STATUS_REFUSED;
	}
	if (S_ISREG(status.st_mode))
		return 0;
	free(file->path);
	file->path = NULL;
	if (S_ISDIR(status.st_mode) || S_ISBLK(status.st_mode) ||
	    (file->kind->is_polled && file->fd < 0)) {
		warning("%s is not a regular file, so it cannot be replaced", file->name);
		return STATUS_USAGE;
	}
	return 0;
}

static bool has_pattern(const char *pattern, const char *data, size_t len)
{
	char head[HEAD_BYTES + 1] = "";
	regex_t regex;
	bool found;
	size_t i;

	for (i = 0; i < min(len, HEAD_BYTES); i++)
		head[i] = data[i] ?: '0';
	regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
	found = !regexec(&regex, head, 0, NULL, 0);
	regfree(&regex);
	return found;
}

/* The whole file must be the object: a log that only starts with one does not match. */
static bool has_keys(const char *const *keys, const char *data, size_t len)
{
	json_object *object = json_parse_whole(data, len);

	while (*keys && json_object_object_get_ex(object, *keys, NULL))
		keys++;
	json_object_put(object);
	return !*keys;
}

static bool is_of_kind(const struct outfile_kind *kind, int fd, size_t len)
{
	char *data = mmap(NULL, len, PROT_READ, MAP_PRIVATE, fd, 0);
	bool found;

	if (data == MAP_FAILED)
		return false;
	found = kind->keys ? has_keys(kind->keys, data, len) :
			     kind->pattern && has_pattern(kind->pattern, data, len);
	munmap(data, len);
	return found;
}

/* Return: 0 if the file may be replaced, or the exit status. @old is zeroed if there is none. */
static int inspect(const struct outfile *file, struct stat *old)
{
	int status = 0, fd = -1, err;

	*old = (struct stat){};
	if (access(file->path, F_OK)) {
		err = access(directory_of(file->path), W_OK | X_OK) ? errno : 0;
	} else {
		/* With O_CREAT, the kernel refuses a file that others have planted in /tmp. */
		fd = open(file->path, (file->kind->is_polled ? O_RDONLY : O_RDWR) | O_CREAT |
			  O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
		err = fd < 0 || fstat(fd, old) ? errno : 0;
	}
	if (err) {
		cannot_write(file, err);
		status = STATUS_REFUSED;
	} else if (old->st_size && !is_of_kind(file->kind, fd, old->st_size)) {
		warning("%s is not %s, so it is not overwritten; name another file, or remove this one",
			file->name, file->kind->name);
		status = STATUS_USAGE;
	}
	if (fd >= 0)
		close(fd);
	return status;
}

/* Return: 0 or an errno. After an error, a regular file is truncated to its old size. */
static int write_all(int fd, const char *data, size_t len)
{
	/* Past "ulimit -f", this signal would kill the process in the middle of the write. */
	sighandler_t saved = signal(SIGXFSZ, SIG_IGN);
	struct stat before;
	int err = fstat(fd, &before) ? errno : 0;

	while (len && !err) {
		ssize_t written = write(fd, data, len);

		if (written >= 0) {
			data += written;
			len -= written;
		} else if (errno != EINTR) {
			err = errno;
			if (!ftruncate(fd, before.st_size))
				lseek(fd, before.st_size, SEEK_SET);
		}
	}
	signal(SIGXFSZ, saved);
	return err;
}

/* After this, the file's directory entry survives a crash of the machine. */
void outfile_sync_directory(const struct outfile *file)
{
	int fd = open(directory_of(file->path), O_RDONLY | O_CLOEXEC);

	if (fd >= 0) {
		fsync(fd);
		close(fd);
	}
}

/* Only root may give a file away, and some file systems have neither owners nor modes. */
static void copy_owner_and_mode(int fd, const struct stat *old, mode_t mode)
{
	if (old->st_mode && fchown(fd, old->st_uid, old->st_gid) && fchown(fd, -1, old->st_gid))
		errno = 0;
	if (mode)
		fchmod(fd, mode);
}

static int write_and_rename(struct outfile *file, const struct stat *old)
{
	const char *temporary = temp_format("%s.rdmafault-%08x", directory_of(file->path),
					    random_u32());
	mode_t mode = file->kind->mode ?: old->st_mode & ACCESSPERMS;
	int err;

	file->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode ?: 0666);
	if (file->fd < 0)
		return errno;
	copy_owner_and_mode(file->fd, old, mode);
	err = write_all(file->fd, file->data, file->len);
	if (!err && (fsync(file->fd) || rename(temporary, file->path)))
		err = errno;
	if (err) {
		close(file->fd);
		file->fd = -1;
		unlink(temporary);
	}
	return err;
}

static int write_in_place(struct outfile *file)
{
	file->fd = open(file->path, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC);
	if (file->fd < 0)
		return errno;
	if (file->kind->mode && fchmod(file->fd, file->kind->mode))
		warning("warning: others may be able to read %s: %s", file->name, strerror(errno));
	return write_all(file->fd, file->data, file->len) ?: fsync(file->fd) ? errno : 0;
}

/* Return: 0 or an errno. Signals are blocked, so that none leaves the temporary file behind. */
static int replace(struct outfile *file, const struct stat *old)
{
	sigset_t all, saved;
	int err;

	if (file->fd >= 0)
		close(file->fd);
	sigfillset(&all);
	/* write_all() ignores SIGXFSZ, and ignoring has no effect on a blocked signal. */
	sigdelset(&all, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &all, &saved);
	err = write_and_rename(file, old);
	/*
	 * A file may be writable in a directory that is not, or be mounted into a container.
	 * Emptying a file must also work on a disk that has no room for a temporary file.
	 */
	if (err && old->st_mode && !file->kind->is_polled &&
	    (err == EACCES || err == EPERM || err == EROFS || err == EBUSY || !file->len))
		err = write_in_place(file);
	sigprocmask(SIG_SETMASK, &saved, NULL);
	outfile_sync_directory(file);
	return err;
}

/* Appends the buffer to a stream, or to the file that outfile_replace() last wrote. */
bool outfile_append(struct outfile *file)
{
	int err;

	checked(fflush(file->buffer) || ferror(file->buffer) ? NULL : file);
	/* The stream may be standard output. */
	fflush(stdout);
	err = write_all(file->fd, file->data, file->len);
	rewind(file->buffer);
	return !err || cannot_write(file, err);
}

bool outfile_replace(struct outfile *file)
{
	struct stat old;
	int err;

	if (!file->path)
		return outfile_append(file);
	checked(fflush(file->buffer) || ferror(file->buffer) ? NULL : file);
	rewind(file->buffer);
	/* Somebody else, such as the user's command, may have written it since it was claimed. */
	if (inspect(file, &old))
		return false;
	err = replace(file, &old);
	return !err || cannot_write(file, err);
}

bool outfile_write(struct outfile *file, void (*print)(json_object *, FILE *), json_object *object)
{
	if (!file->name)
		return true;
	print(object, file->buffer);
	return outfile_replace(file);
}

static bool is_used_twice(const struct outfile *file, struct outfile *const *files)
{
	for (; file->path && *files; files++)
		if (*files != file && (*files)->name &&
		    is_same_file(file->path, (*files)->path ?: (*files)->name))
			return true;
	return file->path && (is_same_inode(file->path, "/dev/stdout") ||
			      is_same_inode(file->path, "/dev/stderr"));
}

/* Return: 0, or the exit status. */
static int claim(struct outfile *file, struct outfile *const *files, char *const *inputs,
		 size_t input_count)
{
	struct stat old;
	int status;

	while (input_count--) {
		const char *input = inputs[input_count];

		if (is_same_inode(file->name, strcmp(input, "-") ? input : "/dev/stdin")) {
			warning("writing %s would overwrite the input %s", file->name, input);
			return STATUS_USAGE;
		}
	}
	if (is_used_twice(file, files)) {
		warning("two outputs would go to %s; give each output its own file", file->name);
		return STATUS_USAGE;
	}
	if (!file->path)
		return 0;
	status = inspect(file, &old);
	if (!status && file->kind->is_verdict && old.st_size && !outfile_replace(file))
		return STATUS_REFUSED;
	return status;
}

/*
 * Checks all of a command's output files, and empties those that hold an old verdict. Call it
 * before anything else can fail. A file that is refused stays unchanged, but the other files
 * are still emptied. An input named "-" is standard input.
 *
 * Return: 0, or after a message the status to exit with.
 */
int outfiles_try_claim(struct outfile *const *files, char *const *inputs, size_t input_count)
{
	struct outfile *const *each, *file;
	int status = 0, result;

	for (each = files; (file = *each); each++) {
		if (!file->name)
			continue;
		file->fd = -1;
		result = locate(file);
		if (!result)
			file->buffer = checked(open_memstream(&file->data, &file->len));
		status = status ?: result;
	}
	for (each = files; (file = *each); each++) {
		result = file->buffer ? claim(file, files, inputs, input_count) : 0;
		status = status ?: result;
	}
	/* Streams come last, because opening a FIFO waits for its reader. */
	for (each = files; !status && (file = *each); each++) {
		if (!file->name || file->path || file->fd >= 0)
			continue;
		file->fd = open(file->name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
		if (file->fd < 0 && !cannot_write(file, errno))
			status = STATUS_REFUSED;
	}
	return status;
}

void outfiles_claim(struct outfile *const *files, char *const *inputs, size_t input_count)
{
	int status = outfiles_try_claim(files, inputs, input_count);

	if (status)
		exit(status);
}

void outfile_close(struct outfile *file)
{
	if (!file->name)
		return;
	if (file->fd >= 0)
		close(file->fd);
	if (file->buffer)
		fclose(file->buffer);
	free(file->data);
	free(file->path);
	*file = (struct outfile){ file->kind };
}
