/* SPDX-License-Identifier: GPL-2.0 */
/* Work requests. One is a struct ib_send_wr or a struct ib_recv_wr, by @dir. */
#ifndef RF_VERBS_WR_H
#define RF_VERBS_WR_H

#include "post.h"

static inline u32 rf_wr_send_kind(const struct ib_send_wr *wr)
{
	switch (wr->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
	case IB_WR_LSO:
		return RF_KIND(SEND);
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		return RF_KIND(WRITE);
	case IB_WR_RDMA_READ:
	case IB_WR_RDMA_READ_WITH_INV:
		return RF_KIND(READ);
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
	case IB_WR_MASKED_ATOMIC_CMP_AND_SWP:
	case IB_WR_MASKED_ATOMIC_FETCH_AND_ADD:
		return RF_KIND(ATOMIC);
	case IB_WR_REG_MR:
	case IB_WR_REG_MR_INTEGRITY:
		return RF_KIND(REG_MR);
	case IB_WR_LOCAL_INV:
		return RF_KIND(LOCAL_INV);
	default:
		return 0;
	}
}

static inline const void *rf_wr_next(const void *wr, enum rdmafault_dir dir)
{
	if (dir == RDMAFAULT_DIR_RX)
		return ((const struct ib_recv_wr *)wr)->next;
	return ((const struct ib_send_wr *)wr)->next;
}

/* A receive counts as the SEND that it is for. */
static inline u32 rf_wr_kinds(const void *wr, enum rdmafault_dir dir)
{
	return dir == RDMAFAULT_DIR_TX ? rf_wr_send_kind(wr) : RF_KIND(SEND);
}

static inline bool rf_wr_is_signalled(const void *wr, enum rdmafault_dir dir)
{
	return dir == RDMAFAULT_DIR_TX &&
	       ((const struct ib_send_wr *)wr)->send_flags & IB_SEND_SIGNALED;
}

/* hfi1 posts such requests on its consumers' QPs. They are in no order with the rest. */
static inline bool rf_wr_is_drivers_own(const void *wr, enum rdmafault_dir dir)
{
	const struct ib_send_wr *send = wr;

	return dir == RDMAFAULT_DIR_TX && send->opcode >= IB_WR_RESERVED1 && !send->next;
}

void rf_wr_describe(const void *wr, enum rdmafault_dir dir, struct rf_item *item);
struct rf_wr *rf_wr_copy(const struct rf_verbs *verbs, const void *wr, enum rdmafault_dir dir);
void rf_wr_corrupt_rkey(struct rf_wr *wr);
void rf_wr_corrupt_lkey(struct rf_wr *wr);
bool rf_wr_any_registration(void);
void rf_wr_free(struct rf_wr *wr);

#endif
