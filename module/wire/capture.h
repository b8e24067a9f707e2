/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Copies of the packets that the wire plane sees, for the readers of the file
 * "capture". All calls are from a hook, under the locks of the passage's flows.
 */
#ifndef RF_WIRE_CAPTURE_H
#define RF_WIRE_CAPTURE_H

#include <linux/fs.h>
#include <linux/list.h>

struct rf_packet_queue;
struct rf_passage;
struct sk_buff;

extern struct list_head rf_captures;
extern const struct file_operations rf_capture_fops;

static inline bool rf_capturing(void)
{
	return unlikely(!list_empty(&rf_captures));
}

/* Once its fate is decided, and before that is carried out. */
void rf_capture_passage(const struct rf_passage *passage);
/* For a reply of ours that is about to join @queue. */
void rf_capture_forged(const struct rf_passage *passage, const struct sk_buff *skb,
		       const struct rf_packet_queue *queue, u32 psn);

#endif
