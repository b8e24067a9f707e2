#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# topology.sh GUEST SSH-PORT-OR-EMPTY [RAILS]
# topology.sh add-pair|remove-pair
#
# Creates the network inside a guest. A single guest, named "lab", has:
#
#	rxe0 - veth0 === port0 - br0 - port1 === veth1 - rxe1
#	192.0.2.1        (namespace "fabric")        192.0.2.2
#	2001:db8::1                                2001:db8::2
#
# A second rail joins rxe2 (198.51.100.1) to rxe3 (198.51.100.2) in the same way, through br1.
#
# Two nodes have the same addresses, with or without the box:
#
#	node1: rxe0 - eth0 === box: eth0 - br0 - eth1 === node2: eth0 - rxe0
#
# Three nodes are joined by a hub, and node3 is 192.0.2.3.
#
# add-pair creates the first topology and changes nothing else, for the selftests on a
# machine that is not the lab. remove-pair undoes as much of that as was done.
set -eu

guest=$1 rails=${3-1}

# Both addresses are local, so the kernel would route between them through lo,
# where rxe hides its packets. Policy rules send them over the bridge instead.
# The rules with "oif" are for the CM, which checks that a request's source is behind its netdev.
#
# address FAMILY PREFIX LENGTH, for the devices whose numbers are in "a" and "b".
address() {
	ip "$1" -batch - <<- END
		link set veth$a up
		link set veth$b up
		address add ${2}1/$3 dev veth$a
		address add ${2}2/$3 dev veth$b
		neighbour add ${2}2 lladdr 02:00:00:00:00:0$((b + 1)) dev veth$a
		neighbour add ${2}1 lladdr 02:00:00:00:00:0$((a + 1)) dev veth$b
		route add ${2}2 dev veth$a src ${2}1 table $((101 + a))
		route add ${2}1 dev veth$b src ${2}2 table $((101 + b))
		rule add pref 1$a iif lo to ${2}2 lookup $((101 + a))
		rule add pref 1$b iif lo to ${2}1 lookup $((101 + b))
		rule add pref 1$a oif veth$a to ${2}2 lookup $((101 + a))
		rule add pref 1$b oif veth$b to ${2}1 lookup $((101 + b))
	END
}

# make_rail INDEX IPV4-PREFIX IPV6-PREFIX
make_rail() {
	local a=$(($1 * 2)) b=$(($1 * 2 + 1))

	ip -batch - <<- END
		link add veth$a address 02:00:00:00:00:0$((a + 1)) type veth peer name port$a netns fabric
		link add veth$b address 02:00:00:00:00:0$((b + 1)) type veth peer name port$b netns fabric
	END
	ip -n fabric -batch - <<- END
		link add br$1 up type bridge mcast_snooping 0
		link set port$a master br$1 up
		link set port$b master br$1 up
	END
	tee /proc/sys/net/ipv4/conf/veth{$a,$b}/{accept_local,arp_ignore} <<< 1 > /dev/null
	tee /proc/sys/net/ipv4/conf/veth{$a,$b}/rp_filter \
		/proc/sys/net/ipv6/conf/veth{$a,$b}/{accept_dad,disable_ipv6} <<< 0 > /dev/null
	address -4 "$2" 24
	address -6 "$3" '64 nodad'
	rdma link add rxe$a type rxe netdev veth$a
	rdma link add rxe$b type rxe netdev veth$b
}

make_lab() {
	local family

	ip netns add fabric
	for family in -4 -6; do
		ip $family -batch - <<< $'rule add pref 100 lookup local\nrule del pref 0'
	done
	make_rail 0 192.0.2. 2001:db8::
	[ "$rails" -eq 1 ] || make_rail 1 198.51.100. 2001:db8:0:1::
}

remove_pair() {
	local family

	for family in -4 -6; do
		# The machine must never be without a rule for its local addresses.
		ip $family rule show pref 0 | grep -q . ||
			ip $family rule add pref 0 lookup local protocol kernel
		printf 'rule del pref %s\n' 10 10 11 11 100 | ip $family -force -batch - || true
	done
	printf 'link delete %s\n' rxe0 rxe1 | rdma -force -batch - || true
	printf '%s\n' 'link del veth0' 'link del veth1' 'netns del fabric' | ip -force -batch - || true
}

make_node() {
	local n=${guest#node}

	ip -batch - <<- END
		link set eth0 up
		address add 192.0.2.$n/24 dev eth0
		address add 2001:db8::$n/64 nodad dev eth0
	END
	rdma link add rxe0 type rxe netdev eth0
}

make_box() {
	ip -batch - <<- END
		link add br0 up type bridge mcast_snooping 0
		link set eth0 master br0 mtu 9000 up
		link set eth1 master br0 mtu 9000 up
		address add 192.0.2.254/24 dev br0
	END
}

case $guest in
add-pair) make_lab; exit ;;
remove-pair) remove_pair; exit ;;
esac

modprobe -a veth bridge nf_tables rdma_rxe ib_uverbs rdma_ucm
[[ $guest == lab && -z $2 ]] || modprobe virtio_net
busybox sysctl -qw net.ipv4.conf.{all,default}.{accept_local=1,rp_filter=0,arp_ignore=1} \
	net.ipv6.conf.{all,default}.accept_dad=0
ip link set lo up

# Adding the first netdev hook or removing the last one patches the kernel's code, which is unsafe
# under QEMU with several CPUs (see guest.sh). These idle hooks keep rdmafault's from doing that.
# A kernel before 5.16 refuses the second one.
nft 'table netdev lab { chain in { type filter hook ingress device lo priority 0; }; }'
nft 'table netdev lab { chain out { type filter hook egress device lo priority 0; }; }' || true

"make_${guest%[123]}"

# The last interface leads only to QEMU's forwarding of the ssh port.
if [[ -n $2 && $guest != box ]]; then
	interfaces=(/sys/class/net/eth*)
	ip -batch - <<- END
		link set ${interfaces[-1]##*/} up
		address add 10.0.2.15/24 dev ${interfaces[-1]##*/}
	END
fi
