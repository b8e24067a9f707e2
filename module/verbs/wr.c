// SPDX-License-Identifier: GPL-2.0
/* Reading, copying and changing the kernel's work requests for the engine. */
#include <linux/slab.h>

#include "common/compat.h"
#include "common/limit.h"
#include "common/ruleset.h"
#include "wr.h"

/* This is a copy of a work request and of its SGEs, which the ULP often keeps on its stack. */
struct held_wr {
	struct rf_held_wr engine;
	union {
		struct ib_recv_wr recv;
		struct ib_send_wr send;
		struct ib_rdma_wr rdma;
		struct ib_atomic_wr atomic;
		struct ib_ud_wr ud;
		struct ib_reg_wr reg;
	};
	struct ib_sge sges[];		/* Any inline data follows the SGEs. */
};

/* This many copies point to an MR or an AH. */
static atomic_t with_objects;

static struct held_wr *to_copy(struct rf_held_wr *wr)
{
	return container_of(wr, struct held_wr, engine);
}

static u32 kinds_of(const void *wr, enum rdmafault_dir dir)
{
	return rf_kinds_of_post(rf_wr_post(wr, dir));
}

/* Return: the size of the structure that begins with @wr, or 0 for a driver's own opcode. */
static size_t send_size(const struct ib_send_wr *wr, bool datagram)
{
	switch (kinds_of(wr, RDMAFAULT_DIR_TX)) {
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
		/* The kernel has no larger structure for these two, and no driver reads one. */
		return rf_is_flush_or_atomic_write(wr->opcode) ? sizeof(*wr) : 0;
	}
}

static const struct ib_sge *sges_of(const void *wr, enum rdmafault_dir dir)
{
	return dir == RDMAFAULT_DIR_TX ? ((const struct ib_send_wr *)wr)->sg_list :
					 ((const struct ib_recv_wr *)wr)->sg_list;
}

void rf_side_describe_wr(const void *wr, enum rdmafault_dir dir, struct rf_wr_info *info)
{
	const struct ib_send_wr *send = wr;
	const struct ib_recv_wr *recv = wr;
	u32 kinds = kinds_of(wr, dir);
	int i;

	if (dir == RDMAFAULT_DIR_RX)
		*info = (struct rf_wr_info){ recv->next, recv->wr_id, 0, kinds, recv->num_sge };
	else
		*info = (struct rf_wr_info){
			send->next, send->wr_id, 0, kinds,
			/* A request that moves no data need not set its list. */
			.sges = kinds & RF_KINDS_REQUEST ||
				rf_is_flush_or_atomic_write(send->opcode) ? send->num_sge : 0,
			.signalled = rf_wr_is_signalled(send),
			.is_inline = send->send_flags & IB_SEND_INLINE &&
				     kinds & (RF_KIND(SEND) | RF_KIND(WRITE)),
		};
	for (i = 0; i < info->sges; i++)
		info->len += sges_of(wr, dir)[i].length;
}

/* The ULP may reuse inline data as soon as its post returns. The addresses are the CPU's. */
static void gather(struct held_wr *copy, const struct ib_sge *sges, const struct rf_wr_info *info)
{
	void *data = copy->sges + 1;
	int i;

	copy->sges[0] = (struct ib_sge){ (uintptr_t)data, info->len, sges[0].lkey };
	for (i = 0; i < info->sges; data += sges[i++].length)
		memcpy(data, (void *)(uintptr_t)sges[i].addr, sges[i].length);
}

int rf_side_copy_wr(const struct rf_vqp *vqp, const void *wr, enum rdmafault_dir dir,
		    const struct rf_wr_info *info, struct rf_held_wr **held)
{
	bool tx = dir == RDMAFAULT_DIR_TX, datagram = rf_qp_is_datagram(vqp->info);
	size_t size = tx ? send_size(wr, datagram) : sizeof(struct ib_recv_wr);
	int count = info->is_inline ? !!info->sges : info->sges;
	struct held_wr *copy;

	/* A datagram QP takes only SENDs, but its driver reads an AH from any request. */
	if (!size || (datagram && info->kinds != RF_KIND(SEND)))
		return -EINVAL;
	copy = kzalloc(struct_size(copy, sges, count) + (info->is_inline ? info->len : 0),
		       GFP_ATOMIC | __GFP_NOWARN);
	if (!copy) {
		rf_limit_hit(RF_LIMIT_HELD_REQUESTS);
		return -ENOMEM;
	}
	rf_limit_charge(RF_LIMIT_HELD_REQUESTS, 1);
	*held = &copy->engine;
	copy->engine.request = memcpy((void *)copy + offsetof(struct held_wr, send), wr, size);

	if (info->is_inline && count)
		gather(copy, sges_of(wr, dir), info);
	else
		memcpy(copy->sges, sges_of(wr, dir), count * sizeof(*copy->sges));
	if (!tx) {
		copy->recv.next = NULL;
		copy->recv.sg_list = copy->sges;
		return 0;
	}
	copy->send.next = NULL;
	copy->send.sg_list = copy->sges;
	copy->send.num_sge = count;
	if (datagram)
		copy->engine.objects[0] = copy->ud.ah;
	else if (info->kinds == RF_KIND(REG_MR))
		copy->engine.objects[0] = copy->reg.mr;
	if (copy->engine.objects[0])
		atomic_inc(&with_objects);
	return 0;
}

void rf_side_flip_key(struct rf_held_wr *wr, enum rf_key key)
{
	struct held_wr *copy = to_copy(wr);
	struct ib_sge *sge = copy->sges;

	if (key == RF_KEY_LKEY) {
		while (!sge->length)
			sge++;
		sge->lkey ^= RF_KEY_FLIP;
	} else if (kinds_of(&copy->send, RDMAFAULT_DIR_TX) == RF_KIND(ATOMIC)) {
		copy->atomic.rkey ^= RF_KEY_FLIP;
	} else {
		copy->rdma.rkey ^= RF_KEY_FLIP;
	}
}

void rf_side_empty_wr(struct rf_held_wr *wr, enum rdmafault_dir dir, bool as_write)
{
	struct held_wr *copy = to_copy(wr);

	if (dir == RDMAFAULT_DIR_RX) {
		copy->recv.num_sge = 0;
		return;
	}
	if (as_write)
		copy->rdma = (struct ib_rdma_wr){ copy->send };
	copy->send.opcode = as_write ? IB_WR_RDMA_WRITE : IB_WR_SEND;
	copy->send.num_sge = 0;
	copy->send.send_flags &= IB_SEND_SIGNALED;
}

bool rf_side_may_hold(void)
{
	return rf_limit_allows(RF_LIMIT_HELD_REQUESTS, 1);
}

void rf_side_set_holder(struct rf_held_wr *wr, const struct rf_binding *binding)
{
	u32 previous = wr->held.rule_id;

	wr->held.rule_id = binding ? binding->entry->id : 0;
	/* The new hold begins first, so that a rule which holds again never looks expired. */
	wr->held.due = rf_rule_begin_hold(wr->held.rule_id, wr->held.due);
	rf_rule_end_hold(previous);
}

bool rf_wrs_point_to_objects(void)
{
	/* This pairs with rf_side_free_wr(): the driver has finished with a freed request. */
	return atomic_read_acquire(&with_objects);
}

void rf_side_free_wr(struct rf_held_wr *wr)
{
	if (wr->objects[0])
		atomic_dec_return_release(&with_objects);
	rf_rule_end_hold(wr->held.rule_id);
	kfree(to_copy(wr));
	rf_limit_charge(RF_LIMIT_HELD_REQUESTS, -1);
}
