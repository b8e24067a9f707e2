// SPDX-License-Identifier: GPL-2.0
/* The registrations that rxe or an older libibverbs lacks. Any file serves as a dma-buf. */
#include <sys/mman.h>

#include "newer_verbs.h"
#include "standin.h"

static struct ibv_mr *register_memory(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      int access)
{
	return REAL_OF(ibv_reg_mr_iova2, "1.8")(pd, addr, length, iova, access);
}

/* As in ib_umem_dmabuf_get(), a bad descriptor gives EBADF. NCCL's probe relies on that. */
struct ibv_mr *register_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
			       int fd, int access)
{
	void *memory = mmap(NULL, length ?: 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	struct ibv_mr *mr;

	if (memory == MAP_FAILED)
		return NULL;
	mr = register_memory(pd, memory, length, iova, access);
	munmap(memory, length ?: 1);
	return mr;
}

reg_dmabuf_function ibv_reg_dmabuf_mr;

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	return register_dmabuf(pd, offset, length, iova, fd, access);
}

/* Newer headers declare the symbol with their own type, so it has another name in C. */
reg_mr_ex_function reg_mr_ex __asm__("ibv_reg_mr_ex");

/* Like the real ibv_reg_mr_ex(), this calls none of the other registration symbols. */
EXPORT struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, struct mr_attr *attr)
{
	uint64_t iova = attr->comp_mask & MR_HAS_IOVA ? attr->iova : (uintptr_t)attr->addr;

	if (attr->comp_mask & MR_HAS_FD)
		return register_dmabuf(pd, attr->fd_offset, attr->length, iova, attr->fd,
				       attr->access);
	return register_memory(pd, attr->addr, attr->length, iova, attr->access);
}
