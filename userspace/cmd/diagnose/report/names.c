// SPDX-License-Identifier: GPL-2.0
#include "model/qp_fields.h"
#include "names.h"

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

bool names_contain(const struct names *names, const char *name)
{
	return tfind(name, &names->tree, compare_names);
}

void names_add(struct names *names, const char *name)
{
	if (names_contain(names, name))
		return;
	name = tree_get(&names->tree, name, strlen(name) + 1, compare_names);
	if (names->count < NAMES_SHOWN)
		names->first[names->count] = name;
	names->count++;
}

/* Return: text such as "a", "a and b", or "a, b and 7 others". */
const char *names_text(const struct names *names)
{
	const char *const *first = names->first;

	if (names->count < 2)
		return temp_format("%s", names->count ? first[0] : "");
	if (names->count == 2)
		return temp_format("%s and %s", first[0], first[1]);
	if (names->count == NAMES_SHOWN)
		return temp_format("%s, %s and %s", first[0], first[1], first[2]);
	return temp_format("%s, %s and %zu others", first[0], first[1], names->count - 2);
}

/* Return: a lasting copy of the name if the set has exactly one, or NULL. */
char *names_only(const struct names *names)
{
	return names->count == 1 ? checked(strdup(names->first[0])) : NULL;
}

void names_free(struct names *names)
{
	tdestroy(names->tree, free);
}

enum addr_family addr_family(const struct rf_addr *addr)
{
	if (rf_addr_is_v4(addr))
		return FAMILY_IPV4;
	return rf_addr_in_prefix(addr, &(struct rf_addr){ .bytes = { 0xfe, 0x80 } }, 10) ?
	       FAMILY_LINK_LOCAL : FAMILY_IPV6;
}

const char *family_text(const struct rf_addr *addr)
{
	static const char *const names[] = {
		[FAMILY_IPV4] = "IPv4", [FAMILY_IPV6] = "IPv6", [FAMILY_LINK_LOCAL] = "link-local",
	};

	return names[addr_family(addr)];
}

const char *addr_text(const struct rf_addr *addr)
{
	char buffer[RF_ADDR_TEXT_MAX];

	return temp_format("%s", addr_string(buffer, addr) ?: "?");
}
