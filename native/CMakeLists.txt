cmake_minimum_required(VERSION 3.18...4.0)
project(recordsmith LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# Without NOMINSIZE nanobind optimises for size.
nanobind_add_module(_native NB_STATIC NOMINSIZE
  alike.cpp crc.cpp decode.cpp encode.cpp framing.cpp inflate.cpp jpeg.cpp jpeg_file.cpp
  jpeg_huffman.cpp module.cpp module_pictures.cpp outline.cpp overlay.cpp png.cpp pyramid.cpp
  random.cpp resize.cpp small_png.cpp)
# A fused multiply-add would change the last bit of the resizes.
target_compile_options(_native PRIVATE -O3 -ffp-contract=off -Wall -Wextra)

install(TARGETS _native LIBRARY DESTINATION recordsmith)
