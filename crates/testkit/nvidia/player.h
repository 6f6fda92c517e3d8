// Plays the saved callbacks in their order, each on a thread of its own thread's and no sooner than its time.
#pragma once
#include "buffers.h"

enum { DOMAINS = 8, IDS = 2048, MOST_THREADS = 64, LONGEST_IDLE_NS = 5000000 };

static CUpti_CallbackFunc subscriber;
static uint8_t subscribed[DOMAINS][IDS];
static int has_stopped;
static __thread int is_in_exit_callback, is_in_runtime_call;
static __thread uint32_t saved_thread;
// The line whose turn it is, and the first that is not played.
static struct line *turn, *last_line;
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
// What is added to saved times. It grows when playing falls behind, and shrinks over idle time.
static uint64_t shift_ns, previous_ns;
// The saved time at which the device has finished what has been launched, and the same on this machine's clock.
static _Atomic uint64_t saved_busy_until_ns, busy_until_ns;
static _Atomic int has_endless_command;
static uint32_t contexts_made;

static void notify(uint32_t domain, uint32_t id, const void *data) {
    CUpti_CallbackFunc callback = subscriber;
    if (callback && subscribed[domain][id]) callback(NULL, domain, id, data);
}

static void notify_of_call(uint32_t domain, uint32_t id, const CUpti_CallbackData *data) {
    int was_in = is_in_exit_callback;
    is_in_exit_callback = data->callbackSite == CUPTI_API_EXIT;
    notify(domain, id, data);
    is_in_exit_callback = was_in;
}

static void play_call(struct line *it) {
    void **parameters = it->blocks[0].bytes;
    for (int nth = 0; nth < 2; nth++)
        if (it->blocks[1 + nth].bytes) parameters[2 * nth] = it->blocks[1 + nth].bytes;
    const CUpti_CallbackData data = {
        .callbackSite = it->type == EXIT ? CUPTI_API_EXIT : CUPTI_API_ENTER,
        .functionName = it->name,
        .functionParams = parameters,
        .functionReturnValue = &it->code,
        .symbolName = strcmp(it->symbol, "-") ? it->symbol : NULL,
        .context = it->context,
        .correlationId = it->correlation,
    };
    int is_runtimes = it->domain == CUPTI_CB_DOMAIN_RUNTIME_API;
    is_in_runtime_call |= is_runtimes;
    notify_of_call(it->domain, it->id, &data);
    if (is_runtimes && it->type == EXIT) is_in_runtime_call = 0;
}

static void play_resource(const struct line *it) {
    CUpti_ResourceData data = {it->context, {*(CUstream *)it->blocks[0].bytes}, it->blocks[1].bytes};
    contexts_made += it->id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED;
    notify(it->domain, it->id, &data);
}

static void add_records(const struct line *origin) {
    for (const struct line *it = origin->record; it; it = it->record) {
        uint64_t *times, own_shift_ns = shift_ns;
        if (times_of(it->id, it->blocks[0].bytes, &times) == 2) {
            // Paging is reported after the kernels that it served, and keeps its place among them.
            if (it->id == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER && times[1] <= saved_busy_until_ns)
                own_shift_ns = busy_until_ns - saved_busy_until_ns;
            has_endless_command |= !times[1];
            if (times[1] > saved_busy_until_ns) busy_until_ns = (saved_busy_until_ns = times[1]) + shift_ns;
        }
        if (lend && enabled[it->id] && origin->correlation < setting("STANDIN_SILENT", 1 << 30))
            append(it->id, it->blocks[0].bytes, it->name, own_shift_ns);
    }
}

static void keep_pace(uint64_t saved_ns) {
    uint64_t idle_from_ns = previous_ns > saved_busy_until_ns ? previous_ns : saved_busy_until_ns;
    if (saved_ns > idle_from_ns + LONGEST_IDLE_NS && !has_endless_command) shift_ns -= saved_ns - idle_from_ns - LONGEST_IDLE_NS;
    previous_ns = saved_ns;
    for (uint64_t now_ns; (now_ns = unix_ns()) < saved_ns + shift_ns;)
        if (saved_ns + shift_ns - now_ns > 200000) usleep(100);
    shift_ns = unix_ns() - saved_ns;
}

// As CUPTI does after a fatal error: it tells its subscriber, and shuts itself down.
static void stop(void) {
    const CUpti_StateData state = {{{CUPTI_ERROR_OUT_OF_MEMORY, "Out of memory."}}};
    notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
    has_stopped = 1, subscriber = NULL, lend = NULL;
}

static void play(struct line *it) {
    if (!has_stopped && it->correlation >= setting("STANDIN_STOP", 1 << 30)) stop();
    keep_pace(it->ns);
    if (it->type == EXIT) add_records(it);
    if (it->type == RESOURCE) play_resource(it);
    else play_call(it);
    if (it->type == ENTER) add_records(it);
}

static int is_played(const struct line *it) { return it->type == ENTER || it->type == EXIT || it->type == RESOURCE; }

static struct line *next_played(struct line *it) {
    while (it < last_line && !is_played(it)) it++;
    return it;
}

// A thread whose last call never returned stays in that call.
static void *play_thread(void *thread) {
    int open_calls = 0;
    saved_thread = (uintptr_t)thread;
    pthread_mutex_lock(&turn_lock);
    while (turn < last_line) {
        struct line *it = turn;
        if (it->thread != saved_thread) {
            pthread_cond_wait(&turn_changed, &turn_lock);
            continue;
        }
        open_calls += (it->type == ENTER) - (it->type == EXIT);
        play(it);
        turn = next_played(it + 1);
        if (turn == last_line || turn->thread != saved_thread) pthread_cond_broadcast(&turn_changed);
    }
    pthread_mutex_unlock(&turn_lock);
    while (open_calls) pause();
    return NULL;
}

// Does the saved program's work, up to the call with the correlation id STANDIN_UNTIL.
void standin_replay(void) {
    uintptr_t threads[MOST_THREADS];
    int count = 0;
    for (last_line = lines; last_line < lines + line_count && last_line->correlation < setting("STANDIN_UNTIL", 1 << 30);) last_line++;
    turn = next_played(lines);
    shift_ns = unix_ns() - turn->ns, previous_ns = turn->ns, saved_busy_until_ns = 0;
    for (struct line *it = turn; it < last_line; it = next_played(it + 1)) {
        int known = 0;
        while (known < count && threads[known] != it->thread) known++;
        if (known == count) REQUIRE(count < MOST_THREADS), threads[count++] = it->thread;
    }
    for (pthread_t thread; --count;) REQUIRE(!pthread_create(&thread, NULL, play_thread, (void *)threads[count]));
    play_thread((void *)threads[0]);
    dropped = setting("STANDIN_DROPPED", 0);
}
