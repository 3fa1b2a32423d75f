// SPDX-License-Identifier: MIT
#include "reference.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#define MAX_RANKS 16

static const struct format {
	int exponent_bits, fraction_bits;
} formats[] = { [TWR_BF16] = { 8, 7 }, [TWR_F16] = { 5, 10 }, [TWR_F32] = { 8, 23 } };

static uint32_t sign_bit(const struct format *format)
{
	return 1U << (format->exponent_bits + format->fraction_bits);
}

static uint32_t least_normal(const struct format *format)
{
	return 1U << format->fraction_bits;
}

static uint32_t infinity(const struct format *format)
{
	return sign_bit(format) - least_normal(format);
}

/* The power of two of a denormal's last place. */
static int least_power(const struct format *format)
{
	return 2 - (1 << (format->exponent_bits - 1)) - format->fraction_bits;
}

static double decode(const struct format *format, uint32_t bits)
{
	uint32_t magnitude = bits & (sign_bit(format) - 1), unit = least_normal(format);
	double value;

	if (magnitude >= infinity(format))
		value = magnitude == infinity(format) ? INFINITY : NAN;
	else if (magnitude < unit)
		value = ldexp(magnitude, least_power(format));
	else
		value = ldexp(unit + (magnitude & (unit - 1)),
			      least_power(format) + (int)(magnitude >> format->fraction_bits) - 1);
	return bits & sign_bit(format) ? -value : value;
}

/* Counts last places, and settles a tie by hand. */
static uint32_t encode(const struct format *format, double value)
{
	uint32_t sign = signbit(value) ? sign_bit(format) : 0;
	uint64_t places, bits;
	double exact;
	int power;

	if (isnan(value))
		return sign_bit(format) - 1;
	if (isinf(value))
		return sign | infinity(format);
	if (value == 0)
		return sign;
	power = ilogb(value) - format->fraction_bits;
	if (power < least_power(format))
		power = least_power(format);
	exact = ldexp(fabs(value), -power);
	places = (uint64_t)exact;
	if (exact - (double)places > 0.5 || (exact - (double)places == 0.5 && places % 2))
		places++;
	bits = (uint64_t)(power - least_power(format)) * least_normal(format) + places;
	return sign | (bits < infinity(format) ? bits : infinity(format));
}

/* A double has over twice fp32's digits, so its own rounding of a sum never changes fp32's. */
uint32_t reference_sum(enum twr_type type, const uint32_t *terms, unsigned int count)
{
	const struct format *format = &formats[type], *f32 = &formats[TWR_F32];
	double total = decode(format, terms[0]);

	for (unsigned int i = 1; i < count; i++)
		total = decode(f32, encode(f32, total + decode(format, terms[i])));
	return encode(format, total);
}

static uint32_t random_bits(uint64_t *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return *state >> 32;
}

static uint32_t mixed_term(const struct format *format, unsigned int kind, uint32_t base,
			   uint64_t *state)
{
	uint32_t unit = least_normal(format), top = infinity(format);
	const uint32_t edges[] = { 0, 0, 1, unit - 1, unit, top - 1, top, top + 1 };
	uint32_t sign = random_bits(state) % 2 ? sign_bit(format) : 0, bits = random_bits(state);

	switch (kind) {
	case 0:
		return sign | bits % sign_bit(format);
	case 1:
		return sign | edges[bits % 8];
	case 2:
		return sign | bits % (2 * unit);
	case 3: /* large terms that cancel, around small ones: the order of the sum shows */
		return sign | (bits % 3 ? top - 2 * unit : random_bits(state) % (top / 2));
	default: /* neighbours, whose sums need rounding and often tie */
		return sign | (base % top + bits % (4 * unit)) % top;
	}
}

static struct pattern *make_pattern(enum twr_type type, unsigned int ranks)
{
	struct pattern *pattern = malloc(sizeof(*pattern) + ranks * sizeof(pattern->terms[0]));
	const struct format *format = &formats[type];
	uint64_t state = type * 100 + ranks;

	if (!pattern)
		abort();
	pattern->size = (format->exponent_bits + format->fraction_bits + 1) / 8;
	pattern->nan = sign_bit(format) - 1;
	for (uint32_t i = 0; i < PATTERN_PERIOD; i++) {
		uint32_t terms[MAX_RANKS] = { 0 }, base = random_bits(&state);
		uint32_t kind = random_bits(&state) % 8, value = i / 2 % 65536;

		for (unsigned int rank = 0; rank < ranks; rank++) {
			if (i % 2)
				terms[rank] = mixed_term(format, kind, base, &state);
			else if (rank == i / 2 % ranks)
				terms[rank] = type == TWR_F32 ? value << 16 | base >> 16 : value;
			else
				terms[rank] = sign_bit(format);
			pattern->terms[rank][i] = terms[rank];
		}
		pattern->sum[i] = reference_sum(type, terms, ranks);
	}
	return pattern;
}

const struct pattern *pattern_for(enum twr_type type, unsigned int ranks)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct pattern *patterns[TWR_F32 + 1][MAX_RANKS + 1];

	pthread_mutex_lock(&lock);
	if (!patterns[type][ranks])
		patterns[type][ranks] = make_pattern(type, ranks);
	pthread_mutex_unlock(&lock);
	return patterns[type][ranks];
}
