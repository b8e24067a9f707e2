// SPDX-License-Identifier: GPL-2.0
/*
 * mlx5's direct verbs. perftest and SPDK make their QPs and CQs with them, and then use those
 * through libibverbs. Other programs drive the NIC themselves, and can only be told so.
 */
#include <endian.h>
#include <infiniband/mlx5dv.h>

#include "library.h"

/* These are opcodes of the NIC's command interface. */
#define DEVX_CREATE_QP 0x500
#define DEVX_CREATE_DCT 0x710

#define REAL_MLX5(name, version, device) \
	((typeof(name) *)find_in_libmlx5(device, #name, "MLX5_" version))

/* This came in rdma-core 54. */
struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access, int mlx5_access);

/* control_lock guards these two. */
static const char *bypass;
static bool warned;

/* Return: NULL if the device is not mlx5's, as UCX probes every device with these verbs. */
static void *find_in_libmlx5(const struct ibv_device *device, const char *name, const char *version)
{
	void *found = real_verb(real_verbs(device), name, version);

	dlerror();
	return found;
}

/* The warning comes once, when the process has both such a QP and a rule. */
void bypass_warn(void)
{
	const struct rf_rule_entry *entry;

	TAILQ_FOREACH(entry, &rules, node) {
		if (!bypass || warned || !rule_lives(entry->serial))
			continue;
		warned = true;
		log_message("process %u has QPs that bypass the verbs (%s), and those get no faults from the library. For UCX, set UCX_TLS=rc_verbs,ud_verbs,self,sm and UCX_IB_MLX5_DEVX=n; in other programs, turn off direct verbs, or inject at the wire",
			    self.lineage[0], bypass);
	}
}

/* The process has a QP whose requests we cannot see or cannot copy. */
void bypass_note(const char *how)
{
	int saved = errno;

	pthread_mutex_lock(&control_lock);
	bypass = bypass ?: how;
	bypass_warn();
	pthread_mutex_unlock(&control_lock);
	errno = saved;
}

EXPORT struct ibv_context *mlx5dv_open_device(struct ibv_device *device,
					      struct mlx5dv_context_attr *attr)
{
	typeof(mlx5dv_open_device) *real = REAL_MLX5(mlx5dv_open_device, "1.7", device);

	return context_opened(CALL_IF_PRESENT(real, device, attr));
}

EXPORT struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context,
					  struct ibv_cq_init_attr_ex *attr,
					  struct mlx5dv_cq_init_attr *direct)
{
	typeof(mlx5dv_create_cq) *real = REAL_MLX5(mlx5dv_create_cq, "1.1", context->device);
	struct ibv_cq_init_attr_ex asked;

	return cq_ex_begin(context, attr, &asked) ?
	       cq_ex_end(CALL_IF_PRESENT(real, context, attr, direct), attr, &asked) : NULL;
}

static bool is_dc_target(const struct mlx5dv_qp_init_attr *direct)
{
	return direct && direct->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC &&
	       direct->dc_init_attr.dc_type == MLX5DV_DCTYPE_DCT;
}

EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
				       struct ibv_qp_init_attr_ex *attr,
				       struct mlx5dv_qp_init_attr *direct)
{
	typeof(mlx5dv_create_qp) *real = REAL_MLX5(mlx5dv_create_qp, "1.3", context->device);
	/* We could neither hold the requests of mlx5's own builders nor keep them in order. */
	bool is_plain = attr->qp_type != IBV_QPT_DRIVER &&
			!(direct && direct->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS &&
			  direct->send_ops_flags);
	struct ibv_qp *ibv;

	if (call_fails(context, RF_AT_CREATE_QP, qp_type_of(attr->qp_type), 0))
		return NULL;
	ibv = qp_ex_created(CALL_IF_PRESENT(real, context, attr, direct), attr, is_plain);
	/* UCX creates a DC target as a probe, whichever transports it then uses. */
	if (ibv && !is_plain && !is_dc_target(direct))
		bypass_note("DC, or mlx5dv's own work requests");
	return ibv;
}

/* @object has two pointers for each bit of @types, and the first leads to an object's context. */
static const struct ibv_device *device_of(const struct mlx5dv_obj *object, uint64_t types)
{
	struct ibv_context *const *const *pointers = (const void *)object;

	return types ? (*pointers[2 * (ffsll(types) - 1)])->device : NULL;
}

EXPORT int mlx5dv_init_obj(struct mlx5dv_obj *object, uint64_t types)
{
	typeof(mlx5dv_init_obj) *real = REAL_MLX5(mlx5dv_init_obj, "1.2", device_of(object, types));
	int err = real ? real(object, types) : EOPNOTSUPP;

	if (!err && types & MLX5DV_OBJ_QP)
		bypass_note("it writes to the NIC's queues itself");
	return err;
}

EXPORT struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in,
						      size_t in_len, void *out, size_t out_len)
{
	typeof(mlx5dv_devx_obj_create) *real =
		REAL_MLX5(mlx5dv_devx_obj_create, "1.7", context->device);
	struct mlx5dv_devx_obj *made = CALL_IF_PRESENT(real, context, in, in_len, out, out_len);
	u32 opcode = made ? be32toh(*(const __be32 *)in) >> 16 : 0;

	if ((opcode == DEVX_CREATE_QP || opcode == DEVX_CREATE_DCT) && context_of(context))
		bypass_note("DEVX");
	return made;
}

EXPORT struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					   uint64_t iova, int fd, int access, int mlx5_access)
{
	typeof(mlx5dv_reg_dmabuf_mr) *real =
		REAL_MLX5(mlx5dv_reg_dmabuf_mr, "1.25", pd->context->device);

	return dmabuf_fails(pd, length, fd) ? NULL :
	       CALL_IF_PRESENT(real, pd, offset, length, iova, fd, access, mlx5_access);
}
