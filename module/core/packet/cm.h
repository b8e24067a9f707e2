/* SPDX-License-Identifier: GPL-2.0 */
/* The connection manager's messages show a connection's QPNs and attributes. */
#ifndef RF_CORE_PACKET_CM_H
#define RF_CORE_PACKET_CM_H

#include "packet.h"

/* The parser reads this many bytes of a packet's payload. */
#define RF_CM_LEN 120

struct rf_cm_message {
	u32 sender_id;		/* These are the CM's own IDs for the two ends. */
	u32 receiver_id;	/* A REQ has none. */
	u32 qpn;		/* It is the sender's, but in a DREQ the receiver's. */
	u32 psn;		/* The sender of a REQ or REP expects this PSN first. */
	u8 rnr_retry;		/* The receiver of a REQ or REP is to use this. */
	/* Only a REQ has the rest. */
	enum rdmafault_qp_type type;
	u16 mtu;
	u8 timeout;
	u8 retry_cnt;
};

bool rf_cm_parse(struct rf_cm_message *cm, const struct rf_packet *pkt, const u8 *payload);

#endif
