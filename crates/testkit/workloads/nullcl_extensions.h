// The null driver's imitations of vendors' extensions that no driver in the tests has. A part of nullcl.c.
#pragma once

static object *new_buffer_nv(void *in, cl_mem_flags flags, cl_bitfield, size_t bytes, void *host, cl_int *status) {
    return new_buffer(in, flags, bytes, host, status);
}
static object *new_buffer_intel(void *in, void *, cl_mem_flags flags, size_t bytes, void *host, cl_int *status) {
    return new_buffer(in, flags, bytes, host, status);
}
static object *import_memory(void *in, cl_mem_flags flags, void *, void *host, size_t bytes, cl_int *status) {
    return new_buffer(in, flags, bytes, host, status);
}
static void *allocate_shared(void *, cl_bitfield, size_t bytes, cl_uint) { return malloc(bytes); }
static void free_shared(void *, void *pointer) { free(pointer); }

// An enqueue that has these parameters between its queue and its wait list.
#define ENQUEUE(name, ...) \
    static cl_int name(object *queue, __VA_ARGS__, WAITS) { return run(queue, CL_COMMAND_MARKER, 1000, PASS_WAITS); }
ENQUEUE(migrate_objects, cl_uint, void *, cl_bitfield)
ENQUEUE(copy_shared, cl_bool, void *, void *, size_t)
ENQUEUE(map_shared, cl_bool, cl_map_flags, void *, size_t)
ENQUEUE(unmap_shared, void *)
ENQUEUE(acquire_objects, cl_uint, void *)
ENQUEUE(wait_for_semaphores, cl_uint, void *, void *)
ENQUEUE(read_pipe, void *, void *, cl_bool, void *, size_t)
ENQUEUE(write_variable, void *, void *, cl_bool, size_t, size_t, void *)
ENQUEUE(set_bytes, void *, cl_int, size_t)

// A command buffer holds one kernel. Its event spans that kernel, as the extension says it must.
static object *new_command_buffer(cl_uint, object **queues, void *, cl_int *status) {
    object *commands = create(status);
    commands->queue = queues[0];
    return commands;
}
static cl_int replay(cl_uint, void *, object *commands, WAITS) {
    return run(commands->queue, CL_COMMAND_NDRANGE_KERNEL, kernel_ns, PASS_WAITS);
}

static void offer_vendors_extensions(void) {
    offer("clCreateBufferNV", new_buffer_nv);
    offer("clCreateBufferWithPropertiesINTEL", new_buffer_intel);
    offer("clImportMemoryARM", import_memory);
    offer("clSVMAllocARM", allocate_shared);
    offer("clSVMFreeARM", free_shared);
    offer("clEnqueueMigrateMemObjectEXT", migrate_objects);
    offer("clEnqueueSVMMemcpyARM", copy_shared);
    offer("clEnqueueSVMMapARM", map_shared);
    offer("clEnqueueSVMUnmapARM", unmap_shared);
    offer("clEnqueueAcquireExternalMemObjectsKHR", acquire_objects);
    offer("clEnqueueWaitSemaphoresKHR", wait_for_semaphores);
    offer("clEnqueueReadHostPipeINTEL", read_pipe);
    offer("clEnqueueWriteGlobalVariableINTEL", write_variable);
    offer("clEnqueueMemsetINTEL", set_bytes);
    offer("clCreateCommandBufferKHR", new_command_buffer);
    offer("clEnqueueCommandBufferKHR", replay);
}
