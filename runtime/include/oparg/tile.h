// Tiles in registers and in shared memory, and their products on matrix cores. `docs/tiles.md` describes it.
#ifndef OPARG_TILE_H
#define OPARG_TILE_H

#include <oparg/prelude.h>
#include <oparg/tile/copy.h>
#include <oparg/tile/group_product.h>
#include <oparg/tile/product.h>
#include <oparg/tile/queue.h>

#endif
