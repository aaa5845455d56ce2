// Binds the kernels that find copies of pictures.
#include <algorithm>

#include "binding.hpp"
#include "likeness.hpp"
#include "nearest.hpp"

namespace recordsmith {
namespace {

constexpr size_t kLongestThumbnail = 4096;

// The last three axes are the height, the width and the channels.
template <class Array>
ImageOf<typename Array::Scalar> first_thumbnail(const Array& array) {
  const size_t axes = array.ndim(), height = array.shape(axes - 3), width = array.shape(axes - 2);
  require(
      width && height && std::max(width, height) <= kLongestThumbnail && array.shape(axes - 1) == 3,
      "no thumbnail has this shape");
  return {array.data(), width, height, 3, 3 * width};
}

ConstImage grey_or_rgb(const In<uint8_t, 3>& pixels) {
  const size_t height = pixels.shape(0), width = pixels.shape(1), channels = pixels.shape(2);
  require(pixels.size() && (channels == 1 || channels == 3), "no picture has this shape");
  return {pixels.data(), width, height, channels, width * channels};
}

std::vector<size_t> thumbnail_files(const std::vector<nb::bytes>& files, Out<uint8_t, 4> targets,
                                    bool portable) {
  Image out = first_thumbnail(targets);
  require(targets.shape(0) == files.size(), "the numbers of files and outputs differ");
  std::vector<View> contents;
  for (const nb::bytes& file : files)
    contents.push_back({static_cast<const uint8_t*>(file.data()), file.size()});
  return without_gil([&] {
    std::vector<size_t> colours;
    Thumbnailer thumbnailer(instructions(portable));
    for (const View content : contents) {
      colours.push_back(thumbnailer.run(content, out));
      out.data += out.height * out.stride;
    }
    return colours;
  });
}

void shrink_pixels(In<uint8_t, 3> pixels, size_t width, size_t height, size_t step,
                   Out<uint8_t, 3> target, bool portable) {
  const ConstImage samples = grey_or_rgb(pixels);
  const Image out = first_thumbnail(target);
  require(step && std::max({width, height, step}) <= INT32_MAX &&
              samples.width == (width + step - 1) / step &&
              samples.height == (height + step - 1) / step,
          "the pixels are not those of a picture of this size");
  without_gil([&] { shrink(samples, {width, height, step, step}, out, instructions(portable)); });
}

size_t colours_of(In<uint8_t, 3> pixels) {
  const ConstImage picture = grey_or_rgb(pixels);
  return without_gil([&] { return count_colours(picture); });
}

std::tuple<int, int, int> difference_of(In<uint8_t, 3> first, In<uint8_t, 3> second, size_t width,
                                        size_t height, uint8_t sixteenths) {
  const ConstImage one = first_thumbnail(first), other = first_thumbnail(second);
  require(width && height && std::max(width, height) <= kLongestThumbnail, "no grid has this size");
  const Difference found =
      without_gil([&] { return difference(one, other, width, height, sixteenths); });
  return {found.luma, found.chroma, found.contrast};
}

void nearest(In<uint8_t, 2> thumbnails, Ints kinds, Ints rows, std::array<int, 3> limits,
             Out<int64_t, 2> out, bool portable) {
  const size_t count = rows.size();
  require(thumbnails.shape(1) <= kLongestThumbnail && kinds.size() == thumbnails.shape(0) &&
              out.shape(0) == count && out.shape(1) && count < UINT32_MAX,
          "shapes differ");
  for (size_t i = 0; i < count; ++i)
    require(static_cast<uint64_t>(rows.data()[i]) < kinds.size(), "a row is out of range");
  without_gil([&] {
    find_nearest({thumbnails.data(), thumbnails.shape(1), kinds.data()}, rows.data(), count,
                 {limits[0], limits[1], limits[2]}, out.shape(1), out.data(),
                 instructions(portable));
  });
}

}  // namespace

void bind_likeness(nb::module_& m) {
  m.def("thumbnail_files", thumbnail_files, "files"_a, "out"_a.noconvert(), "portable"_a = false);
  m.def("shrink", shrink_pixels, "pixels"_a, "width"_a, "height"_a, "step"_a, "out"_a.noconvert(),
        "portable"_a = false);
  m.def("count_colours", colours_of);
  m.def("difference", difference_of);
  m.def("nearest", nearest, "thumbnails"_a, "kinds"_a, "rows"_a, "limits"_a, "out"_a.noconvert(),
        "portable"_a = false);
}

}  // namespace recordsmith
