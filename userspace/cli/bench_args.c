// SPDX-License-Identifier: MIT
/* The arguments of `twinrail bench`. A worker's go through the same checks as a user's. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "bench.h"
#include "bench/pattern.h"
#include "cli.h"
#include "collective/core/comm.h"

#define DEFAULT_SIZES "10K,60K,480K,4M"

#define LINK (1U << TWR_BENCH_LINK)
#define COLLECTIVES (((1U << TWR_BENCH_OPS) - 1) << TWR_BENCH_ALLREDUCE)
#define SIZED (COLLECTIVES & ~(1U << (TWR_BENCH_ALLREDUCE + TWR_BENCH_OP_BARRIER)))
#define PLANNED (SIZED & ~(1U << (TWR_BENCH_ALLREDUCE + TWR_BENCH_OP_SEND_RECEIVE)))
#define TUNE (1U << TWR_BENCH_TUNE)
#define SOAK (1U << TWR_BENCH_SOAK)
#define REPORT (1U << TWR_BENCH_REPORT)
#define DECODE (1U << TWR_BENCH_DECODE)
#define EVERY (LINK | COLLECTIVES | DECODE | TUNE | SOAK)
#define USER 1U
#define WORKER 2U

const char *const twr_bench_kinds[] = {
	"link",	    "decode",  "allreduce",  "allgather", "reducescatter", "broadcast", "alltoall",
	"sendrecv", "barrier", "projection", "tune",	  "soak",	   NULL
};
const char *const twr_bench_types[] = { "bf16", "fp16", "fp32", NULL };
static const char *const packings[] = { "auto", "never", "always", NULL };
static const char *const devices[] = { "auto", "cpu", "gpu", NULL };

static int set_sizes(struct twr_bench *bench, const char *text)
{
	return twr_parse_sizes(text, &bench->plan);
}

static int set_algo(struct twr_bench *bench, const char *text)
{
	unsigned int index;
	int error = twr_parse_name(text, twr_algo_names, &index);

	bench->plan.algo = twr_algo_names[index];
	bench->plan.compare = false;
	return error;
}

/* A worker opens no file, since a user of another node chooses its arguments. */
static int set_model(struct twr_bench *bench, const char *text)
{
	int error = twr_parse_model(text, &bench->model);

	bench->plan.model = &bench->model;
#ifndef TWR_GPU_TESTS_ONLY
	if (error && !bench->worker)
		return access(text, F_OK) && errno == ENOENT ?
			       twr_fail(error, "%s, and is no file or folder", twr_last_error()) :
			       twr_bench_read_config(text, &bench->model);
#endif
	return error;
}

static int set_fill(struct twr_bench *bench, const char *path)
{
	size_t length = 0;
	int error;

	free(bench->plan.fill);
	error = twr_file_load_bytes(path, TWR_PLAN_MAX_BYTES, &bench->plan.fill, &length);
	if (error)
		return error;
	bench->plan.fill_count = length / sizeof(uint16_t);
	if (!length || length % sizeof(uint16_t))
		return twr_fail(-EINVAL, "%s %s; it must hold raw bf16 values of 2 bytes each",
				path, length ? "has an odd length" : "is empty");
	return 0;
}

/* The ranks' domains and cost models read the variable, as any job's do. */
static int set_wire(struct twr_bench *bench, const char *text)
{
	int error = twr_pace_parse(&bench->pace, text);

	if (!error && setenv(TWR_PACE_VARIABLE, text, true))
		return twr_fail(-ENOMEM, "out of memory");
	return error;
}

static int set_report(struct twr_bench *bench, const char *text)
{
	bench->report = text;
	return *text && *text != '-' ? 0 : twr_fail(-EINVAL, "name a file, such as report.html");
}

static int set_protocol(struct twr_bench *bench, const char *text)
{
	if (!twr_parse_number(text, TWR_BENCH_PROTOCOL, TWR_BENCH_PROTOCOL, &bench->protocol))
		return 0;
	return twr_fail(-EINVAL, "this node speaks %d, not %s; install one release on all nodes",
			TWR_BENCH_PROTOCOL, text);
}

static int set_job(struct twr_bench *bench, const char *text)
{
	if (snprintf(bench->job, sizeof(bench->job), "%s", text) < (int)sizeof(bench->job))
		return 0;
	return twr_fail(-EINVAL, "the name is longer than %zu bytes", sizeof(bench->job) - 1);
}

static int set_ranks(struct twr_bench *bench, const char *text)
{
	return twr_parse_number(text, 2, bench->kind == TWR_BENCH_LINK ? 2 : TWR_MAX_RANKS,
				&bench->ranks);
}

/* A flag has a function of its own, or else sets a bool, or an unsigned int, in struct twr_bench. */
#define SWITCH(field) .offset = offsetof(struct twr_bench, field)
#define NUMBER(field, from, to) SWITCH(field), .least = (from), .most = (to)
#define CHOICE(field, first, list) SWITCH(field), .least = (first), .names = (list)

static const struct flag {
	const char *name;
	unsigned int kinds;
	unsigned int callers;
	int (*set)(struct twr_bench *bench, const char *text);
	size_t offset;
	unsigned int least, most;
	const char *const *names; /* of the numbers from @least on */
} flags[] = {
	{ "json", ~0U, USER, SWITCH(json) },
	{ "local", EVERY | REPORT, USER, NUMBER(local, 2, TWR_MAX_RANKS) },
	{ "cabling", EVERY & ~(LINK | SOAK), USER, CHOICE(cabling, 1, twr_cabling_names) },
	{ "wire", EVERY & ~TUNE, USER, .set = set_wire },
	{ "rails", LINK, USER, NUMBER(rails, 1, TWR_CHANNEL_RAILS) },
	{ "relaxed", LINK, USER | WORKER, SWITCH(plan.relaxed) },
	{ "sizes", SIZED | REPORT, USER | WORKER, .set = set_sizes },
	{ "algo", PLANNED | DECODE, USER | WORKER, .set = set_algo },
	{ "type", SIZED | DECODE, USER | WORKER, CHOICE(plan.type, TWR_BF16, twr_bench_types) },
	{ "pack", PLANNED | DECODE, USER | WORKER, CHOICE(plan.packing, 0, packings) },
	{ "fill", SIZED, USER, .set = set_fill },
	{ "device", (EVERY & ~LINK) | REPORT, USER | WORKER, CHOICE(plan.device, 0, devices) },
	{ "model", DECODE, USER | WORKER, .set = set_model },
	{ "tokens", DECODE, USER | WORKER, NUMBER(plan.tokens, 1, TWR_PLAN_MAX_TOKENS) },
	{ "seconds", SOAK, USER | WORKER, NUMBER(plan.seconds, 1, TWR_LAUNCH_SECONDS / 2) },
	{ "report", REPORT, USER, .set = set_report },
	{ "nccl", 1U << TWR_BENCH_ALLREDUCE, WORKER, SWITCH(plan.nccl) },
	{ "protocol", EVERY, WORKER, .set = set_protocol },
	{ "job", EVERY, WORKER, .set = set_job },
	{ "rank", EVERY, WORKER, NUMBER(rank, 1, TWR_MAX_RANKS - 1) },
	{ "ranks", EVERY, WORKER, .set = set_ranks },
	{ "fill-count", SIZED, WORKER, NUMBER(plan.fill_count, 1, TWR_PLAN_MAX_BYTES / 2) },
	{ "rail-mask", LINK, WORKER, NUMBER(plan.rails, 0, (1U << TWR_PEER_RAILS) - 1) },
};

void twr_bench_help(void)
{
	fputs("Usage: twinrail bench link [--rails 1] [--relaxed]\n"
	      "       twinrail bench allreduce [--sizes 10K,1M] [--algo NAME]\n"
	      "       twinrail bench decode --model MODEL [--tokens N] [--algo NAME]\n"
	      "       twinrail bench soak [--seconds N]\n"
	      "       twinrail bench projection\n"
	      "       twinrail bench --tune\n"
	      "       twinrail bench --report FILE.html [--sizes 10K,1M]\n\n"
	      "Runs across the cluster, from any one node, and checks every result.\n\n"
	      "  link           Speed and latency to each neighbour and back\n"
	      "  allreduce      The time of one all-reduce, at each size\n"
	      "  allgather      The same for an all-gather,\n"
	      "  reducescatter  a reduce-scatter,\n"
	      "  broadcast      a broadcast,\n"
	      "  alltoall       an all-to-all,\n"
	      "  sendrecv       and a message each way between neighbours\n"
	      "  barrier        The time of one barrier\n"
	      "  decode         A model's decode step: its all-reduces, with work between them\n"
	      "  soak           Small all-reduces beside bulk, to catch an early signal\n"
	      "  projection     What the cost model expects of Sparks; measures nothing\n\n"
	      "  --tune         Measure and save the constants that choose the algorithms\n"
	      "  --report FILE  Measure the cluster, and write it all up as one HTML page\n"
	      "  --local N      Run N ranks on this machine instead; needs no daemon or module\n"
	      "  --cabling HOW  With --local: switch (the default), ring or line\n"
	      "  --wire MBIT,US With --local: shape each rank's wire to a rate, and a latency\n"
	      "  --json         Print JSON instead of a table\n"
	      "  --rails 1      Use one rail, not both\n"
	      "  --relaxed      Also measure a link with PCIe relaxed ordering\n"
	      "  --sizes LIST   In bytes, K or M; the default is " DEFAULT_SIZES "\n"
	      "  --type TYPE    bf16 (the default), fp16 or fp32\n"
	      "  --fill FILE    Fill the buffers from a file of raw bf16, such as activations\n"
	      "  --pack WHEN    Pack bf16 never, always, or auto (the default): where it pays\n"
	      "  --device NAME  cpu, gpu, or auto (the default): the GPU if every rank has one\n"
	      "  --tokens N     Tokens in a decode step; the default is 1\n"
	      "  --seconds N    How long a soak lasts; the default is 30\n"
	      "  --model MODEL  A config.json or its folder; calls and width, as in 129x5120;\n"
	      "                 or",
	      stdout);
	for (const struct twr_model *model = twr_models; *model->name; model++)
		printf(" %s%s", model->name, *model[1].name ? "," : "\n");
	fputs("  --algo NAME   ", stdout);
	for (const char *const *name = twr_algo_names; *name; name++)
		printf(" %s%s", *name, name[1] ? "," : "\n");
	puts("                 Without it, a GPU runs the default and staged side by side");
}

static int store(struct twr_bench *bench, const struct flag *flag, const char *value)
{
	void *field = (char *)bench + flag->offset;
	int error = 0;

	if (flag->set)
		return flag->set(bench, value);
	if (flag->most)
		return twr_parse_number(value, flag->least, flag->most, field);
	if (flag->names) {
		error = twr_parse_name(value, flag->names, field);
		*(unsigned int *)field += flag->least;
	} else {
		*(bool *)field = true;
	}
	return error;
}

static int take_flag(const struct twr_option *option, const char *value)
{
	struct twr_bench *bench = option->context;
	const struct flag *flag = flags;

	while (flag->name != option->name)
		flag++;
	if (!(flag->kinds & 1U << bench->kind))
		return twr_fail(-EINVAL, "--%s is not for bench %s", flag->name,
				bench->kind == TWR_BENCH_REPORT ? "--report" :
				bench->kind == TWR_BENCH_TUNE	? "--tune" :
								  twr_bench_kinds[bench->kind]);
	return store(bench, flag, value) ?
		       twr_fail(-EINVAL, "--%s: %s", flag->name, twr_last_error()) :
		       0;
}

static int check_wire(struct twr_bench *bench)
{
	if (bench->pace.mbit_s && !bench->local)
		return twr_cli_usage("bench", "--wire needs --local");
	if (bench->cabling > 1 + TWR_CABLING_MESH && !bench->local)
		return twr_cli_usage("bench",
				     "--cabling needs --local; a cluster's is found by itself");
	if (bench->cabling &&
	    setenv(TWR_CABLING_VARIABLE, twr_cabling_names[bench->cabling - 1], true))
		return twr_cli_usage("bench", "out of memory");
	if (bench->local && twr_pace_from_environment(&bench->pace))
		return twr_cli_usage("bench", "%s", twr_last_error());
	if (bench->pace.mbit_s && (TUNE | REPORT) >> bench->kind & 1)
		return twr_cli_usage(
			"bench",
			"--tune and --report measure the machine's own wire; unset " TWR_PACE_VARIABLE);
	return TWR_EXIT_OK;
}

static int parse_flags(struct twr_bench *bench, int argc, char **argv)
{
	struct twr_option options[TWR_LENGTH(flags) + 1] = { 0 }, *option = options;
	struct twr_arguments args = { .options = options };

	twr_for_each(flag, flags, TWR_LENGTH(flags)) {
		if (flag->callers & (bench->worker ? WORKER : USER))
			*option++ = (struct twr_option){ flag->name, .take = take_flag,
							 .context = bench,
							 .bare = !flag->set && !flag->most &&
								 !flag->names };
	}
	if (twr_arguments_read(&args, argc, argv))
		return twr_cli_usage("bench", "%s", twr_last_error());
	bench->help = args.helped;
	if (!bench->plan.type)
		bench->plan.type = bench->model.type ?: TWR_BF16;
	return bench->help ? TWR_EXIT_OK : check_wire(bench);
}

static int check_together(const struct twr_bench *bench)
{
	const struct twr_bench_plan *plan = &bench->plan;

	if (bench->kind == TWR_BENCH_DECODE && !plan->model)
		return twr_cli_usage("bench", "bench decode needs --model, such as --model %s",
				     twr_models[0].name);
	if ((uint64_t)bench->model.all_reduces * bench->model.hidden * plan->tokens >
	    TWR_MODEL_MAX_BYTES / twr_pattern_width(plan->type))
		return twr_cli_usage("bench", "this model's step is over 1G with --tokens %u",
				     plan->tokens);
	if (plan->fill_count && plan->type != TWR_BF16)
		return twr_cli_usage("bench", "--fill is only for --type bf16");
	for (unsigned int i = 0; i < plan->size_count; i++) {
		if (plan->sizes[i] % twr_pattern_width(plan->type))
			return twr_cli_usage(
				"bench",
				"--sizes: %" PRIu64 " is not a whole number of %s elements",
				plan->sizes[i], twr_bench_types[plan->type - TWR_BF16]);
	}
	if (bench->worker &&
	    (!bench->protocol || !*bench->job || !bench->rank || bench->rank >= bench->ranks))
		return twr_cli_usage(
			"bench", "a worker needs --protocol, --job, and a --rank below --ranks");
	return TWR_EXIT_OK;
}

/* It names the benchmark but looks like a flag, so it may be typed after the others. */
static void bring_tune_first(int argc, char **argv)
{
	for (int i = 1; *argv[0] == '-' && i < argc; i++) {
		char *word = argv[i];

		if (!strcmp(word, "--tune")) {
			memmove(argv + 1, argv, i * sizeof(*argv));
			argv[0] = word;
		}
	}
}

static bool asks_for_report(int argc, char **argv)
{
	for (int i = 1; i < argc && *argv[1] == '-'; i++) {
		if (!strcmp(argv[i], "--report") || !strncmp(argv[i], "--report=", 9))
			return true;
	}
	return false;
}

int twr_bench_parse(struct twr_bench *bench, int argc, char **argv)
{
	unsigned int kind;
	int status;

	*bench = (struct twr_bench){ .plan = { .compare = true, .tokens = 1 } };
	bench->plan.seconds = TWR_SOAK_SECONDS;
	if (asks_for_report(argc, argv)) {
		bench->kind = TWR_BENCH_REPORT;
		status = parse_flags(bench, argc, argv);
		return status || bench->help ? status : check_together(bench);
	}
	twr_parse_sizes(DEFAULT_SIZES, &bench->plan);
	bench->worker = argc > 1 && !strcmp(argv[1], "worker");
	argc -= 1 + bench->worker;
	argv += 1 + bench->worker;
	if (!argc)
		return twr_cli_usage("bench",
				     "name a benchmark: link, allreduce, decode or another");
	bench->help = !strcmp(argv[0], "--help") || !strcmp(argv[0], "-h");
	if (bench->help)
		return TWR_EXIT_OK;
	bring_tune_first(argc, argv);
	if (twr_parse_name(strcmp(argv[0], "--tune") ? argv[0] : "tune", twr_bench_kinds, &kind))
		return twr_cli_usage("bench", "name a benchmark first: %s", twr_last_error());
	bench->kind = kind;
	if (COLLECTIVES >> kind & 1)
		bench->plan.op = kind - TWR_BENCH_ALLREDUCE;
	status = parse_flags(bench, argc, argv);
	return status || bench->help ? status : check_together(bench);
}

void twr_bench_worker_args(const struct twr_bench *bench, unsigned int rank, struct twr_words *args)
{
	const struct twr_bench_plan *plan = &bench->plan;
	char sizes[TWR_LAUNCH_BYTES] = "";

	twr_words_add(args, twr_bench_kinds[bench->kind]);
	twr_words_format(args, "--protocol=%d", TWR_BENCH_PROTOCOL);
	twr_words_format(args, "--job=%s", bench->job);
	twr_words_format(args, "--rank=%u", rank);
	twr_words_format(args, "--ranks=%u", bench->ranks);
	if (bench->kind == TWR_BENCH_LINK) {
		twr_words_format(args, "--rail-mask=%u", plan->rails);
		if (plan->relaxed)
			twr_words_add(args, "--relaxed");
		return;
	}
	twr_words_format(args, "--device=%s", devices[plan->device]);
	if (bench->kind == TWR_BENCH_SOAK)
		twr_words_format(args, "--seconds=%u", plan->seconds);
	if (!((SIZED | DECODE) >> bench->kind & 1))
		return;
	twr_words_format(args, "--type=%s", twr_bench_types[plan->type - TWR_BF16]);
	if (plan->nccl)
		twr_words_add(args, "--nccl");
	if (plan->fill_count)
		twr_words_format(args, "--fill-count=%u", plan->fill_count);
	if (plan->packing)
		twr_words_format(args, "--pack=%s", packings[plan->packing]);
	if (plan->algo)
		twr_words_format(args, "--algo=%s", plan->algo);
	if (plan->model) {
		twr_words_format(args, "--model=%ux%u", plan->model->all_reduces,
				 plan->model->hidden);
		twr_words_format(args, "--tokens=%u", plan->tokens);
		return;
	}
	for (unsigned int i = 0; i < plan->size_count; i++)
		twr_extend(sizes, "%s%" PRIu64, i ? "," : "", plan->sizes[i]);
	twr_words_format(args, "--sizes=%s", sizes);
}
