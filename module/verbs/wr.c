// SPDX-License-Identifier: GPL-2.0
/* Reading and copying work requests. */
#include <linux/slab.h>

#include "common/limit.h"
#include "wr.h"

/* qedr and erdma take more inline data than create_qp tells. */
#define INLINE_MAX_UNTOLD 1024U

static atomic_t registrations;	/* among the copies */

/* Of the structure that the request is the start of; 0 if we do not know. */
static size_t send_size(const struct ib_send_wr *wr, bool datagram)
{
	switch (rf_wr_send_kind(wr)) {
	case RF_KIND(SEND):
		return datagram ? sizeof(struct ib_ud_wr) : sizeof(*wr);
	case RF_KIND(WRITE):
	case RF_KIND(READ):
		return sizeof(struct ib_rdma_wr);
	case RF_KIND(ATOMIC):
		return sizeof(struct ib_atomic_wr);
	case RF_KIND(REG_MR):
		return sizeof(struct ib_reg_wr);
	case RF_KIND(LOCAL_INV):
		return sizeof(*wr);
	default:
		return 0;
	}
}

/* Requests that move no data need not set their list. */
static int sges_of(const void *wr, enum rdmafault_dir dir, const struct ib_sge **sges)
{
	const struct ib_send_wr *send = wr;
	const struct ib_recv_wr *recv = wr;

	if (dir == RDMAFAULT_DIR_RX) {
		*sges = recv->sg_list;
		return recv->num_sge;
	}
	*sges = send->sg_list;
	return rf_wr_send_kind(send) & RF_KINDS_REQUEST ? send->num_sge : 0;
}

static u64 length_of(const struct ib_sge *sges, int count)
{
	u64 len = 0;

	while (count-- > 0)
		len += sges++->length;
	return len;
}

static bool is_inline(const void *wr, enum rdmafault_dir dir)
{
	const struct ib_send_wr *send = wr;

	return dir == RDMAFAULT_DIR_TX && send->send_flags & IB_SEND_INLINE &&
	       rf_wr_send_kind(send) & (RF_KIND(SEND) | RF_KIND(WRITE));
}

void rf_wr_describe(const void *wr, enum rdmafault_dir dir, struct rf_item *item)
{
	const struct ib_sge *sges;
	int count = sges_of(wr, dir, &sges);

	rf_request_describe(item, dir, rf_wr_kinds(wr, dir), length_of(sges, count),
			    is_inline(wr, dir));
}

/* The poster may reuse inline data as soon as the post returns. Its addresses are the CPU's. */
static void copy_inline_data(struct rf_wr *copy, int count)
{
	void *data = copy->sges + count;
	int i;

	for (i = 0; i < count; i++) {
		memcpy(data, (void *)(uintptr_t)copy->sges[i].addr, copy->sges[i].length);
		copy->sges[i].addr = (uintptr_t)data;
		data += copy->sges[i].length;
	}
}

/* Return: -EINVAL for a request that the device would refuse as well, or -ENOMEM. */
struct rf_wr *rf_wr_copy(const struct rf_verbs *verbs, const void *wr, enum rdmafault_dir dir)
{
	const struct ib_send_wr *send = dir == RDMAFAULT_DIR_TX ? wr : NULL;
	size_t size = send ? send_size(send, rf_qp_is_datagram(&verbs->qp.info)) :
			     sizeof(struct ib_recv_wr);
	bool inlined = is_inline(wr, dir);
	const struct ib_sge *sges;
	int count = sges_of(wr, dir, &sges);
	struct rf_wr *copy;
	u64 inline_len;

	if (!size || count < 0 || count > U16_MAX)
		return ERR_PTR(-EINVAL);
	inline_len = inlined ? length_of(sges, count) : 0;
	if (inlined && inline_len > max(verbs->cap.max_inline_data, INLINE_MAX_UNTOLD))
		return ERR_PTR(-EINVAL);

	copy = kzalloc(struct_size(copy, sges, count) + inline_len, GFP_ATOMIC | __GFP_NOWARN);
	if (!copy) {
		rf_limit_hit(RF_LIMIT_HELD_REQUESTS);
		return ERR_PTR(-ENOMEM);
	}
	rf_limit_charge(RF_LIMIT_HELD_REQUESTS, 1);

	copy->fate.action = RF_ACT_COUNT;
	memcpy(&copy->request, wr, size);
	memcpy(copy->sges, sges, count * sizeof(*sges));
	if (inlined)
		copy_inline_data(copy, count);
	if (send && rf_wr_send_kind(send) == RF_KIND(REG_MR)) {
		copy->mr = reg_wr(send)->mr;
		atomic_inc(&registrations);
	}
	if (send) {
		copy->request.send.next = NULL;
		copy->request.send.sg_list = copy->sges;
		copy->request.send.num_sge = count;
	} else {
		copy->request.recv.next = NULL;
		copy->request.recv.sg_list = copy->sges;
	}
	return copy;
}

/* For a request that has RF_HAS_RKEY. */
void rf_wr_corrupt_rkey(struct rf_wr *wr)
{
	if (rf_wr_send_kind(&wr->request.send) == RF_KIND(ATOMIC))
		wr->request.atomic.rkey ^= RF_KEY_FLIP;
	else
		wr->request.rdma.rkey ^= RF_KEY_FLIP;
}

/* For a request that has RF_HAS_LKEY. A second call undoes the first. */
void rf_wr_corrupt_lkey(struct rf_wr *wr)
{
	struct ib_sge *sge = wr->sges;

	while (!sge->length)
		sge++;
	sge->lkey ^= RF_KEY_FLIP;
}

bool rf_wr_any_registration(void)
{
	return atomic_read_acquire(&registrations);
}

void rf_wr_free(struct rf_wr *wr)
{
	if (wr->mr)
		atomic_dec_return_release(&registrations);
	rf_rule_end_hold(wr->fate.held.rule_id);
	kfree(wr);
	rf_limit_charge(RF_LIMIT_HELD_REQUESTS, -1);
}
