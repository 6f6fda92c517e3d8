// A strict stand-in for Metal, on GNUstep: what its classes know of one another.
//
// It holds our beliefs about Metal. What Metal or its validation layer would reject aborts the process, and so does
// a call that would block for want of a free command buffer. A selector that is absent here has not been modelled.
#pragma once

#import <Foundation/Foundation.h>

#include "control.h"

// objc2 compares each method's types with Metal's, in which these structures have no tag.
typedef struct {
    NSUInteger width, height, depth;
} MTLSize;
typedef struct {
    NSUInteger x, y, z;
} MTLOrigin;
typedef struct {
    MTLOrigin origin;
    MTLSize size;
} MTLRegion;

enum { StorageShared, StorageManaged, StoragePrivate };
enum { StatusNotEnqueued, StatusEnqueued, StatusCommitted, StatusScheduled, StatusCompleted, StatusError };
enum { BindingBuffer, BindingThreadgroup, BindingTexture, BindingSampler };
enum { FormatR32Float = 55, FormatRGBA8Unorm = 70, FormatRGBA32Float = 125 };
enum { SLOTS = 31, MAX_THREADS = 1024, MAX_THREADGROUP_BYTES = 32768, MAX_TEXTURE_SIDE = 16384 };
typedef enum { SortApple, SortIntegrated, SortDiscrete } Sort;

_Noreturn void reject(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(holds, ...) ((holds) ? (void)0 : reject(__VA_ARGS__))

// Begins a method that does more than give a number: logs the call, and requires an autorelease pool.
#define CALLED() note_call(self, _cmd)
void note_call(id receiver, SEL selector);
bool has_autorelease_pool(void);
void *objc_autoreleasePoolPush(void);
void objc_autoreleasePoolPop(void *pool);

// One lock covers all that the devices' thread shares with others. Letting it go wakes whoever awaits a change.
void enter(void);
void leave(void);
void await_change(void);

// The clock of GPUStartTime and GPUEndTime.
uint64_t host_ns(void);
NSError *error_with(NSString *domain, NSInteger code, NSString *text);
extern NSString *const MTLCommandBufferErrorDomain;
extern NSString *const MTLLibraryErrorDomain;

// The start of a block that takes one object. GCC has no syntax for blocks.
typedef struct Block {
    void *class;
    int flags, reserved;
    void (*invoke)(struct Block *, id);
    struct {
        unsigned long reserved, size;
        void (*copy)(struct Block *to, struct Block *from);
        void (*dispose)(struct Block *);
    } *descriptor;
} Block;
// GNUstep may declare the real names with other types.
Block *copy_block(Block *block) __asm__("_Block_copy");
void release_block(Block *block) __asm__("_Block_release");

// Its instances are counted.
@interface StandInObject : NSObject {
    NSString *label;
}
- (NSString *)label;
- (void)setLabel:(NSString *)text;
@end

@interface StandInDevice : StandInObject {
  @public
    Sort sort;
    uint64_t registryID;
    bool isRemoved;
}
@end

// What a device has made.
@interface StandInChild : StandInObject {
  @public
    StandInDevice *device;
}
- (id)initOn:(StandInDevice *)owner;
- (void)requireOn:(StandInDevice *)user;
@end

// The device works on `bytes`, and the host on `hostBytes`. They are the same if shared, and two copies if managed.
@interface StandInResource : StandInChild {
  @public
    NSUInteger length, storage;
    uint8_t *bytes, *hostBytes;
}
- (id)initOn:(StandInDevice *)owner length:(NSUInteger)size storage:(NSUInteger)mode;
- (void)requireOffset:(NSUInteger)offset size:(NSUInteger)size;
@end

@interface StandInBuffer : StandInResource
@end

@interface MTLTextureDescriptor : StandInObject {
  @public
    NSUInteger format, width, height, storage, usage;
}
@end

@interface StandInTexture : StandInResource {
  @public
    NSUInteger width, height, texelBytes, usage;
}
- (id)initOn:(StandInDevice *)owner descriptor:(MTLTextureDescriptor *)descriptor;
- (void)requireRegion:(MTLRegion)region bytesPerRow:(NSUInteger)stride;
@end

@interface StandInSharedEvent : StandInChild {
  @public
    uint64_t value;
}
@end

@interface StandInFence : StandInChild {
  @public
    // The queue that has been given an update of it. It is only compared.
    void *updater;
}
@end

// A kernel's parameter, or something that it uses from the scope around it.
@interface StandInBinding : StandInObject {
  @public
    NSString *name;
    NSInteger type;
    NSUInteger index, dataSize, dataType, textureType;
    bool isRead, isWritten, isConstant, isArgument;
}
@end

@interface StandInFunction : StandInChild {
  @public
    NSString *name;
    NSMutableArray *bindings;
    bool isKernel, hasConstants;
    NSUInteger maxThreads;
}
@end

@interface StandInLibrary : StandInChild {
    NSMutableDictionary *functions;
}
- (id)initOn:(StandInDevice *)owner source:(NSString *)source error:(NSError **)error;
@end

// The functions that MSL declares, by name, or else nil and the complaint.
NSMutableDictionary *read_functions(StandInDevice *device, const char *source, NSString **complaint);

@interface StandInReflection : StandInObject {
  @public
    NSArray *bindings;
}
@end

@interface StandInPipeline : StandInChild {
  @public
    StandInFunction *function;
}
@end

@interface StandInData : StandInObject {
  @public
    NSData *data;
}
@end

// What a kernel is run with. `sizes` has the bytes behind each of `data`.
typedef struct {
    void *data[SLOTS];
    NSUInteger sizes[SLOTS];
    StandInTexture *textures[SLOTS];
    MTLSize groups, group;
} Launch;

// Runs the C form of a kernel, if it has one.
void run_kernel(StandInFunction *function, const Launch *launch);

// Something that a command buffer does on the devices' thread.
@interface StandInStep : StandInObject
// It is asked under the lock.
- (bool)isReady;
- (void)run;
@end

StandInStep *wait_step(StandInSharedEvent *event, uint64_t value);
StandInStep *signal_step(StandInSharedEvent *event, uint64_t value);

@interface StandInCommandQueue : StandInChild {
  @public
    NSUInteger capacity, uncompleted;
    // Oldest first.
    NSMutableArray *committed;
}
- (id)initOn:(StandInDevice *)owner capacity:(NSUInteger)count;
@end

@interface StandInCommandBuffer : StandInChild {
  @public
    StandInCommandQueue *queue;
    NSMutableArray *steps, *retained, *handlers;
    NSUInteger status, nextStep;
    bool hasOpenEncoder, works, isOver;
    // How many command buffers that work had ended when this one began.
    uint64_t endedBefore;
    double start, end;
    NSError *error;
}
- (id)initInQueue:(StandInCommandQueue *)owner;
- (void)requireNoEncoder;
- (void)add:(StandInStep *)step;
// Keeps what a step uses alive.
- (void)keep:(StandInChild *)object;
- (void)runHandlers;
@end

// Hands a command buffer to the devices' thread. The lock must be held.
void schedule(StandInCommandBuffer *buffer);

@interface StandInEncoder : StandInObject {
  @public
    // It is nil once the encoding has ended.
    StandInCommandBuffer *buffer;
    StandInFence *updated;
}
- (id)initIn:(StandInCommandBuffer *)owner;
- (void)requireOpen;
- (void)endEncoding;
@end

@interface StandInBlitEncoder : StandInEncoder
@end

@interface StandInComputeEncoder : StandInEncoder {
    StandInPipeline *pipeline;
    Launch launch;
    NSUInteger offsets[SLOTS], threadgroupBytes[SLOTS];
    bool isInline[SLOTS];
}
@end
