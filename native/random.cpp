#include "random.hpp"

#include <cmath>
#include <numeric>

namespace recordsmith {

Permutation::Permutation(uint64_t size)
    : size_(size),
      columns_(static_cast<uint64_t>(std::ceil(std::sqrt(static_cast<double>(size))))),
      rows_((size + columns_ - 1) / columns_),
      rounds_(size < 256 ? 24 : 6) {}  // a small grid mixes slowly

uint64_t Permutation::at(uint64_t key, uint64_t place) const {
  const auto wrap = [](uint64_t sum, uint64_t bound) { return sum >= bound ? sum - bound : sum; };
  uint64_t row = place / columns_, column = place % columns_;
  do {
    for (int round = 0; round < rounds_; round += 2) {
      row = wrap(row + below(bits(key, column << 5 | round), rows_), rows_);
      column = wrap(column + below(bits(key, row << 5 | (round + 1)), columns_), columns_);
    }
    place = row * columns_ + column;
  } while (place >= size_);
  // The rotation makes each single place exactly uniform, however small the grid.
  return wrap(place + below(bits(key, 31), size_), size_);
}

void PartnerDrawer::draw(uint64_t base, uint64_t own, uint64_t number, int64_t* triple) const {
  const uint64_t others = permutations.size() - 1, each = per_digit / others;
  const uint64_t record = base * per_digit + number;
  // What does not divide evenly among the classes is drawn independently: a class, then a digit.
  // The first place of a permutation that no other record shares is such a draw.
  const bool even = number < each * others;
  const uint64_t nth = even ? number / each : below(bits(class_key, record), others);
  const uint64_t place = even ? number % each : 0, other = nth + (nth >= own);
  const uint64_t pick = permutations[other].at(bits(partner_key, record - place), place);
  const uint64_t shift = below(bits(shift_key, record), shifts * shifts);
  triple[0] = by_class[starts[other] + pick], triple[1] = shift / shifts,
  triple[2] = shift % shifts;
}

PairDrawer::PairDrawer(const int64_t* by_class, size_t digits, size_t per_digit, uint32_t max_h,
                       uint32_t max_w)
    : by_class_(by_class),
      heights_(uint64_t{max_h} + 1),
      widths_(uint64_t{max_w} + 1),
      deck_(digits),
      picks_(per_digit) {
  std::iota(deck_.begin(), deck_.end(), 0);
}

void PairDrawer::draw(uint64_t key, size_t own_start, size_t own_stop, int64_t* triples) {
  // The first steps of a Fisher-Yates shuffle of the other classes' digits.
  const size_t own = own_stop - own_start, others = deck_.size() - own;
  for (size_t i = 0; i < picks_.size(); ++i, triples += 3) {
    const uint32_t pick = picks_[i] = i + below(bits(key, 2 * i), others - i);
    const uint32_t card = deck_[pick];
    deck_[pick] = deck_[i];
    const uint64_t shift = bits(key, 2 * i + 1);
    triples[0] = by_class_[card + (card >= own_start) * own];
    triples[1] = ((shift >> 32) * heights_) >> 32;
    triples[2] = ((shift & 0xffffffff) * widths_) >> 32;
  }
  for (const uint32_t pick : picks_) deck_[pick] = pick;
}

}  // namespace recordsmith
