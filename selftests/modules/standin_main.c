// SPDX-License-Identifier: GPL-2.0
/*
 * Makes rxe0 and rxe1 as strict as one of the drivers of Linux 6.12. It shows how rdmafault copes
 * with what that driver's source says, and nothing about the hardware itself. The parameters are
 * commands, which selftests/lib/standins.py gives in this order:
 *
 *   driver=NAME	wraps the ops. rdmafault must not be loaded, so that it comes on top.
 *   disguise=Y, N	shows the driver's ID and module. rdmafault is loaded between the two.
 *   fatal=DEVICE	puts the device into mlx5's fatal state.
 *   pkey_change=DEVICE	has the device create a sender for QP1, as mlx5 does.
 *   qp1_refusals=N	refuses the next N sends of QP1.
 *   driver=rxe		undoes all that. rdmafault must have been unloaded.
 */
#include <linux/module.h>

#include "standin.h"

/* Older headers lack these names. */
#define DRIVER_IRDMA RDMA_DRIVER_I40IW
#define DRIVER_ERDMA (RDMA_DRIVER_SIW + 1)
#define DRIVER_MANA (RDMA_DRIVER_SIW + 2)

static const struct driver drivers[] = {
	/* bnxt_re_build_qp1_send_v2() fails while the source GID has no netdev. */
	{ "bnxt_re", RDMA_DRIVER_BNXT_RE, .qp1_refusal = -ENODEV },
	/* efa_query_qp() refuses a mask that asks for more than it has. */
	{ "efa", RDMA_DRIVER_EFA, QUERY_NARROW },
	/* erdma_query_qp() reports no timeout and no retry counts. */
	{ "erdma", DRIVER_ERDMA, QUERY_WITHOUT_TIMERS },
	/* irdma_query_qp() reports no timeout and no address. */
	{ "irdma", DRIVER_IRDMA, QUERY_WITHOUT_TIMEOUT },
	/* mana_ib_dev_ops has no query_qp. */
	{ "mana", DRIVER_MANA, QUERY_NONE },
	/* fill_gid_by_hw_index() fails while the GID's entry is empty. */
	{ "mlx4", RDMA_DRIVER_MLX4, .qp1_refusal = -ENOENT },
	/* standin_ops.c, standin_drain.c and standin_gsi.c have what mlx5 does. */
	{ "mlx5", RDMA_DRIVER_MLX5 },
	/* qedr_gsi_post_send() fails if the packet cannot be queued. */
	{ "qedr", RDMA_DRIVER_QEDR, .qp1_refusal = -EAGAIN },
};

static const char *const device_names[] = { "rxe0", "rxe1" };
static struct standin standins[ARRAY_SIZE(device_names)];

const struct driver *driver;
struct ib_device_ops rxe;
atomic_t qp1_refusals;

/* Only a wrapped device gets here. */
struct standin *standin_of(const struct ib_device *device)
{
	return &standins[device != standins[0].device];
}

static struct standin *standin_named(const char *name)
{
	int index = sysfs_match_string(device_names, name);

	return index < 0 ? NULL : &standins[index];
}

#define for_each_standin(standin) \
	for ((standin) = standins; (standin) < standins + ARRAY_SIZE(standins); (standin)++)

/* rxe finds its device by the ID for each packet, so the disguise cannot stay on. */
static void disguise(struct standin *standin, bool on)
{
	standin->device->ops.driver_id = on ? driver->id : rxe.driver_id;
	standin->device->ops.owner = on ? THIS_MODULE : rxe.owner;
}

static int wrap_all(const struct driver *wanted)
{
	struct standin *standin;

	if (driver)
		return -EBUSY;
	if (!standins[0].device || !standins[1].device)
		return -ENODEV;
	__module_get(THIS_MODULE);
	driver = wanted;
	rxe = standins[0].device->ops;
	for_each_standin(standin)
		standin_wrap(standin);
	return 0;
}

static void unwrap_all(void)
{
	struct standin *standin;

	if (!driver)
		return;
	atomic_set(&qp1_refusals, 0);
	for_each_standin(standin) {
		disguise(standin, false);
		standin_remove_qp1_sender(standin);
		standin_unwrap(standin);
	}
	/* The tests are idle now, so only ib_mad's posts and polls may still be in a wrapper. */
	synchronize_rcu();
	driver = NULL;
	module_put(THIS_MODULE);
}

/* The kernel holds the module's parameter lock around each of these. */
static int set_driver(const char *name, const struct kernel_param *param)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(drivers); i++)
		if (sysfs_streq(name, drivers[i].name))
			return wrap_all(&drivers[i]);
	if (!sysfs_streq(name, "rxe"))
		return -EINVAL;
	unwrap_all();
	return 0;
}

static int set_disguise(const char *value, const struct kernel_param *param)
{
	struct standin *standin;
	bool on;

	if (!driver || kstrtobool(value, &on))
		return -EINVAL;
	for_each_standin(standin)
		disguise(standin, on);
	return 0;
}

static struct standin *mlx5_named(const char *name)
{
	return driver && driver->id == RDMA_DRIVER_MLX5 ? standin_named(name) : NULL;
}

static int set_fatal(const char *name, const struct kernel_param *param)
{
	struct standin *standin = mlx5_named(name);

	if (!standin)
		return -EINVAL;
	standin_fail(standin);
	return 0;
}

static int set_pkey_change(const char *name, const struct kernel_param *param)
{
	struct standin *standin = mlx5_named(name);

	return standin ? standin_add_qp1_sender(standin) : -EINVAL;
}

static int set_qp1_refusals(const char *value, const struct kernel_param *param)
{
	int count;

	if (!driver || !driver->qp1_refusal || kstrtoint(value, 0, &count))
		return -EINVAL;
	atomic_set(&qp1_refusals, count);
	return 0;
}

static int get_qp1_refusals(char *buffer, const struct kernel_param *param)
{
	return sysfs_emit(buffer, "%d\n", atomic_read(&qp1_refusals));
}

module_param_call(driver, set_driver, NULL, NULL, 0200);
module_param_call(disguise, set_disguise, NULL, NULL, 0200);
module_param_call(fatal, set_fatal, NULL, NULL, 0200);
module_param_call(pkey_change, set_pkey_change, NULL, NULL, 0200);
module_param_call(qp1_refusals, set_qp1_refusals, get_qp1_refusals, NULL, 0600);

static int add_one(struct ib_device *device)
{
	struct standin *standin = standin_named(dev_name(&device->dev));

	if (!standin || standin->device || device->ops.driver_id != RDMA_DRIVER_RXE)
		return -EOPNOTSUPP;
	kernel_param_lock(THIS_MODULE);
	standin->device = device;
	kernel_param_unlock(THIS_MODULE);
	return 0;
}

static void remove_one(struct ib_device *device, void *data)
{
	kernel_param_lock(THIS_MODULE);
	unwrap_all();
	standin_of(device)->device = NULL;
	kernel_param_unlock(THIS_MODULE);
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = add_one, .remove = remove_one };

static int __init standin_init(void)
{
	return ib_register_client(&client);
}

static void __exit standin_exit(void)
{
	ib_unregister_client(&client);
}

module_init(standin_init);
module_exit(standin_exit);

MODULE_DESCRIPTION("The strictness of other drivers on rxe, for the tests of rdmafault");
MODULE_LICENSE("GPL");
