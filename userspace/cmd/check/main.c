// SPDX-License-Identifier: GPL-2.0
#include <signal.h>

#include "backend/backend.h"
#include "check.h"
#include "shm/shm.h"
#include "util/options.h"

#define DEFAULT_PORT 18530
#define DEFAULT_WAIT_NS (30 * NSEC_PER_SEC)
#define DEFAULT_LISTEN_NS (1800 * NSEC_PER_SEC)

static struct peer peer = { .port = DEFAULT_PORT };
static struct outfile report_file = { &check_report_kind };
static struct {
	const char *only;
	u64 timeout;
	u64 gid_index;
	bool has_gid_index;
	bool has_port;
	bool listen;
	bool list;
	bool without_faults;
} args;

static const struct cli_option options[] = {
	{ "report", 0, "FILE",
	  "also write the results here, with versions and without addresses or names, so that you can send them to us",
	  .text = &report_file.name },
	{ "peer", 0, "HOST", "connect to 'rdmafault check --listen' on HOST, instead of in loopback",
	  .text = &peer.host },
	{ "listen", 0, NULL, "be the other end for one run of 'rdmafault check --peer', and exit",
	  .flag = &args.listen },
	{ "port", 0, "N", "the TCP port of --peer and --listen (default 18530)",
	  .flag = &args.has_port, .number = &peer.port, .min = 1, .max = U16_MAX },
	{ "gid-index", 0, "N", "use this GID of LINK, instead of choosing one",
	  .flag = &args.has_gid_index, .number = &args.gid_index, .max = U8_MAX },
	{ "only", 0, "PATTERN",
	  "run only the trials whose plane and name match this regular expression, such as 'library drop'",
	  .text = &args.only },
	{ "timeout", 0, "TIME",
	  "how long a trial waits for its completions (default 30s); with --listen, how long to listen (default 30m)",
	  .time = &args.timeout, .min = NSEC_PER_SEC },
	{ "without-faults", 0, NULL,
	  "switch the rules off, to see that the trial of each rule then fails",
	  .flag = &args.without_faults },
	{ "list", 0, NULL, "list the trials, and run none", .flag = &args.list },
	{}
};

static void check_arguments(const struct arguments *arguments)
{
	expect_no_arguments(arguments->count, arguments->words);
	if (args.listen && (peer.host || report_file.name || args.only || args.without_faults ||
			    args.list))
		die_usage("--listen runs no trials of its own, so it takes only LINK, --port, --gid-index and --timeout");
	if (args.list && (peer.host || report_file.name || arguments->count))
		die_usage("--list runs no trials, so it takes no LINK, --peer or --report");
	if (args.has_port && !args.listen && !peer.host)
		die_usage("--port needs --peer or --listen");
	if (args.has_gid_index && !arguments->count)
		die_usage("--gid-index needs a LINK, because each link has its own GIDs");
}

/* Return: the trials that @only chooses. */
static json_object *list_trials(const regex_t *only)
{
	json_object *list = checked(json_object_new_array());
	enum plane plane;

	for (plane = 0; plane < PLANES; plane++) {
		for_each_trial(trial, plane) {
			json_object *object;

			if (!trial_is_chosen(only, trial, plane))
				continue;
			object = report_new_trial(trial, plane);
			json_add_string(object, "why_not", trial->why_not);
			json_object_array_add(list, object);
		}
	}
	return list;
}

static const regex_t *compile_only(void)
{
	static regex_t only;
	json_object *chosen;

	if (!args.only)
		return NULL;
	if (regcomp(&only, args.only, REG_EXTENDED | REG_ICASE | REG_NOSUB))
		die_usage("--only takes a regular expression, and '%s' is not one", args.only);
	chosen = list_trials(&only);
	if (!json_object_array_length(chosen))
		die_usage("no trial matches '%s'; 'rdmafault check --list' lists them", args.only);
	json_object_put(chosen);
	return &only;
}

static int print_trials(const regex_t *only)
{
	json_object *list = list_trials(only);

	if (json_output) {
		json_print_array(list);
		return 0;
	}
	table_print_members(stdout, list, WORDS("PLANE", "TRIAL", "NEVER TRIED BECAUSE"),
			    WORDS("plane", "trial", "why_not"));
	json_object_put(list);
	return 0;
}

static void keep_only_gid(struct link *link, u32 index)
{
	if (link->transport == RDMAFAULT_TRANSPORT_IWARP)
		die_usage("--gid-index does not apply to %s, because iWARP has no GIDs", link->name);
	array_for_each(gid, link->gids, link->gid_count) {
		if (gid->index != index)
			continue;
		link->gids = gid;
		link->gid_count = 1;
		return;
	}
	die_usage("%s has no GID with index %u", link->name, index);
}

/* Return: the links that @name chooses, or all if it is NULL. They share the strings of @all. */
static struct links choose_links(const struct links *all, const char *name)
{
	char names[256];
	struct rf_text text = rf_text_in(names, sizeof(names));
	struct links chosen = {};

	array_for_each(link, all->list, all->count) {
		rf_text_word(&text, "%s", link->name);
		if (!name || link_has_name(link, name))
			*array_append(chosen.list, chosen.count) = *link;
	}
	if (!all->count)
		die(STATUS_REFUSED, "this machine has no RDMA device; 'rdma link add rxe0 type rxe netdev IF' makes a software one, and 'rdmafault lab' boots a guest that has two");
	if (!chosen.count)
		die_usage("there is no link '%s'; the links are: %s", name, names);
	array_for_each(link, chosen.list, chosen.count)
		if (args.has_gid_index && !link->unusable)
			keep_only_gid(link, args.gid_index);
	return chosen;
}

static int listen_on(const struct links *links)
{
	bool usable = false;
	json_object *result;
	u64 served;

	array_for_each(link, links->list, links->count)
		usable |= !link->unusable;
	if (!usable)
		die(STATUS_REFUSED, "cannot use %s: %s", links->list->name, links->list->unusable);
	served = peer_listen(links, peer.port, args.timeout ?: DEFAULT_LISTEN_NS);
	if (!json_output) {
		printf("Served %llu trials. The other host has the results.\n", served);
		return 0;
	}
	result = checked(json_object_new_object());
	json_add_number(result, "served", served);
	json_print_line(result);
	return 0;
}

/* Rules that are not ours would be taken for defects of the device. */
static void avoid_other_rules(void)
{
	static const char *const variables[] = {
		"RDMAFAULT_RULES", "RDMAFAULT_REPORT", ENV_ATTACH, ENV_SHM
	};
	struct rule_list rules = {};

	array_for_all(name, variables)
		unsetenv(*name);
	if (module_is_writable())
		rules = rules_fetch(0, SHM_FIRST_ID - 1);
	if (rules_count_active(&rules))
		warning("warning: other rules are armed, and a trial may fail if one of them selects its QPs; see 'rdmafault rule show'");
	rules_free(&rules);
}

static int conclude(struct survey *survey)
{
	const u64 *counts = survey->counts;
	enum verdict verdict;
	bool written;

	for (verdict = 0; verdict < VERDICTS; verdict++)
		json_add_number(survey->report, verdict_names[verdict], counts[verdict]);
	if (json_output)
		json_write_line(survey->report, stdout);
	else
		printf("%llu worked, %llu failed, %llu not tried\n", counts[WORKS], counts[FAILS],
		       counts[NOT_TRIED]);
	written = outfile_write(&report_file, report_write_anonymous, survey->report);
	outfile_close(&report_file);
	json_object_put(survey->report);
	if (!counts[WORKS] && !counts[FAILS])
		warning("no link could be checked");
	if (counts[FAILS] && written)
		return STATUS_UNMET;
	return written && counts[WORKS] && !survey->refused ? 0 : STATUS_REFUSED;
}

static int run_check(int argc, char **argv)
{
	struct arguments arguments = options_parse(argc, argv);
	struct survey survey = {
		.wait_ns = args.timeout ?: DEFAULT_WAIT_NS, .without_faults = args.without_faults
	};
	struct links chosen;

	check_arguments(&arguments);
	survey.only = compile_only();
	if (args.list)
		return print_trials(survey.only);
	survey.links = links_find();
	chosen = choose_links(&survey.links, arguments.count ? arguments.words[0] : NULL);
	probe_check_installed();
	/* If SIGCHLD were ignored, a probe's PID could be reused while a rule still names it. */
	signal(SIGCHLD, SIG_DFL);
	avoid_other_rules();
	if (args.listen)
		return listen_on(&chosen);

	outfiles_claim(OUTFILES(&report_file), NULL, 0);
	if (peer.host) {
		peer_reach(&peer);
		survey.peer = &peer;
	}
	survey.report = report_begin(peer.host, args.without_faults);
	array_for_each(link, chosen.list, chosen.count) {
		struct place near = { link };

		if (!link->unusable)
			near = place_toward(link, peer.host ? &peer.ip : NULL);
		survey_link(&survey, &near);
	}
	if (peer.host)
		peer_release(&peer);
	return conclude(&survey);
}

static void complete_link(int count, char **words)
{
	struct links links = links_find();

	array_for_each(link, links.list, links.count)
		puts(link->name);
}

const struct command command_check = {
	.name = "check",
	.run = run_check,
	.options = options,
	.complete = complete_link,
	.summary = "try each kind of fault on this machine's links, and say which work",
	.help =
"Usage: rdmafault [-j] check [LINK] [--peer HOST] [--report FILE] [OPTION...]\n"
"       rdmafault [-j] check [LINK] --listen [OPTION...]\n"
"\n"
"On each link, or on LINK (DEVICE or DEVICE/PORT), connects two RC QPs of its own and\n"
"tries each kind of fault on them. A trial is judged by its completions, its data and\n"
"the driver's counters. The trials are grouped by who injects the fault:\n"
"\n"
"  device    nobody: plain traffic, and the time to status 12 when the peer is silent\n"
"  library   the preload library, which needs neither the module nor root\n"
"  module    the module, at verbs, as far as it reaches applications\n"
"  wire      the module, in the packets of an rxe device\n"
"\n"
"Each rule selects only the trial's own process, and ends with it, even if check is\n"
"killed. The trials add a few errors and retransmissions to the port's counters.\n",
	.help_end =
"Exit status: 0 if every trial that was tried works; 3 if one fails; 2 if no link\n"
"could be checked, or the system refused a link that is up.\n"
"\n"
"Examples:\n"
"  rdmafault check\n"
"  rdmafault check mlx5_0 --report check.json\n"
"  rdmafault check --listen          # on node2, and then on node1:\n"
"  rdmafault check --peer node2\n",
};
