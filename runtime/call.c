// Binds a caller's arguments to a kernel's parameters. Each error names the parameter at fault.
#include "runtime/call.h"

#include "runtime/execute.h"
#include "runtime/peers.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PHRASE_BYTES = 512 };

typedef struct CallChunk {
    struct CallChunk *previous;
} CallChunk;

void *call_take(Call *call, size_t bytes, size_t alignment) {
    size_t start = (call->used + alignment - 1) & ~(alignment - 1);
    if (start + bytes <= CALL_LOCAL_BYTES) {
        call->used = start + bytes;
        return call->local + start;
    }
    void *memory = NULL;
    if (posix_memalign(&memory, DESCRIPTOR_ALIGNMENT, DESCRIPTOR_ALIGNMENT + bytes) != 0) {
        error_out_of_memory(call->error);
        return NULL;
    }
    CallChunk *chunk = memory;
    chunk->previous = call->chunks;
    call->chunks = chunk;
    return (char *)memory + DESCRIPTOR_ALIGNMENT;
}

void call_end(Call *call) {
    while (call->chunks) {
        CallChunk *previous = call->chunks->previous;
        free(call->chunks);
        call->chunks = previous;
    }
}

int64_t padded_layout(Element element, int rank, const int64_t *shape, int row_bytes,
                      int64_t *strides) {
    int bits = element_bits(element);
    int64_t granule = 1; // the fewest elements that fill a multiple of `row_bytes`
    while ((granule * bits & (row_bytes * 8 - 1)) != 0)
        granule *= 2;
    int64_t span = 1;
    bool empty = false;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (strides)
            strides[axis] = span;
        empty |= shape[axis] == 0;
        if (shape[axis] < 0 || __builtin_mul_overflow(span, shape[axis] ? shape[axis] : 1, &span) ||
            span >= OFFSET_LIMIT)
            return -1;
        if (axis == rank - 1)
            span = (span + granule - 1) & -granule;
    }
    return empty ? 0 : (span * bits + 7) / 8;
}

// ---- Messages

static const tilec_parameter *info_of(const Call *call, int parameter) {
    return &call->signature->parameters[parameter].info;
}

static bool PRINTF_LIKE(3) fail(Call *call, int parameter, const char *format, ...) {
    char phrase[3 * PHRASE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase, sizeof phrase, format, arguments);
    va_end(arguments);
    const tilec_parameter *info = info_of(call, parameter);
    return error_set(call->error, TILEC_ERROR_ARGUMENT, "%s '%s' of %s %s",
                     info->kind == TILEC_PARAMETER_SIZE ? "size" : "argument", info->name,
                     call->signature->name, phrase);
}

// " (M = 4 from A, N = 6)", or nothing if there are no sizes.
static void describe_sizes(const Call *call, char *phrase) {
    size_t length = 0;
    phrase[0] = '\0';
    for (int i = 0; i < call->signature->parameter_count && length < PHRASE_BYTES - 1; i++) {
        const Operand *size = &call->operands[i];
        if (info_of(call, i)->kind != TILEC_PARAMETER_SIZE || !size->known)
            continue;
        bool inferred = size->bound_by >= 0;
        length += (size_t)snprintf(
            phrase + length, PHRASE_BYTES - 1 - length, "%s%s = %" PRId64 "%s%s",
            length ? ", " : " (", info_of(call, i)->name, (int64_t)size->value,
            inferred ? " from " : "", inferred ? info_of(call, size->bound_by)->name : "");
    }
    if (length > 0)
        memcpy(phrase + strlen(phrase), ")", 2);
}

bool call_fail_missing(Call *call, int parameter) {
    if (info_of(call, parameter)->kind == TILEC_PARAMETER_SIZE)
        return fail(call, parameter, "is not given, and no tensor that is given binds it");
    return fail(call, parameter, "is not given");
}

bool call_fail_requirement(Call *call, const char *where, const char *text) {
    char sizes[PHRASE_BYTES];
    describe_sizes(call, sizes);
    return error_set(call->error, TILEC_ERROR_ARGUMENT, "%s: error: requirement failed%s%s%s",
                     where, text && *text ? ": " : "", text ? text : "", sizes);
}

bool call_check_shape(Call *call, int parameter, const int64_t *shape) {
    Operand *tensor = &call->operands[parameter];
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (!tensor->known)
            tensor->shape[axis] = shape[axis];
        if (tensor->shape[axis] == shape[axis] && shape[axis] >= 0)
            continue;
        char sizes[PHRASE_BYTES];
        describe_sizes(call, sizes);
        const char *declared = info_of(call, parameter)->extents[axis];
        if (shape[axis] < 0)
            return fail(call, parameter, "cannot have axis %d of extent %s, which is %" PRId64 "%s",
                        axis, declared, shape[axis], sizes);
        return fail(call, parameter,
                    "has extent %" PRId64 " on axis %d, but is declared with %s, which is %" PRId64
                    "%s",
                    tensor->shape[axis], axis, declared, shape[axis], sizes);
    }
    return true;
}

// ---- Scalars

static bool convert_integer(Scalar value, bool negative, Element element, Scalar *result) {
    Element from = negative ? ELEMENT_I64 : ELEMENT_U64;
    *result = scalar_convert(value, from, element);
    if (element_is_float(element))
        return true;
    bool is_signed = element != ELEMENT_BOOL && element_is_signed(element);
    return *result == value && negative == (is_signed && (int64_t)value < 0);
}

static bool convert_real(double value, Element element, Scalar *result) {
    if (element_is_float(element)) {
        *result = scalar_from_double(value, element);
        return true;
    }
    if (value != trunc(value) || value < -0x1p63 || value >= 0x1p64)
        return false;
    return convert_integer(value < 0 ? (Scalar)(int64_t)value : (Scalar)value, value < 0, element,
                           result);
}

static bool convert_number(Call *call, int index, const tilec_argument *argument, Scalar *result) {
    Element element = (Element)info_of(call, index)->type;
    const char *type = element_name(element);
    switch (argument->kind) {
    case TILEC_ARGUMENT_INTEGER:
        return convert_integer((Scalar)argument->as.integer, argument->as.integer < 0, element,
                               result) ||
               fail(call, index, "is %s, which cannot hold %" PRId64, type, argument->as.integer);
    case TILEC_ARGUMENT_UNSIGNED:
        return convert_integer(argument->as.unsigned_integer, false, element, result) ||
               fail(call, index, "is %s, which cannot hold %" PRIu64, type,
                    argument->as.unsigned_integer);
    case TILEC_ARGUMENT_REAL:
        return convert_real(argument->as.real, element, result) ||
               fail(call, index, "is %s, which cannot hold %g", type, argument->as.real);
    default:
        return fail(call, index, "must be a number");
    }
}

static bool bind_number(Call *call, int index, const tilec_argument *argument) {
    const ParameterSpec *parameter = &call->signature->parameters[index];
    Operand *operand = &call->operands[index];
    operand->bound_by = -1;
    operand->known = argument || parameter->info.has_value;
    operand->value = parameter->value;
    if (!argument)
        return true;
    if (!convert_number(call, index, argument, &operand->value))
        return false;
    if (parameter->info.kind != TILEC_PARAMETER_SIZE)
        return true;
    if ((int64_t)operand->value < 0)
        return fail(call, index, "cannot be negative, but is %" PRId64, (int64_t)operand->value);
    if (parameter->info.has_value && operand->value != parameter->value)
        return fail(call, index, "is given as %" PRId64 ", but was compiled as %" PRId64,
                    (int64_t)operand->value, (int64_t)parameter->value);
    return true;
}

// ---- Tensors

static bool measure_span(Operand *tensor) {
    tensor->lowest = tensor->highest = 0;
    for (int axis = 0; axis < tensor->rank && !tensor->empty; axis++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(tensor->shape[axis] - 1, tensor->strides[axis], &reach) ||
            reach >= OFFSET_LIMIT || reach <= -OFFSET_LIMIT)
            return false;
        *(reach < 0 ? &tensor->lowest : &tensor->highest) += reach;
    }
    return tensor->highest - tensor->lowest < OFFSET_LIMIT;
}

static bool check_packing(Call *call, int index, const Operand *tensor) {
    int bits = element_bits(tensor->element);
    for (int axis = 0; bits < 8 && axis < tensor->rank && !tensor->empty; axis++) {
        int64_t stride = tensor->strides[axis];
        bool last = axis == tensor->rank - 1;
        if (tensor->shape[axis] > 1 && (last ? stride != 1 : stride * bits % 8 != 0))
            return fail(call, index, "has stride %" PRId64 " on axis %d, but %s is packed, so %s",
                        stride, axis, element_name(tensor->element),
                        last ? "the last stride must be 1" : "each row must start on a byte");
    }
    return true;
}

// A stride counts elements, so it cannot step over a row that ends on a byte within an element.
// Without strides there is no telling whether the caller has padded such rows to more than a byte.
static bool check_implied_rows(Call *call, int index, const Operand *tensor) {
    int bits = element_bits(tensor->element);
    if (tensor->rank < 2 || bits >= 8 || tensor->empty)
        return true;
    int64_t length = tensor->shape[tensor->rank - 1];
    int64_t pitch = tensor->strides[tensor->rank - 2];
    bool is_one_row = tensor->highest < length;
    if (is_one_row || pitch * bits / 8 == (length * bits + 7) / 8)
        return true;
    return fail(call, index,
                "needs its strides given: a row of %" PRId64 " %s elements fills %" PRId64
                " bytes, which is no whole number of elements; pad each row to %" PRId64
                " elements (%" PRId64 " bytes), as tilec_dense_layout does",
                length, element_name(tensor->element), (length * bits + 7) / 8, pitch,
                pitch * bits / 8);
}

static bool bind_layout(Call *call, int index, const tilec_tensor *given, Need need) {
    Operand *tensor = &call->operands[index];
    tensor->empty = false;
    for (int axis = 0; axis < given->rank; axis++) {
        if (given->shape[axis] < 0)
            return fail(call, index, "has the negative extent %" PRId64 " on axis %d",
                        given->shape[axis], axis);
        tensor->shape[axis] = given->shape[axis];
        tensor->strides[axis] = given->strides ? given->strides[axis] : 0;
        tensor->empty |= given->shape[axis] == 0;
    }
    if ((!given->strides &&
         padded_layout(tensor->element, tensor->rank, tensor->shape, 1, tensor->strides) < 0) ||
        !measure_span(tensor))
        return fail(call, index, "spans more memory than can be addressed");
    tensor->data = tensor->empty ? NULL : given->data;
    if (need == NEED_DATA && !tensor->empty && !tensor->data)
        return fail(call, index, "has elements, but its data is NULL");
    int bytes = (element_bits(tensor->element) + 7) / 8;
    if (need != NEED_SHAPES && (uintptr_t)tensor->data & (uintptr_t)(bytes - 1))
        return fail(call, index, "is at %p, which is not aligned to its elements' %d bytes",
                    tensor->data, bytes);
    if (given->strides)
        return check_packing(call, index, tensor);
    return need == NEED_SHAPES || check_implied_rows(call, index, tensor);
}

// The layout is that of one copy, until the shapes have been checked.
static bool bind_copies(Call *call, int index, const tilec_tensor *given, Need need) {
    Operand *tensor = &call->operands[index];
    if (info_of(call, index)->role != TILEC_ROLE_SYMMETRIC)
        return fail(call, index, "is not symmetric, so it cannot be given as peers");
    if (given->shape[0] < 1 || given->shape[0] > INT16_MAX)
        return fail(call, index, "cannot have %" PRId64 " copies", given->shape[0]);
    int64_t shape[MAX_RANK];
    memcpy(shape, given->shape, (size_t)given->rank * sizeof *shape);
    shape[0] = 1;
    void *const *copies = need == NEED_SHAPES ? NULL : (void *const *)given->data;
    tilec_tensor one = {copies ? copies[0] : NULL, given->type, given->rank, shape, given->strides};
    if (!bind_layout(call, index, &one, need))
        return false;
    tensor->shape[0] = tensor->copy_count = (int)given->shape[0];
    tensor->copies = tensor->empty ? NULL : copies;
    return true;
}

static bool join_copies(Call *call) {
    for (int i = 0; i < call->signature->parameter_count; i++) {
        bool has_copies =
            info_of(call, i)->role == TILEC_ROLE_SYMMETRIC && call->operands[i].copies;
        const char *problem = has_copies ? peers_join(&call->operands[i]) : NULL;
        if (problem)
            return fail(call, i, "%s", problem);
    }
    return true;
}

static bool bind_tensor(Call *call, int index, const tilec_argument *argument, Need need) {
    const tilec_parameter *info = info_of(call, index);
    Operand *tensor = &call->operands[index];
    tensor->known = argument != NULL;
    tensor->copies = NULL;
    tensor->element = (Element)info->type;
    tensor->rank = info->rank;
    tensor->shape = call_take(call, 2 * (size_t)info->rank * sizeof(int64_t), alignof(int64_t));
    if (!tensor->shape)
        return false;
    tensor->strides = tensor->shape + info->rank;
    if (!argument) {
        memset(tensor->shape, 0, 2 * (size_t)info->rank * sizeof(int64_t));
        tensor->data = NULL;
        tensor->empty = true;
        tensor->lowest = tensor->highest = 0;
        return need == NEED_SHAPES || info->is_optional || call_fail_missing(call, index);
    }
    if (argument->kind != TILEC_ARGUMENT_TENSOR && argument->kind != TILEC_ARGUMENT_PEERS)
        return fail(call, index, "must be a tensor");
    const tilec_tensor *given = &argument->as.tensor;
    if (given->type != info->type)
        return fail(call, index, "has type %s, but is declared %s",
                    tilec_type_name(given->type) ? tilec_type_name(given->type) : "unknown",
                    tilec_type_name(info->type));
    if (given->rank != info->rank)
        return fail(call, index, "has rank %d, but is declared with rank %d", given->rank,
                    info->rank);
    if (given->rank > 0 && !given->shape)
        return fail(call, index, "has a NULL shape");
    return (argument->kind == TILEC_ARGUMENT_PEERS ? bind_copies : bind_layout)(call, index, given,
                                                                                need);
}

static bool infer_sizes(Call *call, int index) {
    const ParameterSpec *parameter = &call->signature->parameters[index];
    const Operand *tensor = &call->operands[index];
    for (int axis = 0; axis < parameter->info.rank; axis++) {
        AxisBinding binding = parameter->axes[axis];
        if (binding.size < 0 || call->operands[binding.size].known)
            continue;
        int64_t value = 0;
        if (__builtin_sub_overflow(tensor->shape[axis], binding.offset, &value) || value < 0)
            return fail(call, index, "has extent %" PRId64 " on axis %d, which %s cannot be",
                        tensor->shape[axis], axis, parameter->info.extents[axis]);
        Operand *size = &call->operands[binding.size];
        size->known = true;
        size->value = (Scalar)value;
        size->bound_by = index;
    }
    return true;
}

// ---- The whole call

static bool bind_all(Call *call, const tilec_argument *arguments, int count, Need need) {
    const Signature *signature = call->signature;
    for (int i = 0; i < signature->parameter_count; i++) {
        bool given = i < count && arguments[i].kind != TILEC_ARGUMENT_ABSENT;
        const tilec_argument *argument = given ? &arguments[i] : NULL;
        if (!(parameter_is_tensor(&signature->parameters[i]) ? bind_tensor(call, i, argument, need)
                                                             : bind_number(call, i, argument)))
            return false;
    }
    for (int i = 0; i < signature->parameter_count; i++)
        if (parameter_is_tensor(&signature->parameters[i]) && call->operands[i].known &&
            !infer_sizes(call, i))
            return false;
    for (int i = 0; i < signature->parameter_count; i++)
        if (!call->operands[i].known && !info_of(call, i)->is_optional &&
            (need != NEED_SHAPES || info_of(call, i)->kind == TILEC_PARAMETER_SIZE))
            return call_fail_missing(call, i);
    return true;
}

bool call_begin(Call *call, const Signature *signature, int processors,
                const tilec_argument *arguments, int count, Need need, Error *error) {
    call->signature = signature;
    call->processors = processors;
    call->error = error;
    call->replay = NULL;
    call->share = NULL;
    call->used = 0;
    call->chunks = NULL;
    if (count < 0 || count > signature->parameter_count)
        return error_set(error, TILEC_ERROR_ARGUMENT,
                         "%s takes at most %d arguments, sizes included, but %d are given",
                         signature->name, signature->parameter_count, count);
    if (count > 0 && !arguments)
        return error_set(error, TILEC_ERROR_ARGUMENT, "the arguments of %s are NULL",
                         signature->name);
    call->operands =
        call_take(call, (size_t)signature->parameter_count * sizeof(Operand), alignof(Operand));
    return call->operands && bind_all(call, arguments, count, need) && execute_shapes(call) &&
           join_copies(call);
}
