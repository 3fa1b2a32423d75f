// SPDX-License-Identifier: MIT
/* Stands in for NVML. $FAKE_NVML is "fail", "hang", or samples as "PERCENT:MHZ ...", the last repeated. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ERROR_UNKNOWN 999

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByIndex_v2(unsigned int index, void **device);
int nvmlDeviceGetUtilizationRates(void *device, unsigned int percent[2]);
int nvmlDeviceGetClockInfo(void *device, int type, unsigned int *mhz);

static const char *sample;

int nvmlInit_v2(void)
{
	sample = getenv("FAKE_NVML");
	while (sample && !strcmp(sample, "hang"))
		pause();
	return sample && strchr(sample, ':') ? 0 : ERROR_UNKNOWN;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned int index, void **device)
{
	*device = &sample;
	return index ? ERROR_UNKNOWN : 0;
}

int nvmlDeviceGetUtilizationRates(void *device, unsigned int percent[2])
{
	percent[0] = strtoul(sample, NULL, 10);
	percent[1] = 0;
	return device == &sample ? 0 : ERROR_UNKNOWN;
}

int nvmlDeviceGetClockInfo(void *device, int type, unsigned int *mhz)
{
	*mhz = strtoul(strchr(sample, ':') + 1, NULL, 10);
	if (strchr(sample, ' '))
		sample = strchr(sample, ' ') + 1;
	return device == &sample && type == 1 ? 0 : ERROR_UNKNOWN;
}
