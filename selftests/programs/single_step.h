/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_SINGLE_STEP_H
#define RF_SINGLE_STEP_H

#define TRAP_FLAG 0x100

/* With x86's trap flag set, each instruction raises SIGTRAP. */
static __attribute__((noipa)) void toggle_stepping(void)
{
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() ^ TRAP_FLAG);
}

#endif
