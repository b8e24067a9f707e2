/* SPDX-License-Identifier: GPL-2.0 */
/* The functions of libibverbs that the library calls. It is not linked with libibverbs. */
#ifndef RF_REAL_H
#define RF_REAL_H

#include <infiniband/verbs.h>

enum real_verb {
#define REAL_VERB(name, version) REAL_##name,
#include "real_table.h"
#undef REAL_VERB
	REAL_VERBS
};

/* These are the functions for the devices of one provider. They are never freed. */
struct real_verbs {
	const struct real_verbs *next;
	const void *device_ops;
	void *provider;			/* It is a handle of the provider's library, or NULL. */
	void *functions[REAL_VERBS];
};

#pragma GCC visibility push(hidden)

/*
 * The first call for a provider takes the loader's lock, so it must be made with none of ours held.
 * With a @device of NULL, the functions are those of any libibverbs in the process.
 */
const struct real_verbs *real_verbs(const struct ibv_device *device);
/* This looks up a function that is not in the table. Return: NULL if there is none. */
void *real_verb(const struct real_verbs *verbs, const char *name, const char *version);
/* Return: a handle that keeps the library with that address loaded, or NULL. */
void *library_at(const void *address);

#pragma GCC visibility pop

/* This finds the function that our wrapper of the same name hides. */
#define REAL_FOR(name, device) ((typeof(name) *)real_verbs(device)->functions[REAL_##name])
#define REAL(name, context) REAL_FOR(name, (context)->device)

#endif
