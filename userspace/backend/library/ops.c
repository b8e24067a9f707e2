// SPDX-License-Identifier: GPL-2.0
/* These are the library's operations. A lease's rules go to our command and to attached jobs. */
#include <syslog.h>
#include <unistd.h>

#include "util/random.h"
#include "library.h"

#define LIBRARY "librdmafault.so"

/* We change our own environment so that the commands that we start load the library. */
static struct {
	const char *name;
	char *original;
} settings[] = { { "LD_PRELOAD" }, { ENV_SHM }, { ENV_ATTACH } };
static bool preloading;

static char *library_path(void)
{
	const char *found = temp_text(path_beside_program(LIBRARY));

	if (access(found, F_OK))
		die(STATUS_REFUSED, "cannot find %s; 'make tools' builds it", found);
	if (!strpbrk(found, " :"))
		return checked(strdup(found));
	/* LD_PRELOAD cannot quote a path, so we use one in /proc that lasts until we exit. */
	return format_string("%s/fd/%d", temp_text(realpath("/proc/self", NULL)),
			     open(found, O_RDONLY | O_CLOEXEC));
}

/* @variable tells the library where its rules are. */
static void preload_begin(const char *variable, const char *value)
{
	const char *others = getenv("LD_PRELOAD");
	static char *library;
	size_t i;

	library = library ?: library_path();
	for (i = 0; !preloading && i < ARRAY_SIZE(settings); i++)
		if (getenv(settings[i].name))
			settings[i].original = checked(strdup(getenv(settings[i].name)));
	preloading = true;
	/* The library goes last, because a sanitizer's runtime must be first. */
	if (!others || !*others)
		setenv("LD_PRELOAD", library, 1);
	else if (!strstr(others, LIBRARY))
		setenv("LD_PRELOAD", temp_format("%s:%s", others, library), 1);
	unsetenv(ENV_SHM);
	setenv(variable, value, 1);
}

static void preload_end(void)
{
	size_t i;

	for (i = 0; preloading && i < ARRAY_SIZE(settings); i++) {
		if (settings[i].original)
			setenv(settings[i].name, settings[i].original, 1);
		else
			unsetenv(settings[i].name);
		free(settings[i].original);
		settings[i].original = NULL;
	}
	preloading = false;
}

/* These stay open after the lease is closed, so that a job that has died keeps its counts. */
static struct job_shms attached;
/* It is set once the open lease has created private_shm. */
static bool has_private;

/* The file stays open, so that the command's QPs can be listed after it has ended. */
static void attach_command(void)
{
	static struct shm ours;
	int err = shm_attach(&ours);

	if (err)
		die(STATUS_REFUSED, "cannot use %s/" SHM_PREFIX "%u: %s", shm_folder(),
		    geteuid(), shm_strerror(err));
	preload_begin(ENV_ATTACH, "1");
}

static void create_private_shm(void)
{
	static struct shm shm;
	char pid[16] = "";
	int err;

	if (private_shm)
		shm_file_close(private_shm);
	err = shm_file_create(&shm, SHM_MEMFD);
	/* Inside a PID namespace, /proc may know us by another number than getpid(). */
	if (err || readlink("/proc/self", pid, sizeof(pid) - 1) < 0)
		die(STATUS_REFUSED, "cannot create the library's shared memory: %s",
		    strerror(err ?: errno));
	private_shm = &shm;
	has_private = true;
	preload_begin(ENV_SHM, temp_format("%llu:/proc/%s/fd/%d", shm_inode(&shm), pid, shm.fd));
}

void library_lease_open(const struct lease *lease)
{
	struct job_shms previous = attached;

	if (lease->kind == LEASE_ATTACHED_COMMAND)
		attach_command();
	attached = attached_open();
	/* Without this lock, the next job would clear a file and reuse our serial numbers. */
	for_each_shm(each, &attached)
		shm_file_lock(&each->shm, LOCK_IN_USE, F_RDLCK);
	attached_close(&previous);
}

bool library_lease_has_jobs(void)
{
	return attached.count;
}

/* Return: whether an attached job has an open QP that @selection chooses. */
bool library_lease_has_qp(const struct rf_selection *selection)
{
	for_each_shm(each, &attached)
		if (library_has_qp(each, selection))
			return true;
	return false;
}

/* Only our command reads a private shm file, so there a rule needs no "tree" selector. */
static void print_posted(const struct lease *lease, struct leased_rule *leased)
{
	struct rf_text text = rf_text_in(leased->posted.text, sizeof(leased->posted.text));
	bool is_private = lease->kind == LEASE_COMMAND;
	struct rf_rule rule;

	rule_parse(&rule, is_private ? rule_skip_own_tree(leased->text) : leased->text);
	leased->posted.aimed = leased->own_tree && !is_private;
	rf_trigger_default_seed(&rule.triggers, random_u32());
	rf_rule_print(&text, &rule);
	if (text.len == RF_LINE_MAX)
		die(STATUS_USAGE, "the rule is too long when written out in full");
}

void library_lease_check(const struct lease *lease, struct leased_rule *leased)
{
	const struct rf_selection *selection = &leased->rule.selection;

	if (leased->in_library)
		print_posted(lease, leased);
	/* The module checks its own rules. A job in a container has PIDs that we do not see. */
	if (!leased->in_module && !selection_pids_run(selection, U64_MAX) &&
	    !library_lease_has_qp(selection))
		die(STATUS_USAGE, "'%s' cannot fire: there is no such process", leased->text);
}

static bool goes_to_attached(const struct lease *lease, const struct leased_rule *rule)
{
	return rule->in_library && !(rule->own_tree && lease->kind == LEASE_COMMAND);
}

/* Return: 0 or an errno. */
static int post_rules(const struct lease *lease, const struct shm *shm, struct leased_rule *rules,
		      size_t count)
{
	int err = shm_begin(shm);
	struct leased_rule *rule;

	if (err)
		return err;
	for (rule = rules; !err && rule < rules + count; rule++) {
		if (shm == private_shm ? !rule->in_library : !goes_to_attached(lease, rule))
			continue;
		err = shm_add(shm, &rule->posted);
		if (!err && shm != private_shm)
			syslog(LOG_NOTICE, "uid %u pid %d added rule %u to attached jobs: %s",
			       getuid(), getpid(), rule->id, rule->posted.text);
	}
	library_publish(shm);
	return err;
}

static void prepare_posted(const struct lease *lease, struct leased_rule *rule, u64 now)
{
	/* A rule that the module has too keeps the module's ID and seed. */
	if (rule->in_module)
		print_posted(lease, rule);
	rule->posted.own_id = shm_new_id();
	if (!rule->posted.own_id)
		die(STATUS_REFUSED, "cannot give the rule an ID: %s", strerror(errno));
	rule->id = rule->id ?: rule->posted.own_id;
	rule->posted.id = rule->id;
	rule->posted.process = lease->rehearsal ? SHM_NO_PROCESS : 0;
	rule->posted.leased = lease->kind != LEASE_NONE;
	rule->posted.shared.added_at = now;
}

static void library_lease_add(const struct lease *lease, struct leased_rule *rules, size_t count)
{
	bool wanted = false, wanted_by_attached = false;
	u64 now = monotonic_ns();
	int err;

	array_for_each(rule, rules, count) {
		if (rule->in_library)
			prepare_posted(lease, rule, now);
		wanted |= rule->in_library;
		wanted_by_attached |= goes_to_attached(lease, rule);
	}
	for_each_shm(each, &attached) {
		err = wanted_by_attached ? post_rules(lease, &each->shm, rules, count) : 0;
		if (err && each->user == geteuid())
			die(STATUS_REFUSED, "the attached jobs cannot take the rule: %s",
			    shm_strerror(err));
		/* One user's broken file must not keep root from the other users' jobs. */
		if (err)
			warning("warning: the attached jobs of user %u cannot take the rule: %s",
				each->user, shm_strerror(err));
	}
	if (!wanted || lease->kind != LEASE_COMMAND)
		return;
	if (!has_private)
		create_private_shm();
	err = post_rules(lease, private_shm, rules, count);
	if (err)
		die(STATUS_REFUSED, "cannot add the rules: %s", shm_strerror(err));
}

static void library_lease_list(struct rule_list *list)
{
	if (has_private)
		library_merge_rules(private_shm, 0, list);
	for_each_shm(each, &attached)
		library_merge_rules(&each->shm, 0, list);
}

/* If the rule stays only in another user's jobs, a warning is enough and @done stays set. */
static void library_lease_delete(const struct lease *lease, const struct leased_rule *rule,
				 bool *done)
{
	struct rule_record which = { rule->posted.own_id, (char *)rule->posted.text };

	if (!which.id)
		return;
	if (has_private)
		*done &= library_delete_rules(private_shm, &which);
	for_each_shm(each, &attached)
		if (goes_to_attached(lease, rule) && !library_delete_rules(&each->shm, &which) &&
		    each->user == geteuid())
			*done = false;
}

const char *library_lease_hint(const struct leased_rule *rule)
{
	if (has_private && rule->own_tree && !shm_read_header(private_shm).processes)
		return "the command opened no device through libibverbs.so. The library cannot reach a static or setuid application, or one that does not inherit LD_PRELOAD, such as one started by ssh or in a container";
	return "no work request met all its selectors. The library cannot reach posts that bypass libibverbs, such as those through DEVX or from a GPU; for UCX, set UCX_TLS=rc_verbs,ud_verbs,self,sm and UCX_IB_MLX5_DEVX=n";
}

static void library_lease_close(const struct lease *lease)
{
	bool done = true;

	if (lease->kind != LEASE_NONE)
		array_for_each(rule, lease->rules, lease->count)
			library_lease_delete(lease, rule, &done);
	has_private = false;
	preload_end();
}

struct deletion {
	const struct rule_record *rule;
	bool done;
};

static void merge_job_rules(const struct job_shm *job, void *list)
{
	library_merge_rules(&job->shm, job->pid, list);
}

static void list_rules(struct rule_list *list)
{
	library_search(merge_job_rules, list);
}

/* A failure in one job does not stop us from deleting in the others. */
static void delete_job_rules(const struct job_shm *job, void *context)
{
	struct deletion *deletion = context;

	deletion->done &= library_delete_rules(&job->shm, deletion->rule);
}

static void delete_rules(const struct rule_record *rule, bool *done)
{
	struct deletion deletion = { rule, true };
	bool reached_all = library_search(delete_job_rules, &deletion);

	/* A single rule was listed, so a job that cannot be reached is not the one that has it. */
	*done &= deletion.done && (reached_all || rule);
}

static void add_job_losses(const struct job_shm *job, void *context)
{
	struct shm_header header = shm_read_header(&job->shm);
	struct qp_losses *losses = context;

	losses->uncounted += header.unlisted;
	losses->made_in_library += header.qps;
}

static void add_losses(struct qp_losses *losses)
{
	losses->room_in_library = SHM_QPS;
	library_visit_known(add_job_losses, losses);
}

static void warn_of_limits(void)
{
	struct qp_losses losses = {};

	add_losses(&losses);
	if (losses.uncounted)
		warning("warning: the library lists %u QPs at most; %llu more got their faults, but are not shown",
			SHM_QPS, losses.uncounted);
}

const struct backend_ops library_ops = {
	.list_qps = library_list_qps,
	.reset_qps = library_reset_qps,
	.add_losses = add_losses,
	.warn_of_limits = warn_of_limits,
	.list_rules = list_rules,
	.delete_rules = delete_rules,
	.lease_add = library_lease_add,
	.lease_list = library_lease_list,
	.lease_delete = library_lease_delete,
	.lease_close = library_lease_close,
};
