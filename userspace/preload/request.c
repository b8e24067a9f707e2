// SPDX-License-Identifier: GPL-2.0
/* Reading and copying work requests. */
#include "library.h"

static atomic_int borrowers;	/* among the copies */

/* A receive counts as the SEND that it is for, and binding a window as a registration. */
u32 wr_kinds(const void *wr, enum rdmafault_dir dir)
{
	if (dir == RX)
		return RF_KIND(SEND);
	switch (((const struct ibv_send_wr *)wr)->opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
	case IBV_WR_SEND_WITH_INV:
		return RF_KIND(SEND);
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return RF_KIND(WRITE);
	case IBV_WR_RDMA_READ:
		return RF_KIND(READ);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return RF_KIND(ATOMIC);
	case IBV_WR_BIND_MW:
		return RF_KIND(REG_MR);
	case IBV_WR_LOCAL_INV:
		return RF_KIND(LOCAL_INV);
	default:
		return 0;
	}
}

void *wr_next(const void *wr, enum rdmafault_dir dir)
{
	if (dir == RX)
		return ((const struct ibv_recv_wr *)wr)->next;
	return ((const struct ibv_send_wr *)wr)->next;
}

struct payload {
	const struct ibv_sge *sges;
	int count;
	u64 len;
	bool is_inline;
};

/* Requests that move no data need not set their list. */
static struct payload payload_of(const void *wr, enum rdmafault_dir dir)
{
	const struct ibv_send_wr *send = wr;
	const struct ibv_recv_wr *recv = wr;
	struct payload payload = {};
	u32 kinds = wr_kinds(wr, dir);
	int i;

	if (dir == RX)
		payload = (struct payload){ recv->sg_list, recv->num_sge };
	else if (!(kinds & RF_KINDS_LOCAL))
		payload = (struct payload){ send->sg_list, send->num_sge };
	payload.is_inline = dir == TX && send->send_flags & IBV_SEND_INLINE &&
			    !(kinds & (RF_KIND(READ) | RF_KIND(ATOMIC)));
	for (i = 0; i < payload.count; i++)
		payload.len += payload.sges[i].length;
	return payload;
}

void wr_describe(const void *wr, enum rdmafault_dir dir, struct rf_item *item)
{
	struct payload payload = payload_of(wr, dir);

	rf_request_describe(item, dir, wr_kinds(wr, dir), payload.len, payload.is_inline);
}

/* The device would refuse one that does not. */
bool wr_fits(const void *wr, enum rdmafault_dir dir, const struct ibv_qp_cap *cap)
{
	struct payload payload = payload_of(wr, dir);

	if (payload.is_inline)
		return payload.count >= 0 && payload.len <= cap->max_inline_data;
	return (u32)payload.count <= (dir == TX ? cap->max_send_sge : cap->max_recv_sge);
}

/* The program may reuse inline data as soon as its post returns. */
static void gather(struct request *copy, const struct payload *payload)
{
	char *data = (char *)(copy->sges + 1);
	int i;

	copy->sges[0] = (struct ibv_sge){ (uintptr_t)data, payload->len };
	for (i = 0; i < payload->count; i++)
		if (payload->sges[i].length)
			data = mempcpy(data, (void *)(uintptr_t)payload->sges[i].addr,
				       payload->sges[i].length);
}

/* Return: NULL if there is no memory. */
struct request *request_copy(const void *wr, enum rdmafault_dir dir, bool datagram)
{
	struct payload payload = payload_of(wr, dir);
	int count = payload.is_inline ? !!payload.count : max(payload.count, 0);
	struct request *copy = calloc(1, sizeof(*copy) + (count + 1) * sizeof(struct ibv_sge) +
					 (payload.is_inline ? payload.len : 0));

	if (!copy)
		return NULL;
	copy->fate.action = RF_ACT_COUNT;
	if (payload.is_inline)
		gather(copy, &payload);
	else if (count)
		memcpy(copy->sges, payload.sges, count * sizeof(struct ibv_sge));
	if (dir == RX) {
		copy->recv = (struct ibv_recv_wr){ ((const struct ibv_recv_wr *)wr)->wr_id, NULL,
						   copy->sges, count };
		return copy;
	}
	copy->send = *(const struct ibv_send_wr *)wr;
	copy->send.next = NULL;
	copy->send.sg_list = copy->sges;
	copy->send.num_sge = count;
	copy->borrows = datagram || copy->send.opcode == IBV_WR_BIND_MW;
	borrowers += copy->borrows;
	return copy;
}

struct request *request_take(struct rf_hold *hold, u64 now)
{
	struct rf_held *held = rf_hold_take(hold, now);

	return held ? container_of(held, struct request, fate.held) : NULL;
}

/* For a request that has the key, as its rule has checked. Other actions change nothing. */
void request_corrupt(struct request *request, enum rf_action action)
{
	struct ibv_sge *sge = request->sges;

	if (action == RF_ACT_CORRUPT_LKEY) {
		while (!sge->length)
			sge++;
		sge->lkey ^= RF_KEY_FLIP;
	} else if (action == RF_ACT_CORRUPT_RKEY) {
		if (wr_kinds(&request->send, TX) == RF_KIND(ATOMIC))
			request->send.wr.atomic.rkey ^= RF_KEY_FLIP;
		else
			request->send.wr.rdma.rkey ^= RF_KEY_FLIP;
	}
}

bool request_borrows(const struct request *request, const void *object)
{
	const struct ibv_send_wr *wr = &request->send;

	if (request->borrows && wr->opcode == IBV_WR_BIND_MW)
		return wr->bind_mw.mw == object || wr->bind_mw.bind_info.mr == object;
	return request->borrows && wr->wr.ud.ah == object;
}

bool any_request_borrows(void)
{
	return borrowers;
}

void request_free(struct request *request)
{
	holding_end(request);
	borrowers -= request->borrows;
	free(request);
}

void requests_discard(struct rf_hold *hold)
{
	struct request *request;

	while ((request = request_take(hold, RF_NEVER)))
		request_free(request);
}
