// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "backend/backend.h"
#include "util/loop.h"
#include "util/options.h"
#include "pcapng.h"

#define READ_BYTES (256 << 10)
#define RING_MIB_MAX 1024
#define IDLE_CHECK_NS NSEC_PER_SEC

static struct {
	u64 count;
	u64 duration;
	u64 snap_len;
	u64 buffer_mib;
} args = { .snap_len = RDMAFAULT_SNAP_MAX, .buffer_mib = 16 };

static const struct cli_option options[] = {
	{ "count", 'c', "N", "stop after N packets", .number = &args.count, .min = 1 },
	{ "duration", 'd', "TIME", "stop after this long", .time = &args.duration },
	{ "snaplen", 's', "BYTES",
	  "save this much of each packet, from its IP header on (128 to 8192; default all)",
	  .number = &args.snap_len, .min = RF_HEADERS_MAX, .max = RDMAFAULT_SNAP_MAX },
	{ "buffer", 'B', "MIB", "the size of the kernel's buffer; a power of two (default 16)",
	  .number = &args.buffer_mib, .min = 1, .max = RING_MIB_MAX },
	{}
};

static struct {
	struct outfile file;
	int fd;
	u64 stop_time;		/* later packets are not written */
	bool done;
	u64 packets;
	u64 verdicts[RDMAFAULT_FATE_WITHHELD + 1];
	u64 lost;
	u64 lost_written;	/* the part of @lost that the file already mentions */
	size_t filled;		/* bytes in @buffer */
	u8 buffer[READ_BYTES];
} capture;

static const char *const verdict_names[] = {
	[RDMAFAULT_FATE_CHANGED] = "changed", [RDMAFAULT_FATE_HELD] = "held",
	[RDMAFAULT_FATE_DROPPED] = "dropped", [RDMAFAULT_FATE_DUPLICATED] = "duplicated",
	[RDMAFAULT_FATE_FORGED] = "forged", [RDMAFAULT_FATE_WITHHELD] = "withheld",
};

/* Return: the comment, or NULL for a packet that had no fault. */
static const char *format_comment(const struct rdmafault_packet *packet)
{
	/* A packet that is only affected by an earlier fault has no rule ID. */
	static const char *const consequences[ARRAY_SIZE(verdict_names)] = {
		[RDMAFAULT_FATE_HELD] = " to keep the order",
		[RDMAFAULT_FATE_DROPPED] = " after a refused request",
		[RDMAFAULT_FATE_WITHHELD] = " because rxe would mishandle it",
	};
	const char *verdict = verdict_names[packet->fate];

	if (!verdict)
		return NULL;
	if (!packet->rule_id)
		return temp_format("rdmafault: %s%s; QP id %llu, PSN %u", verdict,
				   consequences[packet->fate] ?: "", packet->qp_id, packet->psn);
	return temp_format("rdmafault: %s by rule %u (%s); QP id %llu, PSN %u", verdict,
			   packet->rule_id, packet->action, packet->qp_id, packet->psn);
}

static void take_record(const struct rdmafault_packet *packet, const void *data)
{
	if (packet->captured > RDMAFAULT_SNAP_MAX || packet->fate >= ARRAY_SIZE(verdict_names))
		die(STATUS_REFUSED, "the module is newer than this controller; install the same version of both");
	capture.lost += packet->lost;
	capture.done = packet->time > capture.stop_time;
	if (capture.done || !packet->len)
		return;
	pcapng_add(packet, data, format_comment(packet),
		   capture.lost - capture.lost_written);
	capture.lost_written = capture.lost;
	capture.verdicts[packet->fate]++;
	capture.done = ++capture.packets == args.count;
}

/* Return: false if nothing was waiting. */
static bool read_records(void)
{
	ssize_t len = read(capture.fd, capture.buffer + capture.filled,
			   sizeof(capture.buffer) - capture.filled);
	const u8 *next = capture.buffer, *end;
	struct rdmafault_packet packet;

	if (len < 0 && errno == EAGAIN)
		return false;
	if (len < 0)
		die(STATUS_REFUSED, "cannot read the packets: %s", strerror(errno));
	end = next + capture.filled + len;
	while (!capture.done && (size_t)(end - next) >= sizeof(packet)) {
		memcpy(&packet, next, sizeof(packet));
		if ((size_t)(end - next) < packet.header_len + packet.captured)
			break;
		take_record(&packet, next + packet.header_len);
		next += packet.header_len + packet.captured;
	}
	capture.filled = end - next;
	memmove(capture.buffer, next, capture.filled);
	return true;
}

static void record(void)
{
	u64 deadline = args.duration ? monotonic_ns() + args.duration : U64_MAX;

	loop_begin();
	warning("capturing; Ctrl-C ends it");
	capture.stop_time = U64_MAX;
	while (!capture.done && monotonic_ns() < deadline) {
		u64 next_check = min(deadline, monotonic_ns() + IDLE_CHECK_NS);

		pcapng_flush();
		if (loop_wait(capture.fd, next_check) == WAKE_STOP)
			break;
		read_records();
	}
	capture.stop_time = realtime_ns();
	while (!capture.done && read_records())
		pcapng_flush();
	pcapng_end(capture.lost);
	pcapng_flush();
}

static void report(void)
{
	json_object *object = json_new_report();
	char counts[256];
	struct rf_text text = rf_text_in(counts, sizeof(counts));
	size_t i;

	json_add_number(object, "packets", capture.packets);
	for (i = RDMAFAULT_FATE_PASSED + 1; i < ARRAY_SIZE(verdict_names); i++) {
		json_add_number(object, verdict_names[i], capture.verdicts[i]);
		if (capture.verdicts[i])
			rf_text_add(&text, ", %llu %s", capture.verdicts[i], verdict_names[i]);
	}
	json_add_number(object, "lost", capture.lost);
	if (json_output)
		json_print_line(object);
	else
		warning("%llu packets written%s; %llu lost by the capture", capture.packets,
			counts, capture.lost);

	if (capture.lost)
		warning("warning: the file has gaps; use a larger --buffer, a smaller --snaplen, or selectors");
	else if (!capture.packets)
		warning("warning: the module saw no packet; 'rdmafault link show' lists the links where it sees packets");
}

static int run(int argc, char **argv)
{
	struct arguments rest = options_parse(argc, argv);
	struct rdmafault_capture setup = {
		.snap_len = args.snap_len, .ring_bytes = args.buffer_mib << 20
	};
	bool to_stdout;

	if (args.buffer_mib & (args.buffer_mib - 1))
		die_usage("--buffer must be a power of two");
	if (!rest.count || argument_starts_filter(*rest.words))
		die_usage("capture needs a file to write, before any selectors");
	to_stdout = !strcmp(*rest.words, "-");
	if (to_stdout && (json_output || isatty(STDOUT_FILENO)))
		die_usage("'-' sends the capture to standard output, which must be a pipe or a file, and without -j");
	capture.file.kind = &pcapng_kind;
	capture.file.name = to_stdout ? OUTFILE_STDOUT : *rest.words;
	/* The capture starts first, so that a refusal leaves an existing file unchanged. */
	capture.fd = capture_open(&setup, filter_from_words(rest.count - 1, rest.words + 1));
	outfiles_claim(OUTFILES(&capture.file), NULL, 0);
	pcapng_begin(&capture.file);
	if (!outfile_replace(&capture.file))
		return STATUS_REFUSED;
	record();
	outfile_close(&capture.file);
	close(capture.fd);
	report();
	return 0;
}

const struct command command_capture = {
	.name = "capture",
	.run = run,
	.options = options,
	.summary = "save the packets that the module sees, with a comment on each fault",
	.help =
"Usage: rdmafault [-j] capture FILE [SELECTOR...] [OPTION...]\n"
"\n"
"Writes packets to a pcapng file until it is interrupted. FILE may be '-' for standard\n"
"output. An existing file is replaced only if it is empty or rdmafault wrote it. The\n"
"selectors are those of 'stat show'.\n"
"\n"
"Unlike tcpdump, it also saves the packets that a rule dropped. Each packet that was\n"
"dropped, held, changed, duplicated or forged has a comment; in Wireshark, filter on\n"
"'frame.comment'. At the end it says how many packets the capture itself missed.\n"
"Those packets are missing only from the file: the traffic does not lose them.\n",
	.help_end =
"Example:\n"
"  rdmafault capture faults.pcapng link rxe0 --snaplen 128 --duration 10s\n",
};
