/* SPDX-License-Identifier: GPL-2.0 */
/* These name addresses and sets of hosts. All text has the lifetime of temp_text(). */
#ifndef RF_CMD_DIAGNOSE_REPORT_NAMES_H
#define RF_CMD_DIAGNOSE_REPORT_NAMES_H

#include "util/cli.h"

#define NAMES_SHOWN 3

enum addr_family { FAMILY_IPV4, FAMILY_IPV6, FAMILY_LINK_LOCAL };

/* A set of names starts as zeros. It keeps its own copies of them. */
struct names {
	void *tree;
	size_t count;
	const char *first[NAMES_SHOWN];
};

void names_add(struct names *names, const char *name);
bool names_contain(const struct names *names, const char *name);
const char *names_text(const struct names *names);
char *names_only(const struct names *names);
void names_free(struct names *names);

enum addr_family addr_family(const struct rf_addr *addr);
const char *family_text(const struct rf_addr *addr);
const char *addr_text(const struct rf_addr *addr);

static inline bool addr_is_link_local(const struct rf_addr *addr)
{
	return addr_family(addr) == FAMILY_LINK_LOCAL;
}

#endif
