# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The steps that long_install.py takes in its guests.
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

# The witness is rxe's own counter.
lose_a_packet() {
	local size=(-s 64 -n 20 -u 20)

	rdmafault rule add link rxe0 opcode write psn +5 round 1 drop
	ib_write_bw -d rxe1 "${size[@]}" &
	until [ -n "$(ss -Hltn sport 18515)" ]; do
		sleep 0.2
	done
	ib_write_bw -d rxe0 "${size[@]}" 192.0.2.2
	wait $!
	rdmafault -j stat show link rxe0 type rc > /out/stat.json
	cat /sys/class/infiniband/rxe1/ports/1/hw_counters/out_of_seq_request > /out/witness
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
