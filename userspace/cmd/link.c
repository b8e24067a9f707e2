// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"
#include "model/profile.h"

#define LINE_WIDTH 100

/* This lists the actions that work on one plane, for applications or for kernel ULPs. */
static void add_actions(json_object *actions, const char *key, const struct link_record *link,
			enum rdmafault_plane plane, bool user)
{
	struct rf_qp_info qp = { .transport = link->transport, .no_wire = link->no_wire };
	json_object *names = json_add_array(actions, key);
	int action;

	if (link->in_line && plane != RDMAFAULT_PLANE_WIRE)
		return;
	qp.user = user;
	for (action = 0; action < RF_ACT_COUNT; action++)
		if (rf_action_reaches(action, &qp, plane) &&
		    !(link->ingress_only && rf_actions[action].needs & RF_NEEDED_FOR_NAK))
			json_append_string(names, rf_actions[action].name);
}

/* Return: the source that "stat show" would give for a QP on the link. */
static const char *link_source(const struct link_record *link)
{
	struct qp_record qp = {
		.link = (char *)link->name, .no_wire = (char *)link->no_wire, .reliable = true
	};
	struct qp_list ports = {};

	if (link->no_wire)
		driver_list_ports(&ports);
	qp_take_sets(&qp, &ports, NULL);
	qps_free(&ports);
	return qp_source(&qp);
}

/* A profile that only a newer module knows has a name, but no parameters. */
static void add_profile(json_object *object, const struct link_record *link)
{
	const char *text = link->profile ?: "none";
	json_object *parameters = NULL;
	struct rf_nic_settings settings;
	struct rf_error error;
	struct rf_scan scan;
	int i;

	json_add_string(object, "profile", !strcmp(text, "none") ? NULL :
			temp_format("%.*s", (int)strcspn(text, " "), text));
	if (rf_scan_start(&scan, text, strlen(text), &error) &&
	    rf_nic_settings_parse(&scan, &settings) && settings.profile)
		parameters = checked(json_object_new_object());
	for (i = 0; parameters && i < RF_NIC_PARAM_COUNT; i++)
		json_add_number(parameters, rf_nic_params[i].name, settings.params[i]);
	json_object_object_add(object, "profile_parameters", parameters);
}

static json_object *link_json(const struct link_record *link)
{
	u32 transport = link->in_line ? RDMAFAULT_TRANSPORT_ROCE : link->transport;
	json_object *object = checked(json_object_new_object()), *actions;

	json_add_string(object, "link", link->name);
	json_add_string(object, "transport", transport_name(transport));
	json_add_string(object, "netdev", link->netdev);
	json_add_bool(object, "in_line", link->in_line);
	if (link->in_line) {
		json_add_number(object, "netns", link->netns);
		json_add_bool(object, "added", link->added);
		json_add_string(object, "ingress_only", link->ingress_only);
	}
	json_add_string(object, "source", link_source(link));
	json_add_string(object, "reason", link->no_wire);
	json_add_string(object, "note", link->no_wire || link->in_line ? NULL :
			"not for a QP whose peer is on the same device or is routed through lo: rxe loops those packets back inside itself");
	add_profile(object, link);
	actions = json_add_object(object, "actions");
	add_actions(actions, "wire", link, RDMAFAULT_PLANE_WIRE, true);
	add_actions(actions, "verbs_kernel", link, RDMAFAULT_PLANE_VERBS, false);
	add_actions(actions, "verbs_user", link, RDMAFAULT_PLANE_VERBS, true);
	return object;
}

static void print_list(const char *label, json_object *items)
{
	int column = printf("    %-27s", label), indent = column;

	for_each_element(item, i, items) {
		if (column + json_object_get_string_len(item) + 3 > LINE_WIDTH)
			column = printf(",\n%*s", indent, "");
		else if (i)
			column += printf(", ");
		column += printf("%s", json_object_get_string(item));
	}
	puts(json_object_array_length(items) ? "" : "none");
}

static void print_actions(const char *label, json_object *link, const char *key)
{
	print_list(label, member(member(link, "actions"), key));
}

/* The parameters are those of the line rate and of DCQCN, which only the wire plane has. */
static void print_profile(json_object *link)
{
	json_object *parameters = member(link, "profile_parameters"), *items;
	bool wired = !member(link, "reason");
	int i;

	if (!member(link, "profile"))
		return;
	printf("    %-27s%s%s\n", "profile:", string_member(link, "profile"),
	       wired ? "" : ", only for faults at verbs");
	if (!wired || !parameters)
		return;
	items = checked(json_object_new_array());
	for (i = 0; i < RF_NIC_PARAM_COUNT; i++) {
		const char *name = rf_nic_params[i].name;
		const char *value = profile_param_text(i, number_member(parameters, name));

		json_append_string(items, temp_format("%s %s", name, value));
	}
	print_list("its parameters:", items);
	json_object_put(items);
}

static void print_link(json_object *link)
{
	const char *name = temp_text(escaped(string_member(link, "link")));
	const char *netdev = temp_text(escaped(string_member(link, "netdev") ?: ""));
	const char *reason = string_member(link, "reason");

	printf("%s: %s%s%s\n", name, string_member(link, "transport"), *netdev ? " on " : "",
	       netdev);
	printf("    %-27s%s%s\n", "retransmit counts:", !reason ? "" :
	       member_is(link, "source", "driver") ? "the driver's: " : "none: ",
	       reason ?: "exact, from the packets");
	print_profile(link);
	print_actions("at wire:", link, "wire");
	if (!reason)
		printf("    %-27s(%s)\n", "", string_member(link, "note"));
	print_actions("at verbs, kernel QPs:", link, "verbs_kernel");
	print_actions("at verbs, programs' QPs:", link, "verbs_user");
	json_object_put(link);
}

static void print_netdev(json_object *netdev)
{
	const char *name = temp_text(escaped(string_member(netdev, "netdev")));
	const char *ingress_only = string_member(netdev, "ingress_only");

	printf("%s: in line, in network namespace %llu%s\n", name, number_member(netdev, "netns"),
	       json_object_get_boolean(member(netdev, "added")) ? "" : ", while a rule names it");
	printf("    %-27s%s\n", "retransmit counts:", "from the packets that it forwards");
	print_actions("at wire:", netdev, "wire");
	if (ingress_only)
		printf("    %-27s(only for frames that enter it: %s)\n", "", ingress_only);
	json_object_put(netdev);
}

static void take_link(const struct link_record *link, void *context)
{
	size_t *count = context;

	if (json_output)
		json_print_element(link_json(link), *count);
	else if (link->in_line)
		print_netdev(link_json(link));
	else
		print_link(link_json(link));
	++*count;
}

static int link_change(int argc, char **argv)
{
	if (argc < 3 || strcasecmp(argv[1], "netdev") != 0)
		die_usage("'link %s' takes a network interface: link %s netdev eth1", argv[0],
			  argv[0]);
	expect_no_arguments(argc - 2, argv + 2);
	if (argv[2][strcspn(argv[2], " \t\r\n\v\f")])
		die_usage("'%s' is not the name of a network interface", argv[2]);
	netdev_watch(argv[2], !strcasecmp(argv[0], "add"));
	return 0;
}

struct device_search {
	const char *wanted;	/* DEVICE or DEVICE/PORT */
	char *device;
	struct rf_text names;
};

static void try_device(const struct link_record *link, void *context)
{
	struct device_search *search = context;

	if (link->in_line)
		return;
	if (!search->device &&
	    (!strcmp(link->name, search->wanted) || !strcmp(link->device, search->wanted)))
		search->device = checked(strdup(link->device));
	rf_text_word(&search->names, "%s", link->name);
}

/* @word is the user's name for a link in @line. The caller frees the result. */
static char *require_device(const char *line, struct rf_word word)
{
	char names[256], *wanted = checked(strndup(line + word.start, word.len));
	struct device_search search = { wanted, NULL, rf_text_in(names, sizeof(names)) };
	struct rf_error error;

	links_for_each(MODULE_REQUIRED, try_device, &search);
	free(wanted);
	if (search.device)
		return search.device;
	rf_fail(&error, word, "there is no such link; the links are: %s", *names ? names : "none");
	die_at(STATUS_USAGE, line, &error);
}

static bool parse_setting(struct rf_scan *scan, struct rf_nic_settings *settings)
{
	if (!rf_scan_value(scan, "'profile' and a profile's name after it"))
		return false;
	if (!rf_scan_is(scan, "profile"))
		return rf_scan_fail(scan, "is not a setting of a link; write, for example, 'link set rxe0 profile %s'",
				    rf_nic_profiles->name);
	scan->keyword = scan->word;
	return rf_nic_settings_parse(scan, settings);
}

/* The module gets only what we print from the parsed settings, and never the user's own text. */
static int link_set(int argc, char **argv)
{
	char *line = join_words(argc - 1, argv + 1), *device;
	struct rf_nic_settings settings;
	struct rf_error error;
	struct rf_scan scan;
	struct rf_word link;

	if (!rf_scan_start(&scan, line, strlen(line), &error))
		die_at(STATUS_USAGE, line, &error);
	if (!rf_scan_next(&scan) || (rf_scan_is(&scan, "profile") && argc < 4))
		die_usage("'link set' takes a link and a profile: link set rxe0 profile %s",
			  rf_nic_profiles->name);
	link = scan.word;
	scan.keyword = link;
	if (!parse_setting(&scan, &settings))
		die_at(STATUS_USAGE, line, &error);
	device = require_device(line, link);
	device_set_profile(device, &settings);
	free(device);
	free(line);
	return 0;
}

static void link_set_complete(int count, char **words)
{
	if (count == 1)
		puts("profile");
	else if (count > 1)
		profile_complete(count - 2, words + 2);
}

static int link_show(int argc, char **argv)
{
	size_t count = 0;

	expect_no_arguments(argc, argv);
	links_for_each(MODULE_REQUIRED, take_link, &count);
	if (json_output)
		json_end_array(count);
	else if (!count)
		warning("this machine has no RDMA device; 'rdma link add rxe0 type rxe netdev IF' makes a software one, and 'rdmafault link add netdev IF' counts what IF forwards");
	return 0;
}

static const struct command subcommands[] = {
	{ "show", link_show }, { "set", link_set, .complete = link_set_complete },
	{ "add", link_change }, { "del", link_change }, {}
};

const struct command command_link = {
	.name = "link",
	.subcommands = subcommands,
	.summary = "show what works on each link, or give a link the profile of a NIC",
	.help =
"Usage: rdmafault [-j] link show\n"
"       rdmafault link set DEV[/PORT] profile NAME [PARAMETER VALUE]...\n"
"       rdmafault link add netdev IF | del netdev IF\n"
"\n"
"'link show' lists each port of each RDMA device. It says whether retransmits can be\n"
"counted there, and which actions the module can apply: at the wire, at verbs for\n"
"kernel ULPs, and at verbs for applications. The preload library, which 'run' loads,\n"
"adds faults in applications' own posts and polls; those are not listed here.\n"
"\n"
"'link set' gives a device a profile: a model of a NIC's published behaviour. On\n"
"Soft-RoCE, the QPs that connect from then on retransmit and give up as that NIC does,\n"
"and the link has a line rate, obeys PFC and runs DCQCN. On other links, the profile\n"
"gives only the times of faults at verbs. A parameter that you leave out gets its\n"
"default. The profile holds for all the device's ports, and 'rule flush' keeps it.\n"
"\n"
"'link add' counts the RoCE traffic that a bridge or router forwards through the\n"
"interface IF, until 'link del'. IF is looked up in your network namespace. A rule\n"
"with the selector 'netdev IF' does the same for as long as the rule exists.\n",
	.print_more_help = profile_print_help,
	.help_end =
"Examples:\n"
"  rdmafault link set rxe0 profile connectx6\n"
"  rdmafault link set rxe0 profile connectx6 rate 25mbit rp_ai_rate 10\n",
};
