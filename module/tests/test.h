/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_TESTS_TEST_H
#define RF_TESTS_TEST_H

#include <kunit/test.h>
#include <linux/prandom.h>

#include "core/rule/rule.h"

/* Property tests draw from this. The module's "seed" parameter tries other cases. */
void rf_test_seed(struct kunit *test, struct rnd_state *random);

static inline u32 rf_test_below(struct rnd_state *random, u32 bound)
{
	return prandom_u32_state(random) % bound;
}

/* Fails the test if it does not parse. Freed with the test. */
struct rf_rule *rf_test_rule(struct kunit *test, const char *text);

/* A parsed RC packet. A READ request asks for @argument packets; an AETH has it as syndrome. */
struct rf_packet rf_test_packet(u8 opcode, u32 psn, u32 argument);

#define TEST_MTU 1024

enum {
	OP_SEND = 0x04,
	OP_WRITE = 0x0a,
	OP_READ = 0x0c,
	OP_READ_RESP = 0x10,
	OP_ACK = 0x11,
};

/* Writes an IPv4 or IPv6 packet to @ip, and returns its length. */
u32 rf_test_build(u8 *ip, bool v6, u8 opcode, u32 psn, u32 after_bth);

#endif
