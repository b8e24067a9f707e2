// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the CM's functions and hooking them. The hooks go in when they are first needed, and stay
 * until the module is unloaded: each change patches live code, which under QEMU's emulation can
 * crash a guest that has two CPUs.
 */
#include <linux/kmod.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "cm.h"
#include "cm_hook.h"
#include "ops.h"

#define ID_SEARCH_MIN 64
#define ID_SEARCH_MAX BIT(26)

struct hook {
	const char *module;
	void *wrapper;
	void (*filter)(struct rf_cm_args *args);
};

struct rf_wanted_symbol rf_cm_functions[] = {
#define RF_CM_FUNCTION(module, name, ...) { #name },
#include "cm_table.h"
};

static bool attached;
static size_t res_offset;

/* Only struct rdma_id_private has the restrack entry, which names the ID's owner. */
struct rdma_restrack_entry *rf_cm_id_res(struct rdma_cm_id *id)
{
	return (void *)id + res_offset;
}

/*
 * Restrack has no iterator, so each number is tried. IDs come and go meanwhile, so the search
 * starts again, with a wider range, until one pass has met as many IDs as there are. So @visit may
 * get an ID more than once. The end of that ID waits for it to return.
 */
void rf_cm_visit_ids(struct ib_device *ibdev, void (*visit)(struct rdma_cm_id *id, void *data),
		     void *data)
{
	struct rdma_restrack_entry *res;
	u32 end, number, seen;

	for (end = ID_SEARCH_MIN; end <= ID_SEARCH_MAX; end *= 2) {
		for (number = 0, seen = 0; number < end; number++) {
			res = rdma_restrack_get_byid(ibdev, RDMA_RESTRACK_CM_ID, number);
			if (!IS_ERR(res)) {
				visit((void *)res - res_offset, data);
				rdma_restrack_put(res);
				seen++;
			}
			cond_resched();
		}
		if (seen >= rf_restrack_count(ibdev, RDMA_RESTRACK_CM_ID))
			return;
	}
}

bool rf_cm_is_attached(void)
{
	/* This pairs with rf_cm_attach(), so that the functions' addresses are seen. */
	return smp_load_acquire(&attached);
}

#if defined(RF_HAS_FTRACE) && defined(CONFIG_KALLSYMS) && defined(CONFIG_INFINIBAND_ADDR_TRANS)

/* An ENDBR instruction may precede the call to ftrace. */
#define FENTRY_OFFSET_MAX 4

static const struct hook hooks[RF_CM_FN_COUNT] = {
#define RF_CM_FUNCTION(module, name, ...) { #module, __VA_ARGS__ },
#include "cm_table.h"
};

static DEFINE_MUTEX(attach_lock);
/* The reference keeps ib_cm and iw_cm too. It is NULL if the CM is built in. */
static struct module *cm_module;

static void run_filter(const struct hook *hook, struct pt_regs *regs)
{
	struct rf_cm_args args = { { regs->di, regs->si, regs->dx, regs->cx } };

	hook->filter(&args);
	regs->di = args.arg[0];
	if (args.divert_to)
		regs->ip = (unsigned long)args.divert_to;
}

static void notrace function_entered(unsigned long ip, unsigned long parent_ip,
				     struct ftrace_ops *ops, struct ftrace_regs *fregs)
{
	struct pt_regs *regs = ftrace_get_regs(fregs);
	int i;

	for (i = 0; i < RF_CM_FN_COUNT; i++) {
		if (ip - rf_cm_functions[i].address > FENTRY_OFFSET_MAX)
			continue;
		if (hooks[i].filter)
			run_filter(&hooks[i], regs);
		/* A call from this module is that of the wrapper itself. */
		else if (hooks[i].wrapper && !within_module(parent_ip, THIS_MODULE))
			regs->ip = (unsigned long)hooks[i].wrapper;
	}
}

/* With the last flag, the sysctl ftrace_enabled cannot silently disable the hooks. */
static struct ftrace_ops ftrace_ops = {
	.func = function_entered,
	.flags = FTRACE_OPS_FL_SAVE_REGS | FTRACE_OPS_FL_IPMODIFY | FTRACE_OPS_FL_PERMANENT,
};

/* ftrace_free_filter() would leave pointers that a later attempt follows, and 5.10 lacks it. */
static void free_filter(void)
{
	ftrace_set_filter(&ftrace_ops, NULL, 0, 1);
}

#if IS_BUILTIN(CONFIG_INFINIBAND)
static struct module *get_module(const char *name, unsigned long *function)
{
	*function = !strcmp(name, "ib_cm") ? (unsigned long)ib_send_cm_req :
		    !strcmp(name, "iw_cm") ? (unsigned long)iw_cm_accept :
					     (unsigned long)rdma_connect;
	return NULL;
}
#else
/* Return: the module, with a reference, and the address of one of its functions; or NULL and 0. */
static struct module *get_module(const char *name, unsigned long *function)
{
	struct kset *all_modules = THIS_MODULE->mkobj.kobj.kset;
	struct kobject *kobj = all_modules ? kset_find_obj(all_modules, name) : NULL;
	struct module *module = kobj ? container_of(kobj, struct module_kobject, kobj)->mod : NULL;

	if (module && (READ_ONCE(module->state) != MODULE_STATE_LIVE || !try_module_get(module)))
		module = NULL;
	kobject_put(kobj);
	*function = 0;
#ifdef CONFIG_MODULE_UNLOAD
	if (module)
		*function = (unsigned long)module->exit;
#endif
	return module;
}
#endif

static const char *find_functions(void)
{
	unsigned long anchor;
	int first, end;

	cm_module = get_module("rdma_cm", &anchor);
	if (!cm_module && !anchor && !request_module("rdma_cm"))
		cm_module = get_module("rdma_cm", &anchor);
	if (!cm_module && !anchor)
		return "the module rdma_cm is not loaded, and modprobe cannot load it";

	for (first = 0; first < RF_CM_FN_COUNT; first = end) {
		for (end = first;
		     end < RF_CM_FN_COUNT && !strcmp(hooks[end].module, hooks[first].module); end++)
			rf_cm_functions[end].address = 0;
		module_put(get_module(hooks[first].module, &anchor));
		rf_symbols_find_near(anchor, rf_cm_functions + first, end - first);
	}
	for (first = 0; first < RF_CM_FN_COUNT; first++) {
		if (rf_cm_functions[first].address)
			continue;
		pr_info("%s has no function %s\n", hooks[first].module,
			rf_cm_functions[first].name);
		return "it lacks a function that the module needs; the kernel log names that";
	}
	return NULL;
}

/* An ID with a known owner shows where the owner's name is kept. */
static const char *find_res_offset(void)
{
	static const char owner[] = KBUILD_MODNAME;
	struct rdma_cm_id *id;
	size_t offset, end;

	id = rf_cm_real(__rdma_create_kernel_id)(&init_net, NULL, NULL, RDMA_PS_TCP, IB_QPT_RC,
						 owner);
	if (IS_ERR(id))
		return "out of memory";
	end = ksize(id) - sizeof(struct rdma_restrack_entry);
	for (offset = sizeof(*id); offset <= end; offset += sizeof(void *))
		if (((struct rdma_restrack_entry *)((void *)id + offset))->kern_name == owner)
			break;
	rf_cm_real(rdma_destroy_id)(id);
	res_offset = offset;
	return offset <= end ? NULL : "this kernel's CM does not record who owns an ID";
}

static const char *install_hooks(void)
{
	int err = 0, i;

	for (i = 0; !err && i < RF_CM_FN_COUNT; i++)
		if (hooks[i].wrapper || hooks[i].filter)
			err = ftrace_set_filter_ip(&ftrace_ops, rf_cm_functions[i].address, 0, 0);
	err = err ?: register_ftrace_function(&ftrace_ops);
	if (!err)
		return NULL;
	free_filter();
	if (err == -EBUSY)
		return "the sysctl kernel.ftrace_enabled is 0, or a live patch has changed the CM";
	return "ftrace cannot hook the CM's functions";
}

/*
 * Installs the hooks, unless they are there already. This takes the CM's locks, so the caller must
 * not hold rf_control_lock. Return: NULL, or why the CM cannot be hooked.
 */
const char *rf_cm_attach(void)
{
	const char *why_not = NULL;

	mutex_lock(&attach_lock);
	if (!attached)
		why_not = find_functions() ?: find_res_offset() ?: install_hooks();
	if (why_not)
		rf_cm_release();
	/* This pairs with rf_cm_is_attached(). */
	smp_store_release(&attached, !why_not);
	mutex_unlock(&attach_lock);
	return why_not;
}

/* There are no rules any more. A fault that has fired needs the filters until it has happened. */
void rf_cm_unhook(void)
{
	if (!attached)
		return;
	synchronize_srcu(&rf_sleepers);
	rf_cm_calls_drain();
	unregister_ftrace_function(&ftrace_ops);
	free_filter();
}

/* Call this when no wrapper runs any more. */
void rf_cm_release(void)
{
	module_put(cm_module);
	cm_module = NULL;
}

#else

const char *rf_cm_attach(void)
{
	if (!IS_ENABLED(CONFIG_INFINIBAND_ADDR_TRANS))
		return "this kernel has none (CONFIG_INFINIBAND_ADDR_TRANS)";
	if (!IS_ENABLED(CONFIG_X86_64))
		return "the module can hook it only on x86-64";
	return "that needs a kernel with CONFIG_DYNAMIC_FTRACE and CONFIG_KALLSYMS";
}

void rf_cm_unhook(void)
{
}

void rf_cm_release(void)
{
}

#endif
