// How a shared tile lies in memory. The swizzles are those that TMA writes and wgmma reads (PTX
// ISA, "Swizzling Modes"); they also keep `ldmatrix` and column accesses free of bank conflicts.
#include "passes/gpu.h"

enum { SWIZZLE_ROWS = 8, WIDEST_PANEL = 128, BOX_ALIGNMENT = 128 };

int64_t storage_bytes(Element element) {
    return divide_up(element_bits(element), 8);
}

SharedGeometry shared_geometry(const Op *alloc) {
    Type type = alloc->result->type;
    int64_t size = storage_bytes(type.element);
    int64_t row = max_int(type.shape[alloc->attr.axis], 1);
    int64_t swizzle = alloc->attr.swizzle;
    SharedGeometry geometry = {.element_bytes = size, .rows = type_count(type) / row};
    geometry.panel_elements = swizzle             ? swizzle / size
                              : alloc->attr.panel ? alloc->attr.panel
                                                  : row;
    geometry.panel_bytes = geometry.rows * geometry.panel_elements * size;
    geometry.alignment = swizzle                 ? swizzle * SWIZZLE_ROWS
                         : alloc->attr.dedicated ? BOX_ALIGNMENT
                                                 : 16;
    geometry.stage_bytes = round_up(type_count(type) * size, geometry.alignment);
    return geometry;
}

void orient_shared_tile(Op *alloc, int contiguous_axis) {
    Type type = alloc->result->type;
    alloc->attr.axis = contiguous_axis;
    int64_t panel = lowest_bit(type.shape[contiguous_axis] * storage_bytes(type.element));
    bool swizzles = panel >= NARROWEST_PANEL && shared_geometry(alloc).rows % SWIZZLE_ROWS == 0;
    alloc->attr.swizzle = swizzles ? (int)min_int(panel, WIDEST_PANEL) : 0;
}

Value *build_shared_tile(Builder *builder, Type type, const char *name) {
    Value *tile = build_alloc(builder, SPACE_SHARED, type.element, type.rank, type.shape);
    tile->name = name;
    tile->op->attr.temporary = true;
    orient_shared_tile(tile->op, type.rank - 1);
    return tile;
}
