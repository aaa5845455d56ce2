// Masks as runs down the columns, the first of zeros, as in COCO. No pixel is ever stored.
#pragma once

#include "bytes.hpp"

namespace recordsmith {

using Polygon = std::vector<double>;  // x and y in turns, in pixels

// Unites polygons, with the pixels that pycocotools gives them. Throws if they pass a limit.
std::vector<int64_t> trace_polygons(const std::vector<Polygon>& polygons, int64_t width,
                                    int64_t height);

// A grey PNG of 0 and 1. Throws unless the runs fill the size.
std::vector<uint8_t> png_of_runs(const int64_t* runs, size_t count, int64_t width, int64_t height);

}  // namespace recordsmith
