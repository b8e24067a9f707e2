/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UNIT_LINUX_MODULE_H
#define RF_UNIT_LINUX_MODULE_H

#include <stdlib.h>

/* A numeric parameter is read from the environment variable of the same name. */
#define module_param(name, type, mode)					\
	static void __attribute__((constructor)) read_##name(void)	\
	{								\
		if (getenv(#name))					\
			name = strtoull(getenv(#name), NULL, 0);	\
	}

#define MODULE_PARM_DESC(name, text)
#define MODULE_DESCRIPTION(text)
#define MODULE_LICENSE(text)

#endif
