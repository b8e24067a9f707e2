// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <libgen.h>
#include <unistd.h>

#include "util/cli.h"

/* The lab is a script beside the controller, and reads its own arguments. */
static int run(int argc, char **argv)
{
	char *self = realpath("/proc/self/exe", NULL);

	if (!self)
		die(STATUS_REFUSED, "cannot find the controller's own folder: %s", strerror(errno));
	argv[0] = format_string("%s/lab/lab.sh", dirname(self));
	execv(argv[0], argv);
	die(STATUS_REFUSED, "cannot start %s: %s", argv[0], strerror(errno));
}

const struct command command_lab = {
	.name = "lab",
	.run = run,
	.wraps_program = true,
	.returns_its_status = true,
	.summary = "boot a guest with two linked software RDMA devices and the module",
	.help =
"Usage: rdmafault lab [OPTION...] [-- COMMAND...]\n"
"\n"
"Boots a guest with the module loaded and two linked Soft-RoCE devices:\n"
"\n"
"  rxe0 on veth0   192.0.2.1   2001:db8::1\n"
"  rxe1 on veth1   192.0.2.2   2001:db8::2\n"
"\n"
"The guest sees this machine's files and programs; what it writes is thrown away,\n"
"except in the output folder. It runs the command as root in the current folder and\n"
"returns its output and status, or without one gives a shell. It has no network,\n"
"needs no RDMA hardware, and installs no kernel.\n"
"\n"
"  --kernel KERNEL   6.1, 6.12 (the default), backports, debug, or a built tree\n"
"  --module FILE.ko  also load this; one named rdmafault replaces ours\n"
"  --no-module       do not load rdmafault; $RDMAFAULT_KO names its file\n"
"  --out DIR         the output folder, also /out; it gets console.log\n"
"  --timeout TIME    end the guest after this, such as 90s or 2h (default 1h)\n"
"  --nodes 2         two guests instead, each with rxe0 on eth0 and one of those\n"
"                    addresses; both run the command, with $RDMAFAULT_NODE 1 or 2\n"
"  --inline          and a third that bridges them: it alone has the module and runs\n"
"                    the command, in which 'on 1|2 COMMAND' reaches the others\n"
"  --ssh PORT        forward 127.0.0.1:PORT to port 22, and PORT+1 to node 2's\n"
"  --icount          one CPU, on which a nanosecond is an instruction\n"
"  --cpus N          default 2, or 1 each for several guests\n"
"  --memory SIZE     default 2G\n"
"  --append TEXT     add to the kernel's command line\n"
"  --kvm             use KVM instead of software emulation\n"
"\n"
"The exit status is the command's; 124 at the time limit; 125 if the lab failed or\n"
"the guest crashed.\n",
};
