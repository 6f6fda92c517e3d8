// MTLLibrary, MTLFunction, MTLComputePipelineState and their reflection.

#import "stand_in.h"

@implementation StandInLibrary
- (id)initOn:(StandInDevice *)owner source:(NSString *)source error:(NSError **)error {
    self = [self initOn:owner];
    NSString *complaint = nil;
    functions = [read_functions(owner, [source UTF8String], &complaint) retain];
    if (functions) return self;
    const NSInteger compile_failure = 3;
    if (error) *error = error_with(MTLLibraryErrorDomain, compile_failure, complaint);
    [self release];
    return nil;
}

- (void)dealloc {
    [functions release];
    [super dealloc];
}

- (NSArray *)functionNames {
    CALLED();
    return [[functions allKeys] sortedArrayUsingSelector:@selector(compare:)];
}

- (id)newFunctionWithName:(NSString *)name {
    CALLED();
    return [[functions objectForKey:name] retain];
}
@end

@implementation StandInFunction
- (void)dealloc {
    [name release];
    [bindings release];
    [super dealloc];
}

- (NSString *)name {
    CALLED();
    return name;
}

- (NSUInteger)functionType {
    const NSUInteger vertex = 1, kernel = 3;
    return isKernel ? kernel : vertex;
}

- (NSDictionary *)functionConstantsDictionary {
    CALLED();
    if (!hasConstants) return [NSDictionary dictionary];
    return [NSDictionary dictionaryWithObject:[NSNull null] forKey:@"constant"];
}
@end

@implementation StandInPipeline
- (void)dealloc {
    [function release];
    [super dealloc];
}

- (NSUInteger)maxTotalThreadsPerThreadgroup {
    return function->maxThreads;
}

- (NSUInteger)threadExecutionWidth {
    return 32;
}

- (NSUInteger)staticThreadgroupMemoryLength {
    return 0;
}
@end

@implementation StandInReflection
- (void)dealloc {
    [bindings release];
    [super dealloc];
}

- (NSArray *)bindings {
    CALLED();
    return bindings;
}
@end

@implementation StandInBinding
- (void)dealloc {
    [name release];
    [super dealloc];
}

- (NSString *)name {
    CALLED();
    return name;
}

- (NSInteger)type {
    return type;
}

- (NSUInteger)index {
    return index;
}

- (NSUInteger)access {
    const NSUInteger read_only = 0, read_write = 1, write_only = 2;
    return !isWritten ? read_only : isRead ? read_write : write_only;
}

- (NSUInteger)bufferDataSize {
    REQUIRE(type == BindingBuffer, "bufferDataSize of a binding that is no buffer");
    return dataSize;
}

- (NSUInteger)bufferDataType {
    REQUIRE(type == BindingBuffer, "bufferDataType of a binding that is no buffer");
    return dataType;
}

- (BOOL)isArgument {
    return isArgument;
}

- (NSUInteger)textureType {
    REQUIRE(type == BindingTexture, "textureType of a binding that is no texture");
    return textureType;
}

- (NSUInteger)arrayLength {
    REQUIRE(type == BindingTexture, "arrayLength of a binding that is no texture");
    return 1;
}
@end
