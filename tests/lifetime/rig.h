/* SPDX-License-Identifier: MIT */
/*
 * One end of a channel, made with plain system calls so that a case can break any rule that the
 * library keeps. Its far end is the mirror on the other node.
 */
#ifndef TWR_TEST_RIG_H
#define TWR_TEST_RIG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <twinrail_ioctl.h>

#define RIG_DOORBELLS 4U
#define RIG_DEPTH 8U
#define RIG_RING_SIZE (64UL << 10)
/* The region: signals, then what the far end sends, then what this end does. */
#define RIG_SIZE (256UL << 10)
#define RIG_INBOX (64UL << 10)
#define RIG_OUTBOX (128UL << 10)
/* On either side of it, where nothing may ever be written. */
#define RIG_GUARD (64UL << 10)
#define RIG_LANES 4U

struct rig {
	int fd;
	const char *peer;
	unsigned int lane; /* which of the mirror's channels it meets */
	uint8_t *memory, *ring;
	struct twr_ring_layout layout;
	uint32_t region, ring_handle, channel, status_index;
	uint32_t rung;
};

/* Each returns 0 or -errno, and can be tried again after a failure. */
typedef int rig_step(struct rig *rig);
#define RIG_STEPS 8
extern rig_step *const rig_steps[RIG_STEPS];

struct rig rig_map(const char *peer, unsigned int lane);
/* All the steps. */
int rig_connect(struct rig *rig);
int rig_call(const struct rig *rig, unsigned long number, void *arg);

uint32_t *rig_word(const struct rig *rig, uint32_t offset, unsigned int index);
bool rig_has_ended(const struct rig *rig);
struct twr_request rig_request(const struct rig *rig, uint64_t length);
/* Fills the first doorbell's queue, and does not wait. */
void rig_send(struct rig *rig, uint64_t length);
/* Whether what has been sent is done, and the channel still open. */
bool rig_flush(const struct rig *rig);

/* Closes and removes each object in turn. Returns the first error. */
int rig_dismantle(struct rig *rig);
/* Closes the file, checks the guards, and unmaps. */
void rig_drop(struct rig *rig);

uint64_t now_ms(void);
void nap_us(unsigned int us);
/* Ends the program unless @holds. */
void require(bool holds, const char *what);

#endif /* TWR_TEST_RIG_H */
