/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UNIT_LINUX_SLAB_H
#define RF_UNIT_LINUX_SLAB_H

#include <stdlib.h>
#include <string.h>

#define GFP_KERNEL 0
#define kzalloc(size, gfp) calloc(1, size)
#define kmemdup(source, size, gfp) memcpy(malloc(size), source, size)
#define kfree free

#endif
