/* SPDX-License-Identifier: GPL-2.0 */
/*
 * This header has all that core/ needs from the kernel or from the C library. Nothing in core/
 * allocates, locks, sleeps or reads a clock: its callers do.
 */
#ifndef RF_CORE_BASE_H
#define RF_CORE_BASE_H

#ifdef __KERNEL__
#include <linux/atomic.h>
#include <linux/bitops.h>
#include <linux/crc32.h>
#include <linux/ctype.h>
#include <linux/errno.h>
#include <linux/in.h>
#include <linux/inet.h>
#include <linux/kernel.h>
#include <linux/math64.h>
#include <linux/string.h>
#include <linux/time64.h>
#include <linux/types.h>
#else
#include "user_shim.h"
#endif

#include "../../uapi/rdmafault.h"

/* Times are in nanoseconds. This one is later than any other. */
#define RF_NEVER U64_MAX

/* Nothing is held longer than this for one fault. */
#define RF_HOLD_MAX_NS (60ULL * NSEC_PER_SEC)

/* A QP whose driver reports no true limit on inline data is taken to have this one. */
#define RF_INLINE_MAX_UNREPORTED 1024

/* Bits for sets of planes, of directions and of QP types. */
#define RF_WIRE BIT(RDMAFAULT_PLANE_WIRE)
#define RF_VERBS BIT(RDMAFAULT_PLANE_VERBS)
#define RF_PLANES 2
#define RF_TX BIT(RDMAFAULT_DIR_TX)
#define RF_RX BIT(RDMAFAULT_DIR_RX)
#define RF_DIRS 2
#define RF_TYPE(name) BIT(RDMAFAULT_QPT_##name)

#endif
