#include "ir/layout.h"

#include "support/integers.h"

#define EACH_OWNER(owner) for (Owner owner = 0; owner < OWNER_COUNT; owner++)

void layout_add(Arena *arena, Layout *layout, Owner owner, Digit digit) {
    if (digit.radix == 1)
        return;
    int count = layout->digits[owner].count;
    Digit *last = count ? &layout->digits[owner].items[count - 1] : NULL;
    if (last && last->axis == digit.axis && last->stride * last->radix == digit.stride)
        last->radix *= digit.radix;
    else
        PUSH(arena, &layout->digits[owner], digit);
}

void layout_extend(Arena *arena, Layout *layout, Owner owner, int axis, int64_t radix) {
    int64_t stride = axis == COPIES ? 0 : layout_extent(layout, axis);
    layout_add(arena, layout, owner, (Digit){axis, radix, stride});
}

static bool same_digits(const Layout *a, const Layout *b, Owner owner) {
    if (a->digits[owner].count != b->digits[owner].count)
        return false;
    for (int i = 0; i < a->digits[owner].count; i++) {
        Digit x = a->digits[owner].items[i];
        Digit y = b->digits[owner].items[i];
        if (x.axis != y.axis || x.radix != y.radix || x.stride != y.stride)
            return false;
    }
    return true;
}

static bool same_threads(const Layout *a, const Layout *b) {
    return same_digits(a, b, OWNER_LANE) && same_digits(a, b, OWNER_WARP);
}

bool layout_equal(const Layout *a, const Layout *b) {
    return same_threads(a, b) && same_digits(a, b, OWNER_REGISTER);
}

bool layout_reorders(const Layout *a, const Layout *b) {
    EACH_DIGIT (digit, a, OWNER_REGISTER)
        if (layout_extent(a, digit->axis) != layout_extent(b, digit->axis))
            return false;
    return same_threads(a, b) && layout_registers(a) == layout_registers(b) &&
           is_power_of_two(layout_registers(a));
}

int64_t layout_registers(const Layout *layout) {
    int64_t count = 1;
    EACH_DIGIT (digit, layout, OWNER_REGISTER)
        count *= digit->radix;
    return count;
}

int64_t layout_spread(const Layout *layout, Owner owner, int axis) {
    int64_t count = 1;
    EACH_DIGIT (digit, layout, owner)
        count *= digit->axis == axis ? digit->radix : 1;
    return count;
}

int64_t layout_extent(const Layout *layout, int axis) {
    int64_t count = 1;
    EACH_OWNER (owner)
        count *= layout_spread(layout, owner, axis);
    return count;
}

int64_t leading_run(const Layout *layout, int axis) {
    const Digit *first = layout->digits[OWNER_REGISTER].items;
    return first && first->axis == axis && first->stride == 1 ? lowest_bit(first->radix) : 1;
}

bool layout_has_copies(const Layout *layout) {
    return layout_extent(layout, COPIES) > 1;
}

bool layout_has_padding(const Layout *layout, Type type) {
    for (int axis = 0; axis < type.rank; axis++)
        if (layout_extent(layout, axis) != type.shape[axis])
            return true;
    return false;
}

const char *layout_describe(Arena *arena, const Layout *layout, Type type) {
    static const char *const owners[] = {"registers", "lanes", "warps"};
    Text text = {.arena = arena};
    EACH_OWNER (owner) {
        text_format(&text, "%s%s", owner ? ", " : "", owners[owner]);
        for (int axis = 0; axis < type.rank; axis++)
            text_format(&text, "%c%lld", axis ? 'x' : ' ',
                        (long long)layout_spread(layout, owner, axis));
    }
    if (layout_has_copies(layout))
        text_format(&text, ", %lld copies", (long long)layout_extent(layout, COPIES));
    if (layout_has_padding(layout, type))
        text_add(&text, ", padded");
    return text_string(&text);
}

static int64_t uncovered(const Layout *layout, Type type, int axis) {
    return divide_up(type.shape[axis], layout_extent(layout, axis));
}

// The first of `order` that `radix` more owners can share with little padding; failing that the one
// with the least; COPIES once each owner would get a single element.
static int axis_to_share(const Layout *layout, Type type, const int *order, int64_t radix) {
    int best = COPIES;
    double least = 0;
    for (int i = 0; i < type.rank; i++) {
        int64_t left = uncovered(layout, type, order[i]);
        double growth = (double)round_up(left, radix) / (double)left;
        if (left > 1 && growth <= 1.15)
            return order[i];
        if (left > 1 && (best == COPIES || growth < least)) {
            best = order[i];
            least = growth;
        }
    }
    return best;
}

const Layout *layout_blocked(Arena *arena, Type type, int inner, int64_t run, int lanes,
                             int warps) {
    int inner_first[MAX_RANK] = {inner};
    int outer_first[MAX_RANK] = {0};
    for (int axis = type.rank - 1, next = 1; axis >= 0; axis--)
        if (axis != inner)
            inner_first[next++] = axis;
    for (int i = 0; i < type.rank; i++)
        outer_first[i] = inner_first[type.rank - 1 - i];

    Layout *layout = NEW(arena, Layout);
    while (run > 1 && (type.shape[inner] % run || run * lanes * warps > type_count(type)))
        run /= 2;
    layout_extend(arena, layout, OWNER_REGISTER, inner, run);
    for (; lanes > 1; lanes /= 2)
        layout_extend(arena, layout, OWNER_LANE, axis_to_share(layout, type, inner_first, 2), 2);
    // Warps go to the outer axes, so that a row's reduction stays within one.
    for (int prime = 2; warps > 1; prime++)
        for (; warps % prime == 0; warps /= prime)
            layout_extend(arena, layout, OWNER_WARP,
                          axis_to_share(layout, type, outer_first, prime), prime);
    for (int i = 0; i < type.rank; i++)
        layout_extend(arena, layout, OWNER_REGISTER, inner_first[i],
                      uncovered(layout, type, inner_first[i]));
    return layout;
}

const Layout *layout_project(Arena *arena, const Layout *layout, unsigned axes) {
    Layout *result = NEW(arena, Layout);
    EACH_OWNER (owner)
        EACH_DIGIT (digit, layout, owner) {
            if (digit->axis == COPIES || !(axes >> digit->axis & 1))
                layout_add(arena, result, owner, *digit);
            else if (owner != OWNER_REGISTER)
                layout_extend(arena, result, owner, COPIES, digit->radix);
        }
    return result;
}

const Layout *layout_unproject(Arena *arena, const Layout *layout, Type whole, int axis,
                               int64_t run) {
    int64_t sharers =
        layout_spread(layout, OWNER_LANE, COPIES) * layout_spread(layout, OWNER_WARP, COPIES);
    if (whole.shape[axis] % sharers || layout_extent(layout, axis) > 1)
        return NULL;
    int64_t share = whole.shape[axis] / sharers;
    run = min_int(run, lowest_bit(share));
    Layout *result = NEW(arena, Layout);
    layout_extend(arena, result, OWNER_REGISTER, axis, run);
    EACH_OWNER (owner)
        EACH_DIGIT (digit, layout, owner) {
            if (digit->axis == COPIES)
                layout_extend(arena, result, owner, axis, digit->radix);
            else
                layout_add(arena, result, owner, *digit);
        }
    layout_extend(arena, result, OWNER_REGISTER, axis, share / run);
    return result;
}

// `axes` gives each axis its new number, or COPIES if it has none, which fails if it has digits.
static const Layout *renumber(Arena *arena, const Layout *layout, const int *axes) {
    Layout *result = NEW(arena, Layout);
    EACH_OWNER (owner)
        EACH_DIGIT (digit, layout, owner) {
            Digit moved = *digit;
            if (digit->axis != COPIES) {
                moved.axis = axes[digit->axis];
                if (moved.axis == COPIES)
                    return NULL;
            }
            layout_add(arena, result, owner, moved);
        }
    return result;
}

const Layout *layout_sorted(Arena *arena, const Layout *layout, int axis) {
    Layout *result = NEW(arena, Layout);
    for (int64_t done = 0;;) {
        const Digit *next = NULL;
        EACH_DIGIT (digit, layout, OWNER_REGISTER)
            if (digit->axis == axis && digit->stride > done &&
                (!next || digit->stride < next->stride))
                next = digit;
        if (!next)
            break;
        layout_add(arena, result, OWNER_REGISTER, *next);
        done = next->stride;
    }
    EACH_OWNER (owner)
        EACH_DIGIT (digit, layout, owner)
            if (owner != OWNER_REGISTER || digit->axis != axis)
                layout_add(arena, result, owner, *digit);
    return result;
}

const Layout *layout_transpose(Arena *arena, const Layout *layout, int rank) {
    int axes[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return renumber(arena, layout, axes);
}

static bool match_axes_over_one(Type from, Type to, int *axes) {
    int next = 0;
    for (int axis = 0; axis < from.rank; axis++) {
        axes[axis] = COPIES;
        if (from.shape[axis] == 1)
            continue;
        while (next < to.rank && to.shape[next] == 1)
            next++;
        if (next == to.rank || to.shape[next] != from.shape[axis])
            return false;
        axes[axis] = next++;
    }
    return true;
}

// The first whose extent is not 1, or else the last.
static int outer_axis(Type type) {
    int axis = 0;
    while (axis + 1 < type.rank && type.shape[axis] == 1)
        axis++;
    return axis;
}

// Adds a digit whose stride counts through the flattened tile, cut where it crosses axes. The outer
// axis takes all that is left, and so any padding.
static bool add_flat(Arena *arena, Layout *layout, Owner owner, Digit digit, Type type) {
    for (int axis = type.rank - 1; axis > outer_axis(type) && digit.radix > 1; axis--) {
        int64_t extent = type.shape[axis];
        if (digit.stride < extent) {
            int64_t radix = min_int(digit.radix, extent / digit.stride);
            if (extent % (digit.stride * radix) || digit.radix % radix)
                return false;
            layout_add(arena, layout, owner, (Digit){axis, radix, digit.stride});
            digit.radix /= radix;
            digit.stride *= radix;
        }
        if (digit.radix > 1 && digit.stride % extent)
            return false;
        digit.stride /= extent;
    }
    if (digit.radix > 1)
        layout_add(arena, layout, owner, (Digit){outer_axis(type), digit.radix, digit.stride});
    return true;
}

// Padding along the outer axis only lengthens the flattened tile; any other leaves gaps in it.
static bool pads_inner_axis(const Layout *layout, Type type) {
    for (int axis = 0; axis < type.rank; axis++)
        if (axis != outer_axis(type) && layout_extent(layout, axis) != type.shape[axis])
            return true;
    return false;
}

const Layout *layout_reshape(Arena *arena, const Layout *layout, Type from, Type to) {
    int axes[MAX_RANK] = {0};
    if (match_axes_over_one(from, to, axes))
        return renumber(arena, layout, axes);
    if (pads_inner_axis(layout, from))
        return NULL;
    Layout *result = NEW(arena, Layout);
    EACH_OWNER (owner)
        EACH_DIGIT (digit, layout, owner) {
            Digit flat = *digit;
            for (int axis = digit->axis + 1; axis < from.rank; axis++)
                flat.stride *= from.shape[axis];
            if (digit->axis == COPIES)
                layout_add(arena, result, owner, flat);
            else if (!add_flat(arena, result, owner, flat, to))
                return NULL;
        }
    return result;
}

// How many of a digit's values the positions `start .. end` take, or 0 unless they take whole ones
// in a row or lie within a single one.
static int64_t values_in_box(const Digit *digit, int64_t start, int64_t end) {
    int64_t span = digit->stride * digit->radix;
    if (start % span == 0 && end % span == 0)
        return digit->radix;
    if (start / digit->stride == (end - 1) / digit->stride)
        return 1;
    bool whole = start % digit->stride == 0 && end % digit->stride == 0;
    return whole && start / span == (end - 1) / span ? (end - start) / digit->stride : 0;
}

const Layout *layout_box(Arena *arena, const Layout *layout, Type whole, Type box,
                         const int64_t *starts) {
    Layout *result = NEW(arena, Layout);
    EACH_OWNER (owner)
        EACH_DIGIT (digit, layout, owner) {
            Digit kept = *digit;
            int axis = digit->axis;
            if (axis != COPIES) {
                int64_t end = starts[axis] + box.shape[axis];
                end = end == whole.shape[axis] ? layout_extent(layout, axis) : end;
                kept.radix = values_in_box(digit, starts[axis], end);
            }
            if (kept.radix == 0 || (owner != OWNER_REGISTER && kept.radix != digit->radix))
                return NULL;
            layout_add(arena, result, owner, kept);
        }
    return result;
}

const Layout *layout_chunked(Arena *arena, const Layout *layout, int axis) {
    Layout *result = NEW(arena, Layout);
    layout_extend(arena, result, OWNER_REGISTER, axis, layout_spread(layout, OWNER_REGISTER, axis));
    EACH_OWNER (owner)
        EACH_DIGIT (digit, layout, owner) {
            if (digit->axis != axis)
                layout_add(arena, result, owner, *digit);
            else if (owner != OWNER_REGISTER)
                layout_extend(arena, result, owner, axis, digit->radix);
        }
    return result;
}

const Layout *layout_per_warp(Arena *arena, const Layout *layout, int axis) {
    Layout *result = NEW(arena, Layout);
    EACH_OWNER (owner)
        EACH_DIGIT (digit, layout, owner) {
            if (digit->axis != axis)
                layout_add(arena, result, owner, *digit);
            else if (owner != OWNER_REGISTER)
                layout_extend(arena, result, owner, owner == OWNER_WARP ? axis : COPIES,
                              digit->radix);
        }
    return result;
}

int64_t layout_register_at(const Layout *layout, int axis, int64_t position) {
    int64_t number = 0;
    int64_t place = 1;
    EACH_DIGIT (digit, layout, OWNER_REGISTER) {
        if (digit->axis == axis)
            number += position / digit->stride % digit->radix * place;
        place *= digit->radix;
    }
    return number;
}
