// MTLComputeCommandEncoder, which holds each dispatch to its kernel's signature and the device's limits.

#import "stand_in.h"

enum { MOST_INLINE_BYTES = 4096, UsageRead = 1, UsageWrite = 2 };

// Its command buffer keeps all that it refers to alive.
@interface StandInDispatch : StandInStep {
  @public
    StandInFunction *function;
    Launch launch;
}
@end

@implementation StandInDispatch
- (void)run {
    run_kernel(function, &launch);
}
@end

@implementation StandInComputeEncoder
- (void)requireSlot:(NSUInteger)index {
    [self requireOpen];
    REQUIRE(index < SLOTS, "the index %lu", index);
}

- (void)setComputePipelineState:(StandInPipeline *)state {
    CALLED();
    [self requireOpen];
    [buffer keep:state];
    pipeline = state;
}

- (void)setBuffer:(StandInBuffer *)it offset:(NSUInteger)offset atIndex:(NSUInteger)index {
    CALLED();
    [self requireSlot:index];
    REQUIRE([it isKindOfClass:[StandInBuffer class]], "a buffer that is none");
    [it requireOffset:offset size:1];
    [buffer keep:it];
    launch.data[index] = it->bytes + offset;
    launch.sizes[index] = it->length - offset;
    offsets[index] = offset;
    isInline[index] = false;
}

- (void)setBytes:(void *)bytes length:(NSUInteger)length atIndex:(NSUInteger)index {
    CALLED();
    [self requireSlot:index];
    REQUIRE(length - 1 < MOST_INLINE_BYTES, "setBytes of %lu bytes", length);
    NSMutableData *copy = [NSMutableData dataWithBytes:bytes length:length];
    [buffer->retained addObject:copy];
    launch.data[index] = [copy mutableBytes];
    launch.sizes[index] = length;
    offsets[index] = 0;
    isInline[index] = true;
}

- (void)setTexture:(StandInTexture *)it atIndex:(NSUInteger)index {
    CALLED();
    [self requireSlot:index];
    REQUIRE([it isKindOfClass:[StandInTexture class]], "a texture that is none");
    [buffer keep:it];
    launch.textures[index] = it;
}

- (void)setThreadgroupMemoryLength:(NSUInteger)length atIndex:(NSUInteger)index {
    CALLED();
    [self requireSlot:index];
    REQUIRE(length % 16 == 0, "threadgroup memory of %lu bytes, not a multiple of 16", length);
    threadgroupBytes[index] = length;
}

- (void)requireBound:(StandInBinding *)it {
    const char *name = [it->name UTF8String];
    NSUInteger at = it->index;
    REQUIRE(at < SLOTS && it->type != BindingSampler, "%s is not bound", name);
    if (it->type == BindingThreadgroup) {
        REQUIRE(threadgroupBytes[at] >= it->dataSize, "%s is not bound", name);
    } else if (it->type == BindingTexture) {
        NSUInteger needed = (it->isRead ? UsageRead : 0) | (it->isWritten ? UsageWrite : 0);
        REQUIRE(launch.textures[at], "%s is not bound", name);
        REQUIRE((launch.textures[at]->usage & needed) == needed, "the usage of %s does not allow its access", name);
    } else {
        NSUInteger alignment = !it->isConstant ? it->dataSize : buffer->device->sort == SortApple ? 4 : 256;
        REQUIRE(launch.data[at], "%s is not bound", name);
        REQUIRE(launch.sizes[at] >= it->dataSize, "%s has %lu bytes of %lu", name, launch.sizes[at], it->dataSize);
        REQUIRE(offsets[at] % alignment == 0, "the offset of %s is not a multiple of %lu", name, alignment);
        REQUIRE(!isInline[at] || !it->isWritten, "%s is written, and was given with setBytes", name);
    }
}

- (void)dispatch:(MTLSize)groups of:(MTLSize)group {
    [self requireOpen];
    REQUIRE(pipeline, "a dispatch without a pipeline");
    NSUInteger threads = group.width * group.height * group.depth, shared = 0;
    REQUIRE(threads - 1 < pipeline->function->maxThreads, "a threadgroup of %lu threads", threads);
    REQUIRE(groups.width != 0 && groups.height != 0 && groups.depth != 0, "an empty grid");
    for (NSUInteger at = 0; at < SLOTS; at++) shared += threadgroupBytes[at];
    REQUIRE(shared <= MAX_THREADGROUP_BYTES, "%lu bytes of threadgroup memory", shared);

    StandInDispatch *step = [[StandInDispatch new] autorelease];
    step->function = pipeline->function;
    step->launch = launch;
    step->launch.groups = groups;
    step->launch.group = group;
    for (StandInBinding *it in pipeline->function->bindings) {
        if (it->isArgument) [self requireBound:it];
        if (it->type == BindingThreadgroup) step->launch.sizes[it->index] = threadgroupBytes[it->index];
    }
    [buffer add:step];
}

- (void)dispatchThreadgroups:(MTLSize)groups threadsPerThreadgroup:(MTLSize)group {
    CALLED();
    [self dispatch:groups of:group];
}

- (void)dispatchThreads:(MTLSize)all threadsPerThreadgroup:(MTLSize)group {
    CALLED();
    REQUIRE(group.width && group.height && group.depth, "an empty threadgroup");
    REQUIRE(all.width % group.width == 0 && all.height % group.height == 0 && all.depth % group.depth == 0,
            "threadgroups of unequal sizes are not modelled");
    [self dispatch:(MTLSize){all.width / group.width, all.height / group.height, all.depth / group.depth} of:group];
}
@end
