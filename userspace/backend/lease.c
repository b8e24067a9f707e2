// SPDX-License-Identifier: GPL-2.0
#include <syslog.h>
#include <unistd.h>

#include "library.h"
#include "bystanders.h"
#include "control.h"
#include "lease.h"

struct leased {
	u32 id;
	struct route route;
	bool aimed;		/* at our command's processes, and no others */
	struct shm_rule posted;
	char *targeted;		/* its text, if we look for others whom it hits */
	struct bystanders others;
};

struct lease {
	enum lease_kind kind;
	int module_fd;		/* -1 until a rule goes there */
	struct shms attached;
	bool preloading;
	bool rehearsal;
	struct leased *rules;
	size_t count;
	struct qp_list before;	/* the machine's QPs, if we look for others */
	bool has_before;
};

/* A sweep opens a lease for each run, and one note will do. */
static bool quiet, told_of_others;
/* Those of the last lease. They stay in use, so that a job that has died keeps its counts. */
static struct shms kept;
/* A LEASE_NONE until it is closed. */
static struct lease *unconfirmed;

static void take_back(void);

/* It stays open, so that the command's QPs can be listed when it has ended. */
static void attach_command(void)
{
	static struct shm ours;
	int err = shm_attach(&ours);

	if (err)
		die(STATUS_REFUSED, "cannot use %s/" SHM_PREFIX "%u: %s", shm_folder(),
		    geteuid(), shm_strerror(err));
	program_preload(ENV_ATTACH, "1");
}

static void make_private_shm(void)
{
	static struct shm shm;
	char pid[16] = "", *path;
	int err;

	if (private_shm)
		shm_file_close(private_shm);
	err = shm_file_create(&shm);
	/* Inside a PID namespace, /proc may know us by another number than getpid(). */
	if (err || readlink("/proc/self", pid, sizeof(pid) - 1) < 0)
		die(STATUS_REFUSED, "cannot set the library up: %s", strerror(err ?: errno));
	private_shm = &shm;
	path = format_string("%llu:/proc/%s/fd/%d", shm_inode(&shm), pid, shm.fd);
	program_preload(ENV_SHM, path);
	free(path);
}

struct lease *lease_open(enum lease_kind kind)
{
	struct lease *lease = checked(calloc(1, sizeof(*lease)));
	struct users_shm *each;

	lease->kind = kind;
	lease->module_fd = -1;
	if (kind == LEASE_ATTACHED_COMMAND)
		attach_command();
	lease->attached = library_open();
	/* Or the next job would clear a board, and start its serial numbers again under us. */
	for_each_shm(each, &lease->attached)
		shm_file_lock(&each->shm, LOCK_IN_USE, F_RDLCK);
	library_close(&kept);
	if (kind == LEASE_NONE) {
		unconfirmed = lease;
		atexit(take_back);
	}
	return lease;
}

void lease_make_rehearsal(struct lease *lease)
{
	lease->rehearsal = true;
}

/* Return: the rule without what aimed_rule() has put before it. */
static const char *unaimed(const char *text)
{
	char *selector = own_processes();
	size_t len = strlen(selector);
	bool aimed = !strncmp(text, selector, len) && text[len] == ' ';

	free(selector);
	return aimed ? text + len + 1 : text;
}

/* A private board is the command's alone, whatever PIDs its processes see. */
static void write_out(const struct lease *lease, struct leased *leased, const char *line)
{
	struct rf_text text = rf_text_in(leased->posted.text, sizeof(leased->posted.text));
	struct rf_rule rule;

	parse_rule(&rule, lease->kind == LEASE_COMMAND ? unaimed(line) : line);
	leased->posted.aimed = leased->aimed && lease->kind != LEASE_COMMAND;
	rf_trigger_default_seed(&rule.triggers, arc4random());
	rf_rule_print(&text, &rule);
	if (text.len == RF_LINE_MAX)
		die(STATUS_USAGE, "the rule is too long when written out in full");
}

/* One that is in the library too keeps its ID and its seed there. */
static void add_to_module(struct lease *lease, struct leased *added, char *const *rules,
			  size_t count, bool with_notes)
{
	char **texts = checked(calloc(count, sizeof(*texts)));
	size_t wanted = 0, i;
	u32 id = 0;

	for (i = 0; i < count; i++)
		if (added[i].route.module)
			texts[wanted++] = rules[i];
	if (wanted && lease->module_fd < 0)
		lease->module_fd = control_open(lease->kind == LEASE_NONE ? "rules" : "lease");
	if (wanted)
		id = control_add(lease->module_fd, texts, wanted, with_notes);
	free(texts);
	for (i = 0; i < count; i++)
		if (added[i].route.module)
			added[i].id = id++;

	for (i = 0; i < count; i++) {
		struct rule_list twin;

		if (!added[i].route.module || !added[i].route.library)
			continue;
		twin = module_rules_fetch(added[i].id, added[i].id);
		if (twin.count)
			write_out(lease, &added[i], twin.rules->text);
		rules_free(&twin);
	}
}

static bool goes_to_attached(const struct lease *lease, const struct leased *rule)
{
	return rule->route.library && lease->attached.count &&
	       !(rule->aimed && lease->kind == LEASE_COMMAND);
}

/* Return: 0 or an errno. */
static int post_rules(const struct lease *lease, const struct shm *shm, struct leased *added,
		      size_t count, u64 now)
{
	int err = shm_begin(shm);
	size_t i;

	if (err)
		return err;
	for (i = 0; !err && i < count; i++) {
		if (shm == private_shm ? !added[i].route.library :
					     !goes_to_attached(lease, &added[i]))
			continue;
		added[i].posted.id = added[i].id;
		added[i].posted.process = lease->rehearsal ? SHM_NO_PROCESS : 0;
		added[i].posted.leased = lease->kind != LEASE_NONE;
		added[i].posted.shared.added_at = now;
		err = shm_add(shm, &added[i].posted);
		if (!err && shm != private_shm)
			syslog(LOG_NOTICE, "uid %u pid %d added rule %u to attached jobs: %s",
			       getuid(), getpid(), added[i].id, added[i].posted.text);
	}
	shm_publish(shm);
	return err;
}

/* One user's trouble must not keep root from the others. */
static void check_shm(const struct users_shm *each, int err)
{
	if (err && each->user == geteuid())
		die(STATUS_REFUSED, "the attached jobs cannot take the rule: %s",
		    shm_strerror(err));
	if (err)
		warning("warning: the attached jobs of user %u cannot take the rule: %s",
			each->user, shm_strerror(err));
}

static void add_to_library(struct lease *lease, struct leased *added, size_t count)
{
	bool wanted = false, wanted_by_attached = false;
	struct users_shm *each;
	u64 now = monotonic_ns();
	size_t i;
	int err;

	for (i = 0; i < count; i++) {
		if (!added[i].route.library)
			continue;
		added[i].posted.own_id = shm_new_id();
		if (!added[i].posted.own_id)
			die(STATUS_REFUSED, "cannot give the rule an ID: %s", strerror(errno));
		added[i].id = added[i].id ?: added[i].posted.own_id;
		wanted = true;
		wanted_by_attached |= goes_to_attached(lease, &added[i]);
	}
	for_each_shm(each, &lease->attached)
		if (wanted_by_attached)
			check_shm(each, post_rules(lease, &each->shm, added, count, now));

	if (!wanted || lease->kind != LEASE_COMMAND)
		return;
	if (!lease->preloading)
		make_private_shm();
	lease->preloading = true;
	err = post_rules(lease, private_shm, added, count, now);
	if (err)
		die(STATUS_REFUSED, "cannot add the rules: %s", shm_strerror(err));
}

static void say_where(const struct lease *lease, const struct leased *leased)
{
	struct rf_rule rule;

	if (leased->route.could_be_wire && !quiet)
		warning("note: rule %u acts at verbs, through the library%s", leased->id,
			!module_is_ours() ? ": the wire needs the module, and root" :
			leased->route.module ? ", where the packets are not visible" :
			": the packets are not visible");
	if (leased->route.module || lease->kind >= LEASE_COMMAND)
		return;
	parse_rule(&rule, leased->posted.text);
	if (!library_have_qp(&lease->attached, &rule.selection))
		warning("note: rule %u reaches attached jobs only, and selects none of the QPs that they have now",
			leased->id);
}

/* The module checks its own rules. A job in a container may have a number that we do not see. */
static void check_processes(const struct lease *lease, const char *text)
{
	struct rf_rule rule;

	parse_rule(&rule, text);
	if (!named_processes_run(&rule.selection, U64_MAX) &&
	    !library_have_qp(&lease->attached, &rule.selection))
		die(STATUS_USAGE, "'%s' cannot fire: there is no such process", text);
}

/* Before the rules are armed, so that listing the QPs takes none of their time. */
static void look_for_others(struct lease *lease, struct leased *added, char *const *rules,
			    size_t count)
{
	size_t i;

	/* Without the module or attached jobs, no rule reaches beyond the command. */
	if (lease->kind < LEASE_COMMAND || lease->rehearsal || told_of_others ||
	    (!module_is_ours() && !lease->attached.count))
		return;
	for (i = 0; i < count; i++) {
		if (added[i].aimed)
			continue;
		if (!lease->has_before)
			lease->before = qps_fetch(NULL);
		lease->has_before = true;
		added[i].targeted = checked(strdup(rules[i]));
		bystanders_find(&added[i].others, rules[i], &lease->before);
	}
}

static void add(struct lease *lease, char *const *rules, size_t count, bool can_fire)
{
	bool have_library = lease->kind >= LEASE_COMMAND || lease->attached.count;
	struct leased *added;
	size_t i;

	if (!count)
		return;
	lease->rules = checked(reallocarray(lease->rules, lease->count + count, sizeof(*added)));
	added = memset(lease->rules + lease->count, 0, count * sizeof(*added));
	lease->count += count;
	for (i = 0; i < count; i++) {
		added[i].route = route_rule(rules[i], have_library, &added[i].posted);
		added[i].aimed = unaimed(rules[i]) != rules[i];
		if (added[i].route.library)
			write_out(lease, &added[i], rules[i]);
		if (!added[i].route.module)
			check_processes(lease, rules[i]);
	}
	if (can_fire)
		look_for_others(lease, added, rules, count);
	add_to_module(lease, added, rules, count, can_fire);
	add_to_library(lease, added, count);
	for (i = 0; can_fire && i < count; i++) {
		say_where(lease, &added[i]);
		bystanders_tell(&added[i].others, added[i].id);
	}
}

void lease_add(struct lease *lease, char *const *rules, size_t count)
{
	add(lease, rules, count, true);
}

void lease_add_dormant(struct lease *lease, char *const *rules, size_t count)
{
	add(lease, rules, count, false);
}

static const struct leased *find_leased(const struct lease *lease, u32 id)
{
	size_t i;

	for (i = 0; i < lease->count; i++)
		if (lease->rules[i].id == id)
			return &lease->rules[i];
	return NULL;
}

static bool in_module(const struct lease *lease, u32 id)
{
	const struct leased *rule = find_leased(lease, id);

	return rule && rule->route.module;
}

static bool is_listed_as(const struct leased *rule, const struct rule_record *listed)
{
	return listed->id == rule->id && listed->text &&
	       (!rule->route.library || rule_is_same(listed->text, rule->posted.text));
}

struct rule_list lease_fetch(struct lease *lease)
{
	struct rule_list all = {}, list = {};
	struct users_shm *each;
	size_t i, j;

	if (lease->module_fd >= 0)
		all = module_rules_fetch(1, U32_MAX);
	if (lease->preloading)
		shm_merge_rules(private_shm, 0, &all);
	for_each_shm(each, &lease->attached)
		shm_merge_rules(&each->shm, 0, &all);
	for (i = 0; i < lease->count; i++) {
		for (j = 0; j < all.count && !is_listed_as(&lease->rules[i], &all.rules[j]); j++)
			;
		if (j == all.count)
			continue;
		list.rules = grown(list.rules, list.count, sizeof(*list.rules));
		list.rules[list.count++] = all.rules[j];
		all.rules[j].text = NULL;
	}
	rules_free(&all);
	return list;
}

/* Return: false if our own user's processes still have it. For others' a warning will do. */
static bool delete_from_library(const struct lease *lease, const struct leased *rule)
{
	struct rule_record which = { rule->posted.own_id, (char *)rule->posted.text };
	struct users_shm *each;
	bool gone = true;

	if (rule->route.library && lease->preloading)
		gone = shm_delete_rules(private_shm, &which);
	for_each_shm(each, &lease->attached)
		if (goes_to_attached(lease, rule) && !shm_delete_rules(&each->shm, &which) &&
		    each->user == geteuid())
			gone = false;
	return gone;
}

/* At exit. The user is told that adding the rules has failed, so none may stay. */
static void take_back(void)
{
	size_t i;

	for (i = 0; unconfirmed && i < unconfirmed->count; i++) {
		const struct leased *rule = &unconfirmed->rules[i];

		if (rule->route.module && rule->id)
			control_delete(unconfirmed->module_fd, rule->id);
		if (rule->posted.own_id)
			delete_from_library(unconfirmed, rule);
	}
}

void lease_delete(struct lease *lease, u32 id)
{
	const struct leased *rule = find_leased(lease, id);
	bool gone = !rule || delete_from_library(lease, rule);

	if (in_module(lease, id))
		gone &= control_delete(lease->module_fd, id);
	if (!gone)
		die(STATUS_REFUSED, "rule %u is still in force", id);
}

const char *lease_hint(const struct lease *lease, u32 id)
{
	const struct leased *rule = find_leased(lease, id);

	if (!rule || !rule->route.library)
		return NULL;
	if (lease->preloading && rule->aimed && !shm_header(private_shm).processes)
		return "the command opened no device through libibverbs.so. The library cannot reach a static or setuid program, or one that is started without our environment, as by ssh or in a container";
	return "no work request met all its selectors. The library cannot reach posts that bypass libibverbs, as mlx5dv's and a GPU's do; for UCX, set UCX_TLS=rc_verbs,ud_verbs,self,sm";
}

/* Some may have come while the rule was in force. */
static void tell_of_others(const struct lease *lease, struct leased *rule)
{
	if (!rule->targeted)
		return;
	bystanders_find(&rule->others, rule->targeted, &lease->before);
	bystanders_tell(&rule->others, rule->id);
	bystanders_free(&rule->others);
	free(rule->targeted);
}

void lease_close(struct lease *lease)
{
	size_t i;

	unconfirmed = NULL;
	if (lease->module_fd >= 0)
		close(lease->module_fd);
	for (i = 0; lease->kind != LEASE_NONE && i < lease->count; i++)
		delete_from_library(lease, &lease->rules[i]);
	for (i = 0; i < lease->count; i++)
		tell_of_others(lease, &lease->rules[i]);
	quiet = true;
	told_of_others |= lease->has_before;
	program_end_preload();
	library_close(&kept);
	kept = lease->attached;
	qps_free(&lease->before);
	free(lease->rules);
	free(lease);
}
