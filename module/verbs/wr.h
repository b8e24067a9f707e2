/* SPDX-License-Identifier: GPL-2.0 */
/* A work request is a struct ib_send_wr or a struct ib_recv_wr, as @dir says. */
#ifndef RF_VERBS_WR_H
#define RF_VERBS_WR_H

#include <rdma/ib_verbs.h>

#include "core/verbs/account.h"
#include "core/verbs/vqp.h"

/* Return: a value of enum rdmafault_post, or RF_POST_OTHER. */
static inline u8 rf_wr_post(const void *wr, enum rdmafault_dir dir)
{
	if (dir == RDMAFAULT_DIR_RX)
		return RDMAFAULT_POST_RECV;
	switch (((const struct ib_send_wr *)wr)->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
	case IB_WR_LSO:
		return RDMAFAULT_POST_SEND;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		return RDMAFAULT_POST_WRITE;
	case IB_WR_RDMA_READ:
	case IB_WR_RDMA_READ_WITH_INV:
		return RDMAFAULT_POST_READ;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
	case IB_WR_MASKED_ATOMIC_CMP_AND_SWP:
	case IB_WR_MASKED_ATOMIC_FETCH_AND_ADD:
		return RDMAFAULT_POST_ATOMIC;
	case IB_WR_REG_MR:
	case IB_WR_REG_MR_INTEGRITY:
		return RDMAFAULT_POST_REG_MR;
	case IB_WR_LOCAL_INV:
		return RDMAFAULT_POST_LOCAL_INV;
	default:
		return RF_POST_OTHER;
	}
}

static inline const void *rf_wr_next(const void *wr, enum rdmafault_dir dir)
{
	if (dir == RDMAFAULT_DIR_RX)
		return ((const struct ib_recv_wr *)wr)->next;
	return ((const struct ib_send_wr *)wr)->next;
}

static inline bool rf_wr_is_signalled(const struct ib_send_wr *wr)
{
	return wr->send_flags & IB_SEND_SIGNALED;
}

/* hfi1 posts such requests on the QPs of ULPs, and they need no order with the ULP's own. */
static inline bool rf_wr_is_drivers_own(const void *wr, enum rdmafault_dir dir)
{
	const struct ib_send_wr *send = wr;

	return dir == RDMAFAULT_DIR_TX && send->opcode >= IB_WR_RESERVED1 && !send->next;
}

bool rf_wrs_point_to_objects(void);

#endif
