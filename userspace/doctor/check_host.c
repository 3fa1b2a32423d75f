// SPDX-License-Identifier: MIT
/* The kernel, memory and the GPU. */
#include <stdlib.h>
#include <string.h>

#include "exam.h"
#include "facts/module.h"

#define FIRST_KHO_KERNEL 7
#define STUCK_MHZ 800
#define ENOUGH_SAMPLES 3
/* A model is meant to take nearly all of the memory, so only the last little counts. */
#define LOW_PERCENT 2.5
#define LOW_WITH_EARLYOOM_PERCENT 4.0
#define KIB_A_GIB 1048576.0

void twr_check_pinning_broken(struct twr_exam *exam)
{
	const struct twr_host_facts *host = &exam->node->host;
	struct twr_finding *finding;

	if (!twr_need(exam, host->kernel) ||
	    strtol(host->kernel.text, NULL, 10) < FIRST_KHO_KERNEL ||
	    !twr_need(exam, host->cma_total_kib) || !twr_need(exam, host->cma_free_kib) ||
	    host->cma_total_kib.value || !host->cma_free_kib.value ||
	    !twr_need(exam, host->kho_off) || host->kho_off.value)
		return;
	finding = twr_find(exam, TWR_FAULT);
	twr_print(finding->evidence,
		  "Kernel %s was booted without kho=off, and shows CmaTotal 0 with CmaFree %" PRId64
		  " kB. Jobs then fail with \"Cannot allocate memory\" though memory is free.",
		  host->kernel.text, host->cma_free_kib.value);
	twr_print(
		finding->fix,
		"On %s, add kho=off to GRUB_CMDLINE_LINUX_DEFAULT in /etc/default/grub, run `sudo update-grub`, and reboot.",
		exam->name);
}

void twr_check_gpu_throttled(struct twr_exam *exam)
{
	const struct twr_gpu_facts *gpu = &exam->node->gpu;
	struct twr_finding *finding;

	if (!twr_need(exam, gpu->busy_samples))
		return;
	if (gpu->busy_samples.value < ENOUGH_SAMPLES) {
		if (twr_known(gpu->load_fault))
			twr_skip(exam, "the GPU was not loaded: %s", gpu->load_fault.text);
		else
			twr_skip_until_probed(exam);
		return;
	}
	if (!twr_need(exam, gpu->busy_mhz) || gpu->busy_mhz.value > STUCK_MHZ)
		return;
	finding = twr_find(exam, TWR_FAULT);
	twr_print(
		finding->evidence,
		"In %" PRId64 " samples the GPU was at least %" PRId64
		"%% busy, and its clock never rose above %" PRId64
		" MHz. A healthy one runs at 2280 to 2500 MHz. Every node of a job waits for this one.",
		gpu->busy_samples.value, gpu->busy_percent.value, gpu->busy_mhz.value);
	twr_print(
		finding->fix,
		"Shut %s down, and unplug its power supply from the wall for a minute. A reboot is not enough.",
		exam->name);
}

void twr_check_memory_low(struct twr_exam *exam)
{
	const struct twr_host_facts *host = &exam->node->host;
	double limit = host->earlyoom.value ? LOW_WITH_EARLYOOM_PERCENT : LOW_PERCENT;
	double available = (double)host->available_kib.value,
	       total = (double)host->memory_kib.value;
	struct twr_finding *finding;

	if (!twr_need(exam, host->available_kib) || !twr_need(exam, host->memory_kib) ||
	    available >= total * limit / 100)
		return;
	finding = twr_find(exam, TWR_WARN);
	twr_print(
		finding->evidence,
		"%.1f GiB of %.0f GiB are available. %s may end a worker, which leaves no traceback.",
		available / KIB_A_GIB, total / KIB_A_GIB,
		host->earlyoom.value ? "earlyoom is running, and" : "The kernel");
	twr_print(
		finding->fix,
		"Lower the engine's share of memory: --gpu-memory-utilization in vLLM, --mem-fraction-static in SGLang.");
}

/* With Secure Boot on this is how most Sparks run, so it is a fault only if nothing else works. */
void twr_check_module_unavailable(struct twr_exam *exam)
{
	const struct twr_host_facts *host = &exam->node->host;
	const char *backend = exam->node->daemon.backend.text;
	bool stranded = !strcmp(backend, "none");
	struct twr_finding *finding;

	if (!twr_need(exam, host->module) || host->module.value == TWR_MODULE_LOADED)
		return;
	finding = twr_find(exam, stranded ? TWR_FAULT : TWR_INFO);
	twr_print(finding->evidence, "The cause: %s. %s", host->module_why.text,
		  stranded ? "The verbs backend does not work either, so no job can use Twinrail." :
		  *backend ? "The verbs backend is in use instead, which needs no module." :
			     "Twinrail then uses the verbs backend, which needs no module.");
	twr_print(finding->fix, "%s, %s.",
		  stranded ? "To load it" : "None is needed. To use the module",
		  host->module_cure.text);
}
