// SPDX-License-Identifier: GPL-2.0
#include "cm.h"

#define MAD_HEADER_LEN 24

static bool parse_request(struct rf_cm_message *cm, const u8 *body)
{
	u32 service = body[43] >> 1 & 3, mtu_code = body[50] >> 4;

	cm->receiver_id = 0;
	cm->qpn = rf_be32(body + 32) >> 8;
	cm->psn = rf_be32(body + 44) >> 8;
	cm->rnr_retry = body[50] & 7;
	cm->type = service ? RDMAFAULT_QPT_UC : RDMAFAULT_QPT_RC;
	cm->mtu = mtu_code >= 1 && mtu_code <= 5 ? 128 << mtu_code : 0;
	cm->timeout = body[95] >> 3;
	cm->retry_cnt = body[47] & 7;
	/* The other services are RD and XRC. */
	return service <= 1;
}

/* @payload has RF_CM_LEN bytes. Return: true if it is a REQ, REP or DREQ of an RC or UC QP. */
bool rf_cm_parse(struct rf_cm_message *cm, const struct rf_packet *pkt, const u8 *payload)
{
	const u8 *body = payload + MAD_HEADER_LEN;

	*cm = (struct rf_cm_message){
		.sender_id = rf_be32(body),
		.receiver_id = rf_be32(body + 4),
	};
	if (pkt->kinds & RF_KIND(CM_REQ))
		return parse_request(cm, body);
	if (pkt->kinds & RF_KIND(CM_REP)) {
		cm->qpn = rf_be32(body + 12) >> 8;
		cm->psn = rf_be32(body + 20) >> 8;
		cm->rnr_retry = body[27] >> 5;
		return true;
	}
	cm->qpn = rf_be32(body + 8) >> 8;
	return pkt->kinds & RF_KIND(CM_DREQ);
}
