// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <poll.h>
#include <signal.h>

#include "core/names.h"
#include "netlink.h"
#include "output.h"

/* How long a loss that no later event follows can go unnoticed. */
#define IDLE_CHECK_NS (500 * NSEC_PER_MSEC)

struct monitor {
	struct mnl_socket *events;
	u64 seq;		/* of the last event shown or reported missed */
	u64 left;		/* to show */
};

static volatile sig_atomic_t interrupted;

/* Text is the JSON object's keys and values, in order. */
static void print_event(json_object *event, u64 time)
{
	if (json_output) {
		json_add_time(event, time);
		json_print_line(event);
		return;
	}
	fputs(clock_text(time), stdout);
	json_object_object_foreach(event, key, value) {
		const char *text = json_object_get_string(value);
		char *safe = !strcmp(key, "link") ? escaped(text) : NULL;

		if (!strcmp(key, "event"))
			printf(" %-10s", text);
		else if (value)
			printf(" %s %s", key, safe ?: text);
		free(safe);
	}
	putchar('\n');
	json_object_put(event);
}

static void report_missed(struct monitor *monitor, u64 up_to)
{
	json_object *event;

	if (up_to <= monitor->seq)
		return;
	event = checked(json_object_new_object());
	json_add_string(event, "event", "missed");
	json_add_number(event, "count", up_to - monitor->seq);
	print_event(event, realtime_ns());
	monitor->seq = up_to;
}

static void add_number(json_object *event, const char *key, const struct message *message,
		       enum rdmafault_attr type)
{
	json_add_known(event, key, message->attr[type], message_number(message, type));
}

static void add_fault(json_object *event, const struct message *message)
{
	add_number(event, "rule", message, RDMAFAULT_A_RULE_ID);
	json_add_string(event, "action", message_string(message, RDMAFAULT_A_ACTION));
	json_add_string(event, "plane",
			rf_planes_name(message_number(message, RDMAFAULT_A_PLANES)));
	json_add_string(event, "dir",
			message_name(message, RDMAFAULT_A_DIR, RF_NAMES(rf_dir_names)));
	json_add_string(event, "opcode", message_string(message, RDMAFAULT_A_OPCODE));
	add_number(event, "psn", message, RDMAFAULT_A_PSN);
}

static void add_retransmit(json_object *event, const struct message *message)
{
	u64 cause = min(message_number(message, RDMAFAULT_A_CAUSE), RDMAFAULT_CAUSE_UNKNOWN);

	json_add_string(event, "cause", rf_cause_name(cause));
	add_number(event, "psn", message, RDMAFAULT_A_PSN);
	add_number(event, "stall_ns", message, RDMAFAULT_A_STALL_NS);
}

static void add_state(json_object *event, const struct message *message)
{
	json_add_string(event, "state",
			message_name(message, RDMAFAULT_A_STATE, RF_NAMES(rf_state_names)));
	json_add_bool(event, "closed", message->attr[RDMAFAULT_A_CLOSED]);
}

static const struct event_kind {
	const char *name;
	void (*add)(json_object *event, const struct message *message);
} kinds[] = {
	[RDMAFAULT_CMD_FAULT] = { "fault", add_fault },
	[RDMAFAULT_CMD_RETRANSMIT] = { "retransmit", add_retransmit },
	[RDMAFAULT_CMD_STATE] = { "state", add_state },
};

static void take_event(const struct message *message, void *context)
{
	u64 seq = message_number(message, RDMAFAULT_A_SEQ);
	struct monitor *monitor = context;
	json_object *event;
	char *link;

	if (!monitor->left)
		return;
	report_missed(monitor, seq - 1);
	monitor->seq = max(monitor->seq, seq);
	if (message->cmd >= ARRAY_SIZE(kinds) || !kinds[message->cmd].name)
		return;

	event = checked(json_object_new_object());
	link = message_link(message);
	json_add_string(event, "event", kinds[message->cmd].name);
	add_number(event, "id", message, RDMAFAULT_A_QP_ID);
	json_add_string(event, "link", link);
	add_number(event, "lqpn", message, RDMAFAULT_A_LQPN);
	kinds[message->cmd].add(event, message);
	print_event(event, message_number(message, RDMAFAULT_A_TIME));
	free(link);
	monitor->left--;
}

static void take_seq(const struct message *message, void *seq)
{
	*(u64 *)seq = message_number(message, RDMAFAULT_A_SEQ);
}

static u64 settled_seq(void)
{
	u64 seq = 0;

	netlink_get(RDMAFAULT_CMD_STREAM_GET, NULL, 0, take_seq, &seq);
	return seq;
}

/* Whatever had been sent before we looked, and is not in the socket, was missed. */
static void catch_up(struct monitor *monitor)
{
	u64 settled = settled_seq();

	while (monitor->left && monitor->seq < settled &&
	       netlink_receive(monitor->events, take_event, monitor))
		;
	if (monitor->left)
		report_missed(monitor, settled);
}

static void on_signal(int signal)
{
	interrupted = true;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "count", required_argument, NULL, 'c' }, {} };
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	struct monitor monitor = { .left = U64_MAX };
	struct pollfd readable = { .events = POLLIN };
	int option;

	while ((option = getopt_long(argc, argv, ":c:", options, NULL)) != -1)
		if (option == 'c')
			monitor.left = parse_count_argument("--count", optarg, 1);
		else
			die_bad_option(option, argv);
	expect_no_arguments(argc - optind + 1, argv + optind - 1);

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	monitor.events = netlink_subscribe();
	monitor.seq = settled_seq();
	readable.fd = mnl_socket_get_fd(monitor.events);

	while (monitor.left && !interrupted && !fflush(stdout))
		if (poll(&readable, 1, IDLE_CHECK_NS / NSEC_PER_MSEC) > 0)
			netlink_receive(monitor.events, take_event, &monitor);
		else
			catch_up(&monitor);
	catch_up(&monitor);
	mnl_socket_close(monitor.events);
	return 0;
}

const struct command command_monitor = {
	.name = "monitor",
	.run = run,
	.summary = "print faults, retransmissions and QP state changes as they happen",
	.help =
"Usage: rdmafault [-j] monitor [--count N]\n"
"\n"
"Prints an event a line, until it is interrupted:\n"
"\n"
"  fault        a rule fired\n"
"  retransmit   a QP went back and sent again, with the cause\n"
"  state        a QP appeared, changed state or closed\n"
"  missed       this many events came faster than they were read\n"
"\n"
"  -c, --count N   stop after N events\n",
};
