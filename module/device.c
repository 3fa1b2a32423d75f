// SPDX-License-Identifier: GPL-2.0
/* /dev/twinrail. uapi/twinrail_ioctl.h says what each call does. */
#include "device.h"

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "channel.h"
#include "reregister.h"
#include "poller.h"
#include "region.h"
#include "ring.h"

union twr_ioc {
	struct twr_ioc_hello hello;
	struct twr_ioc_region region;
	struct twr_ioc_ring ring;
	struct twr_ioc_handle handle;
	struct twr_ioc_open open;
	struct twr_ioc_export export;
	struct twr_ioc_wait wait;
	struct twr_ioc_query query;
	struct twr_ioc_close close;
	struct twr_ioc_detour detour;
	struct twr_ioc_mend mend;
};

static int greet(struct twr_mod_domain *domain, struct twr_ioc_hello *hello)
{
	int error = twr_eng_hello(hello);

	if (!error)
		WRITE_ONCE(domain->greeted, true);
	return error;
}

static int set_up(struct twr_mod_domain *domain, unsigned int command, union twr_ioc *arg)
{
	switch (command) {
	case TWR_IOC_REGION_ADD:
		return twr_region_add(domain, &arg->region);
	case TWR_IOC_REGION_REMOVE:
		return twr_region_remove(domain, &arg->handle);
	case TWR_IOC_RING_ADD:
		return twr_ring_add(domain, &arg->ring);
	case TWR_IOC_RING_REMOVE:
		return twr_ring_remove(domain, &arg->handle);
	case TWR_IOC_CHANNEL_OPEN:
		return twr_channel_open(domain, &arg->open);
	default:
		return -ENOTTY;
	}
}

/* A call that is quick, or that waits for a peer, must not queue behind a slow pin. */
static int dispatch(struct twr_mod_domain *domain, unsigned int command, union twr_ioc *arg)
{
	int error;

	if (command == TWR_IOC_HELLO)
		return greet(domain, &arg->hello);
	if (!READ_ONCE(domain->greeted))
		return -EPROTO;

	switch (command) {
	case TWR_IOC_WAKE:
		twr_poller_wake();
		return 0;
	case TWR_IOC_CHANNEL_EXPORT:
		return twr_channel_export(domain, &arg->export);
	case TWR_IOC_CHANNEL_WAIT:
		return twr_channel_wait(domain, &arg->wait);
	case TWR_IOC_CHANNEL_QUERY:
		return twr_channel_query(domain, &arg->query);
	case TWR_IOC_CHANNEL_DETOUR:
		return twr_channel_detour(domain, &arg->detour);
	case TWR_IOC_CHANNEL_CLOSE:
		return twr_channel_close(domain, &arg->close);
	case TWR_IOC_MEND:
		return twr_reregister(domain, &arg->mend);
	default:
		error = twr_domain_lock(domain);
		if (error)
			return error;
		error = set_up(domain, command, arg);
		twr_domain_unlock(domain);
		return error;
	}
}

static long twr_ioctl(struct file *file, unsigned int command, unsigned long address)
{
	struct twr_mod_domain *domain = file->private_data;
	void __user *user = (void __user *)address;
	size_t size = _IOC_SIZE(command);
	union twr_ioc arg;
	int error;

	if (_IOC_TYPE(command) != TWR_IOC_TYPE || size > sizeof(arg))
		return -ENOTTY;
	if (current->mm != domain->mm)
		return -EPERM;
	memset(&arg, 0, sizeof(arg));
	if ((_IOC_DIR(command) & _IOC_WRITE) && copy_from_user(&arg, user, size))
		return -EFAULT;

	error = dispatch(domain, command, &arg);
	if (error && !(command == TWR_IOC_HELLO && error == -EPROTONOSUPPORT))
		return error;
	if ((_IOC_DIR(command) & _IOC_READ) && copy_to_user(user, &arg, size))
		return -EFAULT;
	return error;
}

static int twr_open(struct inode *inode, struct file *file)
{
	struct twr_mod_domain *domain;

	if (!current->mm)
		return -EPERM;
	domain = twr_domain_create();
	if (IS_ERR(domain))
		return PTR_ERR(domain);
	file->private_data = domain;
	return nonseekable_open(inode, file);
}

/*
 * A forked child keeps the file open after the opener has died, and could keep its peers waiting
 * for ever. So the domain ends when the opener's files close without its address space.
 */
static int twr_flush(struct file *file, fl_owner_t owner)
{
	struct twr_mod_domain *domain = file->private_data;

	if (owner == domain->opener && current->mm != domain->mm)
		twr_domain_orphan(domain);
	return 0;
}

static int twr_release(struct inode *inode, struct file *file)
{
	twr_domain_destroy(file->private_data);
	return 0;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = twr_open,
	.flush = twr_flush,
	.release = twr_release,
	.unlocked_ioctl = twr_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &operations,
	.mode = 0660,
};

int twr_device_init(void)
{
	return misc_register(&device);
}

void twr_device_exit(void)
{
	misc_deregister(&device);
}
