// SPDX-License-Identifier: GPL-2.0
/*
 * A look-up in a handle of libibverbs or libmlx5 skips preloaded libraries, so it is redirected to
 * our wrappers here. NCCL finds all its verbs in that way. dlopen() is left alone, so that the
 * application gets the libibverbs that it would get without us.
 *
 * Sanitizers and allocators look up libc's functions before they can serve them. On its way to
 * the real dlsym(), such a call must therefore make no other call into libc.
 */
#include <link.h>

#include "library.h"

typedef ElfW(Addr) elf_addr_t;
typedef ElfW(Dyn) elf_dyn_t;
typedef ElfW(Sym) elf_sym_t;

static const void *dynamic_table(const struct link_map *map, long tag)
{
	const elf_dyn_t *entry;

	/* On some architectures the loader leaves these addresses as offsets. */
	for (entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return (void *)(entry->d_un.d_ptr +
					(entry->d_un.d_ptr < map->l_addr ? map->l_addr : 0));
	return NULL;
}

static bool same_name(const char *a, const char *b)
{
	for (; *a && *a == *b; a++)
		b++;
	return *a == *b;
}

/* This searches the object's DT_GNU_HASH table. Return: NULL if it does not define @name. */
static void *defined_in(const struct link_map *map, const char *name)
{
	const struct {
		u32 buckets, first_symbol, bloom_words, bloom_shift;
		elf_addr_t bloom[];
	} *table = dynamic_table(map, DT_GNU_HASH);
	const elf_sym_t *symbols = dynamic_table(map, DT_SYMTAB);
	const char *names = dynamic_table(map, DT_STRTAB), *c;
	const u32 *buckets, *chain;
	u32 hash = 5381, i;

	if (!table || !table->buckets)
		return NULL;
	buckets = (const u32 *)(table->bloom + table->bloom_words);
	chain = buckets + table->buckets;
	for (c = name; *c; c++)
		hash = hash * 33 + *c;
	for (i = buckets[hash % table->buckets]; i; i++) {
		if (symbols[i].st_shndx != SHN_UNDEF && same_name(names + symbols[i].st_name, name))
			return (void *)(map->l_addr + symbols[i].st_value);
		if (chain[i - table->first_symbol] & 1)
			break;
	}
	return NULL;
}

/* We hide both of the functions that could find the next definition of either. */
static SLOW_PATH void *next_definition(const char *name)
{
	const struct link_map *map = _r_debug.r_map;
	void *found;

	while (map->l_ld != _DYNAMIC)
		map = map->l_next;
	do {
		map = map->l_next ?: _r_debug.r_map;
		found = defined_in(map, name);
	} while (!found);
	return found;
}

/* This is dlvsym(), or dlsym() if @version is NULL. It must end in a tail call. */
void *real_dlvsym(void *handle, const char *name, const char *version)
{
	if (version)
		return NEXT(dlvsym, next_definition("dlvsym"))(handle, name, version);
	return NEXT(dlsym, next_definition("dlsym"))(handle, name);
}

/* Our wrappers would pass the objects of this copy of libibverbs to the global one. */
static bool is_second_copy(void *handle)
{
	void *global = real_dlvsym(RTLD_NEXT, "ibv_get_sysfs_path", NULL);

	return global && global != real_dlvsym(handle, "ibv_get_sysfs_path", NULL);
}

/* A verb that the application's rdma-core lacks stays missing, because applications probe so. */
static SLOW_PATH void *find_verb(void *handle, const char *name, const char *version)
{
	void *found = real_dlvsym(handle, name, version), *library, *ours;

	if (!found || is_second_copy(handle))
		return found;
	library = library_at(&objects);
	ours = library ? real_dlvsym(library, name, version) : NULL;
	/* The caller has its symbol, and must not find the error of our own look-up. */
	dlerror();
	return ours ?: found;
}

/* This and its callers must end in tail calls, because glibc searches the scope of the caller. */
static void *look_up(void *handle, const char *name, const char *version)
{
	if (handle != RTLD_NEXT && handle != RTLD_DEFAULT &&
	    (!strncmp(name, "ibv_", strlen("ibv_")) ||
	     !strncmp(name, "mlx5dv_", strlen("mlx5dv_"))))
		return find_verb(handle, name, version);
	return real_dlvsym(handle, name, version);
}

EXPORT void *dlvsym(void *handle, const char *name, const char *version)
{
	return look_up(handle, name, version);
}

EXPORT void *dlsym(void *handle, const char *name)
{
	return look_up(handle, name, NULL);
}
