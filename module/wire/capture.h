/* SPDX-License-Identifier: GPL-2.0 */
/* Copies of the packets that the wire plane sees, for readers of the debugfs file "capture". */
#ifndef RF_WIRE_CAPTURE_H
#define RF_WIRE_CAPTURE_H

#include "pkt_ctx.h"

extern struct list_head rf_captures;
extern const struct file_operations rf_capture_fops;

static inline bool rf_capturing(void)
{
	return unlikely(!list_empty(&rf_captures));
}

void rf_capture_packet(const struct rf_pkt_ctx *ctx);
void rf_capture_forged(const struct rf_pkt_ctx *ctx, const struct sk_buff *skb,
		       enum rdmafault_dir dir, u32 psn);

#endif
