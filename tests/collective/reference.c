// SPDX-License-Identifier: MIT
#include "reference.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANKS 16
#define SHORT_PERIOD 1031U

static const struct format {
	int bits;
	int fraction_bits; /* zero for an integer */
	bool is_signed;
} formats[] = {
	[TWR_BF16] = { 16, 7, true },  [TWR_F16] = { 16, 10, true }, [TWR_F32] = { 32, 23, true },
	[TWR_F64] = { 64, 52, true },  [TWR_I8] = { 8, 0, true },    [TWR_U8] = { 8, 0, false },
	[TWR_I16] = { 16, 0, true },   [TWR_U16] = { 16, 0, false }, [TWR_I32] = { 32, 0, true },
	[TWR_U32] = { 32, 0, false },  [TWR_I64] = { 64, 0, true },  [TWR_U64] = { 64, 0, false },
	[TWR_BYTES] = { 8, 0, false },
};

unsigned int type_size(enum twr_type type)
{
	return formats[type].bits / 8;
}

static uint64_t sign_bit(const struct format *format)
{
	return UINT64_C(1) << (format->bits - 1);
}

static uint64_t least_normal(const struct format *format)
{
	return UINT64_C(1) << format->fraction_bits;
}

static uint64_t infinity(const struct format *format)
{
	return sign_bit(format) - least_normal(format);
}

/* The power of two of a denormal's last place. */
static int least_power(const struct format *format)
{
	return 2 - (1 << (format->bits - format->fraction_bits - 2)) - format->fraction_bits;
}

static double decode(const struct format *format, uint64_t bits)
{
	uint64_t magnitude = bits & (sign_bit(format) - 1), unit = least_normal(format);
	double value;

	if (magnitude >= infinity(format))
		value = magnitude == infinity(format) ? INFINITY : NAN;
	else if (magnitude < unit)
		value = ldexp((double)magnitude, least_power(format));
	else
		value = ldexp((double)(unit + (magnitude & (unit - 1))),
			      least_power(format) + (int)(magnitude >> format->fraction_bits) - 1);
	return bits & sign_bit(format) ? -value : value;
}

/* Counts last places, and settles a tie by hand. */
static uint64_t encode(const struct format *format, double value)
{
	uint64_t sign = signbit(value) ? sign_bit(format) : 0, places, bits;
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

static double combine_floats(enum twr_reduction reduction, double a, double b)
{
	bool a_is_less = a < b || (a == b && signbit(a));

	if (isnan(a) || isnan(b))
		return NAN;
	if (reduction == TWR_MIN || reduction == TWR_MAX)
		return a_is_less == (reduction == TWR_MIN) ? a : b;
	return reduction == TWR_PROD ? a * b : a + b;
}

/* A double has over twice fp32's digits, so its own rounding of one operation never changes fp32's. */
static uint64_t reduce_floats(const struct format *format, enum twr_reduction reduction,
			      const uint64_t *terms, unsigned int count)
{
	const struct format *inner = format->bits == 64 ? format : &formats[TWR_F32];
	double total = decode(format, terms[0]);

	for (unsigned int i = 1; i < count; i++)
		total = decode(inner, encode(inner, combine_floats(reduction, total,
								   decode(format, terms[i]))));
	if (reduction == TWR_AVG)
		total = decode(inner, encode(inner, total / count));
	return encode(format, total);
}

static __int128 integer(const struct format *format, uint64_t bits)
{
	bits &= 2 * sign_bit(format) - 1;
	return format->is_signed && bits & sign_bit(format) ?
		       bits - (__int128)sign_bit(format) * 2 :
		       bits;
}

static uint64_t reduce_integers(const struct format *format, enum twr_reduction reduction,
				const uint64_t *terms, unsigned int count)
{
	uint64_t total = terms[0];

	for (unsigned int i = 1; i < count; i++) {
		if (reduction == TWR_PROD)
			total *= terms[i];
		else if (reduction == TWR_SUM || reduction == TWR_AVG)
			total += terms[i];
		else if ((integer(format, terms[i]) < integer(format, total)) ==
			 (reduction == TWR_MIN))
			total = terms[i];
	}
	if (reduction == TWR_AVG && count > 1)
		total = (uint64_t)(integer(format, total) / count);
	return total & (2 * sign_bit(format) - 1);
}

uint64_t reference_reduce(enum twr_type type, enum twr_reduction reduction, const uint64_t *terms,
			  unsigned int count)
{
	const struct format *format = &formats[type];

	return (format->fraction_bits ? reduce_floats : reduce_integers)(format, reduction, terms,
									 count);
}

static uint64_t random_bits(uint64_t *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*state ^ *state >> 32) * 0xd6e8feb86659fd93ULL >> 7 ^ *state << 25;
}

/* What all the terms of one element have in common. */
struct element {
	const struct format *format;
	unsigned int kind;
	uint64_t base;
	uint64_t *state;
};

static uint64_t random_sign(const struct element *element)
{
	return random_bits(element->state) % 2 ? sign_bit(element->format) : 0;
}

static uint64_t wild_term(const struct element *element)
{
	const struct format *format = element->format;
	uint64_t unit = least_normal(format), top = infinity(format);
	const uint64_t edges[] = { 0, 0, 1, unit - 1, unit, top - 1, top, top + 1 };
	uint64_t sign = random_sign(element), bits = random_bits(element->state);

	switch (element->kind) {
	case 0:
		return sign | bits % sign_bit(format);
	case 1:
		return sign | edges[bits % 8];
	case 2:
		return sign | bits % (2 * unit);
	case 3: /* large terms that cancel, around small ones: the order of the sum shows */
		return sign | (bits % 3 ? top - 2 * unit : random_bits(element->state) % (top / 2));
	case 4: /* near one, so that a product stays finite */
		return sign | (encode(format, 0.5) + bits % (2 * unit));
	case 5:
		return sign;
	default: /* neighbours, whose sums need rounding and often tie */
		return sign | (element->base % top + bits % (4 * unit)) % top;
	}
}

static uint64_t tame_term(const struct element *element, enum twr_reduction reduction,
			  unsigned int rank)
{
	const double specials[] = { NAN, INFINITY, INFINITY, 0, 0, 1, 1, 1 };
	uint64_t sign = random_sign(element), bits = random_bits(element->state);
	double value = (double)(bits % 16);

	if (reduction == TWR_PROD)
		value = rank == element->base % 4 ? value :
			rank > 9		  ? 1 :
						    ldexp(1, (int)(bits % 3) - 1);
	if (element->kind == 0)
		return sign_bit(element->format);
	if (element->kind == 1)
		value = specials[bits % 8];
	return sign | encode(element->format, value);
}

/* For a 16-bit type. Each rank's even places count through all of its values. */
static uint64_t smooth_term(const struct element *element, uint32_t i, unsigned int rank)
{
	uint64_t bits = random_bits(element->state), near = i / 2 + (i % 2 ? bits % 512 : rank);
	uint32_t strays = i / 4096 % 8 ? i / 4096 % 4 : i / 4096;

	return (i % 2 && bits / 512 % 32 < strays ? bits >> 20 : near) % 65536;
}

static uint64_t integer_term(const struct element *element)
{
	uint64_t top = sign_bit(element->format), bits = random_bits(element->state);
	const uint64_t edges[] = { 0, 1, top - 1, top, 2 * top - 1 };

	if (element->kind < 2)
		return edges[bits % 5];
	return (element->kind < 4 ? bits % 9 - 4 : bits | element->kind % 2) & (2 * top - 1);
}

static void make_terms(const struct pattern *pattern, const struct element *element,
		       enum twr_reduction reduction, enum style style, uint32_t i, uint64_t *terms,
		       unsigned int ranks)
{
	uint64_t value = i / 2 % 65536;

	for (unsigned int rank = 0; rank < ranks; rank++) {
		if (!element->format->fraction_bits)
			terms[rank] = integer_term(element);
		else if (style == TAME)
			terms[rank] = tame_term(element, reduction, rank);
		else if (style == SMOOTH)
			terms[rank] = smooth_term(element, i, rank);
		else if (i % 2 || pattern->period == SHORT_PERIOD)
			terms[rank] = wild_term(element);
		else if (rank == i / 2 % ranks)
			terms[rank] =
				pattern->size == 4 ? value << 16 | element->base % 65536 : value;
		else
			terms[rank] = sign_bit(element->format);
	}
}

static void make_pattern(struct pattern *pattern, enum twr_type type, enum twr_reduction reduction,
			 unsigned int ranks, enum style style)
{
	uint64_t state = (type * 8 + reduction) * 100 + ranks;
	size_t size = type_size(type);

	pattern->size = size;
	pattern->period = type <= TWR_F32 && reduction == TWR_SUM && style != TAME ?
				  PATTERN_PERIOD :
				  SHORT_PERIOD;
	pattern->poison = sign_bit(&formats[type]) - 1;
	pattern->result = malloc((ranks + 1) * size * pattern->period);
	if (!pattern->result)
		abort();
	for (unsigned int rank = 0; rank < ranks; rank++)
		pattern->terms[rank] = pattern->result + (rank + 1) * size * pattern->period;
	for (uint32_t i = 0; i < pattern->period; i++) {
		struct element element = { &formats[type], random_bits(&state) % 8, 0, &state };
		uint64_t terms[MAX_RANKS] = { 0 }, result;

		element.base = random_bits(&state);
		make_terms(pattern, &element, reduction, style, i, terms, ranks);
		result = reference_reduce(type, reduction, terms, ranks);
		memcpy(pattern->result + i * size, &result, size);
		for (unsigned int rank = 0; rank < ranks; rank++)
			memcpy(pattern->terms[rank] + i * size, &terms[rank], size);
	}
}

const struct pattern *pattern_for(enum twr_type type, enum twr_reduction reduction,
				  unsigned int ranks, enum style style)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct pattern patterns[TWR_BYTES + 1][TWR_PROD + 1][MAX_RANKS + 1][STYLES];
	struct pattern *pattern = &patterns[type][reduction][ranks][style];

	pthread_mutex_lock(&lock);
	if (!pattern->size)
		make_pattern(pattern, type, reduction, ranks, style);
	pthread_mutex_unlock(&lock);
	return pattern;
}
