// A CUDA program for the stand-ins: it takes each of its arguments as a step.
//
//   init       calls cuInit
//   opencl     starts the OpenCL driver
//   work       does the saved work, as seen by the CUPTI that is loaded first, if any is
//   load=PATH  loads a library
//   client     starts a CUPTI client, through the linked library if there is one, or else the last that was loaded
//   count      has that client do the saved work, and prints how many kernels and other records it got
//   fork       has a child that ends by `exit`
//   pause      waits for a line on the standard input
//   subscribe  subscribes to that library's callbacks
//   ignore-interrupts
//   actions    prints whether SIGTERM has its default action
//   await-handler  waits until SIGTERM has a handler, asking through `dlsym` so that the call is not redirected
//   suspend    gets SIGTERM inside `sigsuspend`, and blocks it otherwise
//   own-exit   points a variable that began as `_exit` at a function that prints a line
//   call-exit  calls through that variable
//   handle     sets a handler for SIGTERM, which prints a line and returns
//   no-exec    tries to run a program that does not exist
//   _exit, quick_exit  end so
//   exec       runs a program in its place, which succeeds if it gets all of its many arguments
//   term, kill raise SIGTERM and SIGKILL
#include "stand_in.h"
#include <cupti.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/wait.h>

static void *library;
static long kernels, others;
void standin_replay(void);
#ifdef LINKED
#define OWN(function) function
#else
#define OWN(function) ((__typeof__(function) *)dlsym(library, #function))
#endif

static uint8_t own_buffer[1 << 20] __attribute__((aligned(8)));
static size_t lent;

static void lend(uint8_t **buffer, size_t *size, size_t *most) {
    *buffer = own_buffer + lent, *size = 1 << 16, *most = 0, lent += *size;
}

static void take_back(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
    REQUIRE((uintptr_t)buffer - (uintptr_t)own_buffer < lent);
    for (CUpti_Activity *record = NULL; !OWN(cuptiActivityGetNextRecord)(buffer, used, &record);)
        ++*(record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? &kernels : &others);
}

static void ignore(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) {}

static void say_handled(int) { REQUIRE(write(STDOUT_FILENO, "own handler\n", 12) == 12); }

static void (*volatile exit_function)(int) = _exit;

static void await_handler(void) {
    __typeof__(sigaction) *ask = (__typeof__(sigaction) *)dlsym(RTLD_DEFAULT, "sigaction");
    struct sigaction action;
    for (int tries = 0; !ask(SIGTERM, NULL, &action) && action.sa_handler == SIG_DFL; usleep(1000)) REQUIRE(++tries < 30000);
}

static void suspend(void) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    raise(SIGTERM);
    sigsuspend(&before);
}

static int find_cupti(struct dl_phdr_info *object, size_t, void *path) {
    return strstr(object->dlpi_name, "libcupti.so") && (*(const char **)path = object->dlpi_name);
}

static void work(void) {
    const char *path;
    if (dl_iterate_phdr(find_cupti, &path)) ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "standin_replay"))();
}

int main(int, char **step) {
    while (*++step) {
        if (!strcmp(*step, "init")) REQUIRE(!((__typeof__(cuInit) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0));
        if (!strcmp(*step, "opencl")) ((void (*)(void))dlsym(dlopen("libnvidia-opencl.so.1", RTLD_NOW), "standin_start"))();
        if (!strcmp(*step, "work")) work();
        if (!strncmp(*step, "load=", 5)) REQUIRE(library = dlopen(*step + 5, RTLD_NOW));
        if (!strcmp(*step, "client")) {
            REQUIRE(!OWN(cuptiActivityRegisterCallbacks)(lend, take_back));
            REQUIRE(!OWN(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
        }
        if (!strcmp(*step, "subscribe")) REQUIRE(!OWN(cuptiSubscribe)(&(CUpti_SubscriberHandle){0}, ignore, NULL));
        if (!strcmp(*step, "count")) {
            OWN(standin_replay)();
            REQUIRE(!OWN(cuptiActivityFlushAll)(0));
            printf("%ld kernels, %ld others\n", kernels, others);
        }
        if (!strcmp(*step, "fork")) {
            if (!fork()) exit(0);
            wait(NULL);
        }
        if (!strcmp(*step, "pause")) getchar();
        if (!strcmp(*step, "actions")) {
            struct sigaction action;
            REQUIRE(!sigaction(SIGTERM, NULL, &action));
            puts(action.sa_handler == SIG_DFL ? "default" : "handled");
        }
        if (!strcmp(*step, "await-handler")) await_handler();
        if (!strcmp(*step, "suspend")) suspend();
        if (!strcmp(*step, "own-exit")) exit_function = say_handled;
        if (!strcmp(*step, "call-exit")) exit_function(0);
        if (!strcmp(*step, "quick_exit")) quick_exit(0);
        if (!strcmp(*step, "handle")) REQUIRE(signal(SIGTERM, say_handled) == SIG_DFL);
        if (!strcmp(*step, "no-exec")) REQUIRE(execl("/nowhere", "nothing", NULL) == -1 && errno == ENOENT);
        if (!strcmp(*step, "_exit")) _exit(0);
        if (!strcmp(*step, "exec")) execlp("test", "test", "(", "1", "=", "1", ")", "-a", "2", "=", "2", NULL);
        if (!strcmp(*step, "ignore-interrupts")) signal(SIGINT, SIG_IGN);
        if (!strcmp(*step, "term")) raise(SIGTERM);
        if (!strcmp(*step, "kill")) raise(SIGKILL);
    }
    return 0;
}
