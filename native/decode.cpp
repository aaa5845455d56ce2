// Accepts all that protobuf allows, and checks every length before it is used.
#include <algorithm>
#include <unordered_map>

#include "example.hpp"

namespace recordsmith {
namespace {

enum Wire { kVarint = 0, kFixed64 = 1, kSized = 2, kGroup = 3, kGroupEnd = 4, kFixed32 = 5 };

struct Malformed {};

struct Field {
  uint64_t number = 0;
  int wire = 0;
  uint64_t varint = 0;
  View content;

  bool is_sized(uint64_t wanted) const { return number == wanted && wire == kSized; }
};

class Message {
 public:
  explicit Message(View bytes) : at_(bytes.data), end_(bytes.data + bytes.size) {}

  bool more() const { return at_ != end_; }

  // Takes the next field, if it has this number, a length, and its tag in one byte.
  __attribute__((always_inline)) bool sized(int number, View& content) {
    if (!more() || *at_ != (number << 3 | kSized)) return false;
    ++at_;
    content = take(varint());
    return true;
  }

  __attribute__((always_inline)) uint64_t varint() {
    if (more() && *at_ < 0x80) return *at_++;
    if (end_ - at_ >= 2 && at_[1] < 0x80) return at_ += 2, (at_[-2] & 0x7f) | at_[-1] << 7;
    uint64_t value = 0;
    for (int shift = 0; shift < 70 && more(); shift += 7) {
      const uint8_t byte = *at_++;
      value |= uint64_t{byte & 0x7fu} << shift;
      if (byte < 0x80) return value;
    }
    throw Malformed();
  }

  __attribute__((always_inline)) Field field() {
    const uint64_t tag = varint();
    Field found{tag >> 3, static_cast<int>(tag & 7), 0, {}};
    if (found.number == 0 || tag >> 32) throw Malformed();
    if (found.wire == kSized) {
      found.content = take(varint());
    } else {
      read_unsized(found, 0);
    }
    return found;
  }

 private:
  View take(uint64_t size) {
    if (size > static_cast<uint64_t>(end_ - at_)) throw Malformed();
    at_ += size;
    return {at_ - size, size};
  }

  void read_unsized(Field& found, int depth) {
    if (found.wire == kVarint) {
      found.varint = varint();
    } else if (found.wire == kFixed64 || found.wire == kFixed32) {
      found.content = take(found.wire == kFixed64 ? 8 : 4);
    } else if (found.wire == kGroup && depth < 100) {  // protobuf's own limit on nesting
      for (uint64_t tag; (tag = varint()) != (found.number << 3 | kGroupEnd);) {
        Field inner{tag >> 3, static_cast<int>(tag & 7), 0, {}};
        inner.wire == kSized ? void(take(varint())) : read_unsized(inner, depth + 1);
      }
    } else {
      throw Malformed();
    }
  }

  const uint8_t *at_, *end_;
};

template <class Visit>
inline void each_sized(View bytes, uint64_t number, Visit visit) {
  for (Message message(bytes); message.more();) {
    const Field field = message.field();
    if (field.is_sized(number)) visit(field.content);
  }
}

// Those of the last entry.
void drop_values(Found& found) {
  const size_t kind = found.entries.back().kind, count = found.entries.back().count;
  const auto shorten = [&](auto& values) { values.resize(values.size() - count); };
  if (kind == kBytes) shorten(found.bytes.starts), shorten(found.bytes.stops);
  if (kind == kFloat) shorten(found.floats);
  if (kind == kInt64) shorten(found.ints);
}

class Decoder {
 public:
  Decoder(View buffer, size_t rows) : buffer_(buffer), rows_(rows) {}

  void read(View payload, bool sequences) {
    for (Message message(payload); message.more();) {
      const Field field = message.field();
      const bool sequence = sequences && field.is_sized(2);
      if (!sequence && !field.is_sized(1)) continue;
      each_sized(field.content, 1, [&](View entry) {
        if (sequence || !read_usual_entry(entry)) read_entry(entry, sequence);
      });
    }
    ++result.rows;
    next_ = 0;
  }

  Decoded result;

 private:
  // A short cut for what writers make: the key that the last record had here, then one list.
  __attribute__((always_inline)) bool read_usual_entry(View entry) {
    Message message(entry);
    View key, feature, list;
    if (next_ >= result.features.size() || !message.sized(1, key) || !message.sized(2, feature) ||
        message.more() || !feature.size) {
      return false;
    }
    Found& found = result.features[next_];
    const int kind = feature.data[0] >> 3;
    Message lists(feature);
    if (found.sequence || !is_named(found, key) || has_this_row(found) || kind < kBytes ||
        kind > kInt64 || !lists.sized(kind, list) || lists.more()) {
      return false;
    }
    add_entry(found, static_cast<Kind>(kind), read_list(list, kind, found));
    ++next_;
    return true;
  }

  // Keys are short, and a call of memcmp takes longer than this loop.
  static bool is_named(const Found& found, View key) {
    if (found.name.size() != key.size) return false;
    size_t same = 0;
    while (same < key.size && static_cast<uint8_t>(found.name[same]) == key.data[same]) ++same;
    return same == key.size;
  }

  bool has_this_row(const Found& found) const {
    return !found.entries.empty() && found.entries.back().row == static_cast<int64_t>(result.rows);
  }

  __attribute__((noinline)) void read_entry(View entry, bool sequence) {
    View key;
    each_sized(entry, 1, [&](View content) { key = content; });
    Found& found = column({reinterpret_cast<const char*>(key.data), key.size}, sequence);
    // Of two entries with one key, the last counts.
    for (; has_this_row(found); found.entries.pop_back()) drop_values(found);
    add_entry(found, sequence ? kStartOfSteps : kNoKind);
    each_sized(entry, 2, [&](View value) {
      if (!sequence) return merge_feature(value, found);
      each_sized(value, 1, [&](View step) {
        add_entry(found, kNoKind);
        merge_feature(step, found);
      });
    });
  }

  __attribute__((always_inline)) void add_entry(Found& found, Kind kind, int64_t count = 0) const {
    const Found::Entry entry{static_cast<int64_t>(result.rows), kind, count};
    found.entries.push_back(entry);
  }

  // A list of the same kind extends the last entry; one of another kind replaces it.
  void merge_feature(View feature, Found& found) const {
    Found::Entry& last = found.entries.back();
    for (Message message(feature); message.more();) {
      const Field list = message.field();
      if (list.wire != kSized || list.number > kInt64) continue;
      const Kind kind = static_cast<Kind>(list.number);
      if (last.kind != kind) {
        drop_values(found);
        last = {last.row, kind, 0};
      }
      last.count += read_list(list.content, kind, found);
    }
  }

  __attribute__((always_inline)) size_t read_list(View list, uint8_t kind, Found& found) const {
    size_t count = 0;
    for (Message message(list); message.more();) {
      const Field field = message.field();
      const View content = field.content;
      if (field.number != 1) continue;
      if (kind == kBytes && field.wire == kSized) {
        const size_t start = content.data - buffer_.data;
        found.bytes.add(start, start + content.size);
        ++count;
      } else if (kind == kFloat && (field.wire == kSized || field.wire == kFixed32)) {
        if (content.size % 4) throw Malformed();
        const size_t before = found.floats.size();
        found.floats.resize(before + content.size / 4);
        append(reinterpret_cast<uint8_t*>(found.floats.data() + before), content);
        count += content.size / 4;
      } else if (kind == kInt64 && field.wire == kSized) {
        for (Message packed(content); packed.more(); ++count) {
          const int64_t value = packed.varint();
          found.ints.push_back(value);
        }
      } else if (kind == kInt64 && field.wire == kVarint) {
        found.ints.push_back(field.varint);
        ++count;
      }
    }
    return count;
  }

  // Records mostly repeat their keys in one order, so the next column is tried before the map.
  Found& column(std::string_view name, bool sequence) {
    std::vector<Found>& all = result.features;
    if (next_ >= all.size() || all[next_].name != name || all[next_].sequence != sequence) {
      next_ = places_[sequence].try_emplace(name, all.size()).first->second;
    }
    if (next_ == all.size()) {
      Found& found = all.emplace_back();
      found.name = name;
      found.sequence = sequence;
      if (all.size() <= 32) found.entries.reserve(rows_);
    }
    return all[next_++];
  }

  View buffer_;
  size_t rows_, next_ = 0;
  std::unordered_map<std::string_view, size_t> places_[2];
};

// Keys and small values lie around the one large value that a record tends to have.
void prefetch_ends(View payload) {
  for (size_t at = 0; at <= std::min<size_t>(payload.size / 2, 128); at += 64) {
    __builtin_prefetch(payload.data + at), __builtin_prefetch(payload.data + payload.size - at);
  }
}

bool is_uniform(const Found& found, size_t rows) {
  const auto& entries = found.entries;
  return !found.sequence && entries.size() == rows &&
         std::all_of(entries.begin(), entries.end(), [&](const Found::Entry& entry) {
           return entry.kind == entries[0].kind && entry.count == entries[0].count;
         });
}

}  // namespace

Decoded decode(View buffer, const std::vector<View>& payloads, bool sequences) {
  Decoder decoder(buffer, payloads.size());
  try {
    for (size_t i = 0; i < payloads.size(); ++i) {
      if (i + 8 < payloads.size()) prefetch_ends(payloads[i + 8]);
      decoder.read(payloads[i], sequences);
    }
  } catch (const Malformed&) {
    decoder.result.features.clear();
  }
  for (Found& found : decoder.result.features) found.uniform = is_uniform(found, payloads.size());
  return std::move(decoder.result);
}

}  // namespace recordsmith
