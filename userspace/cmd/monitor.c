// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>

#include "backend/backend.h"
#include "util/loop.h"

/* How long a loss that no later event follows can go unnoticed. */
#define IDLE_CHECK_NS (500 * NSEC_PER_MSEC)

/* Text is the JSON object's keys and values, in order. */
static void print_event(json_object *event, u64 time, void *unused)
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

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "count", required_argument, NULL, 'c' }, {} };
	enum wake wake = WAKE_DEADLINE;
	struct event_stream events;
	u64 count = U64_MAX;
	int option;

	while ((option = getopt_long(argc, argv, ":c:", options, NULL)) != -1)
		if (option == 'c')
			count = parse_count_argument("--count", optarg, 1);
		else
			die_bad_option(option, argv);
	expect_no_arguments(argc - optind + 1, argv + optind - 1);

	loop_begin();
	events_open(&events, MODULE_REQUIRED, print_event, NULL);
	events.left = count;
	while (events.left && wake != WAKE_STOP && !fflush(stdout)) {
		wake = loop_wait(events.fd, monotonic_ns() + IDLE_CHECK_NS);
		if (wake == WAKE_INPUT)
			events_receive(&events);
		else
			events_catch_up(&events);
	}
	events_close(&events);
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
