// SPDX-License-Identifier: MIT
/* A module that misbehaves on request, to prove that the lab notices. */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/sched.h>
#include <linux/slab.h>

static char *fault = "";
module_param(fault, charp, 0444);

static DEFINE_MUTEX(first);
static DEFINE_MUTEX(second);
static char *block;

static void lock_both(struct mutex *outer, struct mutex *inner)
{
	mutex_lock(outer);
	mutex_lock(inner);
	mutex_unlock(inner);
	mutex_unlock(outer);
}

/* What only a sanitizer notices. The locks come first: a KASAN report turns lockdep off. */
static void misbehave_quietly(void)
{
	lock_both(&first, &second);
	lock_both(&second, &first);
	WRITE_ONCE(block, kzalloc(100, GFP_KERNEL));
	WRITE_ONCE(block[0], 1 << (strlen(fault) + 32));
	kfree(block);
	fault[0] = *READ_ONCE(block);
	for (int i = 0; i < 100; i++)
		WRITE_ONCE(block, kzalloc(100, GFP_KERNEL));
}

static int __init faulty_init(void)
{
	struct page *page;

	if (!strcmp(fault, "quiet"))
		misbehave_quietly();
	if (!strcmp(fault, "oops"))
		BUG();
	if (!strcmp(fault, "reference"))
		__module_get(THIS_MODULE);
	if (!strcmp(fault, "pin") && pin_user_pages_fast(current->mm->arg_start, 1, 0, &page) != 1)
		return -EFAULT;
	return 0;
}

static void __exit faulty_exit(void)
{
	WARN_ON(!strcmp(fault, "warning"));
}

module_init(faulty_init);
module_exit(faulty_exit);
MODULE_DESCRIPTION("Faults for the lab's own tests");
MODULE_LICENSE("Dual MIT/GPL");
