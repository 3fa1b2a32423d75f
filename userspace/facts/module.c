// SPDX-License-Identifier: MIT
#include "module.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sysfs.h"

#define EFI_GLOBAL(name) "sys/firmware/efi/efivars/" name "-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define EFI_SHIM(name) "sys/firmware/efi/efivars/" name "-605dab50-e046-4300-abb6-3dd810dd8b23"
#define EFI_ATTRIBUTES 4 /* bytes before a variable's value */
#define LONGEST_FILE 262144

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

struct bytes {
	char *at;
	size_t length;
};

/* The caller frees it. */
static struct bytes read_bytes(int folder, const char *path)
{
	int fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct bytes bytes = { .at = fd < 0 ? NULL : malloc(LONGEST_FILE) };
	ssize_t more;

	while (bytes.at &&
	       (more = read(fd, bytes.at + bytes.length, LONGEST_FILE - bytes.length)) > 0)
		bytes.length += more;
	twr_sysfs_close(fd);
	return bytes;
}

static bool exists(int folder, const char *path)
{
	return !faccessat(folder, path, F_OK, 0);
}

static bool efi_flag(int root, const char *path)
{
	struct bytes variable = read_bytes(root, path);
	bool set = variable.length > EFI_ATTRIBUTES && variable.at[EFI_ATTRIBUTES] == 1;

	free(variable.at);
	return set;
}

/* A list of keys holds each certificate whole. */
static bool lists_key(int root, const char *path, struct bytes key)
{
	struct bytes list = read_bytes(root, path);
	bool found = list.length && key.length && memmem(list.at, list.length, key.at, key.length);

	free(list.at);
	return found;
}

static void read_key(struct twr_module_facts *facts, int root)
{
	/* Ubuntu's DKMS signs with the first, and Debian's with the second. */
	static const char *const keys[] = { "/var/lib/shim-signed/mok/MOK.der",
					    "/var/lib/dkms/mok.pub" };
	struct bytes key;

	for (size_t i = 0; i < COUNT(keys) && !facts->key; i++) {
		if (exists(root, keys[i] + 1))
			facts->key = keys[i];
	}
	if (!facts->key)
		return;
	key = read_bytes(root, facts->key + 1);
	facts->enrolled = lists_key(root, EFI_SHIM("MokListRT"), key) ||
			  lists_key(root, "sys/firmware/efi/mok-variables/MokListRT", key);
	facts->pending = lists_key(root, EFI_SHIM("MokNew"), key);
	free(key.at);
}

static void read_signatures(struct twr_module_facts *facts, int root)
{
	char forced[8], lockdown[64];

	/* The second is shim's own switch, which `mokutil --disable-validation` sets. */
	facts->secure_boot = efi_flag(root, EFI_GLOBAL("SecureBoot")) &&
			     !efi_flag(root, EFI_SHIM("MokSBStateRT"));
	twr_sysfs_read(root, forced, sizeof(forced), "sys/module/module/parameters/sig_enforce");
	twr_sysfs_read(root, lockdown, sizeof(lockdown), "sys/kernel/security/lockdown");
	facts->signatures = facts->secure_boot || *forced == 'Y' ||
			    strstr(lockdown, "[integrity]") ||
			    strstr(lockdown, "[confidentiality]");
}

/* It may be compressed. */
static void note_module(const char *name, void *context)
{
	static const char file[] = "twinrail.ko";

	*(bool *)context |= !strncmp(name, file, strlen(file));
}

static void read_build(struct twr_module_facts *facts, const char *root)
{
	static const char *const places[] = { "updates/dkms", "updates", "extra" };
	int modules = *facts->kernel && !strchr(facts->kernel, '/') ?
			      twr_sysfs_open("%s/lib/modules/%s", root, facts->kernel) :
			      -1;

	facts->has_modules = modules >= 0;
	facts->has_headers = exists(modules, "build/Makefile");
	for (size_t i = 0; i < COUNT(places); i++)
		twr_sysfs_list(modules, places[i], note_module, &facts->built);
	twr_sysfs_close(modules);
}

void twr_module_facts_read(struct twr_module_facts *facts, const char *root)
{
	int folder = twr_sysfs_open("%s/", root);

	memset(facts, 0, sizeof(*facts));
	twr_sysfs_read(folder, facts->kernel, sizeof(facts->kernel), "proc/sys/kernel/osrelease");
	facts->loaded = exists(folder, "sys/module/twinrail");
	facts->in_dkms = exists(folder, "var/lib/dkms/twinrail");
	read_build(facts, root);
	read_signatures(facts, folder);
	read_key(facts, folder);
	twr_sysfs_close(folder);
}

static enum twr_module_cause cause_of(const struct twr_module_facts *facts)
{
	if (facts->loaded)
		return TWR_MODULE_LOADED;
	if (facts->has_modules && !facts->built) {
		if (!facts->in_dkms)
			return TWR_MODULE_NOT_INSTALLED;
		return facts->has_headers ? TWR_MODULE_NOT_BUILT : TWR_MODULE_NO_HEADERS;
	}
	if (!facts->signatures || facts->enrolled)
		return TWR_MODULE_NOT_LOADED;
	if (!facts->key)
		return TWR_MODULE_NO_KEY;
	return facts->pending ? TWR_MODULE_KEY_PENDING : TWR_MODULE_KEY_NOT_ENROLLED;
}

#define SAY(text, ...) snprintf(text, sizeof(text), __VA_ARGS__)
#define AT_BOOT "reboot with a screen and keyboard attached, and choose \"Enroll MOK\""

struct twr_module_finding twr_module_why(const struct twr_module_facts *facts)
{
	const char *rule =
		facts->secure_boot ? "Secure Boot is on" : "this kernel loads only signed modules";
	struct twr_module_finding found = { .cause = cause_of(facts) };

	switch (found.cause) {
	case TWR_MODULE_LOADED:
		break;
	case TWR_MODULE_NOT_INSTALLED:
		SAY(found.why, "the module is not installed");
		SAY(found.cure, "install the package twinrail-dkms");
		break;
	case TWR_MODULE_NO_HEADERS:
		SAY(found.why, "DKMS has not built the module: kernel %s has no headers",
		    facts->kernel);
		SAY(found.cure, "run 'sudo apt install linux-headers-$(uname -r)'");
		break;
	case TWR_MODULE_NOT_BUILT:
		SAY(found.why, "DKMS has not built the module for kernel %s", facts->kernel);
		SAY(found.cure,
		    "run 'sudo dkms autoinstall', which says if this kernel is not supported");
		break;
	case TWR_MODULE_NO_KEY:
		SAY(found.why, "%s, and no key to sign the module was found", rule);
		SAY(found.cure,
		    "run 'sudo update-secureboot-policy --new-key' and 'sudo dpkg-reconfigure twinrail-dkms'; 'twinrail status' then says how to enrol the key");
		break;
	case TWR_MODULE_KEY_NOT_ENROLLED:
		SAY(found.why, "%s, and the key that signs the module is not enrolled", rule);
		SAY(found.cure, "run 'sudo mokutil --import %s', " AT_BOOT, facts->key);
		break;
	case TWR_MODULE_KEY_PENDING:
		SAY(found.why, "%s, and the key that signs the module waits to be enrolled", rule);
		SAY(found.cure, AT_BOOT);
		break;
	case TWR_MODULE_NOT_LOADED:
		SAY(found.why, "the module is not loaded");
		SAY(found.cure, "run 'sudo modprobe twinrail'; if it fails, 'sudo dmesg' says why");
		break;
	}
	return found;
}
