/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_COMMON_SYMBOL_H
#define RF_COMMON_SYMBOL_H

#include <linux/kallsyms.h>

/* This stands for the module of a function that is built into the kernel. */
#define RF_BUILT_IN "vmlinux"

struct rf_symbol {
	const char *name;
	const char *module;
	unsigned long offset;		/* The address that was looked up is this far in. */
	unsigned long size;
	char text[KSYM_SYMBOL_LEN];
};

struct rf_wanted_symbol {
	const char *name;
	unsigned long address;		/* It is 0 until the function has been found. */
};

bool rf_symbol_at(struct rf_symbol *symbol, unsigned long address);
void rf_symbols_find_near(unsigned long anchor, struct rf_wanted_symbol *wanted, size_t count);

#endif
