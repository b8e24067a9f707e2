// SPDX-License-Identifier: GPL-2.0
/* The files of userspace/catalogue/, built in, in the order of "scenario list". */
#include "catalogue.h"

#define ENTRY(name) ".asciz \"" name "\"; .incbin \"catalogue/" name ".scenario\"; .byte 0;"

asm(".pushsection .rodata; .globl catalogue; catalogue:"
	ENTRY("ack-timeout-spikes")
	ENTRY("ghost-packets")
	ENTRY("sequence-errors")
	ENTRY("rnr-bursts")
	ENTRY("implied-naks")
	ENTRY("dirty-link")
	ENTRY("pfc-storm")
	ENTRY("pfc-deadlock")
	ENTRY("ecn-lost-cnps")
	ENTRY("incast")
	ENTRY("flapping-link")
	ENTRY("dead-after-connect")
	ENTRY("dead-mid-run")
	ENTRY("one-direction-dead")
	ENTRY("one-path-dead")
	ENTRY("acks-lost")
	ENTRY("rnr-stall")
	ENTRY("rnr-first-send")
	ENTRY("cm-reply-lost")
	ENTRY("nvme-reconnect")
	".byte 0; .popsection");
