// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <unistd.h>

#include "pcapng.h"
#include "backend/control.h"
#include "util/loop.h"
#include "backend/netlink.h"

#define READ_BYTES (256 << 10)
#define RING_MIB_MAX 1024
#define IDLE_CHECK_NS NSEC_PER_SEC

struct capture {
	struct outfile file;
	char *filter;
	struct rdmafault_capture setup;
	u64 count;		/* of packets to write */
	u64 duration;

	int fd;
	struct pcapng writer;
	u64 stop_time;		/* what is later is left in the ring */
	bool done;
	u64 packets;
	u64 fates[RDMAFAULT_FATE_WITHHELD + 1];
	u64 lost;
	u64 lost_written;
	size_t filled;
	u8 buffer[READ_BYTES];
};

static const char *const fate_names[] = {
	[RDMAFAULT_FATE_CHANGED] = "changed", [RDMAFAULT_FATE_HELD] = "held",
	[RDMAFAULT_FATE_DROPPED] = "dropped", [RDMAFAULT_FATE_DUPLICATED] = "duplicated",
	[RDMAFAULT_FATE_FORGED] = "forged", [RDMAFAULT_FATE_WITHHELD] = "withheld",
};

/* Return: NULL for a packet that was left alone. Else the caller frees it. */
static char *comment_on(const struct rdmafault_packet *packet)
{
	/* What follows from an earlier fault has no rule of its own. */
	static const char *const consequences[ARRAY_SIZE(fate_names)] = {
		[RDMAFAULT_FATE_HELD] = " to keep the order",
		[RDMAFAULT_FATE_DROPPED] = " after a refused request",
		[RDMAFAULT_FATE_WITHHELD] = " because rxe would mishandle it",
	};
	const char *fate = fate_names[packet->fate];

	if (!fate)
		return NULL;
	if (!packet->rule_id)
		return format_string("rdmafault: %s%s; QP id %llu, PSN %u", fate,
				     consequences[packet->fate] ?: "", packet->qp_id, packet->psn);
	return format_string("rdmafault: %s by rule %u (%s); QP id %llu, PSN %u", fate,
			     packet->rule_id, packet->action, packet->qp_id, packet->psn);
}

static void take_record(struct capture *capture, const struct rdmafault_packet *packet,
			const void *data)
{
	char *comment;

	if (packet->captured > RDMAFAULT_SNAP_MAX || packet->fate >= ARRAY_SIZE(fate_names))
		die(STATUS_REFUSED, "the module is newer than this controller");
	capture->lost += packet->lost;
	capture->done = packet->time > capture->stop_time;
	if (capture->done || !packet->len)
		return;
	comment = comment_on(packet);
	pcapng_add(&capture->writer, packet, data, comment, capture->lost - capture->lost_written);
	free(comment);
	capture->lost_written = capture->lost;
	capture->fates[packet->fate]++;
	capture->done = ++capture->packets == capture->count;
}

/* Return: false if nothing was waiting. */
static bool read_records(struct capture *capture)
{
	ssize_t len = read(capture->fd, capture->buffer + capture->filled,
			   sizeof(capture->buffer) - capture->filled);
	const u8 *next = capture->buffer, *end;
	struct rdmafault_packet packet;

	if (len < 0 && errno == EAGAIN)
		return false;
	if (len < 0)
		die(STATUS_REFUSED, "cannot read the packets: %s", strerror(errno));
	end = next + capture->filled + len;
	while (!capture->done && (size_t)(end - next) >= sizeof(packet)) {
		memcpy(&packet, next, sizeof(packet));
		if ((size_t)(end - next) < packet.header_len + packet.captured)
			break;
		take_record(capture, &packet, next + packet.header_len);
		next += packet.header_len + packet.captured;
	}
	capture->filled = end - next;
	memmove(capture->buffer, next, capture->filled);
	return true;
}

static void start_module(struct capture *capture)
{
	size_t len = strlen(capture->filter), size = sizeof(capture->setup) + len;
	char *request = checked(malloc(size));

	memcpy(mempcpy(request, &capture->setup, sizeof(capture->setup)), capture->filter, len);
	capture->fd = control_open("capture");
	if (write(capture->fd, request, size) < 0)
		die(STATUS_REFUSED, "cannot start the capture: %s", errno == ENOSPC ?
		    "its buffer would pass the limit on capture_bytes; see 'rdmafault limit show'" :
		    strerror(errno));
	free(request);
}

/* The buffer holds whole blocks, so a full disk leaves a capture that ends early but is valid. */
static void flush(struct capture *capture)
{
	if (!outfile_append(&capture->file))
		exit(STATUS_REFUSED);
}

static void record(struct capture *capture)
{
	u64 deadline = capture->duration ? monotonic_ns() + capture->duration : U64_MAX;

	loop_begin();
	warning("capturing; Ctrl-C ends it");
	capture->stop_time = U64_MAX;
	while (!capture->done && monotonic_ns() < deadline) {
		u64 next_check = min(deadline, monotonic_ns() + IDLE_CHECK_NS);

		flush(capture);
		if (loop_wait(capture->fd, next_check) == WAKE_STOP)
			break;
		read_records(capture);
	}
	capture->stop_time = realtime_ns();
	while (!capture->done && read_records(capture))
		flush(capture);
	pcapng_end(&capture->writer, capture->lost);
	flush(capture);
}

static void report(const struct capture *capture)
{
	json_object *object = checked(json_object_new_object());
	char counts[256];
	struct rf_text text = rf_text_in(counts, sizeof(counts));
	size_t i;

	json_add_host(object);
	json_add_time(object, realtime_ns());
	json_add_number(object, "packets", capture->packets);
	for (i = RDMAFAULT_FATE_PASSED + 1; i < ARRAY_SIZE(fate_names); i++) {
		json_add_number(object, fate_names[i], capture->fates[i]);
		if (capture->fates[i])
			rf_text_add(&text, ", %llu %s", capture->fates[i], fate_names[i]);
	}
	json_add_number(object, "lost", capture->lost);
	if (json_output)
		json_print_line(json_object_get(object));
	else
		warning("%llu packets written%s; %llu lost by the capture", capture->packets,
			counts, capture->lost);
	json_object_put(object);

	if (capture->lost)
		warning("warning: the file has gaps; use a larger --buffer, a smaller --snaplen, or selectors");
	else if (!capture->packets)
		warning("warning: the module saw no packet; 'rdmafault link show' says where it can");
}

static u64 parse_in_range(const char *option, u64 least, u64 most)
{
	u64 number = parse_count_argument(option, optarg, 0);

	if (number < least || number > most)
		die_usage("%s must be from %llu to %llu", option, least, most);
	return number;
}

static void parse_arguments(struct capture *capture, int argc, char **argv)
{
	static const struct option options[] = {
		{ "count", required_argument, NULL, 'c' },
		{ "duration", required_argument, NULL, 'd' },
		{ "snaplen", required_argument, NULL, 's' },
		{ "buffer", required_argument, NULL, 'B' },
		{}
	};
	const char *path;
	u64 mib = 16;
	int option;

	capture->setup.snap_len = RDMAFAULT_SNAP_MAX;
	while ((option = getopt_long(argc, argv, ":c:d:s:B:", options, NULL)) != -1)
		if (option == 'c')
			capture->count = parse_count_argument("--count", optarg, 1);
		else if (option == 'd')
			capture->duration = parse_time_argument("--duration", optarg);
		else if (option == 's')
			capture->setup.snap_len = parse_in_range("--snaplen", RF_HEADERS_MAX,
								 RDMAFAULT_SNAP_MAX);
		else if (option == 'B')
			mib = parse_in_range("--buffer", 1, RING_MIB_MAX);
		else
			die_bad_option(option, argv);
	if (mib & (mib - 1))
		die_usage("--buffer must be a power of two");
	capture->setup.ring_bytes = mib << 20;
	if (optind == argc || starts_filter(argv[optind]))
		die_usage("capture needs a file to write, before any selectors");
	path = argv[optind++];
	capture->file.name = strcmp(path, "-") ? path : OUTFILE_STDOUT;
	if (!strcmp(path, "-") && (json_output || isatty(STDOUT_FILENO)))
		die_usage("'-' sends the capture to standard output, which must be a pipe or a file, and without -j");
	capture->filter = filter_from_words(argc - optind, argv + optind);
}

static int run(int argc, char **argv)
{
	static struct capture capture;

	capture.file.kind = &pcapng_kind;
	parse_arguments(&capture, argc, argv);
	/* First, so that a refusal leaves an older file as it is. */
	start_module(&capture);
	outfiles_claim(OUTFILES(&capture.file), NULL, 0);
	pcapng_begin(&capture.writer, capture.file.buffer);
	if (!outfile_replace(&capture.file))
		return STATUS_REFUSED;
	record(&capture);
	outfile_close(&capture.file);
	close(capture.fd);
	report(&capture);
	free(capture.filter);
	return 0;
}

const struct command command_capture = {
	.name = "capture",
	.run = run,
	.summary = "save the packets that the module sees, with a comment on each fault",
	.help =
"Usage: rdmafault [-j] capture FILE [SELECTOR...] [OPTION...]\n"
"\n"
"Writes pcapng until it is interrupted; '-' is standard output. Unlike tcpdump it has\n"
"the packets that a rule dropped. Each one that was dropped, held, changed, duplicated\n"
"or forged has a comment, which Wireshark finds with the filter 'frame.comment'. The\n"
"selectors are those of 'stat show'. At the end it says how many packets it lost\n"
"itself; that never costs the traffic one. It replaces only an empty file, or one\n"
"that it wrote itself.\n"
"\n"
"  -c, --count N         stop after N packets\n"
"  -d, --duration TIME   or after this long\n"
"  -s, --snaplen BYTES   of each packet, from its IP header on (128 to 8192; default all)\n"
"  -B, --buffer MIB      in the kernel; a power of two (default 16)\n"
"\n"
"Example:\n"
"  rdmafault capture faults.pcapng link rxe0 --snaplen 128 --duration 10s\n",
};
