/* SPDX-License-Identifier: GPL-2.0 */
/* These parts of the verbs' ABI are not in the headers of Debian 11. The names are our own. */
#ifndef NEWER_VERBS_H
#define NEWER_VERBS_H

#include <infiniband/verbs.h>

enum { MR_HAS_IOVA = 1 << 0, MR_HAS_ADDR = 1 << 1, MR_HAS_FD = 1 << 2, MR_HAS_OFFSET = 1 << 3 };

/* These are the kernel's UVERBS_METHOD_REG_DMABUF_MR and its attributes. */
enum { METHOD_REG_DMABUF = 4 };
enum {
	DMABUF_HANDLE, DMABUF_PD_HANDLE, DMABUF_OFFSET, DMABUF_LENGTH, DMABUF_IOVA, DMABUF_FD,
	DMABUF_ACCESS_FLAGS, DMABUF_RESP_LKEY, DMABUF_RESP_RKEY,
};

/* This is the beginning of struct ibv_mr_init_attr. */
struct mr_attr {
	size_t length;
	int access;
	uint64_t comp_mask;
	uint64_t iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
	void *dmah;
};

typedef struct ibv_mr *reg_dmabuf_function(struct ibv_pd *pd, uint64_t offset, size_t length,
					   uint64_t iova, int fd, int access);
typedef struct ibv_mr *reg_mr_ex_function(struct ibv_pd *pd, struct mr_attr *attr);
typedef struct ibv_mr *mlx5_reg_dmabuf_function(struct ibv_pd *pd, uint64_t offset, size_t length,
						uint64_t iova, int fd, int access, int mlx5_access);

#endif
