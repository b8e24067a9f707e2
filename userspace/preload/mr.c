// SPDX-License-Identifier: GPL-2.0
/* The verbs that register memory. */
#include "library.h"

/* The library may be built with headers that have none of this. */
#define MR_ATTR_HAS_FD BIT(2)

struct mr_init_attr {
	size_t length;
	int access;
	uint64_t comp_mask;
	uint64_t iova;
	void *addr;
	int fd;
};

struct ibv_buf;
struct ibv_mr_init_attr;
struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr, size_t length,
			      int access);
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access);
struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr);

/*
 * Some of libibverbs's registrations call others. Whether such a call comes to us depends on how
 * libibverbs was linked, and it must not make one registration two matches of a rule.
 */
static __thread bool registering;

#define REGISTER(name, fails, pd, ...) ({ \
	typeof(name) *__verb = REAL(name, (pd)->context); \
	bool __nested = registering; \
	struct ibv_mr *__mr = NULL; \
	if (__nested || !(fails)) { \
		registering = true; \
		__mr = CALL_IF_PRESENT(__verb, pd, __VA_ARGS__); \
		registering = __nested; \
	} \
	__mr; \
})

static bool memory_fails(struct ibv_pd *pd, size_t length)
{
	return call_fails(pd->context, RF_AT_REG_MR, 0, length);
}

/* NCCL probes for dmabuf with a descriptor of -1, which is no registration. */
bool dmabuf_fails(struct ibv_pd *pd, size_t length, int fd)
{
	return fd >= 0 && memory_fails(pd, length);
}

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return REGISTER(ibv_reg_mr, memory_fails(pd, length), pd, addr, length, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      int access)
{
	return REGISTER(ibv_reg_mr_iova, memory_fails(pd, length), pd, addr, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned int access)
{
	return REGISTER(ibv_reg_mr_iova2, memory_fails(pd, length), pd, addr, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr,
				     size_t length, int access)
{
	return REGISTER(ibv_reg_buf_mr, memory_fails(pd, length), pd, buf, addr, length, access);
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access)
{
	return REGISTER(ibv_reg_dmabuf_mr, dmabuf_fails(pd, length, fd),
			pd, offset, length, iova, fd, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr)
{
	const struct mr_init_attr *known = (void *)attr;

	return REGISTER(ibv_reg_mr_ex, known->comp_mask & MR_ATTR_HAS_FD ?
			dmabuf_fails(pd, known->length, known->fd) :
			memory_fails(pd, known->length), pd, attr);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	qps_release_object(mr);
	return REAL(ibv_dereg_mr, mr->context)(mr);
}
