// SPDX-License-Identifier: GPL-2.0
/* Our builders and setters of ibv_wr_*(). They only record each request, as an ibv_send_wr. */
#include "library.h"

/* No device takes more than this in one request, as inline data or as SGEs. */
#define DATA_MAX 65536

static struct batch *batch_of(struct ibv_qp_ex *ibv)
{
	return &((struct qp *)find(ibv))->batch;
}

/* The array is full. Return: false if there is no memory to enlarge it. */
bool batch_grow(struct batch *batch)
{
	size_t count = batch->end - batch->first, more = count ?: 2;
	struct recorded_wr *first = reallocarray(batch->first, count + more, sizeof(*first));

	if (!first)
		return false;
	batch->first = first;
	batch->next = memset(first + count, 0, more * sizeof(*first));
	batch->end = batch->next + more;
	return true;
}

/* An application may destroy a QP whose batch is open. */
void batch_free(struct batch *batch)
{
	struct recorded_wr *request;

	for (request = batch->first; request != batch->end; request++)
		free(request->buffer);
	free(batch->first);
	batch->first = NULL;
	batch->next = NULL;
	batch->end = NULL;
}

static SLOW_PATH void grow_or_fail(struct batch *batch)
{
	if (batch_grow(batch))
		return;
	batch->error = ENOMEM;
	batch->next--;
}

/* The array always has a free entry, so that a builder has nothing left to do after it grows. */
#define RECORD(name, ...) do { \
	struct batch *batch = batch_of(ibv); \
	struct recorded_wr *request = batch->next++; \
	struct ibv_send_wr *wr = &request->wr; \
	wr->opcode = IBV_WR_##name; \
	wr->wr_id = ibv->wr_id; \
	wr->send_flags = ibv->wr_flags; \
	request->setter = NO_SETTER; \
	request->has_ud_addr = false; \
	request->post = post_of_opcode(IBV_WR_##name); \
	__VA_ARGS__; \
	if (unlikely(request + 1 == batch->end)) \
		grow_or_fail(batch); \
} while (0)

#define RDMA_ARGUMENTS (wr->wr.rdma.remote_addr = addr, wr->wr.rdma.rkey = rkey)

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, uint64_t compare,
			      uint64_t swap)
{
	RECORD(ATOMIC_CMP_AND_SWP, wr->wr.atomic = (typeof(wr->wr.atomic)){
		addr, compare, swap, rkey
	});
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, uint64_t add)
{
	RECORD(ATOMIC_FETCH_AND_ADD, wr->wr.atomic = (typeof(wr->wr.atomic)){ addr, add, 0, rkey });
}

static void wr_bind_mw(struct ibv_qp_ex *ibv, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	RECORD(BIND_MW, wr->bind_mw = (typeof(wr->bind_mw)){ mw, rkey, *info });
}

static void wr_local_inv(struct ibv_qp_ex *ibv, uint32_t rkey)
{
	RECORD(LOCAL_INV, wr->invalidate_rkey = rkey);
}

static void wr_rdma_read(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	RECORD(RDMA_READ, RDMA_ARGUMENTS);
}

static void wr_rdma_write(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr)
{
	RECORD(RDMA_WRITE, RDMA_ARGUMENTS);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ibv, uint32_t rkey, uint64_t addr, __be32 imm)
{
	RECORD(RDMA_WRITE_WITH_IMM, RDMA_ARGUMENTS, wr->imm_data = imm);
}

static void wr_send(struct ibv_qp_ex *ibv)
{
	RECORD(SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ibv, __be32 imm)
{
	RECORD(SEND_WITH_IMM, wr->imm_data = imm);
}

static void wr_send_inv(struct ibv_qp_ex *ibv, uint32_t rkey)
{
	RECORD(SEND_WITH_INV, wr->invalidate_rkey = rkey);
}

/* Return: the request that a setter changes, or NULL. */
static struct recorded_wr *current_wr(struct batch *batch)
{
	if (likely(batch->next != batch->first))
		return batch->next - 1;
	batch->error = EINVAL;
	return NULL;
}

static SLOW_PATH int grow_buffer(struct recorded_wr *request, size_t size)
{
	void *buffer = size > DATA_MAX ? NULL : realloc(request->buffer, size);

	if (!buffer)
		return size > DATA_MAX ? EINVAL : ENOMEM;
	request->buffer = buffer;
	request->buffer_size = size;
	return 0;
}

/* Return: the request that a setter changes, with @size bytes in its buffer; or NULL. */
static inline struct recorded_wr *current_wr_with(struct batch *batch, size_t size)
{
	struct recorded_wr *request = current_wr(batch);

	if (request && unlikely(size > request->buffer_size)) {
		batch->error = batch->error ?: grow_buffer(request, size);
		return batch->error ? NULL : request;
	}
	return request;
}

static void wr_set_ud_addr(struct ibv_qp_ex *ibv, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct recorded_wr *request = current_wr(batch_of(ibv));

	if (!request)
		return;
	request->wr.wr.ud = (typeof(request->wr.wr.ud)){ ah, qpn, qkey };
	request->has_ud_addr = true;
}

static void wr_set_sge(struct ibv_qp_ex *ibv, uint32_t lkey, uint64_t addr, uint32_t length)
{
	struct recorded_wr *request = current_wr(batch_of(ibv));

	if (!request)
		return;
	request->sge = (struct ibv_sge){ addr, length, lkey };
	request->setter = SET_SGE;
}

static void wr_set_sge_list(struct ibv_qp_ex *ibv, size_t count, const struct ibv_sge *sges)
{
	size_t size = min(count, DATA_MAX) * sizeof(*sges);
	struct recorded_wr *request = current_wr_with(batch_of(ibv), size);

	if (!request)
		return;
	if (count)
		memcpy(request->buffer, sges, size);
	request->wr.num_sge = count;
	request->setter = SET_SGE_LIST;
}

static __always_inline void record_inline(struct ibv_qp_ex *ibv, enum setter setter, size_t count,
					  const struct ibv_data_buf *buffers)
{
	struct recorded_wr *request;
	size_t len = 0, i;
	char *data;

	for (i = 0; i < count; i++)
		len += min(buffers[i].length, DATA_MAX + 1);
	request = current_wr_with(batch_of(ibv), len);
	if (!request)
		return;
	data = request->buffer;
	request->sge = (struct ibv_sge){ (uintptr_t)data, len };
	request->setter = setter;
	for (i = 0; i < count; i++) {
		if (buffers[i].length)
			memcpy(data, buffers[i].addr, buffers[i].length);
		data += buffers[i].length;
	}
}

static void wr_set_inline_data(struct ibv_qp_ex *ibv, void *addr, size_t length)
{
	record_inline(ibv, SET_INLINE_DATA, 1, &(struct ibv_data_buf){ addr, length });
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ibv, size_t count,
				    const struct ibv_data_buf *buffers)
{
	record_inline(ibv, SET_INLINE_DATA_LIST, count, buffers);
}

const struct ibv_qp_ex our_builders = {
	.wr_atomic_cmp_swp = wr_atomic_cmp_swp,
	.wr_atomic_fetch_add = wr_atomic_fetch_add,
	.wr_bind_mw = wr_bind_mw,
	.wr_local_inv = wr_local_inv,
	.wr_rdma_read = wr_rdma_read,
	.wr_rdma_write = wr_rdma_write,
	.wr_rdma_write_imm = wr_rdma_write_imm,
	.wr_send = wr_send,
	.wr_send_imm = wr_send_imm,
	.wr_send_inv = wr_send_inv,
	.wr_set_ud_addr = wr_set_ud_addr,
	.wr_set_inline_data = wr_set_inline_data,
	.wr_set_inline_data_list = wr_set_inline_data_list,
	.wr_set_sge = wr_set_sge,
	.wr_set_sge_list = wr_set_sge_list,
	.wr_abort = wr_abort,
	.wr_complete = wr_complete,
};
