/* SPDX-License-Identifier: GPL-2.0 */
/* What the connection manager's messages tell of a connection. */
#ifndef RF_CORE_PACKET_CM_H
#define RF_CORE_PACKET_CM_H

#include "packet.h"

/* Of a packet's payload, this much is read. */
#define RF_CM_LEN 120

struct rf_cm_message {
	u32 sender_id;		/* the CM's own IDs for the two ends */
	u32 receiver_id;	/* not in a REQ */
	u32 qpn;		/* the sender's; in a DREQ, the receiver's */
	u32 psn;		/* REQ, REP: the first that the sender expects to receive */
	u8 rnr_retry;		/* REQ, REP: for the receiver to use */
	/* REQ only. */
	enum rdmafault_qp_type type;
	u16 mtu;
	u8 timeout;
	u8 retry_cnt;
};

bool rf_cm_parse(struct rf_cm_message *cm, const struct rf_packet *pkt, const u8 *payload);

#endif
