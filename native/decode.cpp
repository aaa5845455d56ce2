// Accepts all that protobuf allows, and checks every length before it is used.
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

  uint64_t varint() {
    if (more() && *at_ < 0x80) return *at_++;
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

void drop_values(Found& found, uint8_t kind, size_t count) {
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
      each_sized(field.content, 1, [&](View entry) { read_entry(entry, sequence); });
    }
    ++result.rows;
    next_ = 0;
  }

  Decoded result;

 private:
  void read_entry(View entry, bool sequence) {
    View key;
    each_sized(entry, 1, [&](View content) { key = content; });
    Found& found = column({reinterpret_cast<const char*>(key.data), key.size}, sequence);
    // Of two entries with one key, the last counts.
    while (!found.rows.empty() && found.rows.back() == static_cast<int64_t>(result.rows)) {
      drop_values(found, found.kinds.back(), found.counts.back());
      found.rows.pop_back(), found.kinds.pop_back(), found.counts.pop_back();
    }
    add_entry(found, sequence ? kStartOfSteps : kNoKind);
    each_sized(entry, 2, [&](View value) {
      if (!sequence) return merge_feature(value, found);
      each_sized(value, 1, [&](View step) {
        add_entry(found, kNoKind);
        merge_feature(step, found);
      });
    });
  }

  void add_entry(Found& found, Kind kind) const {
    found.rows.push_back(result.rows);
    found.kinds.push_back(kind);
    found.counts.push_back(0);
  }

  // A list of the same kind extends the last entry; one of another kind replaces it.
  void merge_feature(View feature, Found& found) const {
    uint8_t& kind = found.kinds.back();
    int64_t& count = found.counts.back();
    for (Message message(feature); message.more();) {
      const Field list = message.field();
      if (list.wire != kSized || list.number > kInt64) continue;
      if (kind != list.number) {
        drop_values(found, kind, count);
        kind = list.number;
        count = 0;
      }
      count += read_list(list.content, kind, found);
    }
  }

  size_t read_list(View list, uint8_t kind, Found& found) const {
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
        for (Message packed(content); packed.more(); ++count) found.ints.push_back(packed.varint());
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
      if (all.size() <= 32) found.rows.reserve(rows_), found.counts.reserve(rows_);
    }
    return all[next_++];
  }

  View buffer_;
  size_t rows_, next_ = 0;
  std::unordered_map<std::string_view, size_t> places_[2];
};

}  // namespace

Decoded decode(View buffer, const std::vector<View>& payloads, bool sequences) {
  Decoder decoder(buffer, payloads.size());
  try {
    for (size_t i = 0; i < payloads.size(); ++i) {
      if (i + 8 < payloads.size()) {  // shuffled payloads are far apart
        const View ahead = payloads[i + 8];
        __builtin_prefetch(ahead.data), __builtin_prefetch(ahead.data + ahead.size);
      }
      decoder.read(payloads[i], sequences);
    }
  } catch (const Malformed&) {
    decoder.result.features.clear();
  }
  return std::move(decoder.result);
}

}  // namespace recordsmith
