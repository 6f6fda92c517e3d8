// Kernels whose use of memory and of the processors is known. They compile as OpenCL C and as CUDA, so that Nsight
// Compute can measure the same code. Each reads from `x`, of 8 floats an item, and writes to `y`, of 4.
#pragma once

// Each kernel, with the number of work-items that it runs on and their groups' size.
#define EACH_KERNEL(X, items)           \
    X(stride1, items, 256)              \
    X(stride2, items, 256)              \
    X(stride4, items, 256)              \
    X(stride8, items, 256)              \
    X(stride8_written, items / 2, 256)  \
    X(three_arrays, items, 256)         \
    X(reuse, items, 256)                \
    X(in_l2, items / 4, 256)            \
    X(vectors, items, 256)              \
    X(doubles, items, 256)              \
    X(bytes, items, 256)                \
    X(broadcast, items, 256)            \
    X(tiles, items, 256)                \
    X(floats_at_work, items / 4, 256)   \
    X(doubles_at_work, items / 8, 256)  \
    X(bits_at_work, items / 4, 256)     \
    X(products_at_work, items / 4, 256) \
    X(sines_at_work, items / 4, 256)    \
    X(conflicts, items / 4, 256)        \
    X(few_items, 4096, 32)

KERNELS(
    KERNEL(stride1, float) { y[ITEM] = x[ITEM]; }
    KERNEL(stride2, float) { y[ITEM] = x[2 * ITEM]; }
    KERNEL(stride4, float) { y[ITEM] = x[4 * ITEM]; }
    KERNEL(stride8, float) { y[ITEM] = x[8 * ITEM]; }
    KERNEL(stride8_written, float) { y[8 * ITEM] = x[ITEM]; }
    KERNEL(three_arrays, float) { y[ITEM] = x[ITEM] + x[ITEMS + ITEM] + x[2 * ITEMS + ITEM]; }
    KERNEL(reuse, float) {
        float sum = 0;
        for (unsigned k = 0; k < 16; k++) sum += x[(ITEM + 256 * k) % 4096];
        y[ITEM] = sum;
    }
    KERNEL(in_l2, float) {
        float sum = 0;
        for (unsigned k = 0; k < 32; k++) sum += x[(ITEM + 65536 * k) % 2097152];
        y[ITEM] = sum;
    }
    KERNEL(vectors, float4) { y[ITEM] = x[ITEM]; }
    KERNEL(doubles, double) { y[ITEM] = x[ITEM]; }
    KERNEL(bytes, char) { y[ITEM] = x[ITEM]; }
    KERNEL(broadcast, float) { y[ITEM] = x[ITEM] + x[ITEM / 256]; }
    KERNEL(tiles, float) {
        LOCAL float tile[256];
        float sum = 0;
        tile[ITEM % 256] = x[ITEM];
        BARRIER;
        for (unsigned k = 0; k < 32; k++) sum += tile[(ITEM + 7 * k) % 256];
        y[ITEM] = sum;
    }
    KERNEL(floats_at_work, float) {
        float value = x[ITEM];
        for (int k = 0; k < 1024; k++) value = fma(value, 0.999f, 0.001f);
        y[ITEM] = value;
    }
    KERNEL(doubles_at_work, double) {
        double value = x[ITEM];
        for (int k = 0; k < 1024; k++) value = fma(value, 0.999, 0.001);
        y[ITEM] = value;
    }
    KERNEL(bits_at_work, unsigned) {
        unsigned value = x[ITEM];
        for (int k = 0; k < 512; k++) value ^= value >> 7 | ITEM;
        y[ITEM] = value;
    }
    KERNEL(products_at_work, unsigned) {
        unsigned value = x[ITEM];
        for (int k = 0; k < 1024; k++) value = value * value + ITEM;
        y[ITEM] = value;
    }
    KERNEL(sines_at_work, float) {
        float value = x[ITEM];
        for (int k = 0; k < 512; k++) value = FAST_SINE(value);
        y[ITEM] = value;
    }
    KERNEL(conflicts, float) {
        LOCAL float tile[1024];
        float sum = 0;
        for (unsigned k = 0; k < 4; k++) tile[ITEM % 256 + 256 * k] = x[ITEM];
        BARRIER;
        for (unsigned k = 0; k < 32; k++) sum += tile[ITEM % 32 * 32 + k];
        y[ITEM] = sum;
    }
    KERNEL(few_items, float) {
        unsigned at = ITEM;
        for (int k = 0; k < 1024; k++) at += ITEMS + (unsigned)x[at];
        y[ITEM] = at;
    }
)
