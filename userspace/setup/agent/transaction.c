// SPDX-License-Identifier: MIT
#include "transaction.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "address.h"
#include "arp.h"
#include "base/durable.h"
#include "base/error.h"
#include "base/format.h"
#include "base/sysfs.h"
#include "daemon.h"
#include "half_users.h"
#include "live.h"
#include "netlink.h"
#include "protocol.h"
#include "render.h"
#include "service.h"

#define JOURNAL "journal"
/* The agent of a run that has just ended may still be on its way out. */
#define LOCK_TRIES 30
#define LOCK_PAUSE_US 100000

int twr_transaction_lock(void)
{
	int fd;

	mkdir(TWR_SETUP_RUN_FOLDER, 0700);
	fd = open(TWR_SETUP_RUN_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return twr_fail(-errno, "cannot open " TWR_SETUP_RUN_FOLDER ": %s",
				strerror(errno));
	for (unsigned int tries = 0; tries < LOCK_TRIES; tries++, usleep(LOCK_PAUSE_US)) {
		if (!flock(fd, LOCK_EX | LOCK_NB))
			return 0;
	}
	close(fd);
	return twr_fail(-EBUSY, "another 'twinrail setup' is at work there, or is rolling back");
}

/* What was kept in no file has gone with the boot in which it was done. */
static int load(struct twr_undo_state *record)
{
	char boot[TWR_BOOT_ID_SIZE];
	int error = twr_undo_state_load(record, "");

	twr_sysfs_read(boot, sizeof(boot), "/proc/sys/kernel/random/boot_id");
	for (unsigned int i = 0; i < record->count && strcmp(boot, record->boot) != 0; i++)
		record->entries[i].changed &= record->entries[i].via != TWR_VIA_NOTHING;
	twr_print(record->boot, "%s", boot);
	return error;
}

static int save_journal(struct twr_transaction *transaction)
{
	return twr_undo_state_write(&transaction->journal, TWR_SETUP_RUN_FOLDER, JOURNAL);
}

static int clear_journal(struct twr_transaction *transaction)
{
	memset(&transaction->journal, 0, sizeof(transaction->journal));
	transaction->journal.serial = transaction->record.serial;
	return twr_file_remove(TWR_SETUP_RUN_FOLDER, TWR_ROUTING_FILE) ?:
		       twr_file_remove(TWR_SETUP_RUN_FOLDER, JOURNAL);
}

static void remember(int *first, char text[TWR_ERROR_SIZE], int error)
{
	if (error && !*first) {
		*first = error;
		twr_format(text, TWR_ERROR_SIZE, "%s", twr_last_error());
	}
}

/* No step waits on the success of another: as much as can be put back, is. */
static int recover(struct twr_transaction *transaction)
{
	const struct twr_undo_state *journal = &transaction->journal;
	int error =
		load(&transaction->record) ?:
			twr_undo_state_read(&transaction->journal, TWR_SETUP_RUN_FOLDER, JOURNAL);
	char text[TWR_ERROR_SIZE];

	if (error)
		return error == -ENOENT ? clear_journal(transaction) : error;
	if (journal->serial == transaction->record.serial) {
		/* First, while the links over which it tells the others are still up. */
		remember(&error, text, journal->joined ? twr_setup_leave() : 0);
		remember(
			&error, text,
			twr_address_restore(&journal->address, transaction->record.address.number));
		remember(&error, text, twr_service_install(journal, NULL));
		remember(&error, text, twr_live_restore(journal));
		twr_arp_restore(&journal->arp);
	} else {
		remember(&error, text, twr_service_install(journal, NULL));
	}
	remember(&error, text, clear_journal(transaction));
	return error ? twr_fail(error, "%s", text) : 0;
}

int twr_transaction_begin(struct twr_transaction *transaction)
{
	return twr_transaction_lock() ?: recover(transaction);
}

bool twr_transaction_is_open(const struct twr_transaction *transaction)
{
	return !transaction->committed &&
	       (transaction->journal.count || transaction->journal.arp.count ||
		transaction->journal.address.number || transaction->journal.joined);
}

static struct twr_undo_entry *touch(struct twr_transaction *transaction, unsigned int place)
{
	const struct twr_own_half *own = &transaction->found.halves[place];
	bool known = twr_undo_entry_find(&transaction->journal, own->state.link.name);
	struct twr_undo_entry *entry =
		twr_undo_entry_add(&transaction->journal, own->state.link.name);

	if (known)
		return entry;
	entry->before = (struct twr_snapshot){
		.up = own->state.link.up,
		.accept_ra = twr_link_sysctl(own->state.link.name, "ipv6", "accept_ra"),
		.disable_ipv6 = twr_link_sysctl(own->state.link.name, "ipv6", "disable_ipv6"),
		.profile_mtu = own->state.manager.profile.mtu,
		.setting = transaction->found.survey.halves[place].setting,
	};
	twr_print(entry->before.uuid, "%s", own->state.manager.uuid);
	twr_print(entry->before.file, "%s", own->state.manager.file);
	return entry;
}

static bool may_change(const struct twr_transaction *transaction, unsigned int place)
{
	const struct twr_survey_half *half = &transaction->found.survey.halves[place];

	return *half->netdev && half->hold != TWR_HOLD_ALL;
}

int twr_transaction_wake(struct twr_transaction *transaction)
{
	int error = 0;

	for (unsigned int i = 0; !error && i < TWR_HALVES; i++) {
		const struct twr_net_link *link = &transaction->found.halves[i].state.link;

		if (!may_change(transaction, i) || link->up)
			continue;
		touch(transaction, i);
		error = save_journal(transaction);
		if (error)
			break;
		/* A router on its switch must not give it a default route. */
		twr_link_set_sysctl(link->name, "ipv6", "accept_ra", 0);
		error = twr_link_set_up(link, true);
	}
	return error;
}

int twr_transaction_widen(struct twr_transaction *transaction, unsigned int halves)
{
	int error = twr_transaction_wake(transaction);

	for (unsigned int i = 0; !error && i < TWR_HALVES; i++) {
		const struct twr_net_link *link = &transaction->found.halves[i].state.link;

		if (!(halves >> i & 1) || !may_change(transaction, i) || link->mtu >= TWR_JUMBO_MTU)
			continue;
		touch(transaction, i);
		error = save_journal(transaction);
		/* A half that refuses goes on sending small beacons, which is answer enough. */
		if (!error)
			twr_link_set_mtu(link, TWR_JUMBO_MTU);
	}
	return error;
}

static int compare(const struct twr_survey *then, const struct twr_survey *now)
{
	if (*now->job)
		return twr_fail(-EBUSY, "a job has started: %s", now->job);
	for (unsigned int i = 0; i < TWR_HALVES; i++) {
		const struct twr_survey_half *was = &then->halves[i], *is = &now->halves[i];

		if (strcmp(was->netdev, is->netdev) != 0 || is->hold > was->hold ||
		    was->setting.mtu != is->setting.mtu ||
		    (was->up && !twr_setting_same_addresses(&was->setting, &is->setting)))
			return twr_fail(-ESTALE,
					"%s has changed since the plan was made; run set-up again",
					*was->netdev ? was->netdev : is->netdev);
	}
	return 0;
}

int twr_transaction_confirm(struct twr_transaction *transaction)
{
	twr_auto_free struct twr_gathered *now = twr_zalloc(1, sizeof(*now));
	int error = twr_gather(now, &transaction->record);

	if (!error) {
		error = compare(&transaction->found.survey, &now->survey);
		twr_print(transaction->found.survey.undo_fault, "%s", now->survey.undo_fault);
	}
	return error;
}

static int render(struct twr_undo_entry *entry, const struct twr_own_half *own,
		  const struct twr_setting *old)
{
	const struct twr_manager *manager = &own->state.manager;
	char uuid[TWR_UUID_SIZE], base[TWR_PROFILE_SIZE];
	ssize_t length;

	twr_render_uuid(uuid, own->state.link.mac);
	if (!own->amendable || !old->count || twr_setting_uses(old, TWR_FROM_HAND) ||
	    !twr_setting_same_addresses(old, &entry->setting) ||
	    !strncmp(manager->netplan_id, TWR_NETPLAN_PREFIX, strlen(TWR_NETPLAN_PREFIX)) ||
	    !strncmp(entry->id, TWR_NETPLAN_PREFIX, strlen(TWR_NETPLAN_PREFIX))) {
		twr_render_whole(entry, uuid);
		return 0;
	}
	if (entry->via != TWR_VIA_KEYFILE) {
		twr_render_mtu(entry, uuid, manager->netplan_id);
		return 0;
	}
	length = twr_file_read("", manager->file, base, sizeof(base));
	twr_render_mtu(entry, uuid, base);
	return length < 0 ? (int)length : 0;
}

static int enter_change(struct twr_transaction *transaction, unsigned int place,
			const struct twr_change *change)
{
	const struct twr_own_half *own = &transaction->found.halves[place];
	struct twr_undo_entry *kept = twr_undo_entry_add(&transaction->next, own->state.link.name),
			      *tried;
	int error;

	if (!kept)
		return twr_fail(-ENOSPC, "too many interfaces have been set up; run --undo first");
	kept->narrow = change->narrow;
	if (!change->apply)
		return 0;
	if (!may_change(transaction, place))
		return twr_fail(-EPERM, "%s %s, and may not change", own->state.link.name,
				transaction->found.survey.halves[place].why);
	tried = touch(transaction, place);
	if (!kept->changed)
		kept->before = tried->before;
	twr_print(tried->former_id, "%s", kept->id);
	kept->changed = true;
	kept->via = own->via;
	kept->setting = change->setting;
	error = render(kept, own, &tried->before.setting);
	tried->changed = true;
	tried->via = kept->via;
	tried->setting = kept->setting;
	twr_print(tried->id, "%s", kept->id);
	return error;
}

int twr_transaction_apply(struct twr_transaction *transaction,
			  const struct twr_change changes[TWR_HALVES], uint32_t address)
{
	const struct twr_survey *survey = &transaction->found.survey;
	int error = 0;

	transaction->next = transaction->record;
	for (unsigned int i = 0; !error && i < TWR_HALVES; i++) {
		const struct twr_survey_half *half = &survey->halves[i];

		if (*half->netdev && (changes[i].apply || changes[i].narrow != half->was_narrow))
			error = enter_change(transaction, i, &changes[i]);
		if (!error && changes[i].arp_ignore && half->answers_for_others)
			error = twr_arp_enter(&transaction->next.arp, half->netdev) ?:
					twr_arp_enter(&transaction->journal.arp, half->netdev);
	}
	if (!error && address)
		error = twr_address_enter(&transaction->next.address, survey, address) ?:
				twr_address_enter(&transaction->journal.address, survey, address);
	return error								      ?:
		       save_journal(transaction)				      ?:
		       twr_arp_apply(&transaction->journal.arp, &transaction->found)  ?:
		       twr_service_install(&transaction->journal, &transaction->next) ?:
		       twr_live_apply(&transaction->journal)			      ?:
		       twr_address_apply(&transaction->journal.address);
}

int twr_transaction_note_join(struct twr_transaction *transaction)
{
	transaction->journal.joined = true;
	transaction->next.joined = true;
	return save_journal(transaction);
}

int twr_transaction_check(const struct twr_transaction *transaction)
{
	const struct twr_net_route *was = &transaction->found.default_route, *is;
	twr_auto(twr_net_free) struct twr_net net = { 0 };
	int error = twr_net_read(&net);

	if (error)
		return error;
	is = twr_net_default_route(&net);
	if (was->ifindex &&
	    (!is || is->ifindex != was->ifindex || !twr_prefix_equal(&is->via, &was->via)))
		error = twr_fail(-ENETUNREACH, "its default route has changed");
	return error;
}

/* Only root can read the record. Without this copy, users still reach the nodes by name. */
static void publish_hosts(const struct twr_words *hosts)
{
	twr_auto_free char *text = twr_words_join(hosts, "\n");

	if (hosts->count && !twr_folder_make(TWR_HOSTS_FOLDER))
		twr_file_save(TWR_HOSTS_FILE, text, strlen(text), 0644);
}

int twr_transaction_commit(struct twr_transaction *transaction, const struct twr_words *hosts)
{
	struct twr_undo_state *next = &transaction->next;
	int error;

	publish_hosts(hosts);
	if (hosts->count)
		next->host_count = 0;
	twr_for_each_word(host, hosts)
		twr_format(next->hosts[next->host_count++], TWR_HOST_TEXT, "%s", *host);
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): padding costs at most a write */
	if (!memcmp(next, &transaction->record, sizeof(*next)) &&
	    !twr_transaction_is_open(transaction))
		return 0;
	next->serial++;
	error = twr_undo_state_commit(&transaction->record, next, "") ?:
			twr_service_install(&transaction->journal, NULL);
	transaction->committed = true;
	return error;
}

int twr_transaction_roll_back(struct twr_transaction *transaction)
{
	int error = 0;

	/* A commit that failed may have come to either end. */
	if (transaction->committed)
		error = twr_undo_state_load(&transaction->next, "");
	if (transaction->committed && !error &&
	    transaction->next.serial != transaction->record.serial)
		error = twr_undo_state_commit(&transaction->next, &transaction->record, "");
	transaction->committed = false;
	return error ?: recover(transaction);
}

int twr_transaction_end(struct twr_transaction *transaction)
{
	return transaction->committed ? clear_journal(transaction) : recover(transaction);
}

/* The record is the journal of every run so far: once the files are gone, it rolls them back. */
int twr_transaction_undo(struct twr_transaction *transaction)
{
	struct twr_undo_state *journal = &transaction->journal;
	int error;

	if (*transaction->found.survey.undo_fault)
		return twr_fail(-EBUSY, "%s", transaction->found.survey.undo_fault);
	if (!transaction->record.serial)
		return 0;
	unlink(TWR_HOSTS_FILE);
	memset(journal, 0, sizeof(*journal));
	memset(&transaction->next, 0, sizeof(transaction->next));
	journal->joined = transaction->found.survey.joined_by_setup;
	journal->arp = transaction->record.arp;
	journal->address = transaction->record.address;
	for (unsigned int i = 0; i < transaction->record.count; i++) {
		if (transaction->record.entries[i].changed)
			journal->entries[journal->count++] = transaction->record.entries[i];
	}
	error = save_journal(transaction) ?:
			twr_undo_state_commit(&transaction->record, &transaction->next, "");
	return error ?: recover(transaction);
}
