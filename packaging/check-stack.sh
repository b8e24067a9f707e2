#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# check-stack.sh FILE.ko|rdmafault
#
# Fails, and says what to do, if the module was built for another ib_core than the one
# that is installed for its kernel. The kernel itself would say only "Invalid argument".
set -euo pipefail

PATH=$PATH:/usr/sbin:/sbin
module=$(modinfo -n "${1:?usage: $0 FILE.ko|rdmafault}")
read -r release _ < <(modinfo -F vermagic "$module")
ib_core=$(modinfo -k "$release" -n ib_core 2> /dev/null) || true
# Without the file, ib_core is built in, or the kernel is not installed on this machine.
[ -f "$ib_core" ] || exit 0

# Both commands list a checksum and a symbol on each line.
differing=$(awk 'NR == FNR { exported[$2] = $1; next }
	$2 in exported && exported[$2] != $1 { print $2 }' \
	<(modprobe --show-exports "$ib_core") <(modprobe --show-modversions "$module" 2> /dev/null))
[ -n "$differing" ] || exit 0

cat >&2 <<- END
	rdmafault was built for another RDMA stack than the one installed for Linux $release:
	$ib_core has different versions of $(wc -l <<< "$differing") symbols, such as ${differing%%$'\n'*}.
	Rebuild it with OFA_DIR set to the directory of that stack's headers and Module.symvers,
	or empty for the kernel's own stack.
	The default is /usr/src/ofa_kernel/$(uname -m)/$release, if that exists.
	  with make:  make module OFA_DIR=DIR
	  with DKMS:  echo 'MAKE[0]+=" OFA_DIR=DIR"' > /etc/dkms/rdmafault.conf
	              dkms unbuild rdmafault/VERSION -k $release
	              dkms install rdmafault/VERSION -k $release
END
exit 1
