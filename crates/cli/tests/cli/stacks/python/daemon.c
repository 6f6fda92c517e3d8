// For shutdown.py: makes GPU calls without ever returning to Python, and so goes on after Python has ended.

#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

static atomic_int calls;

void call_forever(void *(*allocate)(void *, size_t, size_t, void *, int *), void *context) {
    for (;; calls++) {
        allocate(context, 1, 1, NULL, NULL);
        usleep(50);
    }
}

// Also keeps the process alive for a while after Python has ended.
__attribute__((destructor)) void wait_for_calls(void) {
    for (int end = calls + 100; calls < end;) usleep(100);
}
