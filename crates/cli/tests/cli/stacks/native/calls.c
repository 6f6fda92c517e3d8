// Launches from many kinds of native stack. Each launch prints what glibc's backtrace finds, as one line of
// LIBRARY+ADDRESS from the innermost frame outwards.
#include "workload.h"
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#define OUTLINED __attribute__((noipa))
#define INLINED static inline __attribute__((always_inline))
// Keeps the call before it from becoming a jump.
#define STAY __asm__ volatile("" ::: "memory")

static cl_command_queue queue;
static cl_kernel kernel;
static const size_t items = TINY_ITEMS;
static char **arguments;
// backtrace counts the address at which a fibre ends as a frame.
static _Thread_local int is_in_fibre;

OUTLINED static void print_callers(void) {
    void *callers[512];
    int count = backtrace(callers, COUNT_OF(callers)) - is_in_fibre;
    flockfile(stdout);
    for (int i = 1; i < count; i++) {
        Dl_info info;
        struct link_map *object;
        REQUIRE(dladdr1(callers[i], &info, (void **)&object, RTLD_DL_LINKMAP));
        printf("%s+%tx ", info.dli_fname, (char *)callers[i] - 1 - (char *)object->l_addr);
    }
    putchar('\n');
    fflush(stdout);
    funlockfile(stdout);
}

#define ENQUEUE() CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL))
#define LAUNCH() (print_callers(), ENQUEUE())

OUTLINED static void leaf(void) { LAUNCH(); }
OUTLINED static void silent_leaf(void) { ENQUEUE(); }

// Each three bits of a path choose the next function. Many paths end at one stack pointer.
INLINED void descend(unsigned path);

OUTLINED static void left(unsigned path);
OUTLINED static void right(unsigned path);
OUTLINED static void growing(unsigned path);
OUTLINED static void realigned(unsigned path);
OUTLINED static void large(unsigned path);

static int compare(const void *path, const void *other) {
    (void)other;
    left(*(const unsigned *)path);
    return 0;
}

INLINED void sort(unsigned path) {
    unsigned paths[] = {path, path};
    qsort(paths, 2, sizeof *paths, compare);
}

INLINED void descend(unsigned path) {
    static void (*const next[])(unsigned) = {left, right, left, right, growing, realigned, large};
    if (path == 0) LAUNCH();
    else if (path % 8 == 7) sort(path / 8);
    else next[path % 8](path / 8);
    STAY;
}

static void left(unsigned path) { descend(path); }
static void right(unsigned path) { descend(path); }

// Its frame is found by the frame pointer. Old return addresses stay in the unused space.
static void growing(unsigned path) {
    __asm__ volatile("" ::"r"(alloca(16 + path % 5 * 16)));
    descend(path);
}

// GCC keeps this frame's address in memory.
static void realigned(unsigned path) {
    _Alignas(128) char aligned[8];
    __asm__ volatile("" ::"r"(aligned), "r"(alloca(1 + path % 64)));
    descend(path);
}

static void large(unsigned path) {
    char array[600 << 10];
    __asm__ volatile("" ::"r"(array));
    descend(path);
}

static void *wander(void *count) {
    for (unsigned i = 0; i < (uintptr_t)count; i++) left(i % 150 * 2654435761u >> 20);
    CHECK(clFinish(queue));
    return NULL;
}

OUTLINED static void recurse(int depth, void (*last)(void)) {
    depth ? recurse(depth - 1, last) : last();
    STAY;
}

static void on_signal(int number) { left(number); }

static void on_fibre(void (*body)(void)) {
    enum { BYTES = 256 << 10, GUARD = 4096 };
    char *stack = mmap(NULL, BYTES + GUARD, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(stack + BYTES, GUARD, PROT_NONE));
    ucontext_t fibre, caller;
    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = BYTES};
    fibre.uc_link = &caller;
    makecontext(&fibre, body, 0);
    is_in_fibre = 1;
    swapcontext(&caller, &fibre);
    is_in_fibre = 0;
    munmap(stack, BYTES + GUARD);
}

static void fibre_body(void) { recurse(300, leaf), recurse(2, leaf), recurse(2, leaf); }

static void *fork_and_wander(void *count) {
    pid_t child = fork();
    if (child == 0) wander(count), exit(0);
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    return NULL;
}

static void shapes(void) {
    wander((void *)300);
    pthread_t threads[] = {start_thread(wander, (void *)40), start_thread(wander, (void *)40)};
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
    fork_and_wander((void *)10);
    pthread_join(start_thread(fork_and_wander, (void *)10), NULL);
    recurse(400, leaf);
    for (int i = 0; i < 2; i++) on_fibre(fibre_body);
    static char other_stack[256 << 10];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    for (int i = 0; i < 4; i++) {
        sigaction(SIGHUP, &(struct sigaction){.sa_handler = on_signal, .sa_flags = i % 2 ? SA_ONSTACK : 0}, NULL);
        raise(SIGHUP);
    }
}

static void few(void) { wander((void *)20); }

// Each of these calls its first argument. `without_tables` has a frame pointer, which must not be trusted.
void without_tables(void (*)(void));
extern const char without_tables_end[];
void with_return_address(void (*)(void), const void *);
void with_frame_pointer(void (*)(void), const void *);
#define FUNCTION(name, body) ".type " #name ", @function\n" #name ":\n" body ".size " #name ", . - " #name "\n"
__asm__(".pushsection .text\n"
        FUNCTION(without_tables, "push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret; without_tables_end:\n")
        FUNCTION(with_return_address,
                 ".cfi_startproc; push (%rsp); .cfi_def_cfa_offset 16; mov %rsi, 8(%rsp); call *%rdi\n"
                 "pop (%rsp); ret; .cfi_endproc\n")
        FUNCTION(with_frame_pointer,
                 ".cfi_startproc; push %rbp; .cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16; mov %rsi, %rbp\n"
                 "call *%rdi; pop %rbp; ret; .cfi_endproc\n")
        ".popsection");

static void overrun_fibre(void) {
    char *guard = (char *)(((uintptr_t)__builtin_frame_address(0) | 4095) + 1);
    with_frame_pointer(silent_leaf, guard);
}

static void broken(void) {
    char *generated = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(generated + 64, (void *)without_tables, without_tables_end - (char *)without_tables);
    CHECK(mprotect(generated, 4096, PROT_READ | PROT_EXEC));
    // A copy of a true return address, outside the stack.
    static void *decoy[2];
    decoy[1] = __builtin_return_address(0);
    const void *garbage[] = {(void *)1, (void *)0x4141414141414141, (void *)-8, decoy, &items, (char *)leaf + 1};
    for (int round = 0; round < 2; round++) {
        recurse(5000, silent_leaf);
        without_tables(silent_leaf);
        ((void (*)(void (*)(void)))(generated + 64))(silent_leaf);
        for (size_t i = 0; i < COUNT_OF(garbage); i++) {
            with_return_address(silent_leaf, garbage[i]);
            with_frame_pointer(silent_leaf, garbage[i]);
        }
        on_fibre(overrun_fibre);
    }
}

typedef void (*plugin)(void (*)(void));

static plugin entry_of(void *library) {
    REQUIRE(library);
    return *(plugin *)dlsym(library, "entry");
}

// Calls each library that the arguments name, and unloads it. Prints where each library's function was.
static void reload(void) {
    for (char **path = arguments; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        entry_of(library)(silent_leaf);
        printf("%p\n", (void *)entry_of(library));
        dlclose(library);
    }
}

// Loads a library, runs a shell command, leaves the folder, and calls the library.
static void disturb(void) {
    plugin entry = entry_of(dlopen(arguments[0], RTLD_NOW));
    CHECK(system(arguments[1]));
    CHECK(chdir("/"));
    entry(silent_leaf);
}

static atomic_int is_done;

static void *launch_until_done(void *entry) {
    for (int i = 0; i < 1000000 && !is_done; i++) ((plugin)entry)(silent_leaf);
    return NULL;
}

// A child that inherits the dynamic linker's lock hangs.
static void fork_while_launching(void) {
    pthread_t thread = start_thread(launch_until_done, (void *)entry_of(dlopen(arguments[0], RTLD_NOW)));
    for (int i = 0; i < 150; i++) {
        pid_t child = fork();
        if (child == 0) alarm(20), _exit(!dlopen(arguments[1], RTLD_NOW));
        int status;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    is_done = 1;
    pthread_join(thread, NULL);
}

int main(int count, char **words) {
    static const struct scenario scenarios[] = {
        {"shapes", shapes}, {"few", few},         {"broken", broken},
        {"reload", reload}, {"disturb", disturb}, {"fork-while-launching", fork_while_launching},
    };
    REQUIRE(count > 1);
    arguments = words + 2;
    open_device(TINY_KERNELS);
    queue = new_queue(0);
    kernel = tiny_kernel("tick");
    run_scenario(scenarios, COUNT_OF(scenarios), words[1]);
    CHECK(clFinish(queue));
}
