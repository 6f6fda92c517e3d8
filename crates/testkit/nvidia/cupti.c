// Stands in for CUPTI's PM sampling, with the quirks that an H100 shows. Its GPUs work at steady rates
// during the kernels that the null OpenCL driver lists in NULLCL_KERNEL_LOG, and are idle otherwise.
#include "stand_in.h"
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <dlfcn.h>
#include <time.h>

// A busy GPU's count for each nanosecond, and its percentage of the peak.
static const struct metric {
    const char *name;
    double per_ns, percent;
} METRICS[] = {
    {"sm__cycles_active", 0, 100},
    {"gpu__gr_cycles_active_cmd_ctxsw", 0, 0},
    {"dram__bytes_read", 960, 0},
    {"dram__bytes_write", 240, 0},
    {"dram__bytes", 0, 75},
    {"TPC.Triage.sm__inst_executed_realtime", 50, 20},
    {"tpc__warps_active_shader_cs_realtime", 0, 50},
    {"l1tex__data_bank_reads", 288, 10},
    {"sm__inst_executed_pipe_lsu_mem_shared_cmd_read", 0, 0},
    {"lts__t_sectors_srcunit_tex", 40, 0},
    {"lts__t_sectors", 0, 30},
    {"sm__pipe_fp64_cycles_active", 0, 25},
    {"sm__pipe_tensor_cycles_active_realtime", 0, 0},
    {"sm__inst_executed_pipe_xu_realtime", 0, 5},
};
enum { KNOWN = sizeof METRICS / sizeof *METRICS, MAGIC = 0x5a17, MOST_GPUS = 8 };
static const double GARBAGE = 1e15;

struct config {
    size_t magic, metrics;
};
struct CUpti_Profiler_Host_Object {
    struct config config;
    const char *names[KNOWN];
};
struct CUpti_PmSampling_Object {
    int enabled, started, overflowed, has_sampled;
    const struct config *config;
    uint64_t interval_ns, next_ns, stopped_ns, to_unix_ns;
};
struct sample {
    uint64_t from_ns, to_ns, busy_ns, is_garbage;
};
struct image {
    size_t room, count;
    struct sample samples[];
};
static CUpti_PmSampling_Object samplers[MOST_GPUS];

static uint64_t now_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

// The closest of a few readings, as the thread can be held up between the clocks.
static uint64_t to_unix_ns(void) {
    uint64_t least = UINT64_MAX;
    for (int tries = 0; tries < 5; tries++) {
        uint64_t before = now_ns(CLOCK_MONOTONIC), shift = now_ns(CLOCK_REALTIME) - before;
        if (shift < least) least = shift;
    }
    return least;
}

static uint64_t busy_ns(FILE *kernels, uint64_t from_ns, uint64_t to_ns) {
    uint64_t sum = 0, span[2];
    for (rewind(kernels); fread(span, sizeof span, 1, kernels) == 1;) {
        uint64_t from = span[0] > from_ns ? span[0] : from_ns, to = span[1] < to_ns ? span[1] : to_ns;
        if (from < to) sum += to - from;
    }
    return sum;
}

static double evaluate(const char *name, const struct sample *sample) {
    if (sample->is_garbage) return GARBAGE;
    if (setting("STANDIN_NEGATIVE", 0) && strstr(name, "tensor")) return -1;
    for (const struct metric *it = METRICS; it < METRICS + KNOWN; it++) {
        if (strncmp(name, it->name, strlen(it->name))) continue;
        const char *suffix = name + strlen(it->name);
        if (!strcmp(suffix, ".sum")) return it->per_ns * sample->busy_ns;
        if (!strcmp(suffix, ".avg.pct_of_peak_sustained_elapsed"))
            return it->percent * sample->busy_ns / (sample->to_ns - sample->from_ns);
    }
    REQUIRE(!"the metric is known");
    return 0;
}

// Defines a call, which first holds its argument's size against the header's.
#define CALL(name, type)                                          \
    static CUptiResult name##_body(type *p);                      \
    CUptiResult name(type *p) {                                   \
        REQUIRE(p->structSize == type##_STRUCT_SIZE && !p->pPriv); \
        MAY_FAIL();                                               \
        return name##_body(p);                                    \
    }                                                             \
    static CUptiResult name##_body(type *p)

CALL(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params) {
    Dl_info self;
    (void)p;
    if (dladdr(samplers, &self)) note("load", 0, self.dli_fname);
    return CUPTI_SUCCESS;
}

CALL(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params) {
    REQUIRE(p->deviceIndex < (size_t)gpus());
    p->pChipName = "GH100";
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingGetCounterAvailability, CUpti_PmSampling_GetCounterAvailability_Params) {
    REQUIRE(p->deviceIndex < (size_t)gpus());
    if (p->pCounterAvailabilityImage) memset(p->pCounterAvailabilityImage, 'a', p->counterAvailabilityImageSize);
    p->counterAvailabilityImageSize = 24;
    return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params) {
    REQUIRE(p->profilerType == CUPTI_PROFILER_TYPE_PM_SAMPLING && !strcmp(p->pChipName, "GH100"));
    REQUIRE(p->pCounterAvailabilityImage[23] == 'a');
    p->pHostObject = calloc(1, sizeof *p->pHostObject);
    return p->pHostObject ? CUPTI_SUCCESS : CUPTI_ERROR_OUT_OF_MEMORY;
}

CALL(cuptiProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params) {
    free(p->pHostObject);
    return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostGetBaseMetrics, CUpti_Profiler_Host_GetBaseMetrics_Params) {
    REQUIRE(p->metricType == CUPTI_METRIC_TYPE_COUNTER);
    for (int at = 0; at < KNOWN; at++) p->pHostObject->names[at] = METRICS[at].name;
    p->ppMetricNames = p->pHostObject->names;
    p->numMetrics = KNOWN;
    return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params) {
    for (size_t at = 0; at < p->numMetrics; at++) evaluate(p->ppMetricNames[at], &(struct sample){.to_ns = 1});
    p->pHostObject->config = (struct config){MAGIC, p->numMetrics};
    return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params) {
    p->configImageSize = sizeof p->pHostObject->config;
    return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params) {
    REQUIRE(p->configImageSize == sizeof(struct config));
    memcpy(p->pConfigImage, &p->pHostObject->config, sizeof(struct config));
    return CUPTI_SUCCESS;
}

static size_t passes(const void *image) {
    const struct config *config = image;
    REQUIRE(config->magic == MAGIC);
    return 1 + (config->metrics - 1) / setting("STANDIN_PER_PASS", 100);
}

CALL(cuptiProfilerHostGetNumOfPasses, CUpti_Profiler_Host_GetNumOfPasses_Params) {
    REQUIRE(p->configImageSize == sizeof(struct config));
    p->numOfPasses = passes(p->pConfigImage);
    return CUPTI_SUCCESS;
}

CALL(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params) {
    const struct image *image = (const void *)p->pCounterDataImage;
    REQUIRE(p->rangeIndex < image->count && p->numMetrics == p->pHostObject->config.metrics);
    for (size_t at = 0; at < p->numMetrics; at++)
        p->pMetricValues[at] = evaluate(p->ppMetricNames[at], &image->samples[p->rangeIndex]);
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingEnable, CUpti_PmSampling_Enable_Params) {
    REQUIRE(p->deviceIndex < MOST_GPUS && !samplers[p->deviceIndex].enabled);
    samplers[p->deviceIndex] = (CUpti_PmSampling_Object){.enabled = 1};
    p->pPmSamplingObject = &samplers[p->deviceIndex];
    note("enable", p->deviceIndex, "");
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingDisable, CUpti_PmSampling_Disable_Params) {
    REQUIRE(p->pPmSamplingObject->enabled);
    p->pPmSamplingObject->enabled = 0;
    note("disable", p->pPmSamplingObject - samplers, "");
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params) {
    REQUIRE(!p->pPmSamplingObject->started && p->configSize == sizeof(struct config) && passes(p->pConfig) == 1);
    REQUIRE(p->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL && p->hardwareBufferSize >= 1 << 20);
    REQUIRE(p->hwBufferAppendMode == CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_OLDEST);
    p->pPmSamplingObject->config = (const void *)p->pConfig;
    p->pPmSamplingObject->interval_ns = p->samplingInterval;
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize_Params) {
    REQUIRE(p->pMetricNames && p->numMetrics == p->pPmSamplingObject->config->metrics);
    p->counterDataSize = sizeof(struct image) + p->maxSamples * sizeof(struct sample);
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params) {
    struct image *image = (void *)p->pCounterData;
    image->room = (p->counterDataSize - sizeof *image) / sizeof(struct sample);
    image->count = 0;
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingStart, CUpti_PmSampling_Start_Params) {
    CUpti_PmSampling_Object *sampler = p->pPmSamplingObject;
    REQUIRE(sampler->enabled && !sampler->started && sampler->interval_ns);
    sampler->started = 1;
    sampler->to_unix_ns = to_unix_ns();
    sampler->next_ns = now_ns(CLOCK_MONOTONIC);
    note("start", sampler - samplers, "");
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingStop, CUpti_PmSampling_Stop_Params) {
    REQUIRE(p->pPmSamplingObject->started && !p->pPmSamplingObject->stopped_ns);
    p->pPmSamplingObject->stopped_ns = now_ns(CLOCK_MONOTONIC);
    return CUPTI_SUCCESS;
}

// An overflow lasts until the sampler is given back, and samples that do not fit the image are thrown away.
CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *p) {
    static _Atomic long uses;
    CUpti_PmSampling_Object *sampler = p->pPmSamplingObject;
    struct image *image = (void *)p->pCounterDataImage;
    REQUIRE(p->structSize == CUpti_PmSampling_DecodeData_Params_STRUCT_SIZE);
    REQUIRE(sampler->started && sampler->config->magic == MAGIC && image->count == 0);
    int code = sampler->overflowed ? CUPTI_ERROR_OUT_OF_MEMORY : fault(__func__, ++uses);
    sampler->overflowed = code == CUPTI_ERROR_OUT_OF_MEMORY;
    if (code) return code;

    uint64_t until_ns = sampler->stopped_ns ? sampler->stopped_ns : now_ns(CLOCK_MONOTONIC);
    const char *path = getenv("NULLCL_KERNEL_LOG");
    FILE *kernels = path ? fopen(path, "r") : NULL;
    for (uint64_t to_ns; (to_ns = sampler->next_ns + sampler->interval_ns) <= until_ns; sampler->next_ns = to_ns) {
        if (image->count == image->room) continue;
        image->samples[image->count++] = (struct sample){
            .from_ns = sampler->next_ns + sampler->to_unix_ns,
            .to_ns = to_ns + sampler->to_unix_ns,
            .busy_ns = kernels ? busy_ns(kernels, sampler->next_ns, to_ns) : 0,
            .is_garbage = !sampler->has_sampled,
        };
        sampler->has_sampled = 1;
    }
    if (kernels) fclose(kernels);
    p->decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
    p->overflow = 0;
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo_Params) {
    const struct image *image = (const void *)p->pCounterDataImage;
    p->numTotalSamples = image->room;
    p->numPopulatedSamples = image->count + 1;
    p->numCompletedSamples = image->count;
    return CUPTI_SUCCESS;
}

CALL(cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params) {
    const struct image *image = (const void *)p->pCounterDataImage;
    REQUIRE(p->pPmSamplingObject->enabled && p->sampleIndex < image->count);
    p->startTimestamp = image->samples[p->sampleIndex].from_ns;
    p->endTimestamp = image->samples[p->sampleIndex].to_ns;
    return CUPTI_SUCCESS;
}
