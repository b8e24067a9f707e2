/* SPDX-License-Identifier: GPL-2.0 */
/* The files of this directory share these. Commands do not include this header. */
#ifndef RF_BACKEND_INTERNAL_H
#define RF_BACKEND_INTERNAL_H

#include "backend.h"
#include "backend/library/library.h"
#include "backend/module/module.h"

extern const struct backend_ops *const backends_all[];

/* This calls @op in each back end of a NULL-terminated list that has it. */
#define backends_call(list, op, ...) do {			\
	const struct backend_ops *const *ops_;			\
								\
	for (ops_ = (list); *ops_; ops_++)			\
		if ((**ops_).op)				\
			(**ops_).op(__VA_ARGS__);		\
} while (0)

void placement_choose(struct leased_rule *leased, bool have_library, bool may_use_module);

#endif
