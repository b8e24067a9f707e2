// SPDX-License-Identifier: GPL-2.0
/*
 * mlx5's direct verbs. Like mlx5dv_create_qp() and mlx5dv_create_cq(), they reach the provider
 * through neither the context's ops nor the symbols of libibverbs.
 */
#include <infiniband/mlx5dv.h>

#include "newer_verbs.h"
#include "standin.h"

/* A DC QP is an RC QP underneath. It is good only for being created and destroyed. */
EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
				       struct ibv_qp_init_attr_ex *attr,
				       struct mlx5dv_qp_init_attr *mlx5)
{
	bool is_dc = mlx5 && mlx5->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC;
	enum ibv_qp_type type = attr->qp_type;
	struct ibv_qp *qp;

	if (is_dc ? type != IBV_QPT_DRIVER : type == IBV_QPT_DRIVER) {
		errno = EINVAL;
		return NULL;
	}
	if (is_dc)
		attr->qp_type = IBV_QPT_RC;
	qp = create_qp_ex(context, attr);
	attr->qp_type = type;
	if (qp)
		qp->qp_type = type;
	return qp;
}

EXPORT struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context,
					  struct ibv_cq_init_attr_ex *attr,
					  struct mlx5dv_cq_init_attr *mlx5)
{
	return create_cq_ex(context, attr);
}

/* There are no rings to hand out, so the caller gets only their sizes. */
EXPORT int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t types)
{
	if (types & MLX5DV_OBJ_QP)
		obj->qp.out->sq.wqe_cnt = qp_of(obj->qp.in)->cap.max_send_wr;
	if (types & MLX5DV_OBJ_CQ)
		obj->cq.out->cqe_cnt = obj->cq.in->cqe;
	return 0;
}

/* No firmware runs the command, and the object is only a pointer that is not NULL. */
EXPORT struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in,
						      size_t inlen, void *out, size_t outlen)
{
	return (struct mlx5dv_devx_obj *)context;
}

EXPORT int mlx5dv_devx_obj_destroy(struct mlx5dv_devx_obj *obj)
{
	return 0;
}

/* Older headers do not declare this function. */
mlx5_reg_dmabuf_function mlx5dv_reg_dmabuf_mr;

EXPORT struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					   uint64_t iova, int fd, int access, int mlx5_access)
{
	return register_dmabuf(pd, offset, length, iova, fd, access);
}
