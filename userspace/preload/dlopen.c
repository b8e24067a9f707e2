// SPDX-License-Identifier: GPL-2.0
/*
 * A look-up in a handle of libibverbs passes preloaded libraries by. So who opens
 * libibverbs gets our handle, where a search finds ours first and then its own.
 */
#include "library.h"

#define SONAME "libibverbs.so.1"

typedef void *dlopen_function(const char *file, int flags);

/* Another copy of libibverbs has objects of its own, which ours could not be handed. */
static SLOW_PATH const char *instead_of(const char *file, dlopen_function *real)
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

/* It must end in a jump: glibc takes the search path from whoever called. */
EXPORT void *dlopen(const char *file, int flags)
{
	dlopen_function *real = NEXT(dlopen, dlsym(RTLD_NEXT, "dlopen"));

	if (file && strstr(file, "libibverbs.so"))
		file = instead_of(file, real);
	return real(file, flags);
}
