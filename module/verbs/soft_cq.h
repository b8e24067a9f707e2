/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_VERBS_SOFT_CQ_H
#define RF_VERBS_SOFT_CQ_H

#include "release.h"

/* These releasers' soft CQs hold completions. Polls walk the list under RCU. */
extern struct list_head rf_completing_releasers;

void rf_soft_cq_update(struct rf_releaser *releaser);
void rf_cq_notify(struct ib_cq *cq);
int rf_soft_cqs_poll(const struct ib_cq *cq, int room, struct ib_wc *wc, u32 backlog);

static inline void rf_wc_to_ulp(struct ib_wc *wc, const struct rf_wc *from)
{
	wc->wr_id = from->wr_id;
	wc->status = from->status;
	wc->opcode = from->opcode;
	wc->vendor_err = from->vendor_err;
	wc->byte_len = from->len;
}

#endif
