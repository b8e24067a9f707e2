// SPDX-License-Identifier: GPL-2.0
/* A census counts kernel ULPs' calls by their site. Each open "sites" file has one. */
#include <linux/hashtable.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "census.h"
#include "global.h"

struct tally {
	struct hlist_node hash_node;
	struct list_head node;
	const struct rf_site *site;
	enum rf_point verb;
	u64 calls;
	u64 before_fault;
	u64 faults;
	u64 chained;
	char owner[MODULE_NAME_LEN];
};

struct rf_census {
	struct list_head node;
	struct list_head tallies;	/* They are in the order of their first calls. */
	DECLARE_HASHTABLE(by_site, 7);
	bool has_seen_fault;
	bool lost_calls;		/* There was no memory for a tally. */
};

static DEFINE_SPINLOCK(lock);		/* It guards the list and all that is on it. */
static LIST_HEAD(censuses);

struct rf_census *rf_census_open(void)
{
	struct rf_census *census = kzalloc(sizeof(*census), GFP_NOIO);

	lockdep_assert_held(&rf_control_lock);
	if (!census)
		return NULL;
	INIT_LIST_HEAD(&census->tallies);
	spin_lock_irq(&lock);
	list_add(&census->node, &censuses);
	spin_unlock_irq(&lock);
	rf_sites_need(RF_FOR_CENSUS, true);
	return census;
}

/* @census may be NULL. */
void rf_census_close(struct rf_census *census)
{
	struct tally *tally, *next;

	lockdep_assert_held(&rf_control_lock);
	if (!census)
		return;
	spin_lock_irq(&lock);
	list_del(&census->node);
	spin_unlock_irq(&lock);
	rf_sites_need(RF_FOR_CENSUS, !list_empty(&censuses));
	list_for_each_entry_safe(tally, next, &census->tallies, node)
		kfree(tally);
	kfree(census);
}

/* Return: the tally of one of the @verbs, or NULL. */
static struct tally *tally_find(struct rf_census *census, const char *owner, u32 verbs,
				const struct rf_site *site)
{
	struct tally *tally;

	hash_for_each_possible(census->by_site, tally, hash_node, (unsigned long)site)
		if (tally->site == site && verbs & BIT(tally->verb) && !strcmp(tally->owner, owner))
			break;
	return tally;
}

static struct tally *tally_new(struct rf_census *census, const char *owner, enum rf_point verb,
			       const struct rf_site *site)
{
	struct tally *tally = kzalloc(sizeof(*tally), GFP_ATOMIC | __GFP_NOWARN);

	if (!tally)
		return NULL;
	tally->site = site;
	tally->verb = verb;
	strscpy(tally->owner, owner, sizeof(tally->owner));
	hash_add(census->by_site, &tally->hash_node, (unsigned long)site);
	list_add_tail(&tally->node, &census->tallies);
	return tally;
}

/* Call this before the rules are tried. It counts only the QPs of a rule that names no type. */
void rf_census_count(const struct rf_qp_info *caller, enum rf_point verb,
		     const struct rf_item *item)
{
	const struct rf_site *site = item->site;
	const char *owner = caller->origin.owner;
	struct rf_census *census;
	unsigned long flags;

	if (!rf_census_is_open() || !owner || !(BIT(caller->type) & RF_DEFAULT_TYPES))
		return;
	spin_lock_irqsave(&lock, flags);
	list_for_each_entry(census, &censuses, node) {
		struct tally *tally = tally_find(census, owner, BIT(verb), site) ?:
				      tally_new(census, owner, verb, site);

		if (tally) {
			tally->calls++;
			tally->before_fault += !census->has_seen_fault;
			if (!tally->chained && item->flags & RF_IS_CHAINED)
				tally->chained = tally->calls;
		} else {
			census->lost_calls = true;
		}
	}
	spin_unlock_irqrestore(&lock, flags);
}

void rf_census_note_fault(const struct rf_rule *rule, const struct rf_qp_info *caller,
			  const struct rf_item *item)
{
	u32 verbs = rule->form[RDMAFAULT_PLANE_VERBS].points;
	struct rf_census *census;
	unsigned long flags;
	struct tally *tally;

	if (!rf_census_is_open())
		return;
	spin_lock_irqsave(&lock, flags);
	list_for_each_entry(census, &censuses, node) {
		census->has_seen_fault = true;
		tally = item->site && caller->origin.owner ?
			tally_find(census, caller->origin.owner, verbs, item->site) : NULL;
		if (tally)
			tally->faults++;
	}
	spin_unlock_irqrestore(&lock, flags);
}

/* The file's private data is the census. One that has lost calls cannot be read. */
int rf_census_show(struct seq_file *seq, void *unused)
{
	const struct rf_census *census = seq->private;
	const struct tally *tally;
	int err;

	spin_lock_irq(&lock);
	list_for_each_entry(tally, &census->tallies, node)
		seq_printf(seq, "verb %s owner %s caller %s+0x%x module %s calls %llu before_fault %llu faults %llu chained %llu\n",
			   rf_verb_names[tally->verb], tally->owner, tally->site->function,
			   tally->site->offset, tally->site->module, tally->calls,
			   tally->before_fault, tally->faults, tally->chained);
	err = census->lost_calls ? -ENOMEM : 0;
	spin_unlock_irq(&lock);
	return err;
}
