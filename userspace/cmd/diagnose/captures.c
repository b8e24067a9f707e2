// SPDX-License-Identifier: GPL-2.0
/* From the readings of one or two captures to a report, with what limits their worth. */
#include <sys/stat.h>

#include "parts.h"
#include "track.h"

#define SNAP_ADVICE "capture 128 bytes or more of each (tcpdump -s 128)"

static void require_rdma(const struct reading *reading)
{
	const struct capture *capture = &reading->capture;

	if (reading->kinds[FRAME_RDMA] || reading->pauser_count)
		return;
	if (reading->kinds[FRAME_SNAPPED])
		die(STATUS_USAGE, "the RDMA packets in %s are cut too short to read; " SNAP_ADVICE,
		    capture->name);
	if (reading->kinds[FRAME_UNREADABLE])
		die(STATUS_USAGE, "the RDMA packets in %s are malformed, or of a transport other than RC, UC and UD",
		    capture->name);
	die(STATUS_USAGE, "%s holds no RDMA traffic in its %s%s%s. A NIC's own RDMA traffic bypasses its netdev: capture on the RDMA device, or at a mirror port",
	    capture->name, counted(capture->frames, "frame"), reading->trouble ? ", and " : "",
	    reading->trouble ?: "");
}

static __printf(3, 4) void note(struct report *report, const struct reading *reading,
				const char *format, ...)
{
	char line[512];
	struct rf_text text = rf_text_in(line, sizeof(line));
	va_list args;

	va_start(args, format);
	rf_text_vadd(&text, format, args);
	va_end(args);
	lines_add(&report->notes, "%s %s", report->capture_count > 1 ?
		  reading->capture.label : "The capture", line);
}

static void note_file(struct report *report, const struct reading *reading)
{
	const struct capture *capture = &reading->capture;
	size_t i;

	if (!capture->packets)
		note(report, reading, "holds no RDMA traffic, only pause frames.");
	if (reading->trouble)
		note(report, reading, "%s after frame %llu. The report covers what was read.",
		     reading->trouble, reading->trouble_frame);
	for (i = 0; i < capture->part_count; i++)
		if (capture->parts[i].follows_gap)
			note(report, reading, "seems to lack a part before %s. The report covers the parts that were given.",
			     brief(escaped(capture->parts[i].path)));
	if (reading->kinds[FRAME_SNAPPED] || reading->headers_cut)
		note(report, reading, "has %s cut within the headers; " SNAP_ADVICE ".",
		     counted(reading->kinds[FRAME_SNAPPED] + reading->headers_cut, "packet"));
	else if (capture->icrcs_checked < reading->kinds[FRAME_RDMA])
		note(report, reading, "has %s cut short, whose ICRC cannot be checked.",
		     counted(reading->kinds[FRAME_RDMA] - capture->icrcs_checked, "packet"));
	if (reading->kinds[FRAME_UNREADABLE])
		note(report, reading, "has %s that cannot be analysed: malformed, or of a transport other than RC, UC and UD.",
		     counted(reading->kinds[FRAME_UNREADABLE], "packet"));
	if (reading->untracked)
		note(report, reading, "has more than %d QPs. The rest, with %s, were not analysed.",
		     ENDS_MAX, counted(reading->untracked, "packet"));
	if (capture->clock_steps)
		note(report, reading, "has %s back in its clock. Later times are shifted to follow on, and a stall across a step is not seen in full.",
		     counted(capture->clock_steps, "step"));
	if (capture->copies)
		note(report, reading, "holds packets more than once, as when it spans interfaces. Of its %llu, %llu were set aside as copies.",
		     capture->packets, capture->copies);
}

static void note_connections(struct report *report, const struct reading *reading)
{
	u64 missed = 0, unreliable = 0, one_way = 0, alone = 0;
	size_t i;

	for (i = 0; i < reading->track_count; i++) {
		const struct connection *connection = &reading->tracks[i]->connection;

		*(connection->qp.reliable ? &missed : &unreliable) += connection->missed;
		one_way += connection->one_way;
		alone += !connection->qp.measured[RDMAFAULT_C_TX_PACKETS];
	}
	if (missed)
		note(report, reading, "lacks about %s that nobody asked for again: the sniffer's loss, not the network's.",
		     counted(missed, "packet"));
	if (unreliable)
		note(report, reading, "lacks %s of UC connections. Nothing tells whether the sniffer or the network lost them.",
		     counted(unreliable, "packet"));
	if (one_way)
		note(report, reading, "has one direction only of %s, the requests. Without the responses, few resends show their cause.",
		     counted(one_way, "connection"));
	if (alone)
		note(report, reading, "has one direction only of %s, the responses. It shows NAKs, but no resends.",
		     counted(alone, "connection"));
}

static void take_reading(struct report *report, const struct reading *reading, u8 index)
{
	size_t i;

	report->captures[index] = reading->capture;
	note_file(report, reading);
	note_connections(report, reading);
	for (i = 0; i < reading->track_count; i++) {
		reading->tracks[i]->connection.capture = index;
		if (!reading->tracks[i]->superseded)
			report_add_connection(report, &reading->tracks[i]->connection);
	}
	for (i = 0; i < reading->pauser_count; i++) {
		report->pausers = grown(report->pausers, report->pauser_count,
					sizeof(*report->pausers));
		report->pausers[report->pauser_count] = reading->pausers[i];
		report->pausers[report->pauser_count++].capture = index;
	}
}

static void add_up(struct report *report)
{
	struct qp_record *totals = &report->totals;
	int counter;
	size_t i;

	rf_for_each_counter(counter) {
		if (!rf_counter_is_wire(counter))
			continue;
		/* No connection, no retransmission. */
		totals->measured[counter] = !report->connection_count;
		for (i = 0; i < report->connection_count; i++) {
			const struct connection *connection = report->connections[i];

			totals->measured[counter] |= connection->qp.measured[counter];
			totals->counters.value[counter] += counter_of(connection, counter);
		}
	}
}

void captures_read(struct report *report, char **paths, size_t count)
{
	/* The report points into them. */
	static struct reading readings[CAPTURES_MAX];
	struct stat status;
	size_t i;

	for (i = 0; count > 1 && i < count; i++)
		if (!strcmp(paths[i], "-") ||
		    (!stat(paths[i], &status) && S_ISFIFO(status.st_mode)))
			die_usage("several captures or parts are each read more than once, so they must be files, not pipes");
	parts_sort(report, paths, count);
	for (i = 0; i < report->capture_count; i++) {
		readings[i].capture = report->captures[i];
		readings[i].keeps_ranges = report->capture_count > 1;
		reading_run(&readings[i], report);
		require_rdma(&readings[i]);
	}
	if (report->capture_count > 1)
		sides_compare(report, readings);
	for (i = 0; i < report->capture_count; i++)
		take_reading(report, &readings[i], i);
	add_up(report);
}
