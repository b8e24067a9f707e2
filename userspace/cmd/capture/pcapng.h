/* SPDX-License-Identifier: GPL-2.0 */
/* libpcap cannot write pcapng, so we do. The caller checks the stream for errors. */
#ifndef RF_CMD_CAPTURE_PCAPNG_H
#define RF_CMD_CAPTURE_PCAPNG_H

#include "util/outfile.h"

struct pcapng_interface {
	u32 ifindex;
	char name[RDMAFAULT_IFNAME_LEN];
};

struct pcapng {
	FILE *file;
	struct pcapng_interface *interfaces;
	size_t interface_count;
};

extern const struct outfile_kind pcapng_kind;

void pcapng_begin(struct pcapng *writer, FILE *file);
void pcapng_add(struct pcapng *writer, const struct rdmafault_packet *packet, const void *data,
		const char *comment, u64 lost_before);
void pcapng_end(struct pcapng *writer, u64 lost);

#endif
