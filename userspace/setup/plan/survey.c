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

/* The address travels as a number, and so with its last byte first. */
const struct twr_pack_field twr_ipv4_format[] = {
	TWR_FIELD(twr_prefix, family, TWR_AS_CONSTANT(AF_INET)),
	TWR_FIELD(twr_prefix, bytes[3], TWR_AS_U8),
	TWR_FIELD(twr_prefix, bytes[2], TWR_AS_U8),
	TWR_FIELD(twr_prefix, bytes[1], TWR_AS_U8),
	TWR_FIELD(twr_prefix, bytes[0], TWR_AS_U8),
	TWR_FIELD(twr_prefix, length, TWR_AS_U8, .below = 32 + 1),
	{ 0 },
};

static const struct twr_pack_field address_format[] = {
	TWR_FIELD(twr_address, prefix, TWR_AS(twr_ipv4_format)),
	TWR_FIELD(twr_address, origin, TWR_AS_U8, .below = TWR_FROM_LINK_LOCAL + 1),
	{ 0 },
};

const struct twr_pack_field twr_setting_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_setting, mtu, TWR_AS_U32),
	TWR_COUNTED(twr_setting, addresses, count, 2, TWR_AS(address_format)),
	{ 0 },
};

static const struct twr_pack_field half_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_survey_half, device, TWR_AS_TEXT),
	TWR_FIELD(twr_survey_half, netdev, TWR_AS_TEXT),
	TWR_FIELD(twr_survey_half, up, TWR_AS_U8),
	TWR_FIELD(twr_survey_half, carrier, TWR_AS_U8),
	TWR_FIELD(twr_survey_half, has_ipv6, TWR_AS_U8),
	TWR_FIELD(twr_survey_half, enslaved, TWR_AS_U8),
	TWR_FIELD(twr_survey_half, unsaved, TWR_AS_U8),
	TWR_FIELD(twr_survey_half, was_narrow, TWR_AS_U8),
	TWR_FIELD(twr_survey_half, hold, TWR_AS_U16, .below = TWR_HOLD_ALL + 1),
	TWR_FIELD(twr_survey_half, why, TWR_AS_TEXT),
	TWR_FIELD(twr_survey_half, file, TWR_AS_TEXT),
	TWR_FIELD(twr_survey_half, caveat, TWR_AS_TEXT),
	TWR_FIELD(twr_survey_half, setting, TWR_AS(twr_setting_format)),
	TWR_LATER,
	TWR_FIELD(twr_survey_half, answers_for_others, TWR_AS_U8),
	TWR_LATER,
	TWR_FIELD(twr_survey_half, announces_any, TWR_AS_U8),
	{ 0 },
};

static const struct twr_pack_field network_format[] = {
	TWR_FIELD(twr_survey_network, prefix, TWR_AS(twr_ipv4_format)),
	TWR_FIELD(twr_survey_network, soft, TWR_AS_U8),
	{ 0 },
};

static const struct twr_pack_field peer_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_survey_peer, name, TWR_AS_TEXT),
	TWR_FIELD(twr_survey_peer, joined, TWR_AS_U8),
	TWR_FIELD(twr_survey_peer, elsewhere, TWR_AS_U8),
	TWR_FIELD(twr_survey_peer, halves, TWR_AS_U8),
	TWR_FIELD(twr_survey_peer, halves_up, TWR_AS_U8),
	TWR_LATER,
	TWR_FIELD(twr_survey_peer, address, TWR_AS_U32),
	{ 0 },
};

static const struct twr_pack_field undo_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_survey_undo, netdev, TWR_AS_TEXT),
	TWR_FIELD(twr_survey_undo, file, TWR_AS_TEXT),
	TWR_FIELD(twr_survey_undo, from, TWR_AS(twr_setting_format)),
	TWR_FIELD(twr_survey_undo, to, TWR_AS(twr_setting_format)),
	{ 0 },
};

const struct twr_pack_field twr_survey_format[] = {
	TWR_FIELD(twr_survey, name, TWR_AS_TEXT),
	TWR_FIELD(twr_survey, cluster, TWR_AS_U64),
	TWR_FIELD(twr_survey, job, TWR_AS_TEXT),
	TWR_FIELD(twr_survey, fault, TWR_AS_TEXT),
	TWR_FIELD(twr_survey, undo_fault, TWR_AS_TEXT),
	TWR_FIELD(twr_survey, recorded, TWR_AS_U8),
	TWR_FIELD(twr_survey, joined_by_setup, TWR_AS_U8),
	TWR_ARRAY(twr_survey, halves, TWR_AS(half_format)),
	TWR_COUNTED(twr_survey, networks, network_count, 2, TWR_AS(network_format)),
	TWR_COUNTED(twr_survey, peers, peer_count, 2, TWR_AS(peer_format)),
	TWR_COUNTED(twr_survey, undos, undo_count, 2, TWR_AS(undo_format)),
	TWR_COUNTED(twr_survey, hosts, host_count, 2, TWR_AS_TEXT),
	TWR_LATER,
	TWR_FIELD(twr_survey, arp_by_setup, TWR_AS_U8),
	TWR_LATER,
	TWR_FIELD(twr_survey, takes_address, TWR_AS_U8),
	TWR_FIELD(twr_survey, hashes_no_ports, TWR_AS_U8),
	TWR_FIELD(twr_survey, sysctls_by_setup, TWR_AS_U8),
	TWR_FIELD(twr_survey, address, TWR_AS_U32),
	{ 0 },
};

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
			unsigned int i = twr_unpack_count(&list, TWR_MAX_NODES * TWR_HALVES - 1);

			hearing->largest[half][i / TWR_HALVES][i % TWR_HALVES] =
				twr_unpack(&list, 2);
		}
		in->bad |= list.bad;
		hearing->sent[half] = twr_unpack(in, 2);
	}
}
