// SPDX-License-Identifier: MIT
/* Faults strike a few steps apart, so that the next often finds the last still healing. */
#include "world.h"

#define BOTH_ENDS 3U

struct fault_kind {
	const char *name;
	u32 mutes; /* 1: what its end sends on its rails is lost. 2: what that end is sent. */
	u32 tells; /* likewise, the ends whose backends find out, each in its own time */
	enum twr_fault reported; /* what they then tell the engine of rails in use, if anything */
	bool blackout; /* of the control path */
	bool all_rails;
	void (*strike)(struct fault *fault);
};

static void for_qps(struct fault *fault, void (*act)(struct qp *qp))
{
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		struct qp *qp = qp_in_use(fault->end, side);

		if (qp->number && fault->rails & 1U << qp->id)
			act(qp);
	}
	fault->end->is.stirred = true;
}

static void refuse(struct qp *qp)
{
	qp->post_error = -EIO;
}

static void flush(struct qp *qp)
{
	qp->poll_error = -EIO;
	qp->sends = qp->receives = false;
}

static void refuse_posts(struct fault *fault)
{
	for_qps(fault, refuse);
}

static void flush_queues(struct fault *fault)
{
	for_qps(fault, flush);
}

static void fail_work(struct fault *fault)
{
	fault->end->is.failing_work = 1 + below(3);
	flush_queues(fault);
}

/* Queue pairs on the old path never work again. */
static void move_gid(struct fault *fault)
{
	for (int id = 0; id < RAILS; id++)
		world.is.paths[id] += fault->rails >> id & 1;
}

static void tell(struct fault *fault, struct end *end);

/* The device's driver tells its clients before it goes. */
static void remove_nic(struct fault *fault)
{
	for (int set = 0; set < 2; set++)
		for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
			flush(&fault->end->qps[set][side]);
	tell(fault, fault->end);
	fault->end->is.generation++;
	nic_register(fault->end);
}

static const struct fault_kind kinds[] = {
	{ "goes silent", .mutes = 3 },
	{ "loses what it sends", .mutes = 1 },
	{ "loses its acknowledgements", .mutes = 2 },
	{ "loses its link", .mutes = 3, .tells = 3, .reported = TWR_FAULT_LINK_DOWN },
	{ "loses its link to a switch", .mutes = 3, .tells = 1, .reported = TWR_FAULT_LINK_DOWN },
	{ "loses its proof", .tells = 3 },
	{ "gets another GID", .tells = 3, .strike = move_gid },
	{ "refuses posts", .strike = refuse_posts },
	{ "flushes its queue", .strike = flush_queues },
	{ "cannot be made again", .strike = fail_work },
	{ "is pulled, with the control path", .mutes = 3, .tells = 3,
	  .reported = TWR_FAULT_LINK_DOWN, .blackout = true, .all_rails = true },
	{ "leaves the bus", .mutes = 3, .tells = 3, .reported = TWR_FAULT_NIC_REMOVED,
	  .blackout = true, .all_rails = true, .strike = remove_nic },
	{ "has no control path", .blackout = true, .strike = flush_queues },
};

static void end_relay(struct fault *fault)
{
	(void)fault;
	tunnel_break();
}

static const struct fault_kind in_a_ring[] = {
	{ "is pulled from a ring", .mutes = 3, .tells = 3, .reported = TWR_FAULT_LINK_DOWN,
	  .all_rails = true },
	{ "loses a relay", .strike = end_relay },
};

/* The first of these takes the control path with it. */
static const struct fault_kind for_good[] = {
	{ "is pulled for good", .mutes = 3, .tells = 3, .reported = TWR_FAULT_LINK_DOWN,
	  .blackout = true, .all_rails = true },
	{ "goes silent for good", .mutes = 3, .all_rails = true },
};

/* @mask is from the view of the fault's end. The result has a bit for each end's index. */
static u32 ends_of(const struct fault *fault, u32 mask)
{
	return fault->end->index ? (mask >> 1 | mask << 1) & BOTH_ENDS : mask;
}

static void count(u32 counts[RAILS][2], const struct fault *fault, int index, int change)
{
	for (int id = 0; id < RAILS; id++)
		if (fault->rails & 1U << id)
			counts[id][index] += change;
}

static void tell(struct fault *fault, struct end *end)
{
	struct twr_eng_channel *channel = &end->is.channel;

	TRACE("end %d hears that rails %#x are %s", end->index, fault->rails,
	      fault->mended ? "back" : "out");
	fault->unaware &= ~(1U << end->index);
	count(world.is.outages, fault, end->index, fault->mended ? -1 : 1);
	end->is.usable = 0;
	for (int id = 0; id < RAILS; id++)
		end->is.usable |=
			world.is.outages[id][end->index] ? 0 : world.is.installed & 1U << id;

	for (int side = 0; side < TWR_CHANNEL_RAILS && channel->handle; side++) {
		struct twr_eng_rail *rail = &channel->rails[side];
		const struct qp *qp = qp_in_use(end, side);

		if (rail->id == TWR_NO_RAIL || !(fault->rails & 1U << rail->id))
			continue;
		if (!fault->mended && fault->kind->reported)
			twr_eng_rail_failed(rail, end == fault->end ? fault->kind->reported :
								      TWR_FAULT_LINK_DOWN);
		else if (fault->mended && qp->listening && qp->path != world.is.paths[qp->id])
			twr_eng_rail_failed(rail, TWR_FAULT_RAIL_ERROR);
	}
	twr_eng_paths_changed(&end->has.engine);
	wake(end);
}

bool hear_of_faults(struct end *end, int unused, bool go)
{
	(void)unused;
	for (u32 i = 0; i < world.is.fault_count; i++) {
		if (!(world.is.faults[i].unaware & 1U << end->index))
			continue;
		if (go)
			tell(&world.is.faults[i], end);
		return true;
	}
	return false;
}

static void apply(struct fault *fault, int change)
{
	const struct fault_kind *kind = fault->kind;

	TRACE("end %d, rails %#x: %s%s", fault->end->index, fault->rails,
	      change < 0 ? "no longer " : "", kind->name);
	for (int index = 0; index < 2; index++)
		if (ends_of(fault, kind->mutes) & 1U << index)
			count(world.is.mutes, fault, index, change);
	world.is.blackouts += kind->blackout ? change : 0;
	fault->unaware = ends_of(fault, kind->tells);
}

static void strike(struct fault *fault)
{
	static const u32 lengths_ms[] = { 0, 100, 700, 1500, 4500 };
	bool lasts = fault->kind >= for_good && fault->kind < for_good + 2;

	world.sights[FAULT_WHILE_HEALING] +=
		fault->end->is.channel.spoiled || fault->end->is.channel.asked;
	fault->struck = true;
	fault->until_ns = lasts ? ~0ULL : world.is.now_ns + lengths_ms[below(5)] * MS;
	apply(fault, 1);
	if (fault->kind->strike)
		fault->kind->strike(fault);
}

static bool is_due(const struct fault *fault, bool idle)
{
	if (fault->kind >= for_good && fault->kind < for_good + 2)
		return world.is.step >= fault->step && world.ends[0].is.channel.was_open &&
		       world.ends[1].is.channel.was_open;
	return world.is.step >= fault->step || (idle && !below(8));
}

bool faults_advance(bool idle)
{
	bool pending = false;

	for (u32 i = 0; i < world.is.fault_count; i++) {
		struct fault *fault = &world.is.faults[i];

		if (!fault->struck) {
			if (is_due(fault, idle))
				strike(fault);
		} else if (!fault->mended && !fault->unaware &&
			   world.is.now_ns >= fault->until_ns) {
			fault->mended = true;
			apply(fault, -1);
		}
		pending |= fault->unaware || (!fault->mended && fault->until_ns != ~0ULL);
	}
	return pending;
}

void faults_plan(void)
{
	static const u32 gaps[] = { 6, 20, 60 };
	u32 step = below(8) ? 30 + below(60) : below(30);

	world.is.fault_count = 1 + below(FAULTS - 1);
	for (u32 i = 0; i < world.is.fault_count; i++) {
		struct fault *fault = &world.is.faults[i];
		u32 id = below(world.is.installed > 3 && !below(3) ? 4 : 2);

		fault->kind = &kinds[below(sizeof(kinds) / sizeof(kinds[0]))];
		if (world.is.detours && below(4))
			fault->kind = &in_a_ring[below(2)];
		if (world.is.ending == CUT_OFF && i + 1 == world.is.fault_count)
			fault->kind = &for_good[below(2)];
		fault->end = &world.ends[below(2)];
		fault->rails = fault->kind->all_rails ? 15 : below(3) ? 1U << id : 3U << (id & 2);
		fault->step = step;
		step += below(gaps[below(3)]);
	}
	world.is.ending_step = step / 2 + below(step + 1);
}
