// SPDX-License-Identifier: GPL-2.0
/* The kernel's RDMA objects that restrack does not show, so that a leak of them can be found. */
#include <linux/hashtable.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "objects.h"

/* An owner exists while it has AHs. It has a copy of its name, because a leak outlasts a module. */
struct ah_owner {
	struct list_head node;
	u32 count;
	char name[MODULE_NAME_LEN];
};

/* Each AH is recorded, so that the end of one that is older than the module changes no count. */
struct ah_record {
	struct hlist_node node;
	const struct ib_ah *ah;		/* It is only compared. */
	const struct rf_device *dev;
	struct ah_owner *owner;
};

static DEFINE_SPINLOCK(lock);		/* It guards the records and the owners. */
static DEFINE_HASHTABLE(records, 10);
static LIST_HEAD(owners);

static struct ah_owner *owner_get(const char *name)
{
	struct ah_owner *owner;

	list_for_each_entry(owner, &owners, node)
		if (!strcmp(owner->name, name))
			goto found;
	owner = kzalloc(sizeof(*owner), GFP_ATOMIC | __GFP_NOWARN);
	if (!owner)
		return NULL;
	strscpy(owner->name, name, sizeof(owner->name));
	list_add_tail(&owner->node, &owners);
found:
	owner->count++;
	return owner;
}

static void record_free(struct ah_record *record)
{
	if (!--record->owner->count) {
		list_del(&record->owner->node);
		kfree(record->owner);
	}
	hash_del(&record->node);
	kfree(record);
}

/* Without memory, the AH goes uncounted. */
void rf_objects_add_ah(const struct ib_ah *ah)
{
	struct ah_record *record = kzalloc(sizeof(*record), GFP_ATOMIC | __GFP_NOWARN);
	unsigned long flags;

	if (!record)
		return;
	record->ah = ah;
	rcu_read_lock();
	spin_lock_irqsave(&lock, flags);
	record->dev = rf_device_find(ah->device);
	if (record->dev && !READ_ONCE(record->dev->leaving) && ah->pd->res.kern_name)
		record->owner = owner_get(ah->pd->res.kern_name);
	if (record->owner)
		hash_add(records, &record->node, (unsigned long)ah);
	else
		kfree(record);
	spin_unlock_irqrestore(&lock, flags);
	rcu_read_unlock();
}

void rf_objects_remove_ah(const struct ib_ah *ah)
{
	struct ah_record *record;
	unsigned long flags;

	spin_lock_irqsave(&lock, flags);
	hash_for_each_possible(records, record, node, (unsigned long)ah)
		if (record->ah == ah)
			break;
	if (record)
		record_free(record);
	spin_unlock_irqrestore(&lock, flags);
}

/* The device is marked as leaving, so it gets no more records. */
void rf_objects_forget(const struct rf_device *dev)
{
	struct ah_record *record;
	struct hlist_node *next;
	int bucket;

	spin_lock_irq(&lock);
	hash_for_each_safe(records, bucket, next, record, node)
		if (record->dev == dev)
			record_free(record);
	spin_unlock_irq(&lock);
}

static u64 count_pooled_cqes(struct ib_device *ibdev)
{
	const struct ib_cq *cq;
	u64 count = 0;
	size_t i;

	spin_lock_irq(&ibdev->cq_pools_lock);
	for (i = 0; i < ARRAY_SIZE(ibdev->cq_pools); i++)
		list_for_each_entry(cq, &ibdev->cq_pools[i], pool_entry)
			count += cq->cqe_used;
	spin_unlock_irq(&ibdev->cq_pools_lock);
	return count;
}

int rf_objects_show(struct seq_file *seq, void *unused)
{
	const struct ah_owner *owner;
	const struct rf_device *dev;
	u64 pooled_cqes = 0;

	spin_lock_irq(&lock);
	list_for_each_entry(owner, &owners, node)
		seq_printf(seq, "kind ah owner %s count %u\n", owner->name, owner->count);
	spin_unlock_irq(&lock);

	mutex_lock(&rf_control_lock);
	list_for_each_entry(dev, &rf_devices, node)
		pooled_cqes += count_pooled_cqes(dev->ibdev);
	mutex_unlock(&rf_control_lock);
	if (pooled_cqes)
		seq_printf(seq, "kind pooled_cqe owner ib_core count %llu\n", pooled_cqes);
	return 0;
}
