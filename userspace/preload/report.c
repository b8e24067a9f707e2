// SPDX-License-Identifier: GPL-2.0
/*
 * The report that RDMAFAULT_REPORT asks for. Its JSON is written by hand, because json-c's
 * symbols clash with those of jansson, which the application may use.
 */
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/counters.h"
#include "util/errno_name.h"
#include "util/random.h"
#include "library.h"

static int folder_fd = -1;
static struct utsname machine;
static char name[128];
/* It guards the next two, and is taken before control_lock. */
static pthread_mutex_t writing;
static char *written;
static bool finished;

/* A byte that is not ASCII is written as its Latin-1 character, which is always valid JSON. */
static void put_string(FILE *file, const char *key, const char *value, size_t size)
{
	fprintf(file, "\"%s\": \"", key);
	for (; size && *value; size--, value++)
		if (*value < ' ' || *value > '~' || *value == '"' || *value == '\\')
			fprintf(file, "\\u%04x", (u8)*value);
		else
			fputc(*value, file);
	fputs("\", ", file);
}

static void put_time(FILE *file, u64 ns)
{
	fprintf(file, "\"time\": %llu.%06llu", ns / NSEC_PER_SEC,
		ns % NSEC_PER_SEC / NSEC_PER_USEC);
}

static void put_addr(FILE *file, const char *key, const struct rf_addr *addr)
{
	char buffer[RF_ADDR_TEXT_MAX];
	struct rf_text text = rf_text_in(buffer, sizeof(buffer));

	rf_addr_print(&text, addr);
	if (rf_addr_is_set(addr))
		put_string(file, key, buffer, sizeof(buffer));
	else
		fprintf(file, "\"%s\": null, ", key);
}

static void put_rule(FILE *file, const struct rf_rule_entry *entry)
{
	const struct shm_rule *slot = entry->slot;
	struct shm_rule_counts counts = shm_rule_counts(&shm, entry->serial);
	bool expired = rf_trigger_expired(&entry->rule.triggers, &slot->shared, monotonic_ns()) &&
		       !shm_is_locked(&shm, LOCK_HOLDING(entry->serial), 1);

	fprintf(file, "\n  {\"id\": %u, ", slot->id);
	put_string(file, "rule", slot->text, sizeof(slot->text));
	fprintf(file, "\"plane\": \"verbs\", \"matched\": %llu, \"fired\": %llu, \"expired\": %s}",
		counts.matched, counts.fired, expired ? "true" : "false");
}

static void put_counters(FILE *file, const struct rf_verbs_counters *verbs)
{
	struct rf_counters counters = {};
	int id;

	rf_counters_add_verbs(&counters, verbs);
	rf_for_each_counter(id) {
		const struct rf_counter_info *info = &rf_counter_info[id];

		if (!rf_counter_is_verbs(id))
			continue;
		if (info->members && id == info->first)
			fprintf(file, "\"%s\": {", info->name);
		fprintf(file, "\"%s\": %llu%s, ", rf_counter_name(id), counters.value[id],
			info->members && id == info->first + info->count - 1 ? "}" : "");
	}
}

static void put_account(FILE *file, struct rf_account *account)
{
	const struct rf_first_error *error = &account->first_error;

	put_counters(file, &account->counters);
	fputs("\"first_error\": ", file);
	if (!error->time) {
		fputs("null", file);
		return;
	}
	fprintf(file, "{\"in\": \"%s\", \"error\": \"%s\", ",
		error->post_errno ? "post" : "completion",
		error->post_errno ? errno_name(error->post_errno) :
				    rf_wc_status_names[error->status]);
	put_time(file, error->time);
	fputc('}', file);
}

static void put_qp(FILE *file, struct shm_qp *qp, int index)
{
	char link[LINK_NAME_MAX + 16];

	snprintf(link, sizeof(link), qp->port ? "%s/%u" : "%s", qp->link, qp->port);
	fprintf(file, "%s\n  {\"id\": %u, ", index ? "," : "", qp->id);
	put_string(file, "link", link, sizeof(link));
	fprintf(file, qp->connected ? "\"lqpn\": %u, \"rqpn\": %u, " :
		"\"lqpn\": %u, \"rqpn\": null, ", qp->lqpn, qp->rqpn);
	fprintf(file, "\"type\": \"%s\", \"state\": \"%s\", \"closed\": %s, ",
		rf_type_names[qp->type], rf_state_names[qp->state],
		qp->use == SHM_QP_CLOSED ? "true" : "false");
	put_addr(file, "local", &qp->local);
	put_addr(file, "peer", &qp->peer);
	fprintf(file, "\"injected\": %llu, ", qp->counts.injected);
	if (shm_qp_is_counted(qp))
		put_account(file, &qp->counts.account);
	else
		fputs("\"posts\": null, \"completions\": null, "
		      "\"post_errors\": null, \"first_error\": null", file);
	fputc('}', file);
}

static void put_qps(FILE *file)
{
	u32 used = min(shared->header.qps, SHM_QPS), i;
	struct shm_qp copy;
	struct qp *qp;
	int count = 0;

	/* Through the mapping, an unallocated slot would raise SIGBUS, so the file is read. */
	for (i = 0; i < used; i++)
		if (shm_read(&shm, SHM_AT(qps) + i * sizeof(copy), &copy, sizeof(copy)) &&
		    copy.use == SHM_QP_CLOSED && copy.process.number == self.number)
			put_qp(file, &copy, count++);
	TAILQ_FOREACH(qp, &qps, node) {
		qp_lock(qp);
		memcpy(&copy, qp->record, sizeof(copy));
		qp_unlock(qp);
		put_qp(file, &copy, count++);
	}
}

/* Return: the report without its time, for the caller to free; or NULL. */
static char *compose(void)
{
	const struct rf_rule_entry *entry;
	char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	if (!file)
		return NULL;
	pthread_mutex_lock(&control_lock);
	put_string(file, "host", machine.nodename, sizeof(machine.nodename));
	put_string(file, "comm", self.comm, sizeof(self.comm));
	fprintf(file, "\"pid\": %u,\n \"rules\": [", self.lineage[0]);
	TAILQ_FOREACH(entry, &rules, node) {
		put_rule(file, entry);
		fputs(TAILQ_NEXT(entry, node) ? "," : "", file);
	}
	fputs("],\n \"qps\": [", file);
	put_qps(file);
	pthread_mutex_unlock(&control_lock);
	fclose(file);
	return text;
}

/* The report replaces the last one atomically, so a killed process leaves a whole one. */
static int write_and_rename(const char *text)
{
	char draft[sizeof(name) + 1];
	FILE *file;
	int fd;

	snprintf(draft, sizeof(draft), ".%s", name);
	unlinkat(folder_fd, draft, 0);
	fd = openat(folder_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	file = fd < 0 ? NULL : fdopen(fd, "w");
	if (!file)
		return errno;
	fputc('{', file);
	put_time(file, realtime_ns());
	fprintf(file, ", %s]}\n", text);
	return fclose(file) || renameat(folder_fd, draft, folder_fd, name) ? errno : 0;
}

/* The directory may be slow and shared by thousands of processes, so only a change is written. */
void report_write(bool final)
{
	static bool warned;
	char *text;
	int err;

	pthread_mutex_lock(&writing);
	text = finished ? NULL : compose();
	err = text && (!written || strcmp(text, written) != 0) ? write_and_rename(text) : 0;
	if (err && !warned)
		log_message("cannot write the report %s: %s", name, strerror(err));
	warned |= err;
	finished |= final;
	free(written);
	written = err ? NULL : text;
	if (err)
		free(text);
	pthread_mutex_unlock(&writing);
}

/*
 * The name has a random part, because containers can share a host name and PIDs. Return: 0 or an
 * errno.
 */
int report_open(const char *folder)
{
	char *slash;

	/* The child of a fork may have inherited the lock while it was held. */
	pthread_mutex_init(&writing, NULL);
	written = NULL;
	uname(&machine);
	snprintf(name, sizeof(name), "%s-%u-%08x.json", machine.nodename, self.lineage[0],
		 random_u32());
	while ((slash = strchr(name, '/')))
		*slash = '_';
	if (folder_fd < 0) {
		mkdir(folder, 0777);
		folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	return folder_fd < 0 || faccessat(folder_fd, ".", W_OK, 0) ? errno : 0;
}
