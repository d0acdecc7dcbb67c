// Layouts: which thread holds which element of a tile, and in which register.
//
// Write a register's number, a lane's and a warp's each in mixed radix. A layout says what every
// digit adds to the element's position: its value times a stride, along one axis. For the
// accumulator of a 16x8 matrix instruction, least significant digit first:
//
//     register   2 x column 1,  2 x row 8
//     lane       4 x column 2,  8 x row 1
//
// so register 3 of lane 6 holds row 8 + 1, column 1 + 2 * 2. With radix 2 throughout this is a
// linear layout over F2 whose basis vectors are single bits; any radix lets 96 = 3 x 32 and
// 176 = 11 x 16 in without padding. Lane digits are always powers of two.
//
// The digits of one axis, sorted by stride, count without gap or overlap. If they count past the
// tile's extent, the rest is padding: it holds anything, and must have no effect. A lane or warp
// digit with no axis makes copies: those threads hold the same elements, and the one whose digit
// is 0 owns them.
//
// Adjacent digits that continue each other are merged, so equal layouts have equal digits.
#ifndef TILEC_IR_LAYOUT_H
#define TILEC_IR_LAYOUT_H

#include "ir/ir.h"

typedef enum { OWNER_REGISTER, OWNER_LANE, OWNER_WARP, OWNER_COUNT } Owner;

enum { COPIES = -1 };

typedef struct {
    int axis; // or COPIES, with a stride of 0
    int64_t radix, stride;
} Digit;

// All zeros is a layout with no digits yet.
typedef struct Layout {
    VECTOR(Digit) digits[OWNER_COUNT];
} Layout;

#define EACH_DIGIT(digit, layout, owner)                                                           \
    for (int digit##_index = 0; digit##_index < (layout)->digits[owner].count; digit##_index++)    \
        for (const Digit *digit = &(layout)->digits[owner].items[digit##_index]; digit;            \
             digit = NULL)

// Adds the owner's next more significant digit.
void layout_add(Arena *arena, Layout *layout, Owner owner, Digit digit);
// The same, with the stride at which that axis goes on.
void layout_extend(Arena *arena, Layout *layout, Owner owner, int axis, int64_t radix);

bool layout_equal(const Layout *a, const Layout *b);
// Whether each thread holds the same elements in both, in registers whose numbers' bits are
// permuted.
bool layout_reorders(const Layout *a, const Layout *b);
int64_t layout_registers(const Layout *layout);
int64_t layout_spread(const Layout *layout, Owner owner, int axis); // product of those radices
int64_t layout_extent(const Layout *layout, int axis);              // padding included
// How many registers in a row, a power of two, hold neighbours along `axis`.
int64_t leading_run(const Layout *layout, int axis);
bool layout_has_copies(const Layout *layout);
bool layout_has_padding(const Layout *layout, Type type);
const char *layout_describe(Arena *arena, const Layout *layout, Type type);

// Neighbouring lanes take neighbouring runs of up to `run` elements along `inner`.
const Layout *layout_blocked(Arena *arena, Type type, int inner, int64_t run, int lanes, int warps);

// Each of the rest gives a layout in which no element has changed threads, or NULL if none exists.

// The axes in the bit set are gone: those threads that differed only along them hold copies.
const Layout *layout_project(Arena *arena, const Layout *layout, unsigned axes);
// Its inverse for one axis: threads that held copies share out that axis, in runs of up to `run`.
const Layout *layout_unproject(Arena *arena, const Layout *layout, Type whole, int axis,
                               int64_t run);
// The registers that differ along `axis` come first, in its order.
const Layout *layout_sorted(Arena *arena, const Layout *layout, int axis);
const Layout *layout_transpose(Arena *arena, const Layout *layout, int rank);
const Layout *layout_reshape(Arena *arena, const Layout *layout, Type from, Type to);
// Of the box at `starts`. Its padding is padding of the whole, too.
const Layout *layout_box(Arena *arena, const Layout *layout, Type whole, Type box,
                         const int64_t *starts);

// These two move elements. In the first, each thread holds one run of the axis, in its first
// registers, and each warp one run of those. In the second, the axis has one position for each
// group of warps that shared it.
const Layout *layout_chunked(Arena *arena, const Layout *layout, int axis);
const Layout *layout_per_warp(Arena *arena, const Layout *layout, int axis);

// The register digits' share of the register that holds `position` along `axis`.
int64_t layout_register_at(const Layout *layout, int axis, int64_t position);

#endif
