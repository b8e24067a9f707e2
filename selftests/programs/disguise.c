// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded, it gives every device the part number of a ConnectX-5. perftest posts
 * with ibv_wr_*() only on the devices that it knows, though rxe has that too.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#define CONNECTX_5 4119

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	typeof(ibv_query_device) *real = dlvsym(RTLD_NEXT, "ibv_query_device", "IBVERBS_1.1");
	int err = real(context, attr);

	attr->vendor_part_id = CONNECTX_5;
	return err;
}
