// SPDX-License-Identifier: GPL-2.0
/*
 * This ULP has one planted bug of each kind that a sweep looks for. Writing a function's name to
 * the parameter "run" calls it. Each function allocates a PD, and mishandles the failure of that.
 */
#include <linux/module.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

static struct ib_device *device;
static struct ib_pd *lasting_pd;
static int *nowhere;
static void *forgotten;

static char data[8] = "right";
module_param_string(data, data, sizeof(data), 0644);

/* This is inlined, so that each function below is a call site of its own. */
static __always_inline bool pd_fails(void)
{
	struct ib_pd *pd = ib_alloc_pd(device, 0);

	if (IS_ERR(pd))
		return true;
	ib_dealloc_pd(pd);
	return false;
}

static noinline int handles_it(void)
{
	return pd_fails() ? -ENOMEM : 0;
}

static noinline int bad_cleanup(void)
{
	return *READ_ONCE(nowhere);
}

static noinline int panics(void)
{
	return pd_fails() ? bad_cleanup() : 0;
}

static noinline int panics_too(void)
{
	return pd_fails() ? bad_cleanup() + 1 : 0;
}

static noinline int warns(void)
{
	return WARN_ON_ONCE(pd_fails()) ? -ENOMEM : 0;
}

static noinline int hangs(void)
{
	DECLARE_COMPLETION_ONSTACK(never);

	if (pd_fails())
		wait_for_completion(&never);
	return 0;
}

static noinline int corrupts(void)
{
	strscpy(data, pd_fails() ? "wrong" : "right", sizeof(data));
	return 0;
}

/* kmemleak may find a stale pointer to one object on a stack, so this loses several. */
static noinline int leaks_memory(void)
{
	int i;

	if (!pd_fails())
		return 0;
	for (i = 0; i < 8; i++)
		WRITE_ONCE(forgotten, kzalloc(200, GFP_KERNEL));
	return -ENOMEM;
}

static noinline int leaks_the_rest(void)
{
	struct rdma_ah_attr address = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = 1 };
	union ib_gid gid;

	if (!pd_fails())
		return 0;
	__module_get(THIS_MODULE);
	ib_cq_pool_get(device, 7, -1, IB_POLL_SOFTIRQ);
	if (rdma_query_gid(device, 1, 1, &gid))
		return -ENODEV;
	rdma_ah_set_grh(&address, &gid, 0, 1, 64, 0);
	rdma_create_ah(lasting_pd, &address, RDMA_CREATE_AH_SLEEPABLE);
	return -ENOMEM;
}

static noinline int recovers_badly(void)
{
	return WARN_ON(pd_fails()) ? -ENOMEM : 0;
}

static noinline int retries(void)
{
	return pd_fails() ? recovers_badly() : 0;
}

#define FUNCTION(name) { #name, name }

static const struct {
	const char *name;
	int (*function)(void);
} functions[] = {
	FUNCTION(handles_it), FUNCTION(panics), FUNCTION(panics_too), FUNCTION(warns),
	FUNCTION(hangs), FUNCTION(corrupts), FUNCTION(leaks_memory), FUNCTION(leaks_the_rest),
	FUNCTION(retries),
};

static int run(const char *value, const struct kernel_param *parameter)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(functions); i++)
		if (sysfs_streq(value, functions[i].name))
			return functions[i].function();
	return -EINVAL;
}

module_param_call(run, run, NULL, NULL, 0200);

/* There is no exit function, because the module's bugs make it unsafe to unload. */
static int __init planted_init(void)
{
	device = ib_device_get_by_name("rxe0", RDMA_DRIVER_UNKNOWN);
	if (!device)
		return -ENODEV;
	lasting_pd = ib_alloc_pd(device, 0);
	return PTR_ERR_OR_ZERO(lasting_pd);
}

module_init(planted_init);

MODULE_DESCRIPTION("An RDMA ULP with planted bugs");
MODULE_LICENSE("GPL");
