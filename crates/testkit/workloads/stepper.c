// For each number on its standard input, runs that many kernels and prints the truth, so that a test sets the pace.
// With STEPPER_RANGE, all of it is in a range of that name. With STEPPER_EXEC, it starts anew after each.
// With STEPPER_MARKERS, short calls precede each step, from which a profiler can align the clock even on a busy machine.
// With STEPPER_CLONE, a child takes over after each step, and is made without the handlers of fork.
// With STEPPER_USER, it becomes that user once it has opened the device.
// With STEPPER_STRAGGLERS, a marker on another queue follows each 2,000 kernels, and stays pending until the end.
#include "truth.h"

#include <signal.h>
#include <sys/syscall.h>

#include "kernelscope.h"

int main(void) {
    open_device(TINY_KERNELS);
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = tiny_kernel("tick");
    if (getenv("STEPPER_RANGE")) kernelscope_range_begin(getenv("STEPPER_RANGE"));
    if (getenv("STEPPER_USER")) CHECK(setuid(atoi(getenv("STEPPER_USER"))));
    cl_event gate = getenv("STEPPER_STRAGGLERS") ? new_user_event() : NULL;
    cl_command_queue gated = gate ? new_queue(0) : NULL;
    for (long left; scanf("%ld", &left) == 1;) {
        for (int i = 0; i < 20 && getenv("STEPPER_MARKERS"); i++) {
            CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
            CHECK(clFinish(queue));
        }
        for (; left > 0; left -= 1000) {
            run_tiny(queue, kernel, "tick", left < 1000 ? left : 1000);
            if (gate && left % 2000 == 0) CHECK(clEnqueueMarkerWithWaitList(gated, 1, &gate, NULL));
        }
        print_truth();
        if (getenv("STEPPER_EXEC")) execl("/proc/self/exe", "stepper", (char *)NULL);
        if (getenv("STEPPER_CLONE") && syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) != 0) _exit(0);
    }
    if (gate) CHECK(clSetUserEventStatus(gate, CL_COMPLETE)), CHECK(clFinish(gated));
}
