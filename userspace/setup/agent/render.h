/* SPDX-License-Identifier: MIT */
/* The text of what set-up gives netplan, NetworkManager and sysctl. Pure. */
#ifndef TWR_SETUP_AGENT_RENDER_H
#define TWR_SETUP_AGENT_RENDER_H

#include "undo_state.h"

/* netplan reads files in order of name, and the last value of a key counts. */
#define TWR_NETPLAN_FILE "zz-twinrail.yaml"
/* networkd tries what netplan renders in order of id, and the first match counts. */
#define TWR_NETPLAN_PREFIX "00-twinrail-"
#define TWR_NETPLAN_SIZE 32768
/* systemd applies these at boot, and again whenever an interface appears. The last file counts. */
#define TWR_SYSCTL_FOLDER "/etc/sysctl.d"
#define TWR_SYSCTL_FILE "zz-twinrail.conf"
#define TWR_SYSCTL_PATH TWR_SYSCTL_FOLDER "/" TWR_SYSCTL_FILE
#define TWR_SYSCTL_SIZE 4096

/* Under /etc and /run alike. */
const char *twr_via_folder(enum twr_via via);
void twr_via_file(char *name, size_t size, enum twr_via via, const char *netdev);
/* The file under /etc. Leaves @file alone if there is none. */
void twr_via_path(char file[TWR_FILE_SIZE], enum twr_via via, const char *netdev);
/* Whether it can go into a file, or a file's name, as it is. */
bool twr_is_plain_name(const char *name);
/* Of the NetworkManager connection that set-up makes for the half with that MAC. */
void twr_render_uuid(char uuid[TWR_UUID_SIZE], const uint8_t mac[TWR_MAC_SIZE]);

/*
 * These fill in the id and the text of an entry that has its netdev, via and setting.
 *
 * netplan joins the lists of two definitions with one id, so no later file can take an address
 * away. The first therefore writes a whole definition, which takes precedence over the owner's.
 * The second changes only the MTU, and keeps all else of @base: a netplan id, or a keyfile's text.
 */
void twr_render_whole(struct twr_undo_entry *entry, const char *uuid);
void twr_render_mtu(struct twr_undo_entry *entry, const char *uuid, const char *base);

/* Each returns whether the record has anything for that file. */
bool twr_render_netplan(char text[TWR_NETPLAN_SIZE], const struct twr_undo_state *record);
bool twr_render_sysctl(char text[TWR_SYSCTL_SIZE], const struct twr_undo_state *record);

#endif /* TWR_SETUP_AGENT_RENDER_H */
