// SPDX-License-Identifier: GPL-2.0
/* The verbs that register memory. */
#include "library.h"

/* ibv_reg_mr_ex() came in rdma-core 59, and the library may be built with older headers. */
#define MR_ATTR_HAS_FD BIT(2)

struct mr_init_attr {
	size_t length;
	int access;
	uint64_t comp_mask;
	uint64_t iova;
	void *addr;
	int fd;
};

struct ibv_mr_init_attr;
/* This came in rdma-core 34. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access);
struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr);

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned int access)
{
	return call_fails(pd->context, RF_AT_REG_MR, 0, length) ? NULL :
	       REAL_OF(ibv_reg_mr_iova2, "1.8")(pd, addr, length, iova, access);
}

/* libibverbs's versions call ibv_reg_mr_iova2() above, which would make one call two matches. */
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

/* NCCL probes for dmabuf with a descriptor of -1, which is no registration. */
bool dmabuf_fails(struct ibv_pd *pd, size_t length, int fd)
{
	return fd >= 0 && call_fails(pd->context, RF_AT_REG_MR, 0, length);
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	typeof(ibv_reg_dmabuf_mr) *real = REAL_OF(ibv_reg_dmabuf_mr, "1.12");

	return dmabuf_fails(pd, length, fd) ? NULL :
	       CALL_IF_PRESENT(real, pd, offset, length, iova, fd, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr)
{
	typeof(ibv_reg_mr_ex) *real = REAL_OF(ibv_reg_mr_ex, "1.15");
	const struct mr_init_attr *known = (void *)attr;
	bool fails = known->comp_mask & MR_ATTR_HAS_FD ?
		     dmabuf_fails(pd, known->length, known->fd) :
		     call_fails(pd->context, RF_AT_REG_MR, 0, known->length);

	return fails ? NULL : CALL_IF_PRESENT(real, pd, attr);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	qps_release_object(mr);
	return REAL(ibv_dereg_mr)(mr);
}
