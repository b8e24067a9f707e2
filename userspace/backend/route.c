// SPDX-License-Identifier: GPL-2.0
/* Whether a rule goes to the module, to the library, or to both. */
#include <glob.h>
#include <signal.h>
#include <unistd.h>

#include "library.h"
#include "control.h"
#include "netlink.h"
#include "util/sysfs.h"

#define DATA_PATH (RF_POST_POINTS | RF_AT(COMPLETION))

/* What the rule meets on the links that it selects. */
struct survey {
	bool any;
	bool wire;		/* on some, the module acts on the packets */
	bool library;		/* on some, the library can act, and the wire plane does not */
	const char *why_not;	/* on some, the library cannot */
	char names[256];
};

static void note_if_wired(const struct message *message, void *text)
{
	if (!message->attr[RDMAFAULT_A_NO_WIRE])
		rf_text_add(text, " %s ", message_string(message, RDMAFAULT_A_LINK));
}

static enum rdmafault_transport transport_of(const char *device)
{
	char *path = format_string(DEVICES "%s/node_type", device), type[32];
	bool iwarp = sysfs_read(path, type, sizeof(type)) && strstr(type, "RNIC");

	free(path);
	return iwarp ? RDMAFAULT_TRANSPORT_IWARP : RDMAFAULT_TRANSPORT_IB;
}

static void survey_link(struct survey *survey, const struct rf_rule *rule, const char *wired,
			const char *device)
{
	char *word = format_string(" %s ", device);
	const char *why_not = library_misses(rule, transport_of(device));

	survey->any = true;
	if (rule->planes & RF_WIRE && strstr(wired, word))
		survey->wire = true;
	else if (why_not)
		survey->why_not = why_not;
	else
		survey->library = true;
	free(word);
}

/* From sysfs, which needs neither the module nor root. */
static void survey_links(struct survey *survey, const struct rf_rule *rule, const char *wired)
{
	struct rf_text names = rf_text_in(survey->names, sizeof(survey->names));
	glob_t ports = {};
	size_t i;

	glob(DEVICES "*/ports/*", 0, NULL, &ports);
	for (i = 0; i < ports.gl_pathc; i++) {
		u32 port = strtoul(strrchr(ports.gl_pathv[i], '/') + 1, NULL, 10);
		char *device = ports.gl_pathv[i] + strlen(DEVICES);

		*strchr(device, '/') = '\0';
		rf_text_add(&names, "%s%s/%u", i ? ", " : "", device, port);
		if (rf_selection_takes_link(&rule->selection, device, port))
			survey_link(survey, rule, wired, device);
	}
	globfree(&ports);
}

static void check_links_exist(const struct rf_rule *rule, const char *text, const char *names)
{
	const struct rf_clause *link = rf_selection_find(&rule->selection, RF_SEL_LINK, false);
	struct rf_error error;
	int i;

	for (i = 0; link && i < link->count; i++) {
		const union rf_value *value = &rule->selection.values[link->first + i];
		const char *name = rf_value_name(&rule->selection, value);
		char *path = format_string(DEVICES "%s/ports/%u", name, value->name.port ?: 1);

		if (access(path, F_OK) &&
		    !rf_fail(&error, value->name.word, "there is no link '%s'; the links are: %s",
			     name, *names ? names : "none"))
			die_at(STATUS_USAGE, text, &error);
		free(path);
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

static bool names_process(const struct rf_selection *selection)
{
	return rf_selection_find(selection, RF_SEL_PID, false) ||
	       rf_selection_find(selection, RF_SEL_TREE, false) ||
	       rf_selection_find(selection, RF_SEL_COMM, false) ||
	       rf_selection_find(selection, RF_SEL_CGROUP, false);
}

/* The kernel gives a link's event to all who use the link. The library can keep it to some. */
static bool is_link_event_for_some(const struct rf_rule *rule)
{
	return rule->action == RF_ACT_EVENT &&
	       rf_async_events[rule->argument].scope == RF_OF_LINK &&
	       rule->selection.selectors & RF_PROCESS_SELECTORS;
}

/*
 * The module has the packets, the kernel's consumers and everybody's control verbs,
 * so beside it the library gets only programs' posts and polls. A rule that neither
 * can take goes to the module, which says why. @posted gets the wired links.
 */
struct route route_rule(const char *text, bool have_library, struct shm_rule *posted)
{
	struct rf_text wired = rf_text_in(posted->wired, sizeof(posted->wired));
	struct route route = { .module = true };
	struct survey survey = {};
	struct rf_rule rule;
	bool have_module;

	parse_rule(&rule, text);
	if (!have_library)
		return route;
	have_module = module_is_ours();
	if (have_module && !(rule.form[RDMAFAULT_PLANE_VERBS].points & DATA_PATH) &&
	    !is_link_event_for_some(&rule))
		return route;
	if (have_module)
		netlink_get(RDMAFAULT_CMD_LINK_GET, NULL, 0, note_if_wired, &wired);
	survey_links(&survey, &rule, posted->wired);
	if (!survey.any) {
		survey.why_not = library_misses(&rule, RDMAFAULT_TRANSPORT_IB);
		survey.library = !survey.why_not;
	}
	if (!survey.library) {
		if (!have_module)
			warning("'%s' cannot fire through the library: %s", text, survey.why_not);
		return route;
	}

	route.library = true;
	route.could_be_wire = rule.planes & RF_WIRE;
	route.module = have_module && !is_link_event_for_some(&rule) &&
		       (survey.wire || !names_process(&rule.selection));
	if (!route.module) {
		check_links_exist(&rule, text, survey.names);
		check_pids_are_ours(&rule.selection);
	}
	return route;
}
