// How a test steers and watches the stand-in. All of it is for the whole process, and for any thread.
//
// The first devices are those in METAL_STAND_IN_DEVICES, such as "discrete,integrated"; without it, one "apple".
// A command buffer "works" if it has an encoder.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Adds a device of the sort "apple", "integrated" or "discrete", and gives its registry id. The first is the default.
uint64_t stand_in_plug(const char *sort);
// Takes a device off the list. Its command buffers fail from now on, and it makes no more buffers or textures.
void stand_in_unplug(uint64_t registry_id);

// Of the next command buffers that work, lets `after` pass and ends `count` with `code`. Those run and signal nothing.
void stand_in_fail(int64_t code, uint64_t after, uint64_t count);
// Gives these times, in seconds, to the next command buffer that works and has not been given any.
void stand_in_script_times(double start, double end);
// Keeps the devices from beginning any command buffer, or lets them go on.
void stand_in_hold(bool is_held);
// Lets a queue's later command buffers run before its earlier ones, whatever their fences say.
void stand_in_run_newest_first(bool is_on);
// Ends with Timeout a command buffer that is still waiting for an event when `count` others that work have ended.
// Its queue goes on to the next.
void stand_in_time_out_waits(uint64_t count);
// Refuses a buffer or a texture that would bring them all above this size.
void stand_in_limit_memory(uint64_t bytes);

// Makes the devices' clock advance by `ticks` in every `per_ns`. Call it before any pass.
void stand_in_tick_rate(uint64_t ticks, uint64_t per_ns);
// Makes each pass that takes samples last exactly this long.
void stand_in_pass_ns(uint64_t ns);
// Of the next passes that take samples, lets `after` pass and spoils `count`. An early start is so by a second.
typedef enum { SpoilNothing, SpoilZero, SpoilErrorValue, SpoilBackwards, SpoilEarly, SpoilUnwritten } Spoil;
void stand_in_spoil_samples(Spoil how, uint64_t after, uint64_t count);

// The command buffers that are committed, and whose handlers have not returned.
uint64_t stand_in_in_flight(void);
// The size of all buffers and textures.
uint64_t stand_in_allocated_bytes(void);
// The live objects of a class, named without "StandIn". For "", those of all classes but the devices' own.
uint64_t stand_in_live(const char *name);
// The calls since this was last called, a line each, such as "CommandBuffer commit". The caller frees the text.
// Nothing is logged before the first call.
char *stand_in_take_log(void);
