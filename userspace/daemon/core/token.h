/* SPDX-License-Identifier: MIT */
/*
 * An invitation. Its secret follows from the cluster's key and its expiry, so any member can check
 * it and none has to remember it, but the key does not follow from it.
 */
#ifndef TWR_DAEMON_CORE_TOKEN_H
#define TWR_DAEMON_CORE_TOKEN_H

#include "control/protocol.h"
#include "frame.h"

struct twr_token {
	uint64_t cluster;
	uint32_t expires; /* seconds since 1970 */
	uint8_t secret[TWR_NONCE_SIZE];
};

/* The public name of the cluster that has @key. Never zero. */
uint64_t twr_cluster_id(const uint8_t key[TWR_KEY_SIZE]);

void twr_token_make(struct twr_token *token, const uint8_t key[TWR_KEY_SIZE], uint32_t expires);
/* The key of the frames in which a node joins with @token. */
void twr_token_key(const struct twr_token *token, uint8_t key[TWR_KEY_SIZE]);

void twr_token_format(const struct twr_token *token, char text[TWR_TOKEN_SIZE]);
/* Ignores letter case and white space. Returns NULL, or what is wrong with @text. */
const char *twr_token_parse(struct twr_token *token, const char *text);

#endif /* TWR_DAEMON_CORE_TOKEN_H */
