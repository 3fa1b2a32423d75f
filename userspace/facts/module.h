/* SPDX-License-Identifier: MIT */
/* Why twinrail.ko is not loaded. @root is where sys/ is: "" for this machine, or a saved tree. */
#ifndef TWR_FACTS_MODULE_H
#define TWR_FACTS_MODULE_H

#include <stdbool.h>

#define TWR_MODULE_TEXT_SIZE 240

struct twr_module_facts {
	char kernel[65]; /* as `uname -r` prints it; empty if unknown */
	bool loaded;
	bool secure_boot;
	bool signatures; /* the kernel loads only signed modules, for Secure Boot or otherwise */
	bool has_modules; /* this kernel's folder of modules is there; a saved tree may lack it */
	bool has_headers;
	bool in_dkms;
	bool built; /* for this kernel */
	const char *key; /* the certificate that DKMS signs with, or NULL */
	bool enrolled;
	bool pending; /* it is imported, and waits for a reboot */
};

enum twr_module_cause {
	TWR_MODULE_LOADED,
	TWR_MODULE_NOT_INSTALLED,
	TWR_MODULE_NO_HEADERS,
	TWR_MODULE_NOT_BUILT,
	TWR_MODULE_NO_KEY,
	TWR_MODULE_KEY_NOT_ENROLLED,
	TWR_MODULE_KEY_PENDING,
	TWR_MODULE_NOT_LOADED, /* and nothing is known to stand in the way */
};

/* Both texts are empty for a module that is loaded. */
struct twr_module_finding {
	enum twr_module_cause cause;
	char why[TWR_MODULE_TEXT_SIZE];
	char cure[TWR_MODULE_TEXT_SIZE];
};

/* Needs no privilege. What cannot be read counts as absent. */
void twr_module_facts_read(struct twr_module_facts *facts, const char *root);
struct twr_module_finding twr_module_why(const struct twr_module_facts *facts);

#endif /* TWR_FACTS_MODULE_H */
