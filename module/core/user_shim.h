/* SPDX-License-Identifier: GPL-2.0 */
/* These definitions stand in for the kernel's when module/core/ is built in user space. */
#ifndef RF_CORE_USER_SHIM_H
#define RF_CORE_USER_SHIM_H

#include <arpa/inet.h>
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <libdeflate.h>
#include <limits.h>
#include <linux/types.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <zlib.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;
typedef __s64 s64;
typedef _Atomic s64 atomic64_t;

#define U8_MAX 0xffU
#define U16_MAX 0xffffU
#define U32_MAX 0xffffffffU
#define U64_MAX ULLONG_MAX
#define NSEC_PER_USEC 1000L
#define NSEC_PER_MSEC 1000000L
#define NSEC_PER_SEC 1000000000L

#define __printf(string, first) __attribute__((format(printf, string, first)))
#define __aligned(bytes) __attribute__((aligned(bytes)))
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define BIT(n) (1UL << (n))
#define container_of(ptr, type, member) ((type *)((char *)(ptr) - offsetof(type, member)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define min MIN
#define max MAX
#define READ_ONCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define atomic64_read atomic_load
#define atomic64_inc(counter) atomic_fetch_add(counter, 1)
#define atomic64_dec(counter) atomic_fetch_sub(counter, 1)
#define atomic64_inc_return(counter) (atomic_fetch_add(counter, 1) + 1)
#define atomic64_try_cmpxchg atomic_compare_exchange_strong
#define crc32_le(crc, data, len) (~(u32)libdeflate_crc32(~(u32)(crc), data, len))

static inline u64 div64_u64(u64 dividend, u64 divisor)
{
	return dividend / divisor;
}

static inline u64 div64_u64_rem(u64 dividend, u64 divisor, u64 *remainder)
{
	*remainder = dividend % divisor;
	return dividend / divisor;
}

#endif
