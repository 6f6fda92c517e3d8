// Reads the signatures of MSL functions. It is no compiler: a body is not looked at.
//
// It complains of `#error`, of the name `no_such_name`, and of a parameter that has no attribute.

#import "stand_in.h"

#include <ctype.h>

static bool is_word_part(char it) { return isalnum((unsigned char)it) || it == '_'; }

static const char *find_word(const char *text, const char *word) {
    for (const char *at = text; (at = strstr(at, word)); at++)
        if ((at == text || !is_word_part(at[-1])) && !is_word_part(at[strlen(word)])) return at;
    return NULL;
}

static NSString *word_before(const char *text, const char *end) {
    while (end > text && !is_word_part(end[-1])) end--;
    const char *start = end;
    while (start > text && is_word_part(start[-1])) start--;
    return [[NSString alloc] initWithBytes:start length:end - start encoding:NSUTF8StringEncoding];
}

static void read_type(const char *declaration, StandInBinding *it) {
    static const struct {
        const char *name;
        NSUInteger size, dataType;
    } types[] = {{"uchar", 1, 49},  {"uchar4", 4, 52}, {"ushort", 2, 41}, {"half", 2, 16},  {"uint", 4, 33},
                 {"int", 4, 29},    {"float", 4, 3},   {"ulong", 8, 85},  {"uint2", 8, 34}, {"uint3", 16, 35},
                 {"uint4", 16, 36}, {"float3", 16, 5}, {"float4", 16, 6}};
    for (size_t at = 0; at < sizeof types / sizeof *types; at++) {
        if (!find_word(declaration, types[at].name)) continue;
        it->dataSize = types[at].size;
        it->dataType = types[at].dataType;
        return;
    }
    reject("the type in \"%s\" is not modelled", declaration);
}

// Metal may list what a kernel uses from outside its parameters. This does for a source with a constexpr sampler,
// with an index that is taken and with one that is free.
static void add_globals(NSMutableArray *bindings) {
    static const NSUInteger globals[][2] = {{BindingSampler, 0}, {BindingBuffer, 0}, {BindingBuffer, SLOTS - 1}};
    for (size_t at = 0; at < sizeof globals / sizeof *globals; at++) {
        StandInBinding *it = [[StandInBinding new] autorelease];
        it->name = [@"global" retain];
        it->type = globals[at][0];
        it->index = globals[at][1];
        [bindings addObject:it];
    }
}

// Adds a parameter to `bindings`, unless it is one that Metal fills in itself. False if it has no attribute.
static bool read_parameter(char *text, NSMutableArray *bindings) {
    static const char *const attributes[] = {"[[buffer(", "[[threadgroup(", "[[texture(", "[[sampler("};
    char *attribute = strstr(text, "[[");
    if (!attribute) return !text[strspn(text, " \n")];
    for (NSInteger type = BindingBuffer; type <= BindingSampler; type++) {
        if (strncmp(attribute, attributes[type], strlen(attributes[type])) != 0) continue;
        StandInBinding *it = [[StandInBinding new] autorelease];
        it->type = type;
        it->isArgument = true;
        it->index = strtoul(attribute + strlen(attributes[type]), NULL, 10);
        it->name = word_before(text, attribute);
        *attribute = 0;
        it->isConstant = find_word(text, "constant");
        it->isRead = !strstr(text, "access::write");
        if (type == BindingTexture) {
            const NSUInteger flat = 2, solid = 7;
            it->isWritten = strstr(text, "write>");
            it->textureType = find_word(text, "texture2d") ? flat : solid;
        } else if (type != BindingSampler) {
            it->isWritten = !it->isConstant && !find_word(text, "const");
            read_type(text, it);
        }
        [bindings addObject:it];
    }
    return true;
}

// `list` is what follows the opening parenthesis.
static bool read_parameters(const char *list, NSMutableArray *bindings) {
    int depth = 0;
    for (const char *start = list, *at = list; *at; at++) {
        if (depth == 0 && (*at == ',' || *at == ')')) {
            char *parameter = strndup(start, at - start);
            bool is_sound = read_parameter(parameter, bindings);
            free(parameter);
            if (!is_sound || *at == ')') return is_sound;
            start = at + 1;
        }
        depth += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
    }
    return false;
}

NSMutableDictionary *read_functions(StandInDevice *device, const char *source, NSString **complaint) {
    const char *mistake = find_word(source, "no_such_name") ?: strstr(source, "#error");
    NSMutableDictionary *functions = [NSMutableDictionary dictionary];
    for (int is_kernel = 0; is_kernel < 2; is_kernel++) {
        const char *qualifier = is_kernel ? "kernel" : "vertex";
        for (const char *at = source; !mistake && (at = find_word(at, qualifier)) && strchr(at, '('); at++) {
            const char *list = strchr(at, '(');
            StandInFunction *it = [[[StandInFunction alloc] initOn:device] autorelease];
            it->name = word_before(at, list);
            it->bindings = [NSMutableArray new];
            it->isKernel = is_kernel;
            it->hasConstants = strstr(source, "[[function_constant(");
            it->maxThreads = MAX_THREADS;
            [functions setObject:it forKey:it->name];
            if (!read_parameters(list + 1, it->bindings)) mistake = at;
            if (strstr(source, "constexpr sampler")) add_globals(it->bindings);
        }
    }
    if (!mistake) return functions;
    int line = 1;
    for (const char *at = source; at < mistake; at++) line += *at == '\n';
    char text[200];
    snprintf(text, sizeof text, "program_source:%d: error: at %.*s", line, (int)strcspn(mistake, "\n"), mistake);
    *complaint = [NSString stringWithCString:text encoding:NSISOLatin1StringEncoding];
    return nil;
}
