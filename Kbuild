# SPDX-License-Identifier: GPL-2.0
obj-m := twinrail.o

twinrail-y := $(addprefix module/, \
	channel.o device.o domain.o half.o main.o netlink.o peer.o pin.o poller.o quota.o \
	rail.o region.o ring.o)
twinrail-y += $(addprefix module/engine/, \
	await.o channel.o connect.o domain.o message.o poller.o put.o queue.o rail.o ring.o)

ccflags-y := -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'
