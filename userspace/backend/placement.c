// SPDX-License-Identifier: GPL-2.0
/* This file decides whether a rule goes to the module, to the library, or to both. */
#include <glob.h>
#include <signal.h>
#include <unistd.h>

#include "internal.h"

#define DATA_PATH (RF_POST_POINTS | RF_AT(COMPLETION))

/* This sums up who can apply the rule on the links that it selects. */
struct link_reach {
	bool any;		/* the rule selects at least one link */
	bool wire;		/* on some link, the module acts on the packets */
	bool library;		/* on some link, only the library can act */
	const char *why_not;	/* why the library cannot act on some link */
	char names[256];
};

static void note_if_wired(const struct link_record *link, void *text)
{
	if (!link->no_wire && !link->in_line)
		rf_text_add(text, " %s ", link->device);
}

static enum rdmafault_transport read_transport(const char *device)
{
	char type[32];
	bool iwarp = sysfs_read(temp_format(DEVICES "%s/node_type", device), type, sizeof(type)) &&
		     strstr(type, "RNIC");

	return iwarp ? RDMAFAULT_TRANSPORT_IWARP : RDMAFAULT_TRANSPORT_IB;
}

static void reach_add_link(struct link_reach *reach, const struct rf_rule *rule, const char *wired,
			   const char *device)
{
	const char *why_not = library_misses(rule, read_transport(device));

	reach->any = true;
	if (rule->planes & RF_WIRE && strstr(wired, temp_format(" %s ", device)))
		reach->wire = true;
	else if (why_not)
		reach->why_not = why_not;
	else
		reach->library = true;
}

/* The links come from sysfs, which needs neither the module nor root. */
static void reach_add_links(struct link_reach *reach, const struct rf_rule *rule, const char *wired)
{
	struct rf_text names = rf_text_in(reach->names, sizeof(reach->names));
	glob_t ports = {};
	size_t i;

	glob(DEVICES "*/ports/*", 0, NULL, &ports);
	for (i = 0; i < ports.gl_pathc; i++) {
		u32 port = strtoul(strrchr(ports.gl_pathv[i], '/') + 1, NULL, 10);
		char *device = ports.gl_pathv[i] + strlen(DEVICES);

		*strchr(device, '/') = '\0';
		rf_text_add(&names, "%s%s/%u", i ? ", " : "", device, port);
		if (rf_selection_matches_link(&rule->selection, device, port))
			reach_add_link(reach, rule, wired, device);
	}
	globfree(&ports);
}

/* If the rule selects no link, this assumes an ordinary one, so that the wrong name is reported. */
static void reach_find(struct link_reach *reach, const struct rf_rule *rule, const char *wired)
{
	reach_add_links(reach, rule, wired);
	if (!reach->any) {
		reach->why_not = library_misses(rule, RDMAFAULT_TRANSPORT_IB);
		reach->library = !reach->why_not;
	}
}

const char *backend_why_not_in_library(const struct rf_rule *rule)
{
	struct link_reach reach = {};

	reach_find(&reach, rule, "");
	return reach.library ? NULL : reach.why_not;
}

const char *backend_why_no_module(void)
{
	if (!module_is_loaded())
		return "the rdmafault module is not loaded";
	if (module_is_writable())
		return NULL;
	return geteuid() ? "only root may give rules to the module" :
			   "the module's files in debugfs cannot be opened, as under kernel lockdown or in a container";
}

static void check_links_exist(const struct rf_rule *rule, const char *text, const char *names)
{
	const struct rf_clause *link = rf_selection_find(&rule->selection, RF_SEL_LINK, false);
	struct rf_error error;
	int i;

	for (i = 0; link && i < link->count; i++) {
		const union rf_value *value = &rule->selection.values[link->first + i];
		const char *name = rf_value_name(&rule->selection, value);

		if (access(temp_format(DEVICES "%s/ports/%u", name, value->name.port ?: 1), F_OK) &&
		    !rf_fail(&error, value->name.word, "there is no link '%s'; the links are: %s",
			     name, *names ? names : "none"))
			die_at(STATUS_USAGE, text, &error);
	}
}

static void check_pids_are_ours(const struct rf_selection *selection)
{
	const struct rf_clause *pid = rf_selection_find(selection, RF_SEL_PID, false);
	int i;

	for (i = 0; pid && i < pid->count; i++) {
		const union rf_value *value = &selection->values[pid->first + i];

		if (value->range.low == value->range.high && value->range.low <= INT_MAX &&
		    kill((pid_t)value->range.low, 0) && errno == EPERM)
			die(STATUS_REFUSED,
			    "process %u is another user's: only its owner or root may give it rules",
			    value->range.low);
	}
}

/* The kernel sends a link's event to all its users. Only the library can limit it to some. */
static bool is_per_process_link_event(const struct rf_rule *rule)
{
	return rf_rule_raises_link_event(rule) && rule->selection.traits & RF_TRAIT_PROCESS;
}

/* A fatal device takes an application's posts, and flushes them. */
static bool needs_applications_posts(const struct rf_rule *rule)
{
	return rule->form[RDMAFAULT_PLANE_VERBS].points & DATA_PATH &&
	       rf_rule_action(rule)->link_state != RF_LINK_FATAL;
}

/*
 * The module covers packets, kernel ULPs and every process's control verbs. So if we have the
 * module, the library gets only the rules for applications' posts and polls. A rule that neither
 * can apply goes to the module, whose refusal says why.
 */
void placement_choose(struct leased_rule *leased, bool have_library, bool may_use_module)
{
	struct rf_text wired = rf_text_in(leased->posted.wired, sizeof(leased->posted.wired));
	const struct rf_rule *rule = &leased->rule;
	bool have_module = have_library && may_use_module && module_is_writable();
	bool module_can = have_module && !is_per_process_link_event(rule);
	struct link_reach reach = {};

	leased->in_module = true;
	if (!have_library || (module_can && !needs_applications_posts(rule)))
		return;
	if (have_module)
		links_for_each(MODULE_REQUIRED, note_if_wired, &wired);
	reach_find(&reach, rule, leased->posted.wired);
	if (!reach.library) {
		if (!have_module)
			warning("'%s' cannot fire through the library: %s", leased->text,
				reach.why_not);
		return;
	}

	leased->in_library = true;
	leased->in_module = module_can &&
			    (reach.wire || !rf_selection_names_process(&rule->selection));
	if (!leased->in_module) {
		check_links_exist(rule, leased->text, reach.names);
		check_pids_are_ours(&rule->selection);
	}
}
