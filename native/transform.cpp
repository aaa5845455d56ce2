#include "transform.hpp"

#include <stdexcept>

#include "adjust.hpp"
#include "convolve.hpp"
#include "random.hpp"
#include "warp.hpp"
#include "window.hpp"

namespace recordsmith {
namespace {

constexpr double kSide = kLongestSide, kMostPixels = 1 << 29, kMostFactor = 1 << 16;
constexpr double kLongestKernel = 1001;

void expect(bool condition) {
  if (!condition) throw std::invalid_argument("an operation does not fit its picture");
}

double within(double value, double least, double most) {
  expect(least <= value && value <= most);
  return value;
}

size_t whole(double value, double least, double most) {
  return static_cast<size_t>(within(value, least, most));
}

template <class Enum>
Enum choice(double value, Enum last) {
  return static_cast<Enum>(whole(value, 0, static_cast<int>(last)));
}

// A rectangle, perhaps an empty one, in a picture of this size.
Region region_in(size_t width, size_t height, Operation::Pair corner, Operation::Pair size) {
  const size_t left = whole(corner[0], 0, width), top = whole(corner[1], 0, height);
  return {left, top, whole(size[0], 0, width - left), whole(size[1], 0, height - top)};
}

Colour colour_of(const Operation& operation) {
  Colour colour{};
  for (size_t c = 0; c < 3; ++c) colour[c] = whole(operation.fill[c], 0, 255);
  return colour;
}

// Finished samples of either type, in either order of the axes.
template <class T>
struct Samples {
  T* data;
  size_t width, height, channels;
  bool planar;
};

// The sum of a draw's eight bytes is within 0.4% of normal, and needs no mathematical function.
float noise(uint64_t random, float) {
  constexpr uint64_t kBytes = 0x00ff00ff00ff00ff;
  const uint64_t sum = ((random & kBytes) + (random >> 8 & kBytes)) * 0x0001000100010001 >> 48;
  return (static_cast<int>(sum) - 1020) * (1 / 209.0215f);
}

uint8_t noise(uint64_t random, uint8_t) { return random >> 56; }

template <class T>
void erase(Samples<T> out, const Operation& operation) {
  const Region region = region_in(out.width, out.height, operation.corner, operation.size);
  const auto seed = static_cast<uint64_t>(within(operation.amount, 0, 0x1p53));
  const size_t step = out.planar ? 1 : out.channels;
  uint64_t counter = 0;
  for (size_t c = 0; c < out.channels; ++c) {
    const double wanted = within(operation.fill[c], -1e30, 1e30);
    const auto value = static_cast<T>(sizeof(T) == 1 ? std::clamp(wanted, 0.0, 255.0) : wanted);
    T* const plane = out.data + (out.planar ? c * out.width * out.height : c);
    for (size_t y = region.top; y < region.top + region.height; ++y) {
      for (size_t x = region.left; x < region.left + region.width; ++x)
        plane[(y * out.width + x) * step] = seed ? noise(bits(seed, counter++), value) : value;
    }
  }
}

template <size_t kChannels, class T, class Convert>
void rearrange(const uint8_t* __restrict pixels, size_t area, bool planar, T* __restrict out,
               Convert convert) {
  if (planar) {
    for (size_t c = 0; c < kChannels; ++c) {
      for (size_t i = 0; i < area; ++i) out[c * area + i] = convert(pixels[i * kChannels + c], c);
    }
    return;
  }
  for (size_t i = 0; i < area * kChannels; i += kChannels) {
    for (size_t c = 0; c < kChannels; ++c) out[i + c] = convert(pixels[i + c], c);
  }
}

// Writes `convert(sample, channel)`, and then erases what is to be erased last.
template <class T, class Convert>
void finish(ConstImage image, const std::vector<Operation>& operations, bool planar, T* out,
            Instructions instructions, Convert convert) {
  const size_t area = image.width * image.height;
  if (sizeof(T) == 1 && !planar) {
    std::memcpy(out, image.data, area * image.channels);
  } else {
    vectorized(instructions, [=] {
      image.channels == 1 ? rearrange<1>(image.data, area, planar, out, convert)
                          : rearrange<3>(image.data, area, planar, out, convert);
    });
  }
  for (const Operation& operation : operations) {
    if (choice(operation.code, Code::kEraseOutput) == Code::kEraseOutput)
      erase(Samples<T>{out, image.width, image.height, image.channels, planar}, operation);
  }
}

}  // namespace

void Transformer::run(const Source& source, const std::vector<Operation>& operations,
                      const PixelFormat& format, uint8_t* out, size_t size) {
  expect(!operations.empty() && choice(operations[0].code, Code::kEraseOutput) == Code::kWindow);
  Image image = through_window(source, operations[0]);
  for (size_t i = 1; i < operations.size(); ++i) image = changed(image, operations[i]);
  const size_t bytes = format.floats ? sizeof(float) : 1;
  expect(size == image.height * image.stride * bytes &&
         reinterpret_cast<uintptr_t>(out) % bytes == 0);
  if (format.floats) {
    finish(image, operations, format.planar, reinterpret_cast<float*>(out), instructions_,
           [=](uint8_t sample, size_t c) { return (sample - format.means[c]) * format.scales[c]; });
  } else {
    finish(image, operations, format.planar, out, instructions_,
           [](uint8_t sample, size_t) { return sample; });
  }
}

// The image before it stays valid.
Image Transformer::next_image(size_t width, size_t height, size_t channels) {
  within(static_cast<double>(width) * height, 1, kMostPixels);
  return buffers_[newest_ ^= 1].image(width, height, channels);
}

Image Transformer::through_window(const Source& source, const Operation& operation) {
  const auto& [low, high, start, stop] =
      std::tie(operation.low, operation.high, operation.start, operation.stop);
  const Image out = next_image(whole(operation.size[0], 1, kSide),
                               whole(operation.size[1], 1, kSide), source.channels);
  Window window{{start[0], start[1], stop[0], stop[1]},
                region_in(out.width, out.height, operation.corner, operation.inner),
                operation.flips[0] != 0,
                operation.flips[1] != 0,
                choice(operation.amount, Filter::kSharpBilinear),
                region_in(source.width, source.height, low, {high[0] - low[0], high[1] - low[1]}),
                colour_of(operation)};
  Region& place = window.place;
  if (!place.width || !place.height) return paint(out, window.colour), out;
  if (window.mirrored) place.left = out.width - place.left - place.width;
  if (window.upside_down) place.top = out.height - place.top - place.height;
  expect(window.lies_within(source.width, source.height));
  window.fill(source.width, source.height, std::cref(source.pixels_of), out, instructions_);
  return out;
}

Image Transformer::changed(Image image, const Operation& operation) {
  const auto factor = [&] { return static_cast<float>(within(operation.amount, 0, kMostFactor)); };
  const auto alike = [&] { return next_image(image.width, image.height, image.channels); };
  Image out = image;
  switch (choice(operation.code, Code::kEraseOutput)) {
    case Code::kNothing:
    case Code::kEraseOutput:
      break;
    case Code::kWindow:
      return through_window({image.width, image.height, image.channels,
                             [&](Region region) { return image.part(region); }},
                            operation);
    case Code::kExtend:
      out = next_image(whole(operation.size[0], 1, kSide), whole(operation.size[1], 1, kSide),
                       image.channels);
      crop_beyond_edges(image, static_cast<int64_t>(within(operation.corner[0], -kSide, kSide)),
                        static_cast<int64_t>(within(operation.corner[1], -kSide, kSide)),
                        choice(operation.amount, Edge::kSymmetric), out);
      break;
    case Code::kTranspose:
      transpose(image, out = next_image(image.height, image.width, image.channels));
      break;
    case Code::kWarp:
      for (const double number : operation.matrix) within(number, -1e30, 1e30);
      (choice(operation.amount, Filter::kNearest) == Filter::kNearest
           ? warp_nearest
           : warp_bilinear)(image, operation.matrix, colour_of(operation).data(), out = alike());
      break;
    case Code::kBrightness:
      adjust_brightness(image, factor(), instructions_);
      break;
    case Code::kContrast:
      adjust_contrast(image, factor(), instructions_);
      break;
    case Code::kSaturation:
      adjust_saturation(image, factor(), instructions_);
      break;
    case Code::kHue:
      adjust_hue(image, within(operation.amount, -0.5, 0.5), instructions_);
      break;
    case Code::kSharpness:
      adjust_sharpness(image, factor(), out = alike(), instructions_);
      break;
    case Code::kPosterize:
      posterize(image, whole(operation.amount, 0, 8), instructions_);
      break;
    case Code::kSolarize:
      solarize(image, whole(std::ceil(operation.amount), 0, 255), instructions_);
      break;
    case Code::kAutocontrast:
      autocontrast(image, instructions_);
      break;
    case Code::kEqualize:
      equalize(image);
      break;
    case Code::kBlur:
      blur(image, within(operation.amount, 1e-30, 1e30),
           whole(operation.size[0], 1, kLongestKernel), whole(operation.size[1], 1, kLongestKernel),
           out = alike(), instructions_);
      break;
    case Code::kErase:
      erase(Samples<uint8_t>{image.data, image.width, image.height, image.channels, false},
            operation);
  }
  return out;
}

}  // namespace recordsmith
