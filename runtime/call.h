// One call of a kernel: its arguments, bound and checked, and the memory that it works in.
//
// A call lives on the stack, and touches the heap only if its kernel is unusually large.
#ifndef TILEC_RUNTIME_CALL_H
#define TILEC_RUNTIME_CALL_H

#include "runtime/program.h"
#include "runtime/turns.h"
#include "support/tensor_class.h"

#include <stdalign.h>

// Offsets stay under this many elements, so that counting them in bits cannot overflow.
#define OFFSET_LIMIT (INT64_C(1) << 56)

// A parameter's argument, or a workspace.
typedef struct {
    bool known;   // given, defaulted or inferred; of a tensor, given
    Scalar value; // of a scalar or a size
    int bound_by; // of a size: the tensor that gave it, or -1

    // Of a tensor:
    void *data;
    Element element;
    int rank;
    int64_t *shape, *strides;
    bool empty;
    int64_t lowest, highest; // the offsets, in elements, that it spans; 0 if it is empty
    void *const *copies;     // of a symmetric one, if they were given singly: see peers.h
    int copy_count;
    TensorClass wanted; // set by classify_tensors
} Operand;

enum { CALL_LOCAL_BYTES = 16 * 1024 };

typedef struct {
    const Signature *signature;
    int processors;
    const DeviceShare *share; // unless NULL, `processors` is all that the launch may occupy
    Error *error;
    Operand *operands;     // by parameter
    struct Replay *replay; // records what the launch does, unless it is NULL

    size_t used;
    struct CallChunk *chunks;
    alignas(DESCRIPTOR_ALIGNMENT) char local[CALL_LOCAL_BYTES];
} Call;

// How much of the arguments the caller needs.
typedef enum {
    NEED_SHAPES,  // anything that the extents do not depend on may be absent
    NEED_LAYOUTS, // everything, but NULL data is fine
    NEED_DATA,
} Need;

// Binds the sizes and checks types and shapes. End the call whatever this returns.
bool call_begin(Call *call, const Signature *signature, int processors,
                const tilec_argument *arguments, int count, Need need, Error *error);
void call_end(Call *call);

// Unset memory that lasts until call_end. Returns NULL after setting the call's error.
void *call_take(Call *call, size_t bytes, size_t alignment);

// For the steps of a launch program. The first two set the call's error, and return false.
bool call_fail_missing(Call *call, int parameter);
bool call_fail_requirement(Call *call, const char *where, const char *text);
bool call_check_shape(Call *call, int parameter, const int64_t *shape);

// Row-major strides whose rows are padded to a multiple of `row_bytes`. Returns the tensor's bytes,
// or -1 if it cannot exist. `strides` may be NULL.
int64_t padded_layout(Element element, int rank, const int64_t *shape, int row_bytes,
                      int64_t *strides);

#endif
