#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# packages.sh [--check] PURPOSE...
#
# Installs the Debian packages that are missing for the purposes below.
# With --check, it only names the missing packages, and fails if there are any.
# shellcheck disable=SC2034 # Each list is read through the name of its purpose.
set -euo pipefail

. "$(dirname "$(readlink -f "$0")")/common.sh"

lab=(gcc libc6-dev make libelf1 qemu-system-x86 busybox-static kmod xz-utils rsync iproute2 nftables
	procps ibverbs-providers)
fabric=("${lab[@]}" python3)
build=(gcc libc6-dev make pkgconf libmnl-dev libjson-c-dev zlib1g-dev libpcap-dev libncurses-dev
	libdeflate-dev libibverbs-dev librdmacm-dev)
backports=("${lab[@]}" mmdebstrap bubblewrap)
debug=("${lab[@]}" bc bison flex libelf-dev libssl-dev perl)
workloads=("${debug[@]}" mount open-iscsi openmpi-bin)
demo=("${build[@]}" "${lab[@]}" perftest rdmacm-utils ibverbs-utils python3)
test=("${demo[@]}" "${debug[@]}" sparse cppcheck shellcheck flake8 mypy
	fio tcpdump tshark python3-scapy python3-pyverbs bpftrace ethtool clang-14 libclang-rt-14-dev
	qperf prometheus prometheus-node-exporter time tmux man-db systemd ccache
	openmpi-bin python3-mpi4py)
deb=("${build[@]}" build-essential debhelper dh-sequence-dkms rsync)
rpm=("${build[@]}" rpm)
full=("${test[@]}" "${backports[@]}" "${deb[@]}" "${rpm[@]}" "${workloads[@]}" ansible-core
	openssh-server openssh-client ucx-utils libfabric-bin dkms git lintian rpmlint dnf createrepo-c)

check=''
[ "${1-}" != --check ] || { check=yes; shift; }
purposes='build|lab|fabric|backports|debug|workloads|demo|deb|rpm|test|full' wanted=()
for purpose in "${@:-}"; do
	[[ $purpose =~ ^($purposes)$ ]] || die "usage: $0 [--check] $purposes..."
	packages="${purpose}[@]"
	wanted+=("${!packages}")
done
command -v dpkg-query > /dev/null || die "the lab runs only on Debian 12, because it downloads Debian's kernels"

# A name may be one that another package provides, and that package may differ between releases.
mapfile -t missing < <(printf '%s\n' "${wanted[@]}" | sort -u | grep -vxFf <(
	dpkg-query -W -f '${db:Status-Status} ${Package}, ${Provides}\n' | sed -n 's/^installed //p' |
		tr , '\n' | awk '{ print $1 }'))
if [ -n "$check" ]; then
	[ ${#missing[@]} -eq 0 ] || die "packages are missing; run as root: apt-get install ${missing[*]}"
	exit 0
fi

as_root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")
if [ ${#missing[@]} -gt 0 ]; then
	say "installing with apt-get: ${missing[*]}"
	"${as_root[@]}" apt-get -qq update
	"${as_root[@]}" apt-get -qq install --no-install-recommends "${missing[@]}" > /dev/null
elif [[ ! -d $cache/kernels && ${wanted[*]} == *qemu* ]]; then
	say "updating the package lists with apt-get, to find the guest's kernels"
	"${as_root[@]}" apt-get -qq update
fi
