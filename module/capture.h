/* SPDX-License-Identifier: GPL-2.0 */
/* Copies of the packets that the wire plane sees, for the readers of the file "capture". */
#ifndef RF_CAPTURE_H
#define RF_CAPTURE_H

#include <linux/list.h>

#include "wire/flow.h"

/* What was done to a packet. */
struct rf_fate {
	enum rdmafault_fate fate;
	const struct rf_armed *armed;	/* the rule that fired, or NULL */
	u32 psn;			/* before any change */
};

extern struct list_head rf_captures;
extern const struct file_operations rf_capture_fops;

void __rf_capture(const struct rf_subject *qp, const struct rf_frame *frame,
		  const struct rf_fate *fate);

/* Under RCU, with bottom halves off, and while the skb is still ours to read. */
#define rf_capture(qp, frame, ...)							\
	do {										\
		if (unlikely(!list_empty(&rf_captures)))				\
			__rf_capture(qp, frame, &(struct rf_fate){ __VA_ARGS__ });	\
	} while (0)

#endif
