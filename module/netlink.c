// SPDX-License-Identifier: GPL-2.0
/* The daemon's way in. uapi/twinrail_netlink.h says what each command does. */
#include "netlink.h"

#include <linux/module.h>
#include <net/genetlink.h>

#include "reregister.h"
#include "ops.h"
#include "peer.h"
#include "poller.h"
#include "quota.h"

#define TWR_SMALL_MESSAGE 256
#define TWR_OUTBOX_MESSAGES 16384

static struct genl_family family;

/* The attached socket's port, or zero. */
static atomic_t daemon_port;
static bool leaving;

static const struct nla_policy policy[TWR_ATTR_MAX + 1] = {
	[TWR_ATTR_PEER_ID] = { .type = NLA_U64 },
	[TWR_ATTR_PEER_NAME] = { .type = NLA_NUL_STRING, .len = TWR_NAME_SIZE - 1 },
	[TWR_ATTR_PAYLOAD] = { .type = NLA_BINARY, .len = TWR_CONTROL_MAX },
	[TWR_ATTR_RAIL_ID] = NLA_POLICY_MAX(NLA_U8, TWR_PEER_RAILS - 1),
	[TWR_ATTR_DEVICE] = { .type = NLA_NUL_STRING, .len = IB_DEVICE_NAME_MAX - 1 },
	/* An address handle has eight bits for it. */
	[TWR_ATTR_GID_INDEX] = NLA_POLICY_MAX(NLA_U16, U8_MAX),
	[TWR_ATTR_REMOTE_GID] = NLA_POLICY_EXACT_LEN(sizeof(union ib_gid)),
	[TWR_ATTR_REMOTE_MAC] = NLA_POLICY_ETH_ADDR,
	[TWR_ATTR_MTU] = { .type = NLA_U32 },
	[TWR_ATTR_PROVED] = { .type = NLA_FLAG },
	[TWR_ATTR_TRAFFIC_CLASS] = { .type = NLA_U8 },
};

/* @wanted has a bit for each attribute. */
static bool lacks(struct genl_info *info, unsigned long wanted)
{
	unsigned int attr;

	for_each_set_bit(attr, &wanted, TWR_ATTR_MAX + 1) {
		if (GENL_REQ_ATTR_CHECK(info, attr)) {
			GENL_SET_ERR_MSG(info, "an attribute is missing");
			return true;
		}
	}
	return false;
}

static struct twr_mod_peer *named_peer(struct genl_info *info)
{
	struct twr_mod_peer *peer = twr_peer_find(nla_get_u64(info->attrs[TWR_ATTR_PEER_ID]));

	if (!peer)
		GENL_SET_ERR_MSG(info, "no such peer");
	return peer;
}

bool twr_netlink_attached(void)
{
	return atomic_read(&daemon_port);
}

static int attach(struct sk_buff *skb, struct genl_info *info)
{
	u32 attached = atomic_cmpxchg(&daemon_port, 0, info->snd_portid);

	if (attached && attached != info->snd_portid) {
		GENL_SET_ERR_MSG(info, "another daemon is attached");
		return -EBUSY;
	}
	return 0;
}

static int socket_closed(struct notifier_block *block, unsigned long event, void *data)
{
	struct netlink_notify *notify = data;

	if (event == NETLINK_URELEASE && notify->protocol == NETLINK_GENERIC &&
	    net_eq(notify->net, &init_net))
		atomic_cmpxchg(&daemon_port, notify->portid, 0);
	return NOTIFY_DONE;
}

static int control(struct sk_buff *skb, struct genl_info *info)
{
	struct nlattr *payload = info->attrs[TWR_ATTR_PAYLOAD];
	bool known;

	if (lacks(info, BIT(TWR_ATTR_PEER_ID) | BIT(TWR_ATTR_PAYLOAD)))
		return -EINVAL;
	twr_engine_lock();
	known = twr_eng_control(&twr_engine, nla_get_u64(info->attrs[TWR_ATTR_PEER_ID]),
				nla_data(payload), nla_len(payload));
	twr_engine_unlock_and_wake();
	return known ? 0 : -ESRCH;
}

static int peer_set(struct sk_buff *skb, struct genl_info *info)
{
	int error;

	if (lacks(info, BIT(TWR_ATTR_PEER_ID) | BIT(TWR_ATTR_PEER_NAME)))
		return -EINVAL;
	twr_engine_lock();
	error = twr_peer_set(nla_get_u64(info->attrs[TWR_ATTR_PEER_ID]),
			     nla_data(info->attrs[TWR_ATTR_PEER_NAME]));
	twr_engine_unlock();
	if (error == -EEXIST)
		GENL_SET_ERR_MSG(info, "another peer has that name");
	else if (error)
		GENL_SET_ERR_MSG(info, "no room for another peer");
	return error;
}

static int peer_del(struct sk_buff *skb, struct genl_info *info)
{
	struct twr_mod_peer *peer;

	if (lacks(info, BIT(TWR_ATTR_PEER_ID)))
		return -EINVAL;
	twr_engine_lock();
	peer = named_peer(info);
	if (peer)
		twr_peer_delete(peer);
	twr_engine_unlock_and_wake();
	return peer ? 0 : -ENOENT;
}

/* Gives the rail @path, on the device that the message names, or takes it away for NULL. */
static int store_path(struct genl_info *info, struct twr_mod_path *path)
{
	u8 id = nla_get_u8(info->attrs[TWR_ATTR_RAIL_ID]);
	struct twr_mod_peer *peer = named_peer(info);

	if (!peer)
		return -ENOENT;
	if (!path) {
		peer->paths[id].half = NULL;
		twr_ops_path_changed(peer, id);
		return 0;
	}
	path->half = twr_half_named(nla_data(info->attrs[TWR_ATTR_DEVICE]));
	if (!path->half) {
		GENL_SET_ERR_MSG(info, "no such RoCE device");
		return -ENODEV;
	}
	/* It has just carried traffic, whatever event may have been missed. */
	if (path->proved && !peer->paths[id].proved)
		path->half->down = false;
	peer->paths[id] = *path;
	twr_ops_path_changed(peer, id);
	twr_reregistration_wake();
	return 0;
}

static int rail_set(struct sk_buff *skb, struct genl_info *info)
{
	struct nlattr **attrs = info->attrs;
	struct twr_mod_path path = {};
	int error;

	if (lacks(info, BIT(TWR_ATTR_PEER_ID) | BIT(TWR_ATTR_RAIL_ID) | BIT(TWR_ATTR_DEVICE) |
				BIT(TWR_ATTR_GID_INDEX) | BIT(TWR_ATTR_REMOTE_GID) |
				BIT(TWR_ATTR_REMOTE_MAC) | BIT(TWR_ATTR_MTU)))
		return -EINVAL;
	path.mtu = ib_mtu_int_to_enum(nla_get_u32(attrs[TWR_ATTR_MTU]));
	if (ib_mtu_enum_to_int(path.mtu) != nla_get_u32(attrs[TWR_ATTR_MTU])) {
		GENL_SET_ERR_MSG(info, "the MTU must be 256, 512, 1024, 2048 or 4096");
		return -EINVAL;
	}
	nla_memcpy(&path.remote_gid, attrs[TWR_ATTR_REMOTE_GID], sizeof(path.remote_gid));
	nla_memcpy(path.remote_mac, attrs[TWR_ATTR_REMOTE_MAC], sizeof(path.remote_mac));
	path.gid_index = nla_get_u16(attrs[TWR_ATTR_GID_INDEX]);
	path.proved = nla_get_flag(attrs[TWR_ATTR_PROVED]);
	if (attrs[TWR_ATTR_TRAFFIC_CLASS])
		path.traffic_class = nla_get_u8(attrs[TWR_ATTR_TRAFFIC_CLASS]);

	twr_engine_lock();
	error = store_path(info, &path);
	twr_engine_unlock_and_wake();
	return error;
}

static int rail_del(struct sk_buff *skb, struct genl_info *info)
{
	int error;

	if (lacks(info, BIT(TWR_ATTR_PEER_ID) | BIT(TWR_ATTR_RAIL_ID)))
		return -EINVAL;
	twr_engine_lock();
	error = store_path(info, NULL);
	twr_engine_unlock_and_wake();
	return error;
}

static int put_u64(struct sk_buff *skb, enum twr_attr attr, u64 value)
{
	return nla_put_u64_64bit(skb, attr, value, TWR_ATTR_PAD);
}

static int put_rail(struct sk_buff *skb, const struct twr_mod_peer *peer, u8 id)
{
	const struct twr_eng_counters *counters = &peer->counters[id];
	const struct twr_mod_path *path = &peer->paths[id];
	struct nlattr *nest = nla_nest_start(skb, TWR_ATTR_RAIL);

	if (!nest || nla_put_u8(skb, TWR_ATTR_RAIL_ID, id) ||
	    nla_put_string(skb, TWR_ATTR_DEVICE, path->half->device->name) ||
	    nla_put_u16(skb, TWR_ATTR_GID_INDEX, path->gid_index) ||
	    nla_put(skb, TWR_ATTR_REMOTE_GID, sizeof(path->remote_gid), &path->remote_gid) ||
	    nla_put(skb, TWR_ATTR_REMOTE_MAC, sizeof(path->remote_mac), path->remote_mac) ||
	    nla_put_u32(skb, TWR_ATTR_MTU, ib_mtu_enum_to_int(path->mtu)) ||
	    nla_put_u8(skb, TWR_ATTR_TRAFFIC_CLASS, path->traffic_class) ||
	    (path->proved && nla_put_flag(skb, TWR_ATTR_PROVED)) ||
	    put_u64(skb, TWR_ATTR_TX_BYTES, counters->tx_bytes) ||
	    put_u64(skb, TWR_ATTR_TX_PUTS, counters->tx_puts) ||
	    put_u64(skb, TWR_ATTR_ERRORS, counters->errors))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int put_peer(struct sk_buff *skb, struct netlink_callback *dump,
		    const struct twr_mod_peer *peer)
{
	void *header = genlmsg_put(skb, NETLINK_CB(dump->skb).portid, dump->nlh->nlmsg_seq, &family,
				   NLM_F_MULTI, TWR_CMD_PEER_GET);
	bool full;

	if (!header)
		return -EMSGSIZE;
	full = put_u64(skb, TWR_ATTR_PEER_ID, peer->id) ||
	       nla_put_string(skb, TWR_ATTR_PEER_NAME, peer->name) ||
	       nla_put_u32(skb, TWR_ATTR_CHANNELS, peer->channel_count);
	for (int id = 0; id < TWR_PEER_RAILS && !full; id++)
		full = peer->paths[id].half && put_rail(skb, peer, id);
	if (full) {
		genlmsg_cancel(skb, header);
		return -EMSGSIZE;
	}
	genlmsg_end(skb, header);
	return 0;
}

static int peer_dump(struct sk_buff *skb, struct netlink_callback *dump)
{
	struct twr_mod_peer *peer;
	long index = 0;

	twr_engine_lock();
	list_for_each_entry(peer, &twr_peers, node) {
		if (index >= dump->args[0] && put_peer(skb, dump, peer))
			break;
		index++;
	}
	twr_engine_unlock();
	dump->args[0] = index;
	return skb->len;
}

static struct sk_buff *new_message(enum twr_cmd command, size_t size, u32 port, u32 sequence,
				   gfp_t flags)
{
	struct sk_buff *skb = genlmsg_new(size, flags);

	if (skb && !genlmsg_put(skb, port, sequence, &family, 0, command)) {
		nlmsg_free(skb);
		return NULL;
	}
	return skb;
}

/* Ends the message, or frees it if its attributes did not fit. Returns whether to send it. */
static bool end_message(struct sk_buff *skb, bool full)
{
	if (full)
		nlmsg_free(skb);
	else
		nlmsg_end(skb, (struct nlmsghdr *)skb->data);
	return !full;
}

static int stats_get(struct sk_buff *request, struct genl_info *info)
{
	struct twr_usage usage = twr_quota_total();
	struct sk_buff *skb;
	bool full;

	skb = new_message(TWR_CMD_STATS_GET, TWR_SMALL_MESSAGE, info->snd_portid, info->snd_seq,
			  GFP_KERNEL);
	if (!skb)
		return -ENOMEM;
	full = nla_put_u32(skb, TWR_ATTR_DOMAINS, usage.count[TWR_KIND_DOMAIN]) ||
	       nla_put_u32(skb, TWR_ATTR_REGIONS, usage.count[TWR_KIND_REGION]) ||
	       nla_put_u32(skb, TWR_ATTR_RINGS, usage.count[TWR_KIND_RING]) ||
	       nla_put_u32(skb, TWR_ATTR_CHANNELS, usage.count[TWR_KIND_CHANNEL]) ||
	       put_u64(skb, TWR_ATTR_PINNED_BYTES, usage.bytes) ||
	       put_u64(skb, TWR_ATTR_WAKEUPS, twr_poller_wakeups());
	return end_message(skb, full) ? genlmsg_reply(skb, info) : -EMSGSIZE;
}

/* Messages are made under the engine lock, and sending one may sleep. Any may be lost. */
struct outbox {
	struct sk_buff_head queue;
	struct work_struct work;
};

/* Apart, since anyone may listen to events and so slow them down. */
static struct outbox controls, events;

static void send_queued(struct work_struct *work)
{
	struct outbox *outbox = container_of(work, struct outbox, work);
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&outbox->queue))) {
		u32 port = atomic_read(&daemon_port);

		if (outbox == &events)
			genlmsg_multicast(&family, skb, 0, 0, GFP_KERNEL);
		else if (port)
			genlmsg_unicast(&init_net, skb, port);
		else
			nlmsg_free(skb);
		cond_resched();
	}
}

static struct sk_buff *begin(struct outbox *outbox, enum twr_cmd command, size_t length)
{
	if (leaving || skb_queue_len_lockless(&outbox->queue) >= TWR_OUTBOX_MESSAGES)
		return NULL;
	return new_message(command, TWR_SMALL_MESSAGE + length, 0, 0, GFP_ATOMIC | __GFP_NOWARN);
}

static void post(struct outbox *outbox, struct sk_buff *skb, bool full)
{
	if (!end_message(skb, full))
		return;
	skb_queue_tail(&outbox->queue, skb);
	queue_work(system_highpri_wq, &outbox->work);
}

void twr_netlink_control(u64 peer, const void *message, size_t length)
{
	struct sk_buff *skb = begin(&controls, TWR_CMD_CONTROL, length);

	if (skb)
		post(&controls, skb,
		     put_u64(skb, TWR_ATTR_PEER_ID, peer) ||
			     nla_put(skb, TWR_ATTR_PAYLOAD, length, message));
}

void twr_netlink_half_event(enum twr_event event, const char *device)
{
	struct sk_buff *skb = begin(&events, TWR_CMD_EVENT, 0);

	if (skb)
		post(&events, skb,
		     nla_put_string(skb, TWR_ATTR_DEVICE, device) ||
			     nla_put_u32(skb, TWR_ATTR_EVENT, event));
}

void twr_netlink_rail_failed(u64 peer, u8 rail, enum twr_fault fault)
{
	struct sk_buff *skb = begin(&events, TWR_CMD_EVENT, 0);

	if (skb)
		post(&events, skb,
		     put_u64(skb, TWR_ATTR_PEER_ID, peer) ||
			     nla_put_u8(skb, TWR_ATTR_RAIL_ID, rail) ||
			     nla_put_u32(skb, TWR_ATTR_FAULT, fault) ||
			     nla_put_u32(skb, TWR_ATTR_EVENT, TWR_EVENT_RAIL_FAILED));
}

static const struct genl_small_ops commands[] = {
	{ .cmd = TWR_CMD_ATTACH, .doit = attach, .flags = GENL_ADMIN_PERM },
	{ .cmd = TWR_CMD_CONTROL, .doit = control, .flags = GENL_ADMIN_PERM },
	{ .cmd = TWR_CMD_PEER_SET, .doit = peer_set, .flags = GENL_ADMIN_PERM },
	{ .cmd = TWR_CMD_PEER_DEL, .doit = peer_del, .flags = GENL_ADMIN_PERM },
	{ .cmd = TWR_CMD_PEER_GET, .dumpit = peer_dump },
	{ .cmd = TWR_CMD_RAIL_SET, .doit = rail_set, .flags = GENL_ADMIN_PERM },
	{ .cmd = TWR_CMD_RAIL_DEL, .doit = rail_del, .flags = GENL_ADMIN_PERM },
	{ .cmd = TWR_CMD_STATS_GET, .doit = stats_get },
};

static const struct genl_multicast_group groups[] = {
	{ .name = TWR_GENL_EVENTS },
};

static struct genl_family family __ro_after_init = {
	.name = TWR_GENL_NAME,
	.version = TWR_GENL_VERSION,
	.module = THIS_MODULE,
	.parallel_ops = true,
	.maxattr = TWR_ATTR_MAX,
	.policy = policy,
	.small_ops = commands,
	.n_small_ops = ARRAY_SIZE(commands),
	.mcgrps = groups,
	.n_mcgrps = ARRAY_SIZE(groups),
};

static struct notifier_block socket_notifier = { .notifier_call = socket_closed };

static void init_outbox(struct outbox *outbox)
{
	skb_queue_head_init(&outbox->queue);
	INIT_WORK(&outbox->work, send_queued);
}

int __init twr_netlink_init(void)
{
	int error;

	init_outbox(&controls);
	init_outbox(&events);
	error = netlink_register_notifier(&socket_notifier);
	if (error)
		return error;
	error = genl_register_family(&family);
	if (error)
		netlink_unregister_notifier(&socket_notifier);
	return error;
}

void twr_netlink_exit(void)
{
	/* The poller may be repeating a farewell, which it does under the engine lock. */
	twr_engine_lock();
	leaving = true;
	twr_engine_unlock();
	flush_work(&controls.work);
	flush_work(&events.work);
	genl_unregister_family(&family);
	netlink_unregister_notifier(&socket_notifier);
}
