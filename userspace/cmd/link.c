// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"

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
	actions = json_add_object(object, "actions");
	add_actions(actions, "wire", link, RDMAFAULT_PLANE_WIRE, true);
	add_actions(actions, "verbs_kernel", link, RDMAFAULT_PLANE_VERBS, false);
	add_actions(actions, "verbs_user", link, RDMAFAULT_PLANE_VERBS, true);
	return object;
}

static void print_actions(const char *label, json_object *link, const char *key)
{
	json_object *actions = member(member(link, "actions"), key);
	int column = printf("    %-27s", label), indent = column;

	for_each_element(action, i, actions) {
		if (column + json_object_get_string_len(action) + 3 > LINE_WIDTH)
			column = printf(",\n%*s", indent, "");
		else if (i)
			column += printf(", ");
		column += printf("%s", json_object_get_string(action));
	}
	puts(json_object_array_length(actions) ? "" : "none");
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
	{ "show", link_show }, { "add", link_change }, { "del", link_change }, {}
};

const struct command command_link = {
	.name = "link",
	.subcommands = subcommands,
	.summary = "show what can be injected and counted on each link, and why not",
	.help =
"Usage: rdmafault [-j] link show\n"
"       rdmafault link add netdev IF | del netdev IF\n"
"\n"
"'link show' lists each port of each RDMA device. It says whether retransmits can be\n"
"counted there, and which actions the module can apply: at the wire, at verbs for\n"
"kernel ULPs, and at verbs for applications. The preload library, which 'run' loads,\n"
"adds faults in applications' own posts and polls; those are not listed here.\n"
"\n"
"'link add' counts the RoCE traffic that a bridge or router forwards through the\n"
"interface IF, until 'link del'. IF is looked up in your network namespace. A rule\n"
"with the selector 'netdev IF' does the same for as long as the rule exists.\n",
};
