// SPDX-License-Identifier: GPL-2.0
/*
 * Finding this process's rules, in its environment or in a shm file. Nothing happens until the
 * process opens a device, because most processes of a job are shells and tools that never do.
 */
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/random.h"
#include "library.h"

#define STATUS_OWN 125
/* A leased rule outlives a controller that was killed by this long at most. */
#define LEASE_CHECK_NS (100 * NSEC_PER_MSEC)
#define REPORT_EVERY_NS NSEC_PER_SEC
#define EARLY_REPORT_WAIT_NS NSEC_PER_SEC
#define LAST_REPORT_WAIT_NS (5 * NSEC_PER_SEC)

pthread_mutex_t control_lock = PTHREAD_MUTEX_INITIALIZER;
struct shm shm;
struct shm_file *shared;
struct shm_process self;
struct rf_process_info self_info;

static enum { UNDECIDED, JOINED, IDLE } membership;
static atomic_bool reporting;
static atomic_uint errors_reported;	/* It has a bit for each enum first_error. */
/* These are the rules of RDMAFAULT_RULES, in order. The child of a fork inherits them. */
static struct {
	u32 serial;
	bool deleted;
} own_rules[SHM_RULES];

void log_message(const char *format, ...)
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

/* The new thread blocks all signals, which are meant for the application. Return: 0 or an errno. */
static int create_thread(pthread_t *thread, void *(*function)(void *unused))
{
	sigset_t all, before;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(thread, NULL, function, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return err;
}

/* Applications pin their polling thread to a CPU. Our thread must not inherit that and starve. */
static bool start_thread(void *(*function)(void *unused))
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

/* A controller waits until we lock the new generation, so its rule is in force when it returns. */
static u32 sync_with_shm(void)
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

static void *follow_rules(void *unused)
{
	u64 reported = 0;

	for (;;) {
		struct timespec pause = { .tv_nsec = LEASE_CHECK_NS };
		bool must_poll = reporting;
		const struct rf_rule_entry *entry;
		u32 generation;

		pthread_mutex_lock(&control_lock);
		generation = sync_with_shm();
		TAILQ_FOREACH(entry, &rules, node)
			must_poll |= entry->leased;
		pthread_mutex_unlock(&control_lock);
		if (reporting && monotonic_ns() - reported >= REPORT_EVERY_NS) {
			report_write(false);
			reported = monotonic_ns();
		}
		syscall(SYS_futex, &shared->header.generation, FUTEX_WAIT, generation,
			must_poll ? &pause : NULL);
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

/* Another thread writes the report, because the caller may hold a lock that the report needs. */
static void report_within(void *(*write)(void *unused), u64 ns)
{
	struct timespec deadline = timespec_of(realtime_ns() + ns);
	pthread_t thread;

	if (reporting && !create_thread(&thread, write) &&
	    pthread_timedjoin_np(thread, NULL, &deadline))
		pthread_detach(thread);
}

/* The wait is limited, because a signal handler may call exit() with one of our locks held. */
static __attribute__((destructor)) void report_at_exit(void)
{
	report_within(write_last_report, LAST_REPORT_WAIT_NS);
}

/* Many applications abort at their first error, before the next report would be written. */
void report_before(enum first_error error)
{
	int cancel;

	/* Every post to a full queue comes here, so the word is read before it is written. */
	if (!reporting || errors_reported & BIT(error) ||
	    atomic_fetch_or(&errors_reported, BIT(error)) & BIT(error))
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	report_within(write_early_report, EARLY_REPORT_WAIT_NS);
	pthread_setcancelstate(cancel, NULL);
}

/* Ends the process, because a job must not pass its test without the faults that it asked for. */
static __attribute__((noreturn)) void refuse(const char *variable, const char *value,
					     const char *why)
{
	log_message("%s: '%s': %s", variable, value, why);
	_exit(STATUS_OWN);
}

/* Return: the rule's serial number. */
static u32 add_rule(const char *line, u64 now)
{
	struct shm_rule slot = { .process = self.number, .leased = true };
	struct rf_text text = rf_text_in(slot.text, sizeof(slot.text));
	struct rf_error error;
	struct rf_rule rule;
	const char *why_not;
	int err;

	why_not = rf_rule_parse(&rule, line, strlen(line), &error) ?
		  library_misses(&rule, RDMAFAULT_TRANSPORT_ROCE) : error.text;
	if (why_not)
		refuse("RDMAFAULT_RULES", line, why_not);
	rf_trigger_default_seed(&rule.triggers, random_u32());
	rf_rule_print(&text, &rule);
	slot.shared.added_at = now;
	slot.own_id = shm_new_id();
	slot.id = slot.own_id;
	err = slot.id ? shm_add(&shm, &slot) : errno;
	if (err)
		refuse("RDMAFAULT_RULES", line, shm_strerror(err));
	return slot.serial;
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
	/* RDMAFAULT_RULES=$(cat FILE) keeps the file's byte order mark. */
	rest += rf_bom_length(rest, strlen(rest));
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

/* A rule that was deleted from a job must not come back in each worker that the job forks. */
static void note_deleted_rules(void)
{
	size_t i;

	for (i = 0; i < SHM_RULES && own_rules[i].serial; i++)
		own_rules[i].deleted |= shared->rules[own_rules[i].serial % SHM_RULES].serial !=
					own_rules[i].serial;
}

/* The parent posts the requests that it holds. The child joins the job anew when it needs to. */
static void in_child(void)
{
	if (membership == JOINED) {
		note_deleted_rules();
		holding_after_fork();
		timers_after_fork();
		events_after_fork();
		channels_after_fork();
		cqs_after_fork();
		rules_after_fork();
		munmap(shared, sizeof(*shared));
		shm_file_close(&shm);
		membership = UNDECIDED;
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

static void check_profile(const char *name)
{
	char why[128];
	struct rf_text text = rf_text_in(why, sizeof(why));

	if (!name || rf_nic_profile_find(name) || !strcasecmp(name, "none"))
		return;
	rf_text_add(&text, "it must be none, or one of: ");
	rf_names_list(&text, RF_NAMES(rf_nic_profiles));
	refuse(ENV_PROFILE, name, why);
}

/* A process that is here only for a profile can get no rule, so controllers do not list it. */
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
	check_profile(setting(ENV_PROFILE));
	if (!path && !attach && !lines && !folder && !library_profile(NULL))
		return false;
	err = path ? shm_open_commands(&shm, path) :
	      attach ? shm_attach(&shm) :
	      shm_file_create(&shm, lines || folder ? SHM_MEMFD : SHM_MEMFD_UNLISTED);
	if (!err) {
		shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			      shm.fd, 0);
		err = shared == MAP_FAILED ? errno : 0;
	}
	if (err && lines)
		refuse("RDMAFAULT_RULES", lines, shm_strerror(err));
	if (err) {
		log_message("process %d will meet no faults: cannot use %s: %s", getpid(),
			    path ?: shm_folder(), shm_strerror(err));
		return false;
	}

	timers_init();
	process_describe(&self);
	self_info = shm_process_info(&self);
	self.number = ++shared->header.processes;
	shm_file_lock(&shm, LOCK_PROCESS(self.number), F_RDLCK);
	if (lines)
		add_rules(lines);
	err = folder ? report_open(folder) : 0;
	if (err)
		refuse("RDMAFAULT_REPORT", folder, strerror(err));
	reporting = folder;
	sync_with_shm();
	if (!handles_forks)
		handles_forks = !pthread_atfork(before_fork, after_fork, in_child);
	if (!start_thread(run_timers) || !start_thread(follow_rules))
		refuse("librdmafault.so", "pthread_create", "cannot start a thread");
	return true;
}

/* The caller holds control_lock. Return: false if the library is inactive in this process. */
bool job_join(void)
{
	if (membership == UNDECIDED)
		membership = join() ? JOINED : IDLE;
	return membership == JOINED;
}
