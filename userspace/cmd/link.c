// SPDX-License-Identifier: GPL-2.0
#include "backend/control.h"
#include "backend/driver/driver.h"
#include "backend/netlink.h"

#define LINE_WIDTH 100

static const char *const transport_names[] = { "other", "infiniband", "roce", "iwarp" };

/* The actions that work on a link, for programs or for kernel consumers, on one plane. */
static json_object *actions_on(const struct rf_qp_info *link, enum rdmafault_plane plane, bool user)
{
	json_object *actions = checked(json_object_new_array());
	struct rf_qp_info qp = *link;
	int action;

	qp.user = user;
	for (action = 0; action < RF_ACT_COUNT; action++)
		if (rf_action_reaches(action, &qp, plane))
			json_append_string(actions, rf_actions[action].name);
	return actions;
}

/* What 'stat show' would say of a QP on it. */
static const char *source_of(const char *name, const char *no_wire)
{
	struct qp_record qp = { .no_wire = (char *)no_wire };
	const struct qp_record *port;
	struct qp_list list = {};

	if (no_wire)
		driver_fetch_ports(&list);
	port = qps_port(&list, name);
	if (port)
		driver_lend(&qp, port);
	qps_free(&list);
	return qp_source(&qp);
}

static json_object *link_json(const struct message *message)
{
	struct rf_qp_info link = {
		.transport = message_number(message, RDMAFAULT_A_TRANSPORT),
		.no_wire = message_string(message, RDMAFAULT_A_NO_WIRE),
	};
	json_object *object = checked(json_object_new_object()), *actions;
	char *name = message_link(message);

	json_add_string(object, "link", name);
	json_add_string(object, "transport",
			message_name(message, RDMAFAULT_A_TRANSPORT, RF_NAMES(transport_names)));
	json_add_string(object, "netdev", message_string(message, RDMAFAULT_A_NETDEV));
	json_add_bool(object, "in_line", false);
	json_add_string(object, "source", source_of(name, link.no_wire));
	json_add_string(object, "reason", link.no_wire);
	json_add_string(object, "note", link.no_wire ? NULL :
			"not for a QP whose peer is on the same device or is routed through lo: rxe loops those packets back inside itself");
	actions = json_add_object(object, "actions");
	json_object_object_add(actions, "wire", actions_on(&link, RDMAFAULT_PLANE_WIRE, true));
	json_object_object_add(actions, "verbs_kernel",
			       actions_on(&link, RDMAFAULT_PLANE_VERBS, false));
	json_object_object_add(actions, "verbs_user",
			       actions_on(&link, RDMAFAULT_PLANE_VERBS, true));
	free(name);
	return object;
}

static void print_actions(const char *label, json_object *link, const char *key)
{
	json_object *actions = member(member(link, "actions"), key);
	int column = printf("    %-27s", label), indent = column;
	json_object *action;
	size_t i;

	for_each_element(action, i, actions) {
		if (column + json_object_get_string_len(action) + 3 > LINE_WIDTH)
			column = printf(",\n%*s", indent, "");
		else if (i)
			column += printf(", ");
		column += printf("%s", json_object_get_string(action));
	}
	fputs(i ? "" : "none", stdout);
	putchar('\n');
}

static void print_link(json_object *link)
{
	char *name = escaped(string_member(link, "link"));
	char *netdev = escaped(string_member(link, "netdev") ?: "");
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
	free(name);
	free(netdev);
	json_object_put(link);
}

static void take_link(const struct message *message, void *context)
{
	size_t *count = context;

	if (json_output)
		json_print_element(link_json(message), *count);
	else
		print_link(link_json(message));
	++*count;
}

static json_object *netdev_json(const struct message *message)
{
	json_object *object = checked(json_object_new_object()), *actions;

	json_add_string(object, "link", message_string(message, RDMAFAULT_A_NETDEV));
	json_add_string(object, "transport", transport_names[RDMAFAULT_TRANSPORT_ROCE]);
	json_add_string(object, "netdev", message_string(message, RDMAFAULT_A_NETDEV));
	json_add_bool(object, "in_line", true);
	json_add_number(object, "netns", message_number(message, RDMAFAULT_A_NETNS));
	json_add_bool(object, "added", message->attr[RDMAFAULT_A_ASKED_FOR]);
	json_add_string(object, "source", "wire");
	json_add_string(object, "reason", NULL);
	json_add_string(object, "note", NULL);
	actions = json_add_object(object, "actions");
	json_object_object_add(actions, "wire",
			       actions_on(&(struct rf_qp_info){}, RDMAFAULT_PLANE_WIRE, true));
	json_add_array(actions, "verbs_kernel");
	json_add_array(actions, "verbs_user");
	return object;
}

static void print_netdev(json_object *netdev)
{
	char *name = escaped(string_member(netdev, "netdev"));

	printf("%s: in line, in network namespace %llu%s\n", name, number_member(netdev, "netns"),
	       json_object_get_boolean(member(netdev, "added")) ? "" : ", while a rule names it");
	printf("    %-27s%s\n", "retransmit counts:", "from the packets that it forwards");
	print_actions("at wire:", netdev, "wire");
	free(name);
	json_object_put(netdev);
}

static void take_netdev(const struct message *message, void *context)
{
	size_t *count = context;

	if (json_output)
		json_print_element(netdev_json(message), *count);
	else
		print_netdev(netdev_json(message));
	++*count;
}

static int change_netdev(int argc, char **argv, const char *command)
{
	char *line;

	if (argc < 3 || strcasecmp(argv[1], "netdev") != 0)
		die_usage("'link %s' takes a network interface: link %s netdev eth1", argv[0],
			  argv[0]);
	expect_no_arguments(argc - 2, argv + 2);
	if (argv[2][strcspn(argv[2], " \t\r\n\v\f")])
		die_usage("'%s' is not the name of a network interface", argv[2]);
	line = format_string("%s %s\n", command, argv[2]);
	control_write("rules", line);
	free(line);
	return 0;
}

static int link_add(int argc, char **argv)
{
	return change_netdev(argc, argv, "watch");
}

static int link_del(int argc, char **argv)
{
	return change_netdev(argc, argv, "unwatch");
}

static int link_show(int argc, char **argv)
{
	size_t count = 0;

	expect_no_arguments(argc, argv);
	netlink_get(RDMAFAULT_CMD_LINK_GET, NULL, 0, take_link, &count);
	netlink_get(RDMAFAULT_CMD_NETDEV_GET, NULL, 0, take_netdev, &count);
	if (json_output)
		json_end_array(count);
	else if (!count)
		warning("this machine has no RDMA device; 'rdma link add rxe0 type rxe netdev IF' makes a software one, and 'rdmafault link add netdev IF' counts what IF forwards");
	return 0;
}

static int run(int argc, char **argv)
{
	static const struct command subcommands[] = {
		{ "show", link_show }, { "add", link_add }, { "del", link_del }, {}
	};

	return run_subcommand(subcommands, argc, argv);
}

const struct command command_link = {
	.name = "link",
	.run = run,
	.summary = "show what can be injected and counted on each link, and why not",
	.help =
"Usage: rdmafault [-j] link show\n"
"       rdmafault link add netdev IF | del netdev IF\n"
"\n"
"Lists each port of each RDMA device, whether its retransmissions can be counted,\n"
"and the actions that reach it: at the wire, at verbs for kernel consumers, and at\n"
"verbs for programs. That is the module's reach: the library, which 'run' loads,\n"
"adds the faults in programs' own posts and polls.\n"
"\n"
"'link add' counts, in line, the RoCE traffic that a port of a bridge or router\n"
"forwards. IF is in the caller's network namespace. A 'netdev' rule does the same\n"
"for as long as it exists.\n",
};
