#include "search/sieve.hpp"

#include <numeric>

namespace nearclass {

Sieve::Sieve(const SieveSetting& setting, Size first_query, Size count)
    : setting_(setting),
      first_query_(first_query),
      count_(count),
      panels_(divide_up(count, kernels_.panel),
              setting.code.words_for(setting.coder.padded_width()) * kernels_.panel),
      error_weights_(round_up(count, kernels_.lanes)),
      length_weights_(error_weights_.size()),
      floors_(error_weights_.size(), INFINITY) {
  const auto& [search, coder, code, measure, workers] = setting;
  std::vector<float> scratch(coder.padded_width());
  std::vector<simd::Word> words(code.words_for(coder.padded_width()));
  shortlists_.reserve(count);
  for (Size i = 0; i < count; ++i) {
    const Size query = first_query + i, column = i % kernels_.panel;
    roundings_.push_back(coder.encode(code, search.queries, query, true, &scratch[0], &words[0]));
    const Size columns = std::min<Size>(kernels_.panel, floors_.size() - (i - column));
    simd::Word* const panel = panels_[i / kernels_.panel] + column;
    for (std::size_t w = 0; w < words.size(); ++w) panel[w * columns] = words[w];

    const Neighbour limit = Neighbour::limit_of(search, query);
    shortlists_.emplace_back(
        search.rows.columns, limit,
        search.limits ? coder.reach_of_cost(limit.cost, search.queries, query) : INFINITY);
    update_threshold(i);
  }
}

void Sieve::sift(const CodedRows& points, Size first, Size count, Size row) {
  const Size k = setting_.search.rows.columns, groups = 3 * k;
  for (Size panel = 0; panel < panels_.rows(); ++panel) {
    setting_.workers.checkpoint();
    const Block block = multiply(panel, points, first, count, row);
    if (block.marks > 3 * groups * std::min(kernels_.panel, count_ - block.first_query)) {
      shorten_reaches(block, groups);
      kernels_.mark_pairs(block.scan);
    }
    if (block.marks > 0) shortlist(block);
  }
}

// The k-th best of the groups' winners is nearly the block's k-th best, and far cheaper to find.
void Sieve::shorten_reaches(const Block& block, Size groups) {
  const Search& search = setting_.search;
  BufferOf<std::int32_t> winners(groups, block.scan.columns, kUnfilled);
  kernels_.find_winners(block.scan, {groups, winners[0]});
  std::vector<float> highs(groups);
  for (Size column = 0; column < std::min(kernels_.panel, count_ - block.first_query); ++column) {
    const Size i = block.first_query + column;
    for (Size group = 0; group < groups; ++group) {
      const Size point = winners[group][column];
      const bool is_admitted = search.admits(first_query_ + i, block.first_row + point);
      highs[group] = is_admitted ? range(block, point, column).high : INFINITY;
    }
    const float high = bound_of_lowest(highs.data(), groups, search.rows.columns);
    shortlists_[i].narrow_to(setting_.coder.reach_of_range(high));
    update_threshold(i);
  }
}

void Sieve::shortlist(const Block& block) {
  const Search& search = setting_.search;
  for (Size point = 0; point < block.scan.count; ++point) {
    for (std::uint64_t mask = masks_[point]; mask; mask &= mask - 1) {
      const Size column = __builtin_ctzll(mask), i = block.first_query + column;
      if (!search.admits(first_query_ + i, block.first_row + point)) continue;
      shortlists_[i].add({range(block, point, column), block.first_row + point});
    }
  }
  const Size count = std::min(kernels_.panel, count_ - block.first_query);
  Size listed = 0;
  for (Size i = block.first_query; i < block.first_query + count; ++i) {
    if (shortlists_[i].has_grown()) {
      shortlists_[i].narrow(setting_.coder);
      update_threshold(i);
    }
    listed += shortlists_[i].candidates().size();
  }
  // Points that the code cannot tell apart, such as duplicates, must not pile up.
  if (listed > count * (8 * search.rows.columns + 1024)) settle(block.first_query, count);
}

void Sieve::absorb(const Sieve& later, Size first, Size count) {
  for (Size i = first; i < first + count; ++i) shortlists_[i].append(later.shortlists_[i]);
}

void Sieve::finish(Size first, Size count) {
  settle(first, count);
  for (Size i = first; i < first + count; ++i) {
    shortlists_[i].write_result(setting_.search, first_query_ + i);
  }
}

double Sieve::share_in_doubt(const CodedRows& points) {
  const Size rows = points.words.rows(), queries = std::min(count_, kernels_.panel);
  const Block block = multiply(0, points, 0, rows, 0);
  std::vector<Range> ranges(rows);
  Size in_doubt = 0;
  for (Size column = 0; column < queries; ++column) {
    for (Size point = 0; point < rows; ++point) ranges[point] = range(block, point, column);
    const Range nearest = *std::min_element(ranges.begin(), ranges.end(),
                                            [](Range a, Range b) { return a.high < b.high; });
    for (const Range other : ranges) in_doubt += other.low <= (nearest.low + nearest.high) / 2;
  }
  return double(in_doubt - queries) / (queries * rows);
}

Sieve::Block Sieve::multiply(Size panel, const CodedRows& points, Size first, Size count,
                             Size row) {
  const Size begin = panel * kernels_.panel;
  const Size columns = std::min<Size>(kernels_.panel, floors_.size() - begin);
  if (products_.rows() < count) {
    products_ = Buffer(count, std::min<Size>(kernels_.panel, floors_.size()), kUnfilled);
    masks_.resize(count);
  }
  const simd::PanelScan scan{points.words[first],
                             &points.biases[first],
                             &points.errors[first],
                             &points.lengths[first],
                             count,
                             panels_[panel],
                             &error_weights_[begin],
                             &length_weights_[begin],
                             &floors_[begin],
                             columns,
                             setting_.coder.padded_width(),
                             products_[0],
                             masks_.data()};
  return {scan, begin, row, setting_.code.scan_panel(scan)};
}

inline Range Sieve::range(const Block& block, Size point, Size column) const {
  const simd::PanelScan& scan = block.scan;
  return setting_.coder.range(scan.products[point * scan.columns + column],
                              roundings_[block.first_query + column],
                              {scan.lengths[point], scan.errors[point]});
}

void Sieve::update_threshold(Size i) {
  const Threshold threshold = setting_.coder.threshold(roundings_[i], shortlists_[i].reach());
  error_weights_[i] = threshold.error_weight;
  length_weights_[i] = threshold.length_weight;
  floors_[i] = threshold.floor;
}

// The k likeliest candidates go first. Their exact costs halve the doubt, and so rule out most
// of the others.
void Sieve::settle(Size first, Size count) {
  const Coder& coder = setting_.coder;
  for (Size i = first; i < first + count; ++i) shortlists_[i].narrow(coder);
  for (const bool only_sure : {true, false}) {
    measure_candidates(first, count, only_sure);
    for (Size i = first; i < first + count; ++i) {
      const double cost = shortlists_[i].keep_best();
      shortlists_[i].narrow_to(
          coder.reach_of_cost(cost, setting_.search.queries, first_query_ + i));
      update_threshold(i);
    }
  }
}

// The queries go through the reference together, so that each point is fetched once for them all.
void Sieve::measure_candidates(Size first, Size count, bool only_sure) {
  const Measure& measure = setting_.measure;
  struct Pair {
    Size row;
    std::int32_t query, place;
  };
  std::vector<Pair> pairs;
  Size lowest = Neighbour::kNone, highest = 0;
  for (Size i = first; i < first + count; ++i) {
    const auto& list = shortlists_[i].candidates();
    const float bound = only_sure ? shortlists_[i].reach() : INFINITY;
    Size size = pairs.size();
    pairs.resize(size + list.size());
    for (std::size_t place = 0; place < list.size(); ++place) {
      pairs[size] = {list[place].row, std::int32_t(i), std::int32_t(place)};
      size += list[place].range.high <= bound;
    }
    pairs.resize(size);
    if (list.empty()) continue;
    lowest = std::min(lowest, list.front().row), highest = std::max(highest, list.back().row);
  }
  if (pairs.empty()) return;

  // A counting sort by stretches of the reference, each small enough for the cache.
  int shift = 0;
  const Size span = highest - lowest;
  while (measure.bytes_per_row() << shift < 1 << 17 || span >> shift > Size(pairs.size())) ++shift;
  std::vector<Size> starts((span >> shift) + 2);
  for (const Pair& pair : pairs) ++starts[((pair.row - lowest) >> shift) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Pair> sorted(pairs.size());
  for (const Pair& pair : pairs) sorted[starts[(pair.row - lowest) >> shift]++] = pair;

  for (std::size_t turn = 0; turn < sorted.size(); ++turn) {
    if (turn % 4096 == 4095) setting_.workers.checkpoint();
    if (turn + 2 < sorted.size()) measure.prefetch(sorted[turn + 2].row);
    const auto [row, i, place] = sorted[turn];
    shortlists_[i].settle(place, measure(first_query_ + i, row));
  }
}

}  // namespace nearclass
