// SPDX-License-Identifier: GPL-2.0
#include "backend/backend.h"
#include "util/loop.h"
#include "util/options.h"

/* Lost events are reported after this long, even if no later event reveals the gap. */
#define IDLE_CHECK_NS (500 * NSEC_PER_MSEC)

static u64 count = U64_MAX;

static const struct cli_option options[] = {
	{ "count", 'c', "N", "stop after N events", .number = &count, .min = 1 },
	{}
};

/* The text form is the JSON object's keys and values, in the same order. */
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

		if (!strcmp(key, "event"))
			printf(" %-10s", text);
		else if (value)
			printf(" %s %s", key,
			       strcmp(key, "link") ? text : temp_text(escaped(text)));
	}
	putchar('\n');
	json_object_put(event);
}

static int run(int argc, char **argv)
{
	struct arguments rest = options_parse(argc, argv);
	enum wake wake = WAKE_DEADLINE;
	struct event_stream events;

	expect_no_arguments(rest.count + 1, rest.words - 1);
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
	return 0;
}

const struct command command_monitor = {
	.name = "monitor",
	.run = run,
	.options = options,
	.summary = "print faults, retransmits and QP state changes as they happen",
	.help =
"Usage: rdmafault [-j] monitor [--count N]\n"
"\n"
"Prints one line for each event, until it is interrupted. It needs the module.\n"
"\n"
"  fault        a rule fired\n"
"  retransmit   a QP began to retransmit; the line gives the cause\n"
"  state        a QP appeared, changed state or closed\n"
"  missed       this many events were lost, because they were not read in time\n",
};
