// SPDX-License-Identifier: GPL-2.0
/* The kernel's symbols, as far as a module can see them: through sprint_symbol(). */
#include <linux/sched.h>
#include <linux/slab.h>

#include "symbol.h"

/* The RDMA core has about 3,000 functions, and each may have a second symbol for its padding. */
#define SEARCH_STEPS 8192

/* Splits "name+0x1f/0x80 [module]". Return: false if no symbol has the address. */
bool rf_symbol_at(struct rf_symbol *symbol, unsigned long address)
{
	char *rest = symbol->text;

	sprint_symbol(symbol->text, address);
	symbol->name = strsep(&rest, "+");
	if (!rest || sscanf(rest, "%lx/%lx", &symbol->offset, &symbol->size) != 2)
		return false;
	strsep(&rest, "[");
	symbol->module = rest ? strsep(&rest, " ]") : RF_BUILT_IN;
	return symbol->offset < symbol->size;
}

/* Return: how many functions are still to be found. */
static size_t note_symbol(const char *name, unsigned long address, struct rf_wanted_symbol *wanted,
			  size_t count)
{
	size_t missing = 0;

	for (; count--; wanted++) {
		if (!wanted->address && !strcmp(wanted->name, name))
			wanted->address = address;
		missing += !wanted->address;
	}
	return missing;
}

/*
 * Modules cannot look a symbol up by its name. But the functions of one module, or of one directory
 * of the kernel, lie side by side, so this steps from symbol to symbol, in both directions from the
 * function at @anchor. It stays inside that function's module, to which the caller has a reference.
 */
void rf_symbols_find_near(unsigned long anchor, struct rf_wanted_symbol *wanted, size_t count)
{
	struct rf_symbol *home = kmalloc_array(2, sizeof(*home), GFP_KERNEL), *symbol = home + 1;
	unsigned long next[2] = { anchor, anchor - 1 }, start;
	int step;

	if (!home || !rf_symbol_at(home, anchor))
		goto out;
	for (step = 0; step < 2 * SEARCH_STEPS && (next[0] || next[1]); step++) {
		bool down = step % 2;

		if (!next[down] || !rf_symbol_at(symbol, next[down]) ||
		    strcmp(symbol->module, home->module)) {
			next[down] = 0;
			continue;
		}
		start = next[down] - symbol->offset;
		if (!note_symbol(symbol->name, start, wanted, count))
			break;
		next[down] = down ? start - 1 : start + symbol->size;
		cond_resched();
	}
out:
	kfree(home);
}
