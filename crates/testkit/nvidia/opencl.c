// Stands in for libnvidia-opencl.so.1, as far as letting a profiler in.
#include "stand_in.h"

void standin_start(void) { let_profiler_in(); }
