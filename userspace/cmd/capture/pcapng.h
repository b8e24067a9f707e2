/* SPDX-License-Identifier: GPL-2.0 */
/* The writer of a capture's file. There is one such file at a time. */
#ifndef RF_CMD_CAPTURE_PCAPNG_H
#define RF_CMD_CAPTURE_PCAPNG_H

#include "core/base.h"
#include "util/outfile.h"

extern const struct outfile_kind pcapng_kind;

void pcapng_begin(struct outfile *output);
void pcapng_add(const struct rdmafault_packet *packet, const void *data, const char *comment,
		u64 lost_before);
void pcapng_end(u64 lost);
void pcapng_flush(void);

#endif
