# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The steps that the tests of packages take in their guests.
set -eux

release=$(uname -r)
kernel=$(readlink "/lib/modules/$release")

# forget_the_checkout FOLDER
forget_the_checkout() {
	mount -t tmpfs none "$1"
	test -z "$(command -v rdmafault)"
}

# With its headers, and only the RDMA modules: an emulated depmod of them all takes minutes.
install_the_kernel() {
	rm "/lib/modules/$release"
	mkdir "/lib/modules/$release"
	env -C "$kernel" cp -r --parents modules.{order,builtin,builtin.modinfo} \
		kernel/drivers/infiniband/core "/lib/modules/$release"
	ln -s "${kernel%/lib/modules/*}/build" "/lib/modules/$release/build"
	depmod
}

# switch_to_the_stack FOLDER
switch_to_the_stack() {
	local modules=("$1"/core/ib_{core,uverbs}.ko "$1/rxe/rdma_rxe.ko") module

	install -Dt "/lib/modules/$release/updates" "${modules[@]}"
	depmod
	rdma link del rxe0
	rdma link del rxe1
	rmmod rdma_ucm rdma_cm iw_cm ib_cm rdma_rxe ib_uverbs ib_core
	for module in "${modules[@]}"; do
		insmod "$module"
	done
	rdma link add rxe0 type rxe netdev veth0
	rdma link add rxe1 type rxe netdev veth1
}

# lose_a_packet [SELECTOR VALUE]. The witness is rxe's own counter.
lose_a_packet() {
	local size=(-s 64 -n 20 -u 20) target=("${1-link}" "${2-rxe0}")

	rdmafault rule add "${target[@]}" opcode write psn +5 round 1 drop
	ib_write_bw -d rxe1 "${size[@]}" &
	until [ -n "$(ss -Hltn sport 18515)" ]; do
		sleep 0.2
	done
	ib_write_bw -d rxe0 "${size[@]}" 192.0.2.2
	wait $!
	rdmafault -j stat show "${target[@]}" type rc > /out/stat.json
	cat /sys/class/infiniband/rxe1/ports/1/hw_counters/out_of_seq_request > /out/witness
}

# fail_a_write LIBRARY [NTH], with no module. The witness is what perftest prints.
fail_a_write() {
	local size=(-s 64 -n 20 -u 20 -F) status=0

	ib_write_bw -d rxe1 "${size[@]}" > /dev/null 2>&1 &
	until [ -n "$(ss -Hltn sport 18515)" ]; do
		sleep 0.2
	done
	LD_PRELOAD=$1 RDMAFAULT_RULES="status RETRY_EXC_ERR nth ${2-5}" \
		ib_write_bw -d rxe0 "${size[@]}" 192.0.2.2 2>&1 || status=$?
	wait $! || true
	echo "exit status $status"
}

# in_debian_11 SCRIPT, which can use these steps. A plain chroot would forbid user namespaces.
# shellcheck disable=SC2016,SC2154 # long_debian11.py sets debian_11.
in_debian_11() {
	unshare --mount bash -ec '
		mount --bind "$0" "$0"
		mkdir -p "$0"/{out,lib/modules} "$0${0%/*}"
		mount --bind "${0%/*}" "$0${0%/*}"
		for folder in dev proc sys run out lib/modules; do
			mount --rbind "/$folder" "$0/$folder"
		done
		cd "$0"
		mount --move . /
		exec chroot . bash -euxc "cd /out; $1"' "$debian_11" "$(declare -p release kernel; declare -f)
		$1"
}

# run_the_timer UNIT-FOLDER, until it has written twice. The guest has no systemd as its init.
run_the_timer() {
	local file=/var/lib/prometheus/node-exporter/rdmafault.prom

	mkdir -p /run/systemd/{system,user} /run/user/0 "${file%/*}"
	ln -s "$1"/rdmafault-export.* /run/systemd/user/
	XDG_RUNTIME_DIR=/run/user/0 /lib/systemd/systemd --user --unit=rdmafault-export.timer &
	for _ in 1 2; do
		timeout 300 sh -c "until mv $file /out/timer.prom 2> /dev/null; do sleep 1; done"
	done
	kill -KILL $!
	rm -r /run/systemd
}
