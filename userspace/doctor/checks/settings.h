/* SPDX-License-Identifier: MIT */
/* Reads a job's variables as NCCL, Gloo and vLLM do, and says what they would get wrong. Pure. */
#ifndef TWR_DOCTOR_CHECKS_SETTINGS_H
#define TWR_DOCTOR_CHECKS_SETTINGS_H

#include "facts/survey/facts.h"

struct twr_objection {
	char text[400]; /* to follow "NAME=VALUE"; empty if there is none */
	const uint8_t *lacks; /* the fact without which it cannot be told, or NULL */
};

struct twr_objection twr_setting_judge(const struct twr_facts *node,
				       const struct twr_launch_facts *launch,
				       enum twr_variable variable);

#endif /* TWR_DOCTOR_CHECKS_SETTINGS_H */
