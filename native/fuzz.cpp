// A libFuzzer target for the parsers and the reader of records: `make fuzz`. Not part of the
// module.
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>

#include "example.hpp"
#include "framing.hpp"
#include "reading.hpp"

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

// A temporary file that has no name but its descriptor's.
struct Temporary {
  const int descriptor = fileno(std::tmpfile());
  const std::string path = "/dev/fd/" + std::to_string(descriptor);

  struct stat holding(const void* bytes, size_t size) const {
    struct stat status;
    expect(pwrite(descriptor, bytes, size, 0) == static_cast<ssize_t>(size));
    expect(!ftruncate(descriptor, size) && !fstat(descriptor, &status));
    return status;
  }
};

// The input is cut into records. Those that are asked for by number come back as they were, or,
// if the file or its offsets are damaged, perhaps not at all.
void check_reading(View input) {
  struct Choices {
    uint8_t records, stride, offsets, damage, place[2], flips, wanted[4][2];
  };
  if (input.size < sizeof(Choices)) return;
  const auto choices = load<Choices>(input.data);
  const int64_t records = 1 + choices.records % 32, stride = 1 + choices.stride % 5;
  std::vector<View> payloads;
  std::vector<uint64_t> offsets, stored{static_cast<uint64_t>(stride)};
  for (int64_t row = 0, at = 0; row < records; ++row) {
    const size_t start = input.size * row / records;
    payloads.push_back({input.data + start, input.data[start] % (input.size - start)});
    if (row % stride == 0)
      offsets.push_back(at), stored.push_back(at ^ stored.size() * 0x1e3779b97f4a7c15);
    at += kHeader + payloads.back().size + kFooter;
  }
  const Packed file = frame(payloads);
  const size_t damage = choices.damage % 4, place = choices.place[0] * 256 + choices.place[1];
  const auto spoil = [&](void* bytes, size_t size) {
    static_cast<uint8_t*>(bytes)[place % size] ^= choices.flips;
  };
  if (damage == 1) spoil(file.data.get(), file.size);
  if (damage == 2) spoil(offsets.data(), 8 * offsets.size());
  if (damage == 2) spoil(stored.data(), 8 * stored.size());

  static const Temporary of_records, of_offsets;
  const struct stat status = of_records.holding(file.data.get(), file.size);
  of_offsets.holding(stored.data(), 8 * stored.size());
  const char* const paths[] = {of_offsets.path.c_str(), nullptr, ""};  // The last cannot be opened.
  const RecordSource source{of_records.path.c_str(),
                            status.st_ino,
                            status.st_mtim.tv_sec * uint64_t{1000000000} + status.st_mtim.tv_nsec,
                            status.st_size,
                            records,
                            paths[choices.offsets % 3],
                            stride,
                            reinterpret_cast<const uint8_t*>(offsets.data())};
  std::vector<Stretch> stretches;
  std::vector<View> wanted;
  for (const auto& [first, length] : choices.wanted) {
    const int64_t row = first % records, count = 1 + length % (records - row);
    stretches.push_back({&source, row, count, wanted.size()});
    wanted.insert(wanted.end(), payloads.begin() + row, payloads.begin() + row + count);
  }
  Patience patience{1e9, 1, 1, 0};
  const std::optional<Packed> found = read_records(stretches, wanted.size(), patience);
  if (!found) return expect(damage == 1 || damage == 2);
  const std::vector<View> got = views({found->data.get(), found->size}, found->spans);
  for (size_t i = 0; i < wanted.size(); ++i)
    expect(got[i].size == wanted[i].size && !std::memcmp(got[i].data, wanted[i].data, got[i].size));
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
  if (size % 4 == 0) check_reading(input);  // Files are slow.
  const Packed framed = frame({input, input});
  expect(scan({framed.data.get(), framed.size}).consumed == framed.size);
  return 0;
}
