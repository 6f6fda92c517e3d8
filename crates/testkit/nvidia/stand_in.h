// What the stand-ins for NVIDIA's libraries share: the GPUs, a log, and faults. These variables steer them:
//
//   STANDIN_GPUS      how many GPUs there are (1). GPU n has the UUID that NULLCL_UUID=n+1 gives the null driver
//   STANDIN_CUDA      the driver's CUDA version (13000)
//   STANDIN_PER_PASS  how many metrics fit a pass (all)
//   STANDIN_NEGATIVE  with 1, one metric is always negative
//   STANDIN_LOG       a file that gets a line, with the process's id, when something is taken or given back
//   STANDIN_FAULT     `WHAT NTH CALL...`: the NTH use of each CALL, or with 0 every use, gives the error WHAT, or
//                     does what `crash` or `hang` says. NTH can be a range, such as 2-3
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline long setting(const char *name, long usual) {
    const char *text = getenv(name);
    return text ? atol(text) : usual;
}

static inline int gpus(void) { return setting("STANDIN_GPUS", 1); }

static inline unsigned char uuid_byte(int gpu, int at) { return 16 * at + gpu + 1; }

static inline void note(const char *what, long gpu, const char *detail) {
    const char *path = getenv("STANDIN_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log) return;
    fprintf(log, "%d %s %ld %s\n", getpid(), what, gpu, detail);
    fclose(log);
}

static inline int fault(const char *call, long use) {
    const char *text = getenv("STANDIN_FAULT");
    char what[16];
    long nth, last = 0;
    if (!text || sscanf(text, "%15s %ld-%ld", what, &nth, &last) < 2 || !strstr(text, call)) return 0;
    if (nth && (use < nth || use > (last ? last : nth))) return 0;
    note("fault", 0, call);
    if (!strcmp(what, "crash")) raise(SIGKILL);
    while (!strcmp(what, "hang")) pause();
    return atoi(what);
}

// Begins every call.
#define MAY_FAIL()                                 \
    do {                                           \
        static _Atomic long uses;                  \
        int code = fault(__func__, ++uses);        \
        if (code) return code;                     \
    } while (0)

// A caller that breaks the library's rules ends here, which a test sees as a crash.
#define REQUIRE(rule) ((rule) ? (void)0 : (note("broken", 0, #rule), abort()))

// The driver tells the stand-in for CUPTI that is attached to it of these calls, and takes its answer.
enum driver_call { DEVICE_GET_COUNT, STREAM_QUERY, GRAPH_GET_NODES };
typedef int (*driver_hook)(enum driver_call, void *parameters);

static inline void let_profiler_in(void) {
    const char *profiler = getenv("CUDA_INJECTION64_PATH");
    if (profiler) REQUIRE(((int (*)(void))dlsym(dlopen(profiler, RTLD_NOW), "InitializeInjection"))() == 1);
}
