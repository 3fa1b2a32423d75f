/* SPDX-License-Identifier: MIT */
/*
 * What set-up has done to a node, and what was there before: the undo state. The files that it
 * keeps for netplan, NetworkManager and sysctl follow from it. docs/internals/daemon.md has the
 * format.
 */
#ifndef TWR_SETUP_AGENT_UNDO_STATE_H
#define TWR_SETUP_AGENT_UNDO_STATE_H

#include "facts/manager.h"
#include "setup/plan/survey.h"

#define TWR_UNDO_STATE_FOLDER "/var/lib/twinrail"
#define TWR_UNDO_STATE_NAME "setup"
#define TWR_UNDO_STATE_VERSION 3
#define TWR_UNDO_ENTRIES TWR_SURVEY_UNDOS
#define TWR_UNDO_ENTRY_TEXT (TWR_PROFILE_SIZE + 1024)
#define TWR_BOOT_ID_SIZE 40

/* How a half's setting outlasts a restart. These numbers are stored. */
enum twr_via {
	TWR_VIA_NOTHING = 0,
	TWR_VIA_KEYFILE = 1,
	TWR_VIA_NETPLAN_NM = 2,
	TWR_VIA_NETPLAN_NETWORKD = 3,
};

/* A half as it was found. */
struct twr_snapshot {
	bool up;
	uint8_t accept_ra, disable_ipv6;
	char uuid[TWR_UUID_SIZE];
	char file[TWR_PROFILE_PATH];
	uint32_t profile_mtu; /* what that file set, if anything */
	struct twr_setting setting;
};

struct twr_undo_entry {
	char netdev[IF_NAMESIZE];
	bool changed; /* otherwise only @narrow counts */
	bool narrow;
	enum twr_via via;
	char id[TWR_FILE_SIZE]; /* of the netplan definition */
	char former_id[TWR_FILE_SIZE]; /* of the one that an earlier run wrote, if that differs */
	char text[TWR_UNDO_ENTRY_TEXT]; /* the keyfile, or that definition */
	struct twr_setting setting;
	struct twr_snapshot before;
};

/* The halves on which set-up has raised an ARP setting from zero. */
struct twr_arp_halves {
	unsigned int count;
	char netdevs[TWR_UNDO_ENTRIES][IF_NAMESIZE];
};

/* The cluster address, and the sysctls that set-up has raised from zero for it. */
struct twr_address_state {
	uint32_t number; /* zero for none */
	bool hashing; /* fib_multipath_hash_policy */
	struct twr_arp_halves announce; /* arp_announce */
};

struct twr_undo_state {
	uint64_t
		serial; /* counts the runs that have changed it; zero if there is nothing to undo */
	char boot[TWR_BOOT_ID_SIZE];
	bool joined; /* set-up took the node into its cluster */
	unsigned int count, host_count;
	struct twr_undo_entry entries[TWR_UNDO_ENTRIES];
	char hosts[TWR_MAX_NODES][TWR_HOST_TEXT];
	struct twr_arp_halves arp; /* arp_ignore */
	struct twr_address_state address;
};

/* NULL if there is none. */
const struct twr_undo_entry *twr_undo_entry_find(const struct twr_undo_state *record,
						 const char *netdev);
/* Adds one if there is none. NULL if there is no room. */
struct twr_undo_entry *twr_undo_entry_add(struct twr_undo_state *record, const char *netdev);

/* The rest return 0 or -errno, with the cause in twr_last_error(). */

/* -ENOENT leaves @record empty. */
int twr_undo_state_read(struct twr_undo_state *record, const char *folder, const char *name);
int twr_undo_state_write(const struct twr_undo_state *record, const char *folder, const char *name);

/* @root is "" but in tests. Finishes or forgets a commit that was cut short, and migrates. */
int twr_undo_state_load(struct twr_undo_state *record, const char *root);
/* Takes the stored record and its files from @old to @next, at one moment. */
int twr_undo_state_commit(const struct twr_undo_state *old, const struct twr_undo_state *next,
			  const char *root);

#endif /* TWR_SETUP_AGENT_UNDO_STATE_H */
