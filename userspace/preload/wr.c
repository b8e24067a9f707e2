// SPDX-License-Identifier: GPL-2.0
/* Reading, copying and changing libibverbs's work requests for the engine. */
#include "library.h"

/* This many copies point to an AH, an MW or an MR. */
static atomic_int with_objects;

static u32 wr_kinds(const void *wr, enum rdmafault_dir dir)
{
	const struct ibv_send_wr *send = wr;

	return rf_kinds_of_post(dir == RX ? RDMAFAULT_POST_RECV : post_of_opcode(send->opcode));
}

static const struct ibv_sge *sges_of(const void *wr, enum rdmafault_dir dir)
{
	return dir == TX ? ((const struct ibv_send_wr *)wr)->sg_list :
			   ((const struct ibv_recv_wr *)wr)->sg_list;
}

void rf_side_describe_wr(const void *wr, enum rdmafault_dir dir, struct rf_wr_info *info)
{
	const struct ibv_send_wr *send = wr;
	const struct ibv_recv_wr *recv = wr;
	u32 kinds = wr_kinds(wr, dir);
	int i;

	if (dir == RX)
		*info = (struct rf_wr_info){ recv->next, recv->wr_id, 0, kinds, recv->num_sge };
	else
		*info = (struct rf_wr_info){
			send->next, send->wr_id, 0, kinds,
			/* A request that moves no data need not set its list. */
			.sges = kinds & RF_KINDS_LOCAL ? 0 : send->num_sge,
			.signalled = wr_is_signalled(send),
			.is_inline = send->send_flags & IBV_SEND_INLINE &&
				     !(kinds & (RF_KIND(READ) | RF_KIND(ATOMIC))),
		};
	for (i = 0; i < info->sges; i++)
		info->len += sges_of(wr, dir)[i].length;
}

/* The application may reuse inline data as soon as its post returns. */
static void gather(struct held_wr *copy, const struct ibv_sge *sges, const struct rf_wr_info *info)
{
	char *data = (char *)(copy->sges + 1);
	int i;

	copy->sges[0] = (struct ibv_sge){ (uintptr_t)data, info->len };
	for (i = 0; i < info->sges; i++)
		if (sges[i].length)
			data = mempcpy(data, (void *)(uintptr_t)sges[i].addr, sges[i].length);
}

int rf_side_copy_wr(const struct rf_vqp *vqp, const void *wr, enum rdmafault_dir dir,
		    const struct rf_wr_info *info, struct rf_held_wr **held)
{
	int count = info->is_inline ? !!info->sges : info->sges;
	struct held_wr *copy = calloc(1, sizeof(*copy) + (count + 1) * sizeof(struct ibv_sge) +
					 (info->is_inline ? info->len : 0));

	if (!copy)
		return -ENOMEM;
	*held = &copy->engine;
	copy->engine.request = &copy->send;
	if (info->is_inline)
		gather(copy, sges_of(wr, dir), info);
	else if (count)
		memcpy(copy->sges, sges_of(wr, dir), count * sizeof(struct ibv_sge));
	if (dir == RX) {
		copy->recv = (struct ibv_recv_wr){ info->wr_id, NULL, copy->sges, count };
		return 0;
	}
	copy->send = *(const struct ibv_send_wr *)wr;
	copy->send.next = NULL;
	copy->send.sg_list = copy->sges;
	copy->send.num_sge = count;
	if (rf_qp_is_datagram(vqp->info)) {
		copy->engine.objects[0] = copy->send.wr.ud.ah;
	} else if (copy->send.opcode == IBV_WR_BIND_MW) {
		copy->engine.objects[0] = copy->send.bind_mw.mw;
		copy->engine.objects[1] = copy->send.bind_mw.bind_info.mr;
	}
	if (copy->engine.objects[0])
		with_objects++;
	return 0;
}

void rf_side_flip_key(struct rf_held_wr *wr, enum rf_key key)
{
	struct held_wr *copy = container_of(wr, struct held_wr, engine);
	struct ibv_sge *sge = copy->sges;

	if (key == RF_KEY_LKEY) {
		while (!sge->length)
			sge++;
		sge->lkey ^= RF_KEY_FLIP;
	} else if (wr_kinds(&copy->send, TX) == RF_KIND(ATOMIC)) {
		copy->send.wr.atomic.rkey ^= RF_KEY_FLIP;
	} else {
		copy->send.wr.rdma.rkey ^= RF_KEY_FLIP;
	}
}

void rf_side_empty_wr(struct rf_held_wr *wr, enum rdmafault_dir dir, bool as_write)
{
	struct held_wr *copy = container_of(wr, struct held_wr, engine);

	if (dir == RX) {
		copy->recv.num_sge = 0;
		return;
	}
	if (as_write)
		memset(&copy->send.wr, 0, sizeof(copy->send.wr));
	copy->send.opcode = as_write ? IBV_WR_RDMA_WRITE : IBV_WR_SEND;
	copy->send.num_sge = 0;
	copy->send.send_flags &= IBV_SEND_SIGNALED;
}

/* The depth of the queues is the only limit in an application. */
bool rf_side_may_hold(void)
{
	return true;
}

bool wrs_point_to_objects(void)
{
	return with_objects;
}

void rf_side_free_wr(struct rf_held_wr *wr)
{
	rf_side_set_holder(wr, NULL);
	if (wr->objects[0])
		with_objects--;
	free(container_of(wr, struct held_wr, engine));
}
