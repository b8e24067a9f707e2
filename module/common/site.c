// SPDX-License-Identifier: GPL-2.0
/* Finding the function of a ULP that has called a verb, by a walk up the stack. */
#include <linux/hashtable.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/stacktrace.h>

#include "site.h"
#include "symbol.h"

#define STACK_DEPTH 24

enum frame_role {
	FRAME_ULP,
	FRAME_OURS,
	FRAME_CORE,			/* It is a helper of ib_core. */
	FRAME_CM,
	FRAME_DISPATCHER,		/* It runs work for anybody, so no ULP is above it. */
};

/*
 * Looking a symbol up is slow, so each return address is looked up once. Held requests and the
 * census point to a frame's site, so a frame lasts as long as this module. When its own module is
 * unloaded, it only leaves the hash table, and it returns with the next load.
 */
struct frame {
	struct hlist_node hash_node;
	struct list_head node;
	unsigned long address;
	enum frame_role role;
	struct rf_site site;
	char names[];
};

unsigned long rf_site_users;

static DEFINE_SPINLOCK(lock);		/* It guards the next three. The table has RCU readers. */
static DEFINE_HASHTABLE(frames_by_address, 8);
static LIST_HEAD(frames);
static struct rf_symbol symbol;

static bool has_any_prefix(const char *name, const char *const *prefixes)
{
	for (name += strspn(name, "_"); *prefixes; prefixes++)
		if (str_has_prefix(name, *prefixes))
			return true;
	return false;
}

#define HAS_PREFIX(name, ...) has_any_prefix(name, (const char *const[]){ __VA_ARGS__, NULL })

/* In a kernel that has the RDMA core built in, only their names tell its functions from a ULP's. */
static enum frame_role builtin_role(const char *function)
{
	if (HAS_PREFIX(function, "process_one_work", "process_scheduled_works", "irq_poll_softirq",
		       "tasklet_action"))
		return FRAME_DISPATCHER;
	if (HAS_PREFIX(function, "cma_", "cm_", "iw_", "iwcm_", "destroy_id", "destroy_cm_id",
		       "addr_handler", "process_one_req"))
		return FRAME_CM;
	if (HAS_PREFIX(function, "ib_", "rdma_", "create_qp", "create_mad_qp",
		       "agent_send_response"))
		return FRAME_CORE;
	/* A walk starts in these. */
	if (HAS_PREFIX(function, "stack_trace_", "arch_stack_walk"))
		return FRAME_OURS;
	return FRAME_ULP;
}

static enum frame_role role_of(const struct rf_site *site)
{
	if (!strcmp(site->module, KBUILD_MODNAME))
		return FRAME_OURS;
	if (!strcmp(site->module, "ib_core"))
		return FRAME_CORE;
	if (!strcmp(site->module, "rdma_cm") || !strcmp(site->module, "ib_cm") ||
	    !strcmp(site->module, "iw_cm"))
		return FRAME_CM;
	return strcmp(site->module, RF_BUILT_IN) ? FRAME_ULP : builtin_role(site->function);
}

static struct frame *frame_for_symbol(void)
{
	size_t function_size = strlen(symbol.name) + 1, module_size = strlen(symbol.module) + 1;
	struct frame *frame;

	list_for_each_entry(frame, &frames, node)
		if (hlist_unhashed(&frame->hash_node) && frame->site.offset == symbol.offset + 1 &&
		    !strcmp(frame->site.function, symbol.name) &&
		    !strcmp(frame->site.module, symbol.module))
			return frame;
	frame = kzalloc(struct_size(frame, names, function_size + module_size),
			GFP_ATOMIC | __GFP_NOWARN);
	if (!frame)
		return NULL;
	frame->site.function = memcpy(frame->names, symbol.name, function_size);
	frame->site.module = memcpy(frame->names + function_size, symbol.module, module_size);
	frame->site.offset = symbol.offset + 1;
	frame->role = role_of(&frame->site);
	list_add(&frame->node, &frames);
	return frame;
}

static struct frame *frame_lookup(unsigned long address)
{
	struct frame *frame;

	rcu_read_lock();
	hash_for_each_possible_rcu(frames_by_address, frame, hash_node, address)
		if (READ_ONCE(frame->address) == address)
			break;
	rcu_read_unlock();
	return frame;
}

static const struct frame *frame_at(unsigned long address)
{
	struct frame *frame = frame_lookup(address);
	unsigned long flags;

	if (frame)
		return frame;
	spin_lock_irqsave(&lock, flags);
	frame = frame_lookup(address);
	/* The return address of a function's last call may lie in the next function. */
	if (!frame && rf_symbol_at(&symbol, address - 1)) {
		frame = frame_for_symbol();
		if (frame) {
			WRITE_ONCE(frame->address, address);
			hash_add_rcu(frames_by_address, &frame->hash_node, address);
		}
	}
	spin_unlock_irqrestore(&lock, flags);
	return frame;
}

/*
 * The core also calls verbs for a ULP from its own work items, as when the CM gets a reply. The
 * site is then the CM's function that is nearest to the verb, or else ib_core's outermost one.
 *
 * This may be called in any context. Return: the site, or NULL if it cannot be found.
 */
const struct rf_site *rf_site_find(void)
{
	const struct frame *frame, *in_core = NULL;
	unsigned long stack[STACK_DEPTH];
	unsigned int depth = 0, i;

#ifdef CONFIG_STACKTRACE
	depth = stack_trace_save(stack, ARRAY_SIZE(stack), 0);
#endif
	for (i = 0; i < depth; i++) {
		frame = frame_at(stack[i]);
		if (!frame)
			return NULL;
		if (frame->role == FRAME_ULP)
			return &frame->site;
		if (frame->role == FRAME_DISPATCHER)
			return &(in_core ?: frame)->site;
		if (frame->role != FRAME_OURS && (!in_core || in_core->role != FRAME_CM))
			in_core = frame;
	}
	return in_core ? &in_core->site : NULL;
}

/* Another module may get the addresses of one that goes, or of one's finished init function. */
static int module_changed(struct notifier_block *block, unsigned long state, void *module)
{
	struct frame *frame;

	if (state != MODULE_STATE_GOING && state != MODULE_STATE_LIVE)
		return NOTIFY_DONE;
	spin_lock_irq(&lock);
	list_for_each_entry(frame, &frames, node)
		if (within_module_init(frame->address, module) ||
		    (state == MODULE_STATE_GOING && within_module_core(frame->address, module)))
			hash_del_rcu(&frame->hash_node);
	spin_unlock_irq(&lock);
	return NOTIFY_OK;
}

static struct notifier_block module_notifier = { .notifier_call = module_changed };

int rf_sites_init(void)
{
	return register_module_notifier(&module_notifier);
}

/* Call this when no wrapper runs any more. */
void rf_sites_exit(void)
{
	struct frame *frame, *next;

	unregister_module_notifier(&module_notifier);
	list_for_each_entry_safe(frame, next, &frames, node)
		kfree(frame);
}
