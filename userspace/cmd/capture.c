// SPDX-License-Identifier: GPL-2.0
/*
 * libpcap cannot write pcapng, so this file does.
 *
 * Packets get Linux's "cooked" header, as from "tcpdump -i any". One packet may
 * pass two of our hooks, and that header is the only place where a reader built
 * on libpcap can tell the second sighting from a retransmission.
 */
#include <linux/if_arp.h>
#include <linux/if_ether.h>
#include <pcap/dlt.h>
#include <pcap/sll.h>
#include <unistd.h>

#include "backend/backend.h"
#include "util/loop.h"
#include "util/options.h"
#include "util/outfile.h"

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
	struct interface {
		u32 ifindex;
		char name[RDMAFAULT_IFNAME_LEN];
	} *interfaces;
	size_t interface_count;
	u64 stop_time;		/* later packets are not written */
	bool done;
	u64 packets;
	u64 verdicts[RDMAFAULT_FATE_WITHHELD + 1];
	u64 lost;
	u64 lost_written;	/* the part of @lost that the file already mentions */
	size_t filled;		/* bytes in @buffer */
	u8 buffer[READ_BYTES];
} capture;

#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define NANOSECONDS 9

enum block_type {
	BLOCK_INTERFACE = 1,
	BLOCK_STATISTICS = 5,
	BLOCK_PACKET = 6,
	BLOCK_SECTION = 0x0a0d0d0a,
};

enum option_code {
	OPT_END = 0,
	OPT_COMMENT = 1,
	SHB_USERAPPL = 4,
	IF_NAME = 2,
	IF_TSRESOL = 9,
	EPB_FLAGS = 2,
	EPB_DROPCOUNT = 4,
	ISB_OSDROP = 7,
};

enum { FLAG_INBOUND = 1, FLAG_OUTBOUND };

/* Our section header names rdmafault. The file is private, as packets hold application data. */
static const struct outfile_kind pcapng_kind = {
	.name = "a capture that rdmafault wrote",
	.pattern = "^\n\r\r\n.{24}rdmafault",
	.mode = 0600,
};

/* A block starts with its length, so it is assembled here before it is written. */
static struct {
	size_t len;
	u8 bytes[RDMAFAULT_SNAP_MAX + 2 * RF_LINE_MAX];
} block;

static void put(const void *bytes, size_t len)
{
	memcpy(block.bytes + block.len, bytes, len);
	block.len += len;
}

static void put_u32(u32 value)
{
	put(&value, sizeof(value));
}

static void put_u16_pair(u16 first, u16 second)
{
	put((u16[]){ first, second }, 2 * sizeof(u16));
}

static void put_time(u64 ns)
{
	put_u32(ns >> 32);
	put_u32(ns);
}

static void pad(void)
{
	put("\0\0\0", -block.len % sizeof(u32));
}

static void put_option(enum option_code code, const void *value, size_t len)
{
	put_u16_pair(code, len);
	put(value, len);
	pad();
}

static void put_text(enum option_code code, const char *text)
{
	put_option(code, text, strnlen(text, RF_LINE_MAX));
}

static void begin_block(enum block_type type)
{
	block.len = 0;
	put_u32(type);
	put_u32(0);
}

static void end_block(void)
{
	u32 len;

	put_text(OPT_END, "");
	len = block.len + sizeof(len);
	put_u32(len);
	memcpy(block.bytes + sizeof(u32), &len, sizeof(len));
	fwrite(block.bytes, len, 1, capture.file.buffer);
}

/* The buffer holds whole blocks, so a full disk leaves a capture that ends early but is valid. */
static void flush(void)
{
	if (!outfile_append(&capture.file))
		exit(STATUS_REFUSED);
}

static void pcapng_begin(void)
{
	begin_block(BLOCK_SECTION);
	put_u32(BYTE_ORDER_MAGIC);
	put_u16_pair(1, 0);
	put(&(s64){ -1 }, sizeof(s64));	/* the section's length is not known */
	put_text(SHB_USERAPPL, "rdmafault");
	end_block();
}

/* A new interface gets its description block first. */
static u32 interface_id(u32 ifindex, const char *name)
{
	struct interface *interface;
	size_t i;

	for (i = 0; i < capture.interface_count; i++)
		if (capture.interfaces[i].ifindex == ifindex &&
		    !strcmp(capture.interfaces[i].name, name))
			return i;
	interface = array_append(capture.interfaces, capture.interface_count);
	interface->ifindex = ifindex;
	snprintf(interface->name, sizeof(interface->name), "%s", name);

	begin_block(BLOCK_INTERFACE);
	put_u16_pair(DLT_LINUX_SLL2, 0);
	put_u32(sizeof(block.bytes));
	put_text(IF_NAME, temp_text(escaped(name)));
	put_option(IF_TSRESOL, &(u8){ NANOSECONDS }, sizeof(u8));
	end_block();
	/* libpcap refuses a file with no interface, so this must not be lost with the packets. */
	flush();
	return i;
}

/* @comment may be NULL. */
static void pcapng_add(const struct rdmafault_packet *packet, const void *data,
		       const char *comment, u64 lost_before)
{
	bool out = packet->dir == RDMAFAULT_DIR_TX, tagged = packet->vlan_proto;
	u32 interface = interface_id(packet->ifindex, packet->netdev);
	struct sll2_header header = {
		.sll2_protocol = htons(packet->vlan_proto ?: packet->ethertype),
		.sll2_if_index = htonl(packet->ifindex),
		.sll2_hatype = htons(ARPHRD_ETHER),
		.sll2_pkttype = out ? LINUX_SLL_OUTGOING : LINUX_SLL_HOST,
		.sll2_halen = ETH_ALEN,
	};
	u32 flags = out ? FLAG_OUTBOUND : FLAG_INBOUND;
	u32 added = sizeof(header) + tagged * 2 * sizeof(u16);

	memcpy(header.sll2_addr, packet->source_mac, ETH_ALEN);
	begin_block(BLOCK_PACKET);
	put_u32(interface);
	put_time(packet->time);
	put_u32(added + packet->captured);
	put_u32(added + packet->len);
	put(&header, sizeof(header));
	if (tagged)
		put_u16_pair(htons(packet->vlan_tci), htons(packet->ethertype));
	put(data, packet->captured);
	pad();
	put_option(EPB_FLAGS, &flags, sizeof(flags));
	if (lost_before)
		put_option(EPB_DROPCOUNT, &lost_before, sizeof(lost_before));
	if (comment)
		put_text(OPT_COMMENT, comment);
	end_block();
}

/* All losses are charged to the first interface. The file needs one, even if it is empty. */
static void pcapng_end(u64 lost)
{
	if (!capture.interface_count)
		interface_id(0, "none");
	begin_block(BLOCK_STATISTICS);
	put_u32(0);
	put_time(realtime_ns());
	put_option(ISB_OSDROP, &lost, sizeof(lost));
	end_block();
}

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

		flush();
		if (loop_wait(capture.fd, next_check) == WAKE_STOP)
			break;
		read_records();
	}
	capture.stop_time = realtime_ns();
	while (!capture.done && read_records())
		flush();
	pcapng_end(capture.lost);
	flush();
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
	pcapng_begin();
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
