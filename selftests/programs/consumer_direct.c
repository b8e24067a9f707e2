// SPDX-License-Identifier: GPL-2.0
/*
 * mlx5's direct verbs, and the other ways to register memory. They are looked up when they are
 * used, so that the consumer also runs where they are missing. Each call returns 0 or an errno.
 */
#include <dlfcn.h>
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "consumer.h"
#include "newer_verbs.h"

#define MR_SIZE 4096
/* These are the opcodes of the firmware's commands. */
#define CREATE_MKEY 0x200
#define CREATE_QP 0x500
#define CREATE_DCT 0x710

/* NCCL searches a handle of the library. A program that is linked with it searches everything. */
static void *look_up(const struct session *session, const char *name, const char *version)
{
	/* The stand-in for libmlx5 also has the registrations that an older libibverbs lacks. */
	void *handle = session->by_handle ? dlopen("libmlx5.so.1", RTLD_NOW) : RTLD_DEFAULT;
	void *symbol = dlvsym(handle, name, version);

	if (!symbol)
		errx(1, "%s", dlerror());
	return symbol;
}

#define MLX5(name, version) ((typeof(name) *)look_up(session, #name, "MLX5_" version))

struct ibv_cq_ex *direct_create_cq(const struct session *session, struct ibv_context *context,
				   struct ibv_cq_init_attr_ex *attr)
{
	return MLX5(mlx5dv_create_cq, "1.1")(context, attr, NULL);
}

/* librdmacm did not create the QP, so it is initialised here. librdmacm then connects it. */
int direct_create_qp(const struct session *session, struct end *end,
		     struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	int mask;

	end->qp = MLX5(mlx5dv_create_qp, "1.3")(end->context, init,
						&(struct mlx5dv_qp_init_attr){});
	if (!end->qp)
		return errno;
	if (!end->id)
		return 0;
	end->id->qp = end->qp;
	return rdma_init_qp_attr(end->id, &attr, &mask) ? errno :
							  ibv_modify_qp(end->qp, &attr, mask);
}

static int make_devx_object(const struct session *session, struct end *end, uint16_t opcode)
{
	uint32_t in[64] = { htobe32((uint32_t)opcode << 16) }, out[4];
	struct mlx5dv_devx_obj *obj;

	obj = MLX5(mlx5dv_devx_obj_create, "1.7")(end->context, in, sizeof(in), out, sizeof(out));
	return obj ? MLX5(mlx5dv_devx_obj_destroy, "1.7")(obj) : errno;
}

static int take_rings(const struct session *session, struct end *end, uint64_t type)
{
	struct mlx5dv_qp qp = {};
	struct mlx5dv_cq cq = {};
	struct mlx5dv_obj obj = { .qp = { end->qp, &qp }, .cq = { end->qp->send_cq, &cq } };
	int err = MLX5(mlx5dv_init_obj, "1.2")(&obj, type);

	return err ?: qp.sq.wqe_cnt || cq.cqe_cnt ? 0 : ENODATA;
}

static int make_special_qp(const struct session *session, struct end *end, bool dc)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = end->qp->send_cq, .recv_cq = end->qp->recv_cq, .cap = { 1, 1, 1, 1 },
		.qp_type = dc ? IBV_QPT_DRIVER : IBV_QPT_RC, .pd = end->pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	struct mlx5dv_qp_init_attr mlx5 = {
		.comp_mask = dc ? MLX5DV_QP_INIT_ATTR_MASK_DC :
				  MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
		.dc_init_attr = { .dc_type = MLX5DV_DCTYPE_DCI },
		.send_ops_flags = dc ? 0 : MLX5DV_QP_EX_WITH_MR_LIST,
	};
	struct ibv_qp *qp = MLX5(mlx5dv_create_qp, "1.3")(end->context, &attr, &mlx5);

	return qp ? ibv_destroy_qp(qp) : errno;
}

/* devx_mkey and cq_rings leave every QP to the verbs. The others do not. */
int direct_use(const struct session *session, struct end *end, const char *what)
{
	if (!strcmp(what, "devx_qp"))
		return make_devx_object(session, end, CREATE_QP);
	if (!strcmp(what, "devx_dct"))
		return make_devx_object(session, end, CREATE_DCT);
	if (!strcmp(what, "devx_mkey"))
		return make_devx_object(session, end, CREATE_MKEY);
	if (!strcmp(what, "qp_rings"))
		return take_rings(session, end, MLX5DV_OBJ_QP);
	if (!strcmp(what, "cq_rings"))
		return take_rings(session, end, MLX5DV_OBJ_CQ);
	if (!strcmp(what, "dc") || !strcmp(what, "send_ops"))
		return make_special_qp(session, end, *what == 'd');
	return EINVAL;
}

#define INPUT(name, type, value) { DMABUF_##name, sizeof(type), .data = (type)(value) }
#define OUTPUT(name, to) { DMABUF_RESP_##name, sizeof(*(to)), .data = (uintptr_t)(to) }

/* rxe's provider would not ask the kernel. An MR that this makes lasts as long as the context. */
static int register_in_kernel(struct end *end, int fd, size_t length)
{
	uint32_t keys[2];
	struct ib_uverbs_attr attrs[] = {
		{ DMABUF_HANDLE },
		{ DMABUF_PD_HANDLE, .data = end->pd->handle },
		INPUT(OFFSET, uint64_t, 0), INPUT(LENGTH, uint64_t, length),
		INPUT(IOVA, uint64_t, 0), INPUT(FD, uint32_t, fd), INPUT(ACCESS_FLAGS, uint32_t, 0),
		OUTPUT(LKEY, &keys[0]), OUTPUT(RKEY, &keys[1]),
	};
	union {
		struct ib_uverbs_ioctl_hdr header;
		char bytes[sizeof(struct ib_uverbs_ioctl_hdr) + sizeof(attrs)];
	} call = { .header = {
		.length = sizeof(call), .object_id = UVERBS_OBJECT_MR,
		.method_id = METHOD_REG_DMABUF,
		.num_attrs = sizeof(attrs) / sizeof(*attrs), .driver_id = RDMA_DRIVER_RXE,
	} };

	memcpy(call.bytes + sizeof(call.header), attrs, sizeof(attrs));
	return ioctl(end->context->cmd_fd, RDMA_VERBS_IOCTL, &call) ? errno : 0;
}

static int register_file(const struct session *session, struct end *end, const char *way, int fd,
			 size_t length)
{
	struct mr_attr attr = { .length = length, .fd = fd,
				.comp_mask = MR_HAS_FD | MR_HAS_OFFSET | MR_HAS_IOVA };
	mlx5_reg_dmabuf_function *mlx5;
	reg_dmabuf_function *reg_dmabuf;
	reg_mr_ex_function *reg_mr_ex;
	struct ibv_mr *mr;

	if (!strcmp(way, "kernel"))
		return register_in_kernel(end, fd, length);
	if (!strcmp(way, "dmabuf")) {
		reg_dmabuf = look_up(session, "ibv_reg_dmabuf_mr", "IBVERBS_1.12");
		mr = reg_dmabuf(end->pd, 0, length, 0, fd, 0);
	} else if (!strcmp(way, "mlx5dv")) {
		mlx5 = look_up(session, "mlx5dv_reg_dmabuf_mr", "MLX5_1.25");
		mr = mlx5(end->pd, 0, length, 0, fd, 0, 0);
	} else {
		/* The descriptor in the structure is not valid unless the mask says so. */
		if (!strcmp(way, "ex_address"))
			attr = (struct mr_attr){ .length = length, .comp_mask = MR_HAS_ADDR,
						 .addr = end->memory, .fd = -1 };
		reg_mr_ex = look_up(session, "ibv_reg_mr_ex", "IBVERBS_1.15");
		mr = reg_mr_ex(end->pd, &attr);
	}
	return mr ? ibv_dereg_mr(mr) : errno;
}

/* @words is dmabuf, mlx5dv, ex_fd, ex_address or kernel. With "probe" after it, the fd is -1. */
int direct_register(const struct session *session, struct end *end, char *words)
{
	const char *way = strsep(&words, " ");
	int fd, err;

	if (words)
		return register_file(session, end, way, -1, 0);
	fd = memfd_create("dmabuf", 0);
	if (fd < 0)
		return errno;
	err = ftruncate(fd, MR_SIZE) ? errno : register_file(session, end, way, fd, MR_SIZE);
	close(fd);
	return err;
}
