// SPDX-License-Identifier: MIT
/*
 * Preloading catches linked callers, but ctypes asks one library for each name. So we stand in
 * dlsym() too. We never answer: we only choose which library the real dlsym() is asked about.
 */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <string.h>

#include "real.h"

/* Both ABIs return this in two registers. */
struct lookup {
	void *handle;
	twr_dlsym_function *dlsym;
};

struct lookup twr_front_redirect(void *handle, const char *name);

/* dlsym() takes RTLD_NEXT and RTLD_DEFAULT relative to its return address, so we must jump to it. */
#if defined(__x86_64__)
#define TRAMPOLINE                  \
	"endbr64\n"                 \
	"push %rsi\n"               \
	"call twr_front_redirect\n" \
	"pop %rsi\n"                \
	"mov %rax, %rdi\n"          \
	"jmp *%rdx\n"
#elif defined(__aarch64__)
#define TRAMPOLINE                   \
	"hint #34\n" /* bti c */     \
	"stp x1, x30, [sp, #-16]!\n" \
	"bl twr_front_redirect\n"    \
	"mov x16, x1\n"              \
	"ldp x1, x30, [sp], #16\n"   \
	"br x16\n"
#else
#error "The front is written for arm64 and x86-64 only"
#endif

__asm__(".pushsection .text\n.balign 16\n.globl dlsym\n.type dlsym, %function\ndlsym:\n" TRAMPOLINE
	".size dlsym, . - dlsym\n.popsection\n");

static Dl_info owner_of(const void *address)
{
	Dl_info owner;

	return address && dladdr(address, &owner) ? owner : (Dl_info){ 0 };
}

static Dl_info find_owner(void *handle, const char *name)
{
	return owner_of(twr_real_dlsym()(handle, name));
}

/* Where to look for @name, given that the caller wants NCCL's. */
static void *choose_library(const char *name)
{
	const struct twr_real *real = twr_real();
	void *front = dlopen(owner_of(twr_front_redirect).dli_fname, RTLD_LAZY | RTLD_NOLOAD);

	/* With no NCCL, the lookup must fail as it would without us. */
	if (!real)
		return dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	if (twr_real_dlsym()(real->handle, name) && twr_real_dlsym()(front, name))
		return front;
	return real->handle;
}

static void *redirect(void *handle, const char *name)
{
	Dl_info owner = find_owner(handle, name), nccl;
	const struct twr_real *real;

	if (owner.dli_fbase == owner_of(twr_front_redirect).dli_fbase)
		return choose_library(name);
	if (handle == RTLD_DEFAULT)
		return handle;
	/* NCCL's plugins have such names too, but not this one. */
	nccl = find_owner(handle, "ncclGetVersion");
	real = nccl.dli_fbase && nccl.dli_fbase == owner.dli_fbase ? twr_real() : NULL;
	if (!real)
		return handle;
	if (nccl.dli_fbase != owner_of(real->ncclAllReduce).dli_fbase)
		twr_real_say_doubled(nccl.dli_fname);
	return choose_library(name);
}

__attribute__((used)) struct lookup twr_front_redirect(void *handle, const char *name)
{
	if (handle != RTLD_NEXT && name && !strncmp(name + (*name == 'p'), "nccl", 4))
		handle = redirect(handle, name);
	return (struct lookup){ handle, twr_real_dlsym() };
}
