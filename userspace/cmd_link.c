// SPDX-License-Identifier: GPL-2.0
#include "netlink.h"
#include "output.h"

static const char *const transport_names[] = { "other", "infiniband", "roce", "iwarp" };

/* The actions that work on a link, for programs or for kernel consumers, on one plane. */
static json_object *actions_on(const struct rf_subject *link, enum rdmafault_plane plane, bool user)
{
	json_object *actions = checked(json_object_new_array());
	struct rf_subject qp = *link;
	int action;

	qp.user = user;
	for (action = 0; action < RF_ACT_COUNT; action++)
		if (rf_action_reaches(action, &qp, plane))
			json_object_array_add(actions,
					      json_object_new_string(rf_actions[action].name));
	return actions;
}

static json_object *link_json(const struct message *message)
{
	struct rf_subject link = {
		.transport = message_number(message, RDMAFAULT_A_TRANSPORT),
		.no_wire = message_string(message, RDMAFAULT_A_NO_WIRE),
	};
	json_object *object = checked(json_object_new_object());
	json_object *actions = checked(json_object_new_object());
	char *name = message_link(message);

	json_add_string(object, "link", name);
	json_add_string(object, "transport",
			message_name(message, RDMAFAULT_A_TRANSPORT, RF_NAMES(transport_names)));
	json_add_string(object, "netdev", message_string(message, RDMAFAULT_A_NETDEV));
	json_add_string(object, "source", link.no_wire ? "none" : "wire");
	json_add_string(object, "reason", link.no_wire);
	json_add_string(object, "note", link.no_wire ? NULL :
			"not for a QP whose peer is on the same device or is routed through lo: rxe loops those packets back inside itself");
	json_object_object_add(actions, "wire", actions_on(&link, RDMAFAULT_PLANE_WIRE, true));
	json_object_object_add(actions, "verbs_kernel",
			       actions_on(&link, RDMAFAULT_PLANE_VERBS, false));
	json_object_object_add(actions, "verbs_user",
			       actions_on(&link, RDMAFAULT_PLANE_VERBS, true));
	json_object_object_add(object, "actions", actions);
	free(name);
	return object;
}

static void print_actions(const char *label, json_object *link, const char *key)
{
	json_object *actions = member(member(link, "actions"), key);
	size_t count = json_object_array_length(actions), i;

	printf("    %-27s%s", label, count ? "" : "none");
	for (i = 0; i < count; i++)
		printf("%s%s", i ? ", " : "",
		       json_object_get_string(json_object_array_get_idx(actions, i)));
	putchar('\n');
}

static void print_link(json_object *link)
{
	char *name = escaped(string_member(link, "link"));
	char *netdev = escaped(string_member(link, "netdev") ?: "");
	const char *reason = string_member(link, "reason");

	printf("%s: %s%s%s\n", name, string_member(link, "transport"), *netdev ? " on " : "",
	       netdev);
	printf("    %-27s%s%s\n", "retransmit counts:", reason ? "none: " : "",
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

static int link_show(int argc, char **argv)
{
	size_t count = 0;

	expect_no_arguments(argc, argv);
	netlink_get(RDMAFAULT_CMD_LINK_GET, NULL, 0, take_link, &count);
	if (json_output)
		json_end_array(count);
	else if (!count)
		warning("this machine has no RDMA device; 'rdma link add rxe0 type rxe netdev IF' makes a software one");
	return 0;
}

static int run(int argc, char **argv)
{
	static const struct command subcommands[] = { { "show", link_show }, {} };

	return run_subcommand(subcommands, argc, argv);
}

const struct command command_link = {
	.name = "link",
	.run = run,
	.summary = "show what can be injected and counted on each link, and why not",
	.help =
"Usage: rdmafault [-j] link show\n"
"\n"
"Lists each port of each RDMA device, whether its retransmissions can be counted,\n"
"and the actions that reach it: at the wire, at verbs for kernel consumers, and at\n"
"verbs for programs.\n",
};
