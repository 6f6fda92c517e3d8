// The devices' thread, which runs command buffers and then their handlers.
//
// A queue's command buffers run in order. Among queues the one that last became busy goes first, so that a missing
// wait shows. A command buffer starts before its waits, so their time is in its own. One with no encoder has none.

#import "stand_in.h"

#include <pthread.h>

enum { MOST_SCRIPTED = 256, TIMEOUT = 2, DEVICE_REMOVED = 11 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static NSMutableArray *busy_queues;
static uint64_t in_flight, ended, patience = UINT64_MAX;
static bool is_held, is_newest_first;
static struct {
    int64_t code;
    uint64_t after, count;
} failures;
static struct {
    double pairs[MOST_SCRIPTED][2];
    size_t given, taken;
} times;

void enter(void) { pthread_mutex_lock(&lock); }
void await_change(void) { pthread_cond_wait(&change, &lock); }

void leave(void) {
    pthread_mutex_unlock(&lock);
    pthread_cond_broadcast(&change);
}

void stand_in_hold(bool holds) {
    enter();
    is_held = holds;
    leave();
}

void stand_in_run_newest_first(bool is_on) {
    enter();
    is_newest_first = is_on;
    leave();
}

void stand_in_fail(int64_t code, uint64_t after, uint64_t count) {
    enter();
    failures.code = code;
    failures.after = after;
    failures.count = count;
    leave();
}

void stand_in_time_out_waits(uint64_t count) {
    enter();
    patience = count;
    leave();
}

void stand_in_script_times(double start, double end) {
    enter();
    REQUIRE(times.given - times.taken < MOST_SCRIPTED, "too many times are scripted");
    memcpy(times.pairs[times.given++ % MOST_SCRIPTED], (double[]){start, end}, sizeof *times.pairs);
    leave();
}

uint64_t stand_in_in_flight(void) {
    enter();
    uint64_t count = in_flight;
    leave();
    return count;
}

static StandInStep *next_step(StandInCommandBuffer *it) {
    return it->nextStep < [it->steps count] ? [it->steps objectAtIndex:it->nextStep] : nil;
}

static bool is_overdue(StandInCommandBuffer *it) { return ended - it->endedBefore >= patience; }

static bool can_go_on(StandInCommandBuffer *it) {
    return it->device->isRemoved || is_overdue(it) || [next_step(it) isReady];
}

static StandInCommandBuffer *choose(void) {
    for (NSUInteger at = [busy_queues count]; at-- > 0;) {
        StandInCommandQueue *queue = [busy_queues objectAtIndex:at];
        for (NSUInteger place = is_newest_first ? [queue->committed count] : 1; place-- > 0;) {
            StandInCommandBuffer *it = [queue->committed objectAtIndex:place];
            if (it->status == StatusCommitted ? !is_held : can_go_on(it)) return it;
        }
    }
    return nil;
}

// The code that a command buffer is to fail with as it begins, or zero.
static int64_t begin(StandInCommandBuffer *it) {
    it->status = StatusScheduled;
    it->endedBefore = ended;
    if (!it->works) return 0;
    it->start = host_ns() / 1e9;
    if (failures.count == 0) return 0;
    if (failures.after == 0) return failures.count--, failures.code;
    failures.after--;
    return 0;
}

static void finish(StandInCommandBuffer *it, int64_t code) {
    ended += it->works;
    if (it->works) it->end = host_ns() / 1e9;
    if (it->works && times.taken < times.given) {
        const double *pair = times.pairs[times.taken++ % MOST_SCRIPTED];
        it->start = pair[0];
        it->end = pair[1];
    }
    if (code) it->error = [error_with(MTLCommandBufferErrorDomain, code, @"the stand-in ended it") retain];
    it->status = code ? StatusError : StatusCompleted;

    // A command buffer's place in its queue is free only after its handlers.
    leave();
    [it runHandlers];
    [it->steps removeAllObjects];
    [it->retained removeAllObjects];
    enter();
    it->isOver = true;
    it->queue->uncompleted--;
    [[it retain] autorelease];
    [it->queue->committed removeObjectAtIndex:[it->queue->committed indexOfObjectIdenticalTo:it]];
    if ([it->queue->committed count] == 0) [busy_queues removeObjectIdenticalTo:it->queue];
}

// Runs a command buffer until it must wait, or to its end. True if it has ended.
static bool advance(StandInCommandBuffer *it) {
    int64_t code = it->status == StatusCommitted ? begin(it) : 0;
    if (it->device->isRemoved) code = DEVICE_REMOVED;
    for (StandInStep *step; !code && (step = next_step(it)); it->nextStep++) {
        if (![step isReady]) {
            if (!is_overdue(it)) return false;
            code = TIMEOUT;
            break;
        }
        leave();
        [step run];
        enter();
    }
    finish(it, code);
    return true;
}

static void *work(void *nothing) {
    for (bool has_ended = false;;) {
        void *pool = objc_autoreleasePoolPush();
        enter();
        in_flight -= has_ended;
        StandInCommandBuffer *it;
        while (!(it = choose())) await_change();
        has_ended = advance(it);
        leave();
        objc_autoreleasePoolPop(pool);
    }
    return nothing;
}

void schedule(StandInCommandBuffer *buffer) {
    if (!busy_queues) {
        busy_queues = [NSMutableArray new];
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0, "the devices' thread cannot start");
    }
    if ([buffer->queue->committed count] == 0) [busy_queues addObject:buffer->queue];
    [buffer->queue->committed addObject:buffer];
    in_flight++;
}
