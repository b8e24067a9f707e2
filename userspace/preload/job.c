// SPDX-License-Identifier: GPL-2.0
/*
 * Where this process gets its rules. Nothing happens until it opens a device:
 * most processes of a job are shells and tools that never do.
 */
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "library.h"

#define STATUS_OWN 125
/* How long a rule outlives a controller that was killed. */
#define LEASE_CHECK_NS (100 * NSEC_PER_MSEC)
#define REPORT_EVERY_NS NSEC_PER_SEC
#define EARLY_REPORT_WAIT_NS NSEC_PER_SEC
#define LAST_REPORT_WAIT_NS (5 * NSEC_PER_SEC)

pthread_mutex_t control_lock = PTHREAD_MUTEX_INITIALIZER;
struct shm shm;
struct shm_file *shared;
struct shm_process self;

static enum { UNDECIDED, JOINED, IDLE } standing;
static atomic_bool reporting;
static atomic_uint errors_reported;	/* a bit for each enum first_error */
/* The rules of RDMAFAULT_RULES, in their order. The child of a fork inherits this. */
static struct {
	u32 serial;
	bool deleted;
} own_rules[SHM_RULES];

void say(const char *format, ...)
{
	char line[2 * RF_LINE_MAX], clean[4 * sizeof(line)];
	struct rf_text text = rf_text_in(clean, sizeof(clean));
	va_list args;
	char *c;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	for (c = line; *c; c++)
		rf_text_add(&text, *c >= ' ' && *c <= '~' ? "%c" : "\\x%02x", (u8)*c);
	fprintf(stderr, "rdmafault: %s\n", clean);
}

/* It takes none of the program's signals. Return: 0 or an errno. */
static int create_thread(pthread_t *thread, void *(*function)(void *unused))
{
	pthread_attr_t attr;
	sigset_t signals;
	int err;

	sigfillset(&signals);
	pthread_attr_init(&attr);
	pthread_attr_setsigmask_np(&attr, &signals);
	err = pthread_create(thread, &attr, function, NULL);
	pthread_attr_destroy(&attr);
	return err;
}

/* Programs pin the thread that polls, and ours must not wait behind it. */
bool start_thread(void *(*function)(void *unused))
{
	pthread_t thread;
	cpu_set_t cpus;

	if (create_thread(&thread, function))
		return false;
	memset(&cpus, 0xff, sizeof(cpus));
	pthread_setaffinity_np(thread, sizeof(cpus), &cpus);
	pthread_setname_np(thread, "rdmafault");
	pthread_detach(thread);
	return true;
}

/* Controllers wait for the lock to move, so that a rule is in force when they return. */
static u32 catch_up(void)
{
	static u32 seen;
	u32 generation = shared->header.generation;

	shm_file_lock(&shm, LOCK_SEEN(seen), F_RDLCK);
	rules_sync();
	shm_file_lock(&shm, LOCK_SEEN(generation), F_RDLCK);
	if (generation != seen)
		shm_file_lock(&shm, LOCK_SEEN(seen), F_UNLCK);
	seen = generation;
	return generation;
}

static void *watch_shm(void *unused)
{
	u64 reported = 0;

	for (;;) {
		struct timespec pause = { .tv_nsec = LEASE_CHECK_NS };
		bool restless = reporting;
		const struct armed *armed;
		u32 generation;

		pthread_mutex_lock(&control_lock);
		generation = catch_up();
		TAILQ_FOREACH(armed, &rules, node)
			restless |= armed->leased;
		pthread_mutex_unlock(&control_lock);
		if (reporting && monotonic_ns() - reported >= REPORT_EVERY_NS) {
			report_write(false);
			reported = monotonic_ns();
		}
		syscall(SYS_futex, &shared->header.generation, FUTEX_WAIT, generation,
			restless ? &pause : NULL);
	}
	return NULL;
}

static void *write_last_report(void *unused)
{
	report_write(true);
	return NULL;
}

static void *write_early_report(void *unused)
{
	report_write(false);
	return NULL;
}

/* In a thread of its own, because the caller may hold a lock that the report needs. */
static void report_within(void *(*write)(void *unused), u64 ns)
{
	struct timespec deadline = timespec_of(realtime_ns() + ns);
	pthread_t thread;

	if (reporting && !create_thread(&thread, write) &&
	    pthread_timedjoin_np(thread, NULL, &deadline))
		pthread_detach(thread);
}

/* exit() may come from a signal handler. */
static __attribute__((destructor)) void report_at_exit(void)
{
	report_within(write_last_report, LAST_REPORT_WAIT_NS);
}

/* Many programs abort at their first error, before the next report would be written. */
void report_before(enum first_error error)
{
	int cancel;

	if (!reporting || atomic_fetch_or(&errors_reported, BIT(error)) & BIT(error))
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	report_within(write_early_report, EARLY_REPORT_WAIT_NS);
	pthread_setcancelstate(cancel, NULL);
}

/* A job that was meant to meet faults must not pass without them. */
static __attribute__((noreturn)) void refuse(const char *variable, const char *value,
					     const char *why)
{
	say("%s: '%s': %s", variable, value, why);
	_exit(STATUS_OWN);
}

/* Return: its serial number. */
static u32 add_rule(const char *line, u64 now)
{
	struct shm_rule posted = { .process = self.number, .leased = true };
	struct rf_text text = rf_text_in(posted.text, sizeof(posted.text));
	struct rf_error error;
	struct rf_rule rule;
	const char *why_not;
	int err;

	why_not = rf_rule_parse(&rule, line, strlen(line), &error) ?
		  library_misses(&rule, RDMAFAULT_TRANSPORT_ROCE) : error.text;
	if (why_not)
		refuse("RDMAFAULT_RULES", line, why_not);
	rf_trigger_default_seed(&rule.triggers, arc4random());
	rf_rule_print(&text, &rule);
	posted.shared.added_at = now;
	posted.own_id = shm_new_id();
	posted.id = posted.own_id;
	err = posted.id ? shm_add(&shm, &posted) : errno;
	if (err)
		refuse("RDMAFAULT_RULES", line, shm_strerror(err));
	return posted.serial;
}

/* As in a rule, a '#' inside a word is part of it. */
static void cut_comment(char *line)
{
	char *hash = strchr(line, '#');

	while (hash && hash != line && !strchr(" \t;", hash[-1]))
		hash = strchr(hash + 1, '#');
	if (hash)
		*hash = '\0';
}

static void add_rules(const char *lines)
{
	char *copy = strdup(lines), *rest = copy, *line;
	int err = copy ? shm_begin(&shm) : ENOMEM;
	u64 now = monotonic_ns();
	size_t count = 0;

	if (err)
		refuse("RDMAFAULT_RULES", lines, shm_strerror(err));
	/* A file's byte order mark comes along with $(cat FILE). */
	if (!strncmp(rest, "\xef\xbb\xbf", 3))
		rest += 3;
	while ((line = strsep(&rest, "\r\n"))) {
		char *rule;

		cut_comment(line);
		while ((rule = strsep(&line, ";"))) {
			if (!rule[strspn(rule, " \t")])
				continue;
			if (count == SHM_RULES)
				refuse("RDMAFAULT_RULES", rule, shm_strerror(EDQUOT));
			if (!own_rules[count].deleted)
				own_rules[count].serial = add_rule(rule, now);
			count++;
		}
	}
	shm_commit(&shm);
	free(copy);
}

static void before_fork(void)
{
	pthread_mutex_lock(&control_lock);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&control_lock);
}

/* A job that has been rid of a rule must not get it back with each worker that it forks. */
static void note_deleted_rules(void)
{
	size_t i;

	for (i = 0; i < SHM_RULES && own_rules[i].serial; i++)
		own_rules[i].deleted |= shared->rules[own_rules[i].serial % SHM_RULES].serial !=
					own_rules[i].serial;
}

/* What the parent holds is the parent's to post. The child joins anew when it needs to. */
static void in_child(void)
{
	if (standing == JOINED) {
		note_deleted_rules();
		holding_forget();
		alarms_forget();
		events_forget();
		rules_forget();
		munmap(shared, sizeof(*shared));
		shm_file_close(&shm);
		standing = UNDECIDED;
		reporting = false;
		errors_reported = 0;
	}
	pthread_mutex_unlock(&control_lock);
}

static const char *setting(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

static bool join(void)
{
	const char *path = setting(ENV_SHM), *attach = setting(ENV_ATTACH);
	const char *lines = setting("RDMAFAULT_RULES"), *folder = setting("RDMAFAULT_REPORT");
	static bool handles_forks;
	int err;

	if (attach && !strcmp(attach, "0"))
		attach = NULL;
	if (attach && strcmp(attach, "1"))
		refuse(ENV_ATTACH, attach, "it must be 1 or 0");
	if (!path && !attach && !lines && !folder)
		return false;
	err = path ? shm_open_commands(&shm, path) :
	      attach ? shm_attach(&shm) : shm_file_create(&shm);
	if (!err) {
		shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			      shm.fd, 0);
		err = shared == MAP_FAILED ? errno : 0;
	}
	if (err && lines)
		refuse("RDMAFAULT_RULES", lines, shm_strerror(err));
	if (err) {
		say("process %d will meet no faults: cannot use %s: %s", getpid(),
		    path ?: shm_folder(), shm_strerror(err));
		return false;
	}

	process_describe(&self);
	self.number = ++shared->header.processes;
	shm_file_lock(&shm, LOCK_PROCESS(self.number), F_RDLCK);
	if (lines)
		add_rules(lines);
	err = folder ? report_open(folder) : 0;
	if (err)
		refuse("RDMAFAULT_REPORT", folder, strerror(err));
	reporting = folder;
	catch_up();
	if (!handles_forks)
		handles_forks = !pthread_atfork(before_fork, after_fork, in_child);
	if (!alarms_start() || !start_thread(watch_shm))
		refuse("librdmafault.so", "pthread_create", "cannot start a thread");
	return true;
}

/* Under control_lock. Return: false if the library is to keep out of this process. */
bool job_join(void)
{
	if (standing == UNDECIDED)
		standing = join() ? JOINED : IDLE;
	return standing == JOINED;
}
