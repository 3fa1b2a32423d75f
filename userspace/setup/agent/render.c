// SPDX-License-Identifier: MIT
#include "render.h"

#include <ctype.h>
#include <string.h>

#include "base/format.h"

#define HEADING                                                                      \
	"# Written by 'twinrail setup', which may write it again.\n"                 \
	"# It overrides other files for these interfaces; 'twinrail setup --undo'\n" \
	"# takes it away.\n"
#define HIGHEST_PRIORITY "999"
#define LINK_LOCAL_ENABLED "3"

#define add(entry, ...) twr_append((entry)->text, sizeof((entry)->text), __VA_ARGS__)

const char *twr_via_folder(enum twr_via via)
{
	return via == TWR_VIA_KEYFILE ? "NetworkManager/system-connections" : "netplan";
}

void twr_via_file(char *name, size_t size, enum twr_via via, const char *netdev)
{
	if (via == TWR_VIA_KEYFILE)
		twr_format(name, size, "twinrail-%s.nmconnection", netdev);
	else
		twr_format(name, size, TWR_NETPLAN_FILE);
}

void twr_via_path(char file[TWR_FILE_SIZE], enum twr_via via, const char *netdev)
{
	char name[TWR_FILE_SIZE];

	twr_via_file(name, sizeof(name), via, netdev);
	if (via)
		twr_format(file, TWR_FILE_SIZE, "/etc/%s/%s", twr_via_folder(via), name);
}

bool twr_is_plain_name(const char *name)
{
	if (!isalnum((unsigned char)*name))
		return false;
	while (isalnum((unsigned char)*name) || (*name && strchr("._-", *name)))
		name++;
	return !*name;
}

void twr_render_uuid(char uuid[TWR_UUID_SIZE], const uint8_t mac[TWR_MAC_SIZE])
{
	twr_format(uuid, TWR_UUID_SIZE, "7477696e-7261-4c69-8000-");
	for (unsigned int i = 0; i < TWR_MAC_SIZE; i++)
		twr_append(uuid, TWR_UUID_SIZE, "%02x", mac[i]);
}

static const char *ipv4_method(const struct twr_setting *setting)
{
	if (twr_setting_uses(setting, TWR_FROM_DHCP))
		return "auto";
	if (twr_setting_uses(setting, TWR_FROM_FILE) || twr_setting_uses(setting, TWR_FROM_HAND))
		return "manual";
	return setting->count ? "link-local" : "disabled";
}

static bool adds_link_local(const struct twr_setting *setting)
{
	return setting->count > 1 && twr_setting_uses(setting, TWR_FROM_LINK_LOCAL);
}

static void add_identity(struct twr_undo_entry *entry, const char *uuid)
{
	add(entry,
	    HEADING "\n[connection]\nid=twinrail-%s\nuuid=%s\ninterface-name=%s\n"
		    "autoconnect-priority=" HIGHEST_PRIORITY "\n",
	    entry->netdev, uuid, entry->netdev);
}

static void whole_keyfile(struct twr_undo_entry *entry, const char *uuid)
{
	const struct twr_setting *setting = &entry->setting;

	add_identity(entry, uuid);
	add(entry, "type=ethernet\n\n[ethernet]\nmtu=%u\n\n[ipv4]\nmethod=%s\n", setting->mtu,
	    ipv4_method(setting));
	for (unsigned int i = 0, number = 0; i < setting->count; i++) {
		if (twr_is_static(&setting->addresses[i]))
			add(entry, "address%u=%s\n", ++number,
			    TWR_PREFIX(&setting->addresses[i].prefix));
	}
	if (twr_setting_uses(setting, TWR_FROM_DHCP))
		add(entry, "never-default=true\nignore-auto-routes=true\nignore-auto-dns=true\n");
	if (adds_link_local(setting))
		add(entry, "link-local=" LINK_LOCAL_ENABLED "\n");
	add(entry, "\n[ipv6]\nmethod=link-local\naddr-gen-mode=eui64\n");
}

static void add_passthrough(struct twr_undo_entry *entry, const char *uuid)
{
	add(entry,
	    "      networkmanager:\n"
	    "        uuid: \"%s\"\n"
	    "        name: \"twinrail-%s\"\n"
	    "        passthrough:\n"
	    "          connection.autoconnect-priority: \"" HIGHEST_PRIORITY "\"\n"
	    "          ipv4.method: \"%s\"\n"
	    "          ipv6.method: \"link-local\"\n"
	    "          ipv6.addr-gen-mode: \"eui64\"\n",
	    uuid, entry->netdev, ipv4_method(&entry->setting));
	if (twr_setting_uses(&entry->setting, TWR_FROM_DHCP))
		add(entry, "          ipv4.ignore-auto-dns: \"true\"\n");
	if (adds_link_local(&entry->setting))
		add(entry, "          ipv4.link-local: \"" LINK_LOCAL_ENABLED "\"\n");
}

/* By name: a match by MAC would have netplan write a .link file, which stops udev's renaming. */
static void whole_definition(struct twr_undo_entry *entry, const char *uuid)
{
	const struct twr_setting *setting = &entry->setting;
	bool by_networkd = entry->via == TWR_VIA_NETPLAN_NETWORKD;

	twr_print(entry->id, TWR_NETPLAN_PREFIX "%s", entry->netdev);
	add(entry,
	    "    \"%s\":\n"
	    "      renderer: %s\n"
	    "      match:\n"
	    "        name: \"%s\"\n"
	    "      optional: true\n"
	    "      mtu: %u\n"
	    "      link-local: [%sipv6]\n",
	    entry->id, by_networkd ? "networkd" : "NetworkManager", entry->netdev, setting->mtu,
	    twr_setting_uses(setting, TWR_FROM_LINK_LOCAL) ? "ipv4, " : "");
	for (unsigned int i = 0, number = 0; i < setting->count; i++) {
		if (twr_is_static(&setting->addresses[i]))
			add(entry, "%s        - \"%s\"\n", number++ ? "" : "      addresses:\n",
			    TWR_PREFIX(&setting->addresses[i].prefix));
	}
	if (twr_setting_uses(setting, TWR_FROM_DHCP))
		add(entry, "      dhcp4: true\n"
			   "      dhcp4-overrides:\n"
			   "        use-routes: false\n"
			   "        use-dns: false\n"
			   "        use-mtu: false\n");
	if (by_networkd)
		add(entry, "      accept-ra: false\n");
	else
		add_passthrough(entry, uuid);
}

void twr_render_whole(struct twr_undo_entry *entry, const char *uuid)
{
	*entry->text = '\0';
	*entry->id = '\0';
	if (entry->via == TWR_VIA_KEYFILE)
		whole_keyfile(entry, uuid);
	else if (entry->via)
		whole_definition(entry, uuid);
}

static bool is_ethernet(const char *group)
{
	return !strcmp(group, "ethernet") || !strcmp(group, "802-3-ethernet");
}

static bool is_ours_to_set(const char *key)
{
	static const char *const keys[] = {
		"id", "uuid", "interface-name", "autoconnect", "autoconnect-priority", "timestamp",
	};

	for (size_t i = 0; i < TWR_LENGTH(keys); i++) {
		if (!strcmp(key, keys[i]))
			return true;
	}
	return false;
}

static void copy_keyfile(struct twr_undo_entry *entry, const char *uuid, const char *base)
{
	struct twr_ini ini = { .next = base };
	char group[sizeof(ini.group)] = "";

	add_identity(entry, uuid);
	while (twr_ini_next(&ini)) {
		if (!strcmp(ini.group, "connection") && !is_ours_to_set(ini.key))
			add(entry, "%s=%s\n", ini.key, ini.value);
	}
	add(entry, "\n[ethernet]\nmtu=%u\n", entry->setting.mtu);
	for (ini = (struct twr_ini){ .next = base }; twr_ini_next(&ini);) {
		if (is_ethernet(ini.group) && strcmp(ini.key, "mtu") != 0)
			add(entry, "%s=%s\n", ini.key, ini.value);
	}
	for (ini = (struct twr_ini){ .next = base }; twr_ini_next(&ini);) {
		if (is_ethernet(ini.group) || !strcmp(ini.group, "connection"))
			continue;
		if (strcmp(group, ini.group) != 0)
			add(entry, "\n[%s]\n", ini.group);
		twr_print(group, "%s", ini.group);
		add(entry, "%s=%s\n", ini.key, ini.value);
	}
}

void twr_render_mtu(struct twr_undo_entry *entry, const char *uuid, const char *base)
{
	*entry->text = '\0';
	twr_print(entry->id, "%s", entry->via == TWR_VIA_KEYFILE ? "" : base);
	if (entry->via == TWR_VIA_KEYFILE)
		copy_keyfile(entry, uuid, base);
	else
		add(entry, "    \"%s\":\n      mtu: %u\n", base, entry->setting.mtu);
}

/* It names no renderer at the top, since that would be every file's. */
bool twr_render_netplan(char text[TWR_NETPLAN_SIZE], const struct twr_undo_state *record)
{
	bool any = false;

	twr_format(text, TWR_NETPLAN_SIZE, HEADING "network:\n  version: 2\n");
	for (unsigned int i = 0; i < record->count; i++) {
		if (record->entries[i].via < TWR_VIA_NETPLAN_NM)
			continue;
		twr_append(text, TWR_NETPLAN_SIZE, "%s%s", any ? "" : "  ethernets:\n",
			   record->entries[i].text);
		any = true;
	}
	return any;
}

/* With slashes, a name may hold a dot. With the dash, a half that is absent is no error. */
bool twr_render_sysctl(char text[TWR_SYSCTL_SIZE], const struct twr_undo_state *record)
{
	twr_format(text, TWR_SYSCTL_SIZE, HEADING);
	for (unsigned int i = 0; i < record->arp.count; i++)
		twr_append(text, TWR_SYSCTL_SIZE, "-net/ipv4/conf/%s/arp_ignore = 1\n",
			   record->arp.netdevs[i]);
	for (unsigned int i = 0; i < record->address.announce.count; i++)
		twr_append(text, TWR_SYSCTL_SIZE, "-net/ipv4/conf/%s/arp_announce = 2\n",
			   record->address.announce.netdevs[i]);
	if (record->address.hashing)
		twr_append(text, TWR_SYSCTL_SIZE, "net/ipv4/fib_multipath_hash_policy = 1\n");
	return record->arp.count || record->address.announce.count || record->address.hashing;
}
