// Walks every Huffman code of the scan without working out a single coefficient, so one look-up
// can pass several codes. Section numbers are those of ITU-T T.81.
#include "jpeg_check.hpp"

#include <algorithm>
#include <array>

namespace recordsmith {
namespace {

constexpr int kWindow = 11;
constexpr uint32_t kBlock = 64;
constexpr size_t kPadding = 512;  // more than one block can read

struct Unusual {};

void need(bool condition) {
  if (!condition) throw Unusual();
}

// What some codes, with the magnitude bits after each, do to the reader and to the block.
struct alignas(4) Step {
  uint8_t bits = 0;
  uint8_t coefficients = kBlock;  // as it stands, too many for any block: no code
  bool ends_block = false;
};

class Table {
 public:
  bool defined() const { return !symbols_.empty(); }

  // Annex C. libjpeg refuses a table that uses a code of all ones.
  void define(const uint8_t* counts, View symbols, bool ac) {
    symbols_.clear();
    for (size_t i = 0; i < symbols.size; ++i) symbols_.push_back(step_of(symbols.data[i], ac));
    one_.assign(1 << kWindow, Step());
    uint32_t code = 0, index = 0;
    for (int length = 1; length <= 16; ++length, code <<= 1) {
      first_index_[length] = index - code;
      need(code + counts[length - 1] < 1u << length);
      for (int n = counts[length - 1]; n; --n, ++code, ++index) {
        symbols_[index].bits += length;
        if (const int spare = kWindow - length; spare >= 0) {
          std::fill_n(&one_[code << spare], 1 << spare, symbols_[index]);
          std::fill_n(&lengths_[code << spare], 1 << spare, length);
        }
      }
      limit_[length] = code;
    }
    if (ac) combine();
  }

  const Step* several() const { return several_.data(); }

  // `bits` holds the next bits at its top.
  Step one(uint64_t bits) const {
    if (const Step step = one_[bits >> (64 - kWindow)]; step.bits) return step;
    for (int length = kWindow + 1; length <= 16; ++length) {
      const uint32_t code = bits >> (64 - length);
      if (code < limit_[length]) return symbols_[first_index_[length] + code];
    }
    return Step();
  }

 private:
  // Section F.1.2: a symbol is a run of zeros and a number of magnitude bits.
  static Step step_of(uint8_t symbol, bool ac) {
    const uint8_t run = symbol >> 4, size = symbol & 15;
    need(ac || !run);
    if (!ac || size || run == 15) return {size, static_cast<uint8_t>(run + 1), false};
    return run ? Step() : Step{0, 0, true};
  }

  void combine() {
    several_ = one_;
    for (uint32_t window = 0; window < several_.size(); ++window) {
      for (Step& all = several_[window]; all.bits && all.bits < kWindow && !all.ends_block;) {
        const uint32_t rest = (window << all.bits) % (1 << kWindow);
        const Step next = one_[rest];
        if (!next.bits || all.bits + lengths_[rest] > kWindow ||
            all.coefficients + next.coefficients >= int{kBlock}) {
          break;
        }
        all.bits += next.bits, all.coefficients += next.coefficients;
        all.ends_block = next.ends_block;
      }
    }
  }

  std::vector<Step> symbols_, one_, several_;
  std::array<uint8_t, 1 << kWindow> lengths_;  // of the code alone, where one_ has one
  std::array<uint32_t, 17> first_index_, limit_;
};

struct BlockTables {
  const Table *dc, *ac;
};

// `coded` is free of stuffing, and followed by kPadding bytes. It must end with the last unit.
bool walk(View coded, const std::vector<BlockTables>& unit, size_t units) {
  const uint8_t* at = coded.data;
  uint64_t bits = 0;
  uint32_t held = 0;
  // Giesen, "Reading bits in far too many ways", variant 4: at least 56 bits, with no branch.
  const auto refill = [&] {
    bits |= __builtin_bswap64(load<uint64_t>(at)) >> held;
    at += (63 - held) >> 3;
    held |= 56;
  };
  for (; units; --units) {
    for (const auto [dc, ac] : unit) {
      if (at > coded.data + coded.size + 8) return false;
      const Step* several = ac->several();
      refill();
      Step step = dc->one(bits);
      for (uint32_t done = 0;;) {
        bits <<= step.bits, held -= step.bits, done += step.coefficients;
        if (step.ends_block | (done >= kBlock)) {
          if (done > kBlock || !step.bits) return false;
          break;
        }
        step = several[bits >> (64 - kWindow)];  // 25 bits are left, so it need not wait
        refill();
        // A full block has no end code, so near its end the codes go one by one.
        if (done + step.coefficients >= kBlock) step = ac->one(bits);
      }
    }
  }
  return (8 * static_cast<size_t>(at - coded.data) - held + 7) / 8 == coded.size;
}

class Checker {
 public:
  explicit Checker(View file) : rest_(file) {}

  void check() {
    need(number(rest_, 2) == 0xffd8);
    for (;;) {
      const size_t marker = number(rest_, 2), length = number(rest_, 2);
      need(length >= 2);
      View segment = take(rest_, length - 2);
      if (marker == 0xffc0) {
        read_frame(segment);
      } else if (marker == 0xffc4) {
        while (segment.size) read_huffman_table(segment);
      } else if (marker == 0xffdb) {
        while (segment.size) read_quantizer(segment);
      } else if (marker == 0xffdd) {
        restart_interval_ = number(segment, 2);
      } else if (marker == 0xffda) {
        return read_scan(segment);
      } else {
        need(marker >> 4 == 0xffe || marker == 0xfffe);  // metadata or a comment
        continue;
      }
      need(!segment.size);
    }
  }

 private:
  struct Component {
    size_t id, across, down, quantizer;
  };

  static View take(View& from, size_t size) {
    need(size <= from.size);
    from = {from.data + size, from.size - size};
    return {from.data - size, size};
  }

  static size_t number(View& from, size_t size = 1) {
    const uint8_t* at = take(from, size).data;
    return size == 1 ? at[0] : at[0] << 8 | at[1];
  }

  void read_frame(View& segment) {
    need(components_.empty() && number(segment) == 8);
    height_ = number(segment, 2), width_ = number(segment, 2);
    need(height_ && width_ && height_ <= 65500 && width_ <= 65500);
    const size_t count = number(segment);
    need(count == 1 || count == 3);
    for (size_t c = 0; c < count; ++c) {
      const size_t id = number(segment), sampling = number(segment), quantizer = number(segment);
      need(sampling == 0x11 || (!c && (sampling == 0x21 || sampling == 0x12 || sampling == 0x22)));
      for (const Component& other : components_) need(other.id != id);
      need(quantizer < 4);
      // Section A.2.2: a lone component's unit is one block, whatever its sampling.
      const size_t blocks = count == 1 ? 0x11 : sampling;
      components_.push_back({id, blocks >> 4, blocks & 15, quantizer});
    }
  }

  void read_quantizer(View& segment) {
    const size_t name = number(segment);
    need(!(name & ~0x13));
    take(segment, kBlock << (name >> 4));
    quantizers_[name & 3] = true;
  }

  void read_huffman_table(View& segment) {
    const size_t name = number(segment);
    const uint8_t* counts = take(segment, 16).data;
    size_t symbols = 0;
    for (int i = 0; i < 16; ++i) symbols += counts[i];
    need(!(name & ~0x13) && symbols <= 256);
    tables_[name >> 4][name & 3].define(counts, take(segment, symbols), name >> 4);
  }

  void read_scan(View segment) {
    need(!components_.empty() && number(segment) == components_.size());
    std::vector<BlockTables> unit;
    for (const Component& component : components_) {
      need(number(segment) == component.id && quantizers_[component.quantizer]);
      const size_t names = number(segment);
      const BlockTables tables{&tables_[0][names >> 4 & 3], &tables_[1][names & 3]};
      need(!(names & ~0x33) && tables.dc->defined() && tables.ac->defined());
      unit.insert(unit.end(), component.across * component.down, tables);
    }
    need(number(segment, 2) == 63 && number(segment) == 0 && !segment.size);

    const auto cover = [](size_t pixels, size_t blocks) { return (pixels - 1) / (8 * blocks) + 1; };
    size_t left = cover(width_, components_[0].across) * cover(height_, components_[0].down);
    const std::unique_ptr<uint8_t[]> buffer(new uint8_t[rest_.size + kPadding]);
    for (size_t interval = 0; left; ++interval) {
      const size_t units = restart_interval_ ? std::min(restart_interval_, left) : left;
      left -= units;
      need(walk(unstuff(buffer.get(), left ? 0xd0 + interval % 8 : 0xd9), unit, units));
    }
  }

  // Section B.1.1.5: the coded bytes up to the next marker, which must be `marker`.
  View unstuff(uint8_t* buffer, size_t marker) {
    for (uint8_t* to = buffer;;) {
      const auto* found = static_cast<const uint8_t*>(std::memchr(rest_.data, 0xff, rest_.size));
      need(found);
      to = append(to, take(rest_, found + 1 - rest_.data));
      if (const size_t next = number(rest_)) {
        need(next == marker);
        std::memset(--to, 0, kPadding);
        return {buffer, static_cast<size_t>(to - buffer)};
      }
    }
  }

  View rest_;
  size_t height_ = 0, width_ = 0, restart_interval_ = 0;
  std::vector<Component> components_;
  bool quantizers_[4] = {};
  Table tables_[2][4];
};

}  // namespace

bool is_flawless_jpeg(View file) {
  try {
    Checker(file).check();
    return true;
  } catch (const Unusual&) {
    return false;
  }
}

}  // namespace recordsmith
