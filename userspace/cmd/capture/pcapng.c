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

#include "backend/backend.h"
#include "pcapng.h"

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
const struct outfile_kind pcapng_kind = {
	.name = "a capture that rdmafault wrote",
	.pattern = "^\n\r\r\n.{24}rdmafault",
	.mode = 0600,
};

static struct outfile *file;

static struct interface {
	u32 ifindex;
	char name[RDMAFAULT_IFNAME_LEN];
} *interfaces;
static size_t interface_count;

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
	fwrite(block.bytes, len, 1, file->buffer);
}

/* The buffer holds whole blocks, so a full disk leaves a capture that ends early but is valid. */
void pcapng_flush(void)
{
	if (!outfile_append(file))
		exit(STATUS_REFUSED);
}

void pcapng_begin(struct outfile *output)
{
	file = output;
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

	for (i = 0; i < interface_count; i++)
		if (interfaces[i].ifindex == ifindex && !strcmp(interfaces[i].name, name))
			return i;
	interface = array_append(interfaces, interface_count);
	interface->ifindex = ifindex;
	snprintf(interface->name, sizeof(interface->name), "%s", name);

	begin_block(BLOCK_INTERFACE);
	put_u16_pair(DLT_LINUX_SLL2, 0);
	put_u32(sizeof(block.bytes));
	put_text(IF_NAME, temp_text(escaped(name)));
	put_option(IF_TSRESOL, &(u8){ NANOSECONDS }, sizeof(u8));
	end_block();
	/* libpcap refuses a file with no interface, so this must not be lost with the packets. */
	pcapng_flush();
	return i;
}

/* @comment may be NULL. */
void pcapng_add(const struct rdmafault_packet *packet, const void *data, const char *comment,
		u64 lost_before)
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
void pcapng_end(u64 lost)
{
	if (!interface_count)
		interface_id(0, "none");
	begin_block(BLOCK_STATISTICS);
	put_u32(0);
	put_time(realtime_ns());
	put_option(ISB_OSDROP, &lost, sizeof(lost));
	end_block();
}
