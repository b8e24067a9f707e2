// SPDX-License-Identifier: GPL-2.0
/*
 * dlsym() on a handle of libibverbs skips preloaded libraries. A caller that opens libibverbs
 * therefore gets our handle, in which a search finds our symbols first and then libibverbs's.
 * libmlx5 is not behind our handle, so there the look-up itself is redirected.
 */
#include "library.h"

#define SONAME "libibverbs.so.1"

typedef void *dlopen_function(const char *file, int flags);

/* A second copy of libibverbs is left alone, because our wrappers cannot use its objects. */
static SLOW_PATH const char *redirect(const char *file, dlopen_function *real)
{
	void *wanted = real(file, RTLD_LAZY | RTLD_NOLOAD);
	void *behind_us = real(SONAME, RTLD_LAZY | RTLD_NOLOAD);
	Dl_info us;

	if (wanted && wanted == behind_us && dladdr(&objects, &us))
		file = us.dli_fname;
	if (wanted)
		dlclose(wanted);
	if (behind_us)
		dlclose(behind_us);
	return file;
}

/* This must end in a tail call, because glibc takes the search path from the caller. */
EXPORT void *dlopen(const char *file, int flags)
{
	dlopen_function *real = NEXT(dlopen, dlsym(RTLD_NEXT, "dlopen"));

	if (file && strstr(file, "libibverbs.so"))
		file = redirect(file, real);
	return real(file, flags);
}

void *real_dlvsym(void *handle, const char *name, const char *version)
{
	return NEXT(dlvsym, dlsym(RTLD_NEXT, "dlvsym"))(handle, name, version);
}

/* Return: our wrapper of the symbol if there is one, and else what the caller would get. */
static SLOW_PATH void *find_direct_verb(void *handle, const char *name, const char *version)
{
	void *found = real_dlvsym(handle, name, version), *library, *ours;
	Dl_info us;

	if (!found || !dladdr(&objects, &us))
		return found;
	library = dlopen(us.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	ours = library ? real_dlvsym(library, name, version) : NULL;
	/* The caller has its symbol, and must not find the error of our own look-up. */
	dlerror();
	return ours ?: found;
}

/* NCCL finds mlx5's verbs so. This must end in a tail call, as glibc uses the caller's scope. */
EXPORT void *dlvsym(void *handle, const char *name, const char *version)
{
	if (handle != RTLD_NEXT && handle != RTLD_DEFAULT &&
	    !strncmp(name, "mlx5dv_", strlen("mlx5dv_")))
		return find_direct_verb(handle, name, version);
	return real_dlvsym(handle, name, version);
}
