// SPDX-License-Identifier: GPL-2.0
/*
 * dlsym() on a handle of libibverbs skips preloaded libraries. A caller that opens libibverbs
 * therefore gets our handle, in which a search finds our symbols first and then libibverbs's.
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
