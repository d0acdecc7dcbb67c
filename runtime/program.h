// Launch programs: a kernel's host code as data, which needs no compiler to run.
//
// A program is a list of steps over typed registers, with jumps for control flow. It numbers
// tensors like the kernel's parameters, and its workspaces follow those.
#ifndef TILEC_RUNTIME_PROGRAM_H
#define TILEC_RUNTIME_PROGRAM_H

#include "runtime/device.h"
#include "support/arith.h"

// X(enumerator, name, whether it has a result). Comments give the operands, then the fields used.
// clang-format off
#define STEP_TABLE(X)                                                                              \
    X(CONSTANT, "constant", true)        /* {value} */                                             \
    X(ARGUMENT, "argument", true)        /* {index: parameter} */                                  \
    X(PROCESSORS, "processors", true)                                                              \
    X(MOVE, "move", true)                /* value */                                               \
    X(ARITH, "arith", true)              /* values... {arith} */                                   \
    X(CAST, "cast", true)                /* value */                                               \
    X(BITCAST, "bitcast", true)          /* value */                                               \
    X(SELECT, "select", true)            /* condition, if_true, if_false */                        \
    X(JUMP, "jump", false)               /* {index: step} */                                       \
    X(JUMP_UNLESS, "jump_unless", false) /* condition {index: step} */                             \
    X(SHAPE, "shape", false)             /* extents... {index: tensor}: what it must have */       \
    X(WORKSPACE, "workspace", false)     /* extents... {index: tensor} */                          \
    X(REQUIRE, "require", false)         /* condition {text, where} */                             \
    X(ASSERT, "assert", false)           /* condition {where} */                                   \
    X(PRINT, "print", false)             /* values... {text} */                                    \
    X(ADDRESS, "address", true)          /* {index: tensor} */                                     \
    X(STRIDE, "stride", true)            /* {index: tensor, axis} */                               \
    X(PEER, "peer", true)                /* {index: tensor, axis: rank} */                         \
    X(TENSOR_MAP, "tensor_map", true)    /* {index: map} */                                        \
    X(FAULT_CELL, "fault_cell", true)                                                              \
    X(LAUNCH, "launch", false)           /* blocks, arguments... {index: function, where} */
// clang-format on

typedef enum {
#define X(enumerator, name, has_result) STEP_##enumerator,
    STEP_TABLE(X)
#undef X
        STEP_COUNT
} StepKind;

// The type of a register that holds a tensor map. Every other register holds a Scalar.
#define ELEMENT_DESCRIPTOR ELEMENT_COUNT

typedef struct {
    StepKind kind;
    int result;
    int operand_count;
    const int *operands;
    int index, axis;
    Arith arith;
    Scalar value;
    const char *text;
    const char *where;         // "file:line:column"
    const int *argument_bytes; // of a launch; set by program_prepare
} Step;

typedef struct {
    const char *name;
    Element element;
    int rank;
} WorkspaceSpec;

// Axes are innermost first. A type under 8 bits is mapped as bytes, its box still in elements. An
// axis of -1 is not the tensor's: the step's next two operands are its extent and stride in bytes.
typedef struct {
    int tensor;
    int rank;
    int axes[TENSOR_MAP_MAX_RANK], box[TENSOR_MAP_MAX_RANK];
    int gaps[TENSOR_MAP_MAX_RANK]; // as a TensorMap's
    int swizzle;
    bool writes, adds; // the latter to f32
} MapSpec;

static inline bool map_has_gaps(const MapSpec *map) {
    bool has_gaps = false;
    for (int i = 0; i < map->rank; i++)
        has_gaps |= map->gaps[i] != 0;
    return has_gaps;
}

static inline int map_given_axes(const MapSpec *map) {
    int count = 0;
    for (int i = 0; i < map->rank; i++)
        count += map->axes[i] == -1;
    return count;
}

typedef struct {
    DeviceFunction device;
    bool persistent;
} FunctionSpec;

typedef struct {
    VECTOR(Element) registers;
    VECTOR(Step) steps;
    VECTOR(WorkspaceSpec) workspaces;
    VECTOR(MapSpec) maps;
    VECTOR(FunctionSpec) functions;
    VECTOR(const char *) fault_sites; // "file:line:column"; site n is item n - 1

    // Set by program_prepare:
    int *descriptor_numbers; // by register
    int descriptor_count;
    int most_arguments; // of any launch
    bool rehearse;      // it must run once without effects: for workspace sizes, or a late guard
} LaunchProgram;

// If `size` is not -1, the axis binds that parameter: extent = size + offset.
typedef struct {
    int size;
    int64_t offset;
} AxisBinding;

typedef struct {
    tilec_parameter info;
    const AxisBinding *axes;
    Scalar value; // if info.has_value
} ParameterSpec;

typedef struct {
    const char *name;
    int parameter_count;
    const ParameterSpec *parameters;
    LaunchProgram shapes; // has a `shape` step for each tensor, and uses no device
} Signature;

static inline bool parameter_is_tensor(const ParameterSpec *parameter) {
    return parameter->info.kind <= TILEC_PARAMETER_OUT;
}

// The first parameter that has it, or -1.
static inline int signature_find_role(const Signature *signature, tilec_role role) {
    for (int i = 0; i < signature->parameter_count; i++)
        if (signature->parameters[i].info.role == role)
            return i;
    return -1;
}

const char *step_name(StepKind kind);
bool step_has_result(StepKind kind);

// Checks everything that running it relies on, and fills in the derived fields. Returns NULL, or
// what is wrong. `program` is the signature's own `shapes`, or a variant's.
const char *program_prepare(Arena *arena, LaunchProgram *program, const Signature *signature);

#endif
