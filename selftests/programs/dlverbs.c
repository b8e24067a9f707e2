// SPDX-License-Identifier: GPL-2.0
/*
 * Stands in for -libverbs the way NCCL does it: the library is opened at run time,
 * and each function looked up in it by version. Plain preloading misses that.
 */
#include <dlfcn.h>
#include <err.h>
#include <infiniband/verbs.h>

static void *look_up(const char *name, const char *version)
{
	static void *library;
	void *function;

	library = library ?: dlopen("libibverbs.so.1", RTLD_NOW);
	function = library ? dlvsym(library, name, version) : NULL;
	if (!function)
		errx(1, "%s", dlerror());
	return function;
}

#define FOUND(name) ((typeof(name) *)look_up(#name, "IBVERBS_1.1"))

struct ibv_device **ibv_get_device_list(int *count)
{
	return FOUND(ibv_get_device_list)(count);
}

void ibv_free_device_list(struct ibv_device **list)
{
	FOUND(ibv_free_device_list)(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return FOUND(ibv_get_device_name)(device);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return FOUND(ibv_open_device)(device);
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	return FOUND(ibv_query_gid)(context, port, index, gid);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	return FOUND(ibv_get_async_event)(context, event);
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	FOUND(ibv_ack_async_event)(event);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	return FOUND(ibv_alloc_pd)(context);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return FOUND(ibv_create_ah)(pd, attr);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *cq_context,
			     struct ibv_comp_channel *channel, int vector)
{
	return FOUND(ibv_create_cq)(context, size, cq_context, channel, vector);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return FOUND(ibv_create_qp)(pd, attr);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return FOUND(ibv_modify_qp)(qp, attr, mask);
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		 struct ibv_qp_init_attr *init)
{
	return FOUND(ibv_query_qp)(qp, attr, mask, init);
}

#undef ibv_reg_mr

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return FOUND(ibv_reg_mr)(pd, addr, length, access);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	typeof(ibv_reg_mr_iova2) *found = look_up("ibv_reg_mr_iova2", "IBVERBS_1.8");

	return found(pd, addr, length, iova, access);
}
