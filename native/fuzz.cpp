// A libFuzzer target for the parsers of records: `make fuzz`. Not part of the module.
#include <cstdlib>
#include <set>
#include <string>

#include "example.hpp"
#include "framing.hpp"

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
    for (const ParsedFeature& found : decode(buffer, payloads, sequences).features) {
      size_t counts[kStartOfSteps + 1] = {};
      for (const ParsedFeature::Entry& entry : found.entries) {
        expect(static_cast<size_t>(entry.row) < payloads.size());
        counts[entry.kind] += entry.count;
      }
      expect(counts[kBytes] == views(buffer, found.bytes).size());
      expect(counts[kFloat] == found.floats.size() && counts[kInt64] == found.ints.size());
    }
  }
}

// The values of a feature's last entry, as bytes.
std::string last_values(const ParsedFeature& found) {
  const size_t kind = found.entries.back().kind, count = found.entries.back().count;
  std::string text = std::string(found.name) + ':' + std::to_string(kind);
  const auto add = [&](const auto& values) {
    const auto* end = reinterpret_cast<const char*>(values.data() + values.size());
    text.append(end - count * sizeof values[0], end);
  };
  if (kind == kBytes) add(found.bytes.starts), add(found.bytes.stops);
  if (kind == kFloat) add(found.floats);
  if (kind == kInt64) add(found.ints);
  return text;
}

// A payload reads the same after another, where the short cut may take it, as alone.
void compare(View buffer, View first, View second) {
  const Decoded both = decode(buffer, {first, second}, false);
  const Decoded alone = decode(buffer, {second}, false);
  expect(!both.rows || both.rows == 1 + alone.rows);
  if (both.rows < 2) return;
  std::set<std::string> after, without;
  for (const ParsedFeature& found : both.features) {
    if (found.entries.back().row == 1) after.insert(last_values(found));
  }
  for (const ParsedFeature& found : alone.features) without.insert(last_values(found));
  expect(after == without);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const View input{data, size};
  expect(find_header(input) <= size);
  parse(input, views(input, scan(input).payloads));
  parse(input, {input, {data + size / 2, size - size / 2}, input});
  compare(input, input, input);
  compare(input, {data, size / 2}, {data + size / 2, size - size / 2});

  // A fuzzer cannot guess a CRC, so the input also gets a true header: its first 8 bytes' own.
  if (size >= 8) {
    const Packed length = frame({{data, 8}});
    std::vector<uint8_t> file(length.data.get() + kHeader, length.data.get() + length.size);
    file.insert(file.end(), data + 8, data + size);
    const View whole{file.data(), file.size()};
    const Scan found = scan(whole);
    expect(found.consumed <= whole.size && (found.consumed || found.fault != Fault::kLength));
    const size_t records = views(whole, found.payloads).size();
    std::vector<size_t> bounds;
    expect(find_frames({whole.data, found.consumed}, records, bounds));
    if (find_frames(whole, records + 1, bounds)) {
      expect(!payload_is_intact({whole.data + found.consumed, whole.size - found.consumed}));
    }
  }
  const Packed framed = frame({input, input});
  expect(scan({framed.data.get(), framed.size}).consumed == framed.size);
  return 0;
}
