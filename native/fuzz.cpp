// A libFuzzer target for the parsers: `make fuzz`. Not part of the module.
#include <cstdlib>

#include "example.hpp"
#include "framing.hpp"
#include "jpeg_check.hpp"

using namespace recordsmith;

namespace {

void expect(bool condition) {
  if (!condition) std::abort();
}

std::vector<View> views(View buffer, const Spans& spans) {
  std::vector<View> found;
  for (size_t i = 0; i < spans.starts.size(); ++i) {
    const size_t start = spans.starts[i], stop = spans.stops[i];
    expect(start <= stop && stop <= buffer.size);
    found.push_back({buffer.data + start, stop - start});
  }
  return found;
}

void parse(View buffer, const std::vector<View>& payloads) {
  for (const bool sequences : {false, true}) {
    for (const Found& found : decode(buffer, payloads, sequences).features) {
      size_t counts[kStartOfSteps + 1] = {};
      for (const Found::Entry& entry : found.entries) {
        expect(static_cast<size_t>(entry.row) < payloads.size());
        counts[entry.kind] += entry.count;
      }
      expect(counts[kBytes] == views(buffer, found.bytes).size());
      expect(counts[kFloat] == found.floats.size() && counts[kInt64] == found.ints.size());
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const View input{data, size};
  is_flawless_jpeg(input);
  expect(find_header(input) <= size);
  parse(input, views(input, scan(input).payloads));
  parse(input, {input, {data + size / 2, size - size / 2}, input});

  // A fuzzer cannot guess a CRC, so the input also gets a true header: its first 8 bytes' own.
  if (size >= 8) {
    const Packed length = frame({{data, 8}});
    std::vector<uint8_t> file(length.data.get() + kHeader, length.data.get() + length.size);
    file.insert(file.end(), data + 8, data + size);
    const View whole{file.data(), file.size()};
    const Scan found = scan(whole);
    expect(found.consumed <= whole.size && (found.consumed || found.fault != Fault::kLength));
    views(whole, found.payloads);
  }
  const Packed framed = frame({input, input});
  expect(scan({framed.data.get(), framed.size}).consumed == framed.size);
  return 0;
}
