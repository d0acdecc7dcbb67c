// The manifest: all that a built module says about itself, as JSON. docs/modules.md has the format.
#ifndef TILEC_RUNTIME_MANIFEST_H
#define TILEC_RUNTIME_MANIFEST_H

#include "runtime/program.h"
#include "support/tensor_class.h"

#define MANIFEST_FORMAT "tilec-module"
enum { MANIFEST_VERSION = 4 };

typedef struct {
    const TensorClass *tensors; // indexed like the parameters
    LaunchProgram program;
} VariantSpec;

typedef struct {
    Signature signature;
    int variant_count;
    VariantSpec *variants; // a launch takes the first that fits
} KernelSpec;

typedef struct {
    const char *target; // in full: "cuda:sm_90a"
    const char *ir;     // the kernels' tile IR, as text
    int kernel_count;
    KernelSpec *kernels;
} Manifest;

const char *parameter_kind_name(tilec_parameter_kind kind); // NULL past the last
const char *role_name(tilec_role role);                     // the same

// One line, in `arena`.
const char *manifest_write(Arena *arena, const Manifest *manifest);

// Parses, validates and prepares the programs. `name` is the module's, for messages.
bool manifest_read(Arena *arena, const char *json, const char *name, Manifest *manifest,
                   Error *error);

#endif
