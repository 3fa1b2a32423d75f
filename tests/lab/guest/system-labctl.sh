# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2154 # the variables come from the settings file
#
# What labctl does differently in a --system node, where udev and netplan set the halves up.

configure_halves() {
	local netdev
	udevadm settle
	while read -r _ netdev _; do
		shaping "$netdev"
	done </run/lab/halves | full tc -batch -
}

boot() {
	configure_halves
	exec /run/lab/agent /dev/vport*p1
}

# Stands in for the packages: the checkout's programs are found by sudo and ssh too.
prepare() {
	grep -q ^twinrail: /etc/group || echo twinrail:x:61000:lab >>/etc/group
	ln -sf "$programs"/* /usr/local/bin
}

load_module() {
	insmod "$TWINRAIL_MODULE"
	udevadm settle
	chgrp twinrail /dev/twinrail
	chmod 660 /dev/twinrail
}

end_processes() {
	local unit pid
	systemctl stop twinraild.service ssh.socket 2>/dev/null || true
	for unit in lab-agent ssh; do
		[ -e /sys/fs/cgroup/system.slice/$unit.service ] || continue
		while read -r pid; do
			[ "$pid" = $$ ] || [ "$pid" = $PPID ] || kill -KILL "$pid" 2>/dev/null || true
		done </sys/fs/cgroup/system.slice/$unit.service/cgroup.procs
	done
}
