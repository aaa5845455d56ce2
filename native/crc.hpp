#pragma once

#include "bytes.hpp"
#include "cpu.hpp"

namespace recordsmith {

// Castagnoli's CRC, which TFRecord uses.
uint32_t crc32c(View data, Instructions instructions = Instructions::kBest);

// The IEEE CRC, which PNG uses.
uint32_t crc32(View data, Instructions instructions = Instructions::kBest);

}  // namespace recordsmith
