# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck disable=SC2034 # The lab's scripts on the host read these variables.

here=$(dirname "$(readlink -f "$0")")
root=$(realpath "$here/../..")
cache=$(realpath -m "${RDMAFAULT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdmafault}")
# Debian keeps depmod and modprobe off a user's PATH.
PATH=$PATH:/usr/sbin:/sbin

say() {
	printf 'rdmafault lab: %s\n' "$*" >&2
}

# Status 125 tells a failure of the lab from a failure of the user's command.
die() {
	say "$@"
	exit 125
}

# lock DIRECTORY FILE creates the directory, and locks the file until the script ends.
lock() {
	mkdir -p "$1" && exec 9> "$2" && flock 9
}

# This matches the first line of each report that a healthy kernel never prints. The sweep is
# built with it too.
kernel_trouble='WARNING:|\bBUG:|(kernel )?BUG at|UBSAN:|Oops|general protection fault[,:]|Kernel panic|blocked for more than|detected stall|unregister_netdevice: waiting|ODEBUG:|deprecated workqueue|list_(add|del) corruption'
