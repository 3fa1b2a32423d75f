# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# What labctl does otherwise under User-Mode Linux, which has no NIC that could lose its carrier.
# A half is one end of a veth pair. The other ends, and the sockets to the other nodes, are bridged
# in the namespace "wire", where nothing of Twinrail looks.
# shellcheck disable=SC2034 # labctl reads it
agent_port=/dev/ttyS0

prepare_wires() {
	local wire port
	full ip netns add wire
	full ip netns exec wire sh -c 'echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6'
	echo 16384 >/proc/sys/net/core/netdev_max_backlog
	printf 'link add port%s up type bridge mcast_snooping 0\n' 0 1 >/run/lab/wire.batch
	for wire in /sys/class/net/vec*; do
		[ -e "$wire" ] || continue
		wire=${wire##*/} port=${wire#vec}
		echo "link set $wire netns wire" >&3
		echo "link set $wire master port$((port / 10 - 1)) up"
		# Every two ports have a socket of their own, so no node relays for another.
		echo "link set $wire type bridge_slave isolated on"
	done >>/run/lab/wire.batch 3>/run/lab/ip.batch
	full ip -batch /run/lab/ip.batch
	full ip -n wire -batch /run/lab/wire.batch
	# Not before: the sockets' driver breaks a rule as it opens, and lockdep stops at one report.
	[ ! -e /proc/sys/kernel/prove_locking ] || echo 1 >/proc/sys/kernel/prove_locking
}

# Joins the halves to their ports, with a carrier if a cable is in.
connect_halves() {
	local netdev port state
	while read -r _ netdev _; do
		port=${netdev##*np} state=up
		[ ! -e "/run/lab/unplugged-$port" ] || state=down
		echo "link set $netdev master port$port mtu 9216 $state"
	done </run/lab/halves | full ip -n wire -batch -
}

attach_netdevs() {
	local mac netdev
	[ -e /run/netns/wire ] || prepare_wires
	while read -r mac netdev _; do
		echo "link add $netdev address $mac type veth peer name $netdev netns wire"
	done </run/lab/halves | full ip -batch -
	connect_halves
}

detach_netdevs() {
	local netdev
	while read -r _ netdev _; do
		echo "link delete $netdev"
	done </run/lab/halves | full ip -n wire -batch -
}

plug() {
	rm -f "/run/lab/unplugged-$1"
	[ "$2" = up ] || : >"/run/lab/unplugged-$1"
	[ -e /run/lab/removed ] || connect_halves
}
