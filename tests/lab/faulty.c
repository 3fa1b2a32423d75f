// SPDX-License-Identifier: MIT
/* A module that misbehaves on request, to prove that the lab notices. */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched.h>

static char *fault = "";
module_param(fault, charp, 0444);

static int __init faulty_init(void)
{
	struct page *page;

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
