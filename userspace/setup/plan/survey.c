// SPDX-License-Identifier: MIT
#include "survey.h"

#include <string.h>

bool twr_survey_add_network(struct twr_survey *survey, struct twr_prefix prefix, bool soft)
{
	prefix = twr_prefix_subnet(prefix);
	for (unsigned int i = 0; i < survey->network_count; i++) {
		const struct twr_survey_network *known = &survey->networks[i];

		if (known->soft <= soft && known->prefix.length <= prefix.length &&
		    twr_prefix_overlap(&known->prefix, &prefix))
			return true;
	}
	if (survey->network_count == TWR_SURVEY_NETWORKS)
		return false;
	survey->networks[survey->network_count++] = (struct twr_survey_network){ prefix, soft };
	return true;
}

static void pack_half(struct twr_packer *out, const struct twr_survey_half *half)
{
	const bool flags[] = { half->up,       half->carrier, half->has_ipv6,
			       half->enslaved, half->unsaved, half->was_narrow };
	size_t begin = twr_pack_begin(out);

	twr_pack_text(out, half->device);
	twr_pack_text(out, half->netdev);
	for (size_t i = 0; i < sizeof(flags) / sizeof(*flags); i++)
		twr_pack(out, flags[i], 1);
	twr_pack(out, half->hold, 2);
	twr_pack_text(out, half->why);
	twr_pack_text(out, half->file);
	twr_pack_text(out, half->caveat);
	twr_setting_pack(out, &half->setting);
	twr_pack(out, half->answers_for_others, 1);
	twr_pack_end(out, begin);
}

static bool unpack_half(struct twr_unpacker in, struct twr_survey_half *half)
{
	bool *const flags[] = { &half->up,	 &half->carrier, &half->has_ipv6,
				&half->enslaved, &half->unsaved, &half->was_narrow };

	twr_unpack_into(&in, half->device);
	twr_unpack_into(&in, half->netdev);
	for (size_t i = 0; i < sizeof(flags) / sizeof(*flags); i++)
		*flags[i] = twr_unpack(&in, 1);
	half->hold = twr_count_unpack(&in, TWR_HOLD_ALL);
	twr_unpack_into(&in, half->why);
	twr_unpack_into(&in, half->file);
	twr_unpack_into(&in, half->caveat);
	twr_setting_unpack(&in, &half->setting);
	half->answers_for_others = in.left && twr_unpack(&in, 1);
	return !in.bad;
}

static void pack_peer(struct twr_packer *out, const struct twr_survey_peer *peer)
{
	size_t begin = twr_pack_begin(out);

	twr_pack_text(out, peer->name);
	twr_pack(out, peer->joined, 1);
	twr_pack(out, peer->elsewhere, 1);
	twr_pack(out, peer->halves, 1);
	twr_pack(out, peer->halves_up, 1);
	twr_pack_end(out, begin);
}

static bool unpack_peer(struct twr_unpacker in, struct twr_survey_peer *peer)
{
	twr_unpack_into(&in, peer->name);
	peer->joined = twr_unpack(&in, 1);
	peer->elsewhere = twr_unpack(&in, 1);
	peer->halves = twr_unpack(&in, 1);
	peer->halves_up = twr_unpack(&in, 1);
	return !in.bad;
}

static void pack_undo(struct twr_packer *out, const struct twr_survey_undo *undo)
{
	size_t begin = twr_pack_begin(out);

	twr_pack_text(out, undo->netdev);
	twr_pack_text(out, undo->file);
	twr_setting_pack(out, &undo->from);
	twr_setting_pack(out, &undo->to);
	twr_pack_end(out, begin);
}

static bool unpack_undo(struct twr_unpacker in, struct twr_survey_undo *undo)
{
	twr_unpack_into(&in, undo->netdev);
	twr_unpack_into(&in, undo->file);
	twr_setting_unpack(&in, &undo->from);
	twr_setting_unpack(&in, &undo->to);
	return !in.bad;
}

void twr_survey_pack(struct twr_packer *out, const struct twr_survey *survey)
{
	twr_pack_text(out, survey->name);
	twr_pack(out, survey->cluster, 8);
	twr_pack_text(out, survey->job);
	twr_pack_text(out, survey->fault);
	twr_pack_text(out, survey->undo_fault);
	twr_pack(out, survey->recorded, 1);
	twr_pack(out, survey->joined_by_setup, 1);
	for (unsigned int i = 0; i < TWR_HALVES; i++)
		pack_half(out, &survey->halves[i]);
	twr_pack(out, survey->network_count, 2);
	for (unsigned int i = 0; i < survey->network_count; i++) {
		twr_prefix_pack(out, &survey->networks[i].prefix);
		twr_pack(out, survey->networks[i].soft, 1);
	}
	twr_pack(out, survey->peer_count, 2);
	for (unsigned int i = 0; i < survey->peer_count; i++)
		pack_peer(out, &survey->peers[i]);
	twr_pack(out, survey->undo_count, 2);
	for (unsigned int i = 0; i < survey->undo_count; i++)
		pack_undo(out, &survey->undos[i]);
	twr_pack(out, survey->host_count, 2);
	for (unsigned int i = 0; i < survey->host_count; i++)
		twr_pack_text(out, survey->hosts[i]);
	twr_pack(out, survey->arp_by_setup, 1);
}

void twr_survey_unpack(struct twr_unpacker *in, struct twr_survey *survey)
{
	bool whole = true;

	memset(survey, 0, sizeof(*survey));
	twr_unpack_into(in, survey->name);
	survey->cluster = twr_unpack(in, 8);
	twr_unpack_into(in, survey->job);
	twr_unpack_into(in, survey->fault);
	twr_unpack_into(in, survey->undo_fault);
	survey->recorded = twr_unpack(in, 1);
	survey->joined_by_setup = twr_unpack(in, 1);
	for (unsigned int i = 0; i < TWR_HALVES; i++)
		whole &= unpack_half(twr_unpack_record(in), &survey->halves[i]);
	survey->network_count = twr_count_unpack(in, TWR_SURVEY_NETWORKS);
	for (unsigned int i = 0; i < survey->network_count; i++) {
		survey->networks[i].prefix = twr_prefix_unpack(in);
		survey->networks[i].soft = twr_unpack(in, 1);
	}
	survey->peer_count = twr_count_unpack(in, TWR_SURVEY_PEERS);
	for (unsigned int i = 0; i < survey->peer_count; i++)
		whole &= unpack_peer(twr_unpack_record(in), &survey->peers[i]);
	survey->undo_count = twr_count_unpack(in, TWR_SURVEY_UNDOS);
	for (unsigned int i = 0; i < survey->undo_count; i++)
		whole &= unpack_undo(twr_unpack_record(in), &survey->undos[i]);
	survey->host_count = twr_count_unpack(in, TWR_MAX_NODES);
	for (unsigned int i = 0; i < survey->host_count; i++)
		twr_unpack_into(in, survey->hosts[i]);
	survey->arp_by_setup = in->left && twr_unpack(in, 1);
	in->bad |= !whole;
}

/* Each half lists only what it has heard. */
void twr_reception_pack(struct twr_packer *out, const struct twr_reception *hearing)
{
	twr_pack(out, hearing->carriers, 1);
	for (unsigned int half = 0; half < TWR_HALVES; half++) {
		size_t begin = twr_pack_begin(out);

		for (unsigned int i = 0; i < TWR_MAX_NODES * TWR_HALVES; i++) {
			uint16_t size = hearing->largest[half][i / TWR_HALVES][i % TWR_HALVES];

			if (size) {
				twr_pack(out, i, 2);
				twr_pack(out, size, 2);
			}
		}
		twr_pack_end(out, begin);
		twr_pack(out, hearing->sent[half], 2);
	}
}

void twr_reception_unpack(struct twr_unpacker *in, struct twr_reception *hearing)
{
	memset(hearing, 0, sizeof(*hearing));
	hearing->carriers = twr_unpack(in, 1);
	for (unsigned int half = 0; half < TWR_HALVES; half++) {
		struct twr_unpacker list = twr_unpack_record(in);

		while (list.left && !list.bad) {
			unsigned int i = twr_count_unpack(&list, TWR_MAX_NODES * TWR_HALVES - 1);

			hearing->largest[half][i / TWR_HALVES][i % TWR_HALVES] =
				twr_unpack(&list, 2);
		}
		in->bad |= list.bad;
		hearing->sent[half] = twr_unpack(in, 2);
	}
}
