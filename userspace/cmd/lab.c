// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "util/options.h"

/* The lab is a script beside the controller. The script parses these options itself. */
static const struct cli_option options[] = {
	{ "kernel", 0, "KERNEL",
	  "5.10, 6.1, 6.12 (default), backports, debug, host (the running kernel), a built tree, or a source tree with no .config, which the lab builds like the debug kernel" },
	{ "config", 0, "FRAGMENT",
	  "add the options in this file to the debug kernel, or to the build of a source tree" },
	{ "strict", 0, NULL,
	  "exit with 1 if the kernel warns or crashes, and with 125 if it does not build or boot, as 'git bisect run' needs" },
	{ "gdb", 0, NULL, "start QEMU's gdb stub, and print the command that attaches to it" },
	{ "module", 0, "FILE.ko", "also load this module; one named rdmafault replaces ours" },
	{ "no-module", 0, NULL, "do not load rdmafault; $RDMAFAULT_KO names its file" },
	{ "out", 0, "DIR", "the output directory, also mounted at /out; it receives console.log" },
	{ "timeout", 0, "TIME",
	  "stop the guest after this time, such as 90s or 2h, for all its boots together (default 1h)" },
	{ "nic", 0, "PROFILE",
	  "make every Soft-RoCE device behave like this NIC (connectx6), and preload the library" },
	{ "fabric", 0, "NAME|FILE",
	  "also build these hosts and switches: incast, leaf-spine, pair, ring, or your own file" },
	{ "rails", 0, "N", "with 2, give each host a second device, on a separate network" },
	{ "nodes", 0, "N",
	  "boot 2 or 3 guests. Node N has rxe0 on eth0, with the address 192.0.2.N. All run the command, with $RDMAFAULT_NODE set to their number" },
	{ "inline", 0, NULL,
	  "with --nodes 2, boot a third guest that bridges the two. Only the third loads the module and runs the command, in which 'on 1|2 COMMAND' reaches the others" },
	{ "ssh", 0, "PORT",
	  "forward 127.0.0.1:PORT to the guest's port 22, PORT+1 to node 2's, and PORT+2 to node 3's" },
	{ "icount", 0, NULL, "use one CPU whose clock advances one nanosecond per instruction" },
	{ "cpus", 0, "N", "CPUs per guest (default 2, or 1 if there are several guests)" },
	{ "memory", 0, "SIZE", "memory per guest (default 2G)" },
	{ "append", 0, "TEXT", "add TEXT to the kernel's command line" },
	{ "kvm", 0, NULL, "use KVM instead of software emulation" },
	{}
};

static int run(int argc, char **argv)
{
	argv[0] = path_beside_program("lab/lab.sh");
	execv(argv[0], argv);
	if (errno == ENOENT)
		die(STATUS_REFUSED, "the lab is not installed; it runs only on Debian 12");
	die(STATUS_REFUSED, "cannot start %s: %s", argv[0], strerror(errno));
}

const struct command command_lab = {
	.name = "lab",
	.run = run,
	.program = PROGRAM_AFTER_OPTIONS,
	.returns_its_status = true,
	.summary = "boot a guest with the module and two linked Soft-RoCE devices",
	.help =
"Usage: rdmafault lab [OPTION...] [-- COMMAND...]\n"
"\n"
"Boots a guest with the module loaded and two linked Soft-RoCE devices:\n"
"\n"
"  rxe0 on veth0   192.0.2.1   2001:db8::1\n"
"  rxe1 on veth1   192.0.2.2   2001:db8::2\n"
"\n"
"The guest runs COMMAND as root in the current directory and returns its output.\n"
"Without a command, you get a shell. The guest sees this machine's files and\n"
"programs, but its writes are discarded, except those to the output directory.\n"
"It has no outside network, needs no RDMA hardware, and installs no kernel.\n",
	.options = options,
	.help_end =
"Exit status: that of COMMAND; 124 at the time limit; 125 if the lab failed or\n"
"the guest crashed. With --strict, a kernel warning or a crash gives 1.\n",
};
