// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the libibverbs that a device belongs to. A plug-in or a Python extension loads its
 * libibverbs locally, where RTLD_NEXT does not look, and may bring a copy under another name. One
 * process can then have several, and each understands only its own objects.
 */
#include "library.h"

static const struct {
	const char *name;
	const char *version;
} symbols[] = {
#define REAL_VERB(name, version) { #name, "IBVERBS_" version },
#include "real_table.h"
};

static const struct real_verbs *_Atomic known;

void *library_at(const void *address)
{
	Dl_info info;

	return dladdr(address, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/* rdma-core's struct verbs_device has had this member after the public ones since release 13. */
static const void *device_ops_of(const struct ibv_device *device)
{
	return *(const void *const *)(device + 1);
}

/* This searches in the order in which the application's own call would have been bound. */
void *real_verb(const struct real_verbs *verbs, const char *name, const char *version)
{
	return real_dlvsym(RTLD_NEXT, name, version) ?:
	       verbs->provider ? real_dlvsym(verbs->provider, name, version) : NULL;
}

static SLOW_PATH const struct real_verbs *learn(const void *device_ops)
{
	struct real_verbs *verbs = malloc(sizeof(*verbs));
	int saved = errno, i;

	if (!verbs)
		abort();
	verbs->device_ops = device_ops;
	verbs->provider = library_at(device_ops) ?:
			  dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
	for (i = 0; i < REAL_VERBS; i++)
		verbs->functions[i] = real_verb(verbs, symbols[i].name, symbols[i].version);
	dlerror();
	verbs->next = known;
	while (!atomic_compare_exchange_weak(&known, &verbs->next, verbs))
		;
	errno = saved;
	return verbs;
}

const struct real_verbs *real_verbs(const struct ibv_device *device)
{
	const void *device_ops = device ? device_ops_of(device) : NULL;
	const struct real_verbs *verbs = known;

	while (verbs && device && verbs->device_ops != device_ops)
		verbs = verbs->next;
	return verbs ?: learn(device_ops);
}
