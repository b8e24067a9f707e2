// SPDX-License-Identifier: GPL-2.0
/*
 * Lets an rxe device named "bindable" bind sets of counters to QPs, as only
 * mlx5 can. They have mlx5's names, and each set's values are multiples of the
 * parameter "scale". As in mlx5_ib_counter_update_stats(), only the queue counters
 * are filled, and the rest stay 0. The device keeps our ops, so it holds a
 * reference to this module until it is removed.
 */
#include <linux/module.h>
#include <rdma/ib_verbs.h>

static unsigned int scale;
module_param(scale, uint, 0600);

#define QUEUE_COUNTERS 10

#ifdef HAVE_rdma_stat_desc
#define DESC(name) { name }
static const struct rdma_stat_desc descs[32] = {
#else
#define DESC(name) name
static const char *const descs[32] = {
#endif
	DESC("rx_write_requests"), DESC("out_of_buffer"), DESC("out_of_sequence"),
	DESC("duplicate_request"), DESC("rnr_nak_retry_err"), DESC("packet_seq_err"),
	DESC("implied_nak_seq_err"), DESC("local_ack_timeout_err"), DESC("roce_adp_retrans"),
	DESC("roce_slow_restart_cnps"),
	[QUEUE_COUNTERS] = DESC("rp_cnp_ignored"), DESC("rp_cnp_handled"),
	DESC("np_ecn_marked_roce_packets"), DESC("np_cnp_sent"), DESC("rx_icrc_encapsulated"),
	[QUEUE_COUNTERS + 5 ... 31] = DESC("unused"),
};

/* The core adds a set's values to the port's by index, so there must be as many. */
static struct rdma_hw_stats *alloc_stats(struct rdma_counter *counter)
{
	int count = counter->device->port_data[counter->port].port_counter.hstats->num_counters;

	return count > ARRAY_SIZE(descs) ? NULL : rdma_alloc_hw_stats_struct(descs, count, 0);
}

static int update_stats(struct rdma_counter *counter)
{
	int i;

	for (i = 0; i < QUEUE_COUNTERS; i++)
		counter->stats->value[i] = READ_ONCE(scale) * (100 * counter->id + i + 1);
	return 0;
}

static int bind_qp(struct rdma_counter *counter, struct ib_qp *qp)
{
	static atomic_t last_id;

	if (!counter->id)
		counter->id = atomic_inc_return(&last_id);
	qp->counter = counter;
	return 0;
}

static int unbind_qp(struct ib_qp *qp)
{
	qp->counter = NULL;
	return 0;
}

static int dealloc(struct rdma_counter *counter)
{
	return 0;
}

static void __maybe_unused init_counter(struct rdma_counter *counter)
{
}

static int add_one(struct ib_device *device)
{
	if (strcmp(dev_name(&device->dev), KBUILD_MODNAME))
		return -EOPNOTSUPP;
	__module_get(THIS_MODULE);
	device->ops.counter_alloc_stats = alloc_stats;
	device->ops.counter_update_stats = update_stats;
	/* Later kernels pass these a port too. */
	device->ops.counter_bind_qp = (void *)bind_qp;
	device->ops.counter_unbind_qp = (void *)unbind_qp;
	device->ops.counter_dealloc = dealloc;
#ifdef HAVE_counter_init
	device->ops.size_rdma_counter = sizeof(struct rdma_counter);
	device->ops.counter_init = init_counter;
#endif
	return 0;
}

static void remove_one(struct ib_device *device, void *data)
{
	module_put(THIS_MODULE);
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = add_one, .remove = remove_one };

static int __init bindable_init(void)
{
	return ib_register_client(&client);
}

static void __exit bindable_exit(void)
{
	ib_unregister_client(&client);
}

module_init(bindable_init);
module_exit(bindable_exit);

MODULE_DESCRIPTION("Counters that can be bound to QPs, for the tests of rdmafault");
MODULE_LICENSE("GPL");
