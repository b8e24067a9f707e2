# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Shared by the lab's scripts on the host.

# shellcheck disable=SC2034
cache=$(realpath -m "${RDMAFAULT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdmafault}")
# Debian keeps depmod and modprobe off a user's PATH.
PATH=$PATH:/usr/sbin:/sbin

say() {
	printf 'rdmafault lab: %s\n' "$*" >&2
}

# The lab's own failures have one status, apart from those of its command.
die() {
	say "$@"
	exit 125
}

# The first line of anything that a healthy kernel does not say.
kernel_trouble='WARNING:|\bBUG:|BUG at|UBSAN:|Oops|general protection|Kernel panic|blocked for more than|detected stall|unregister_netdevice: waiting|ODEBUG:|deprecated workqueue|list_(add|del) corruption'
