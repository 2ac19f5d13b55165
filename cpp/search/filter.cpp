#include "search/filter.hpp"

namespace nearclass {
namespace {

// Calls visit(point, column). Finding the marked points first saves mispredicted branches.
template <class Visit>
void for_each_mark(const simd::PanelScan& scan, Visit visit) {
  for (Size first = 0; first < scan.count; first += 64) {
    std::uint64_t marked = 0;
    for (Size i = 0; i < std::min<Size>(64, scan.count - first); ++i) {
      marked |= std::uint64_t{scan.masks[first + i] != 0} << i;
    }
    for (; marked; marked &= marked - 1) {
      const Size point = first + __builtin_ctzll(marked);
      for (auto mask = scan.masks[point]; mask; mask &= mask - 1) {
        visit(point, __builtin_ctzll(mask));
      }
    }
  }
}

std::vector<float> negated(const float* values, Size count) {
  std::vector<float> result(count);
  std::transform(values, values + count, result.begin(), std::negate<>());
  return result;
}

}  // namespace

Filter::Filter(const ScanSetting& setting, Size first_query, Size count)
    : setting_(setting),
      first_query_(first_query),
      count_(count),
      panels_(divide_up(count, kernels_.panel),
              setting.code.words_for(setting.coder.padded_width()) * kernels_.panel),
      error_weights_(round_up(count, kernels_.lanes)),
      length_weights_(error_weights_.size()),
      floors_(error_weights_.size(), INFINITY) {
  const auto& [search, reference, coder, code, spare, workers] = setting;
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

void Filter::pass(const CodedRows& points, Size first, Size count, Size row) {
  for (Size panel = 0; panel < panels_.rows(); ++panel) {
    shortlist(multiply(panel, points, first, count, row));
  }
}

void Filter::pass_mutually(const CodedRows& points, Filter& later) {
  for (Size panel = 0; panel < panels_.rows(); ++panel) {
    const Size row = later.first_query_;
    const Block block = multiply(panel, points, row, later.count_, row);
    shortlist(block);
    shortlist_mirrored(block, points, later);
  }
}

// The k-th best of the groups' winners is nearly the block's k-th best, and far cheaper to find.
void Filter::shorten_reaches(const Block& block, Size groups) {
  const Search& search = setting_.search;
  BufferOf<std::int32_t> winners(groups, block.scan.columns, kUnfilled);
  kernels_.find_winners(block.scan, {groups, winners[0]});
  const Size count = std::min(kernels_.panel, count_ - block.first_query);
  Buffer highs(count, groups, kUnfilled);
  for (Size group = 0; group < groups; ++group) {
    for (Size column = 0; column < count; ++column) {
      const Size point = winners[group][column], query = first_query_ + block.first_query + column;
      const bool is_admitted = search.admits(query, block.first_row + point);
      highs[column][group] = is_admitted ? range(block, point, column).high : INFINITY;
    }
  }
  for (Size column = 0; column < count; ++column) {
    const float high = kernels_.bound_of_lowest(highs[column], groups, search.rows.columns);
    shortlists_[block.first_query + column].narrow_to(setting_.coder.reach_of_range(high));
    update_threshold(block.first_query + column);
  }
}

void Filter::shortlist(const Block& block) {
  const Search& search = setting_.search;
  const Size count = std::min(kernels_.panel, count_ - block.first_query);
  const Size groups = 3 * search.rows.columns, many = 3 * groups;  // marks, of each query
  const bool would_mark_all = std::isinf(shortlists_[block.first_query].reach());
  if ((would_mark_all && block.scan.count > many) ||
      kernels_.mark_pairs(block.scan) > many * count) {
    shorten_reaches(block, groups);
    kernels_.mark_pairs(block.scan);
  }
  for_each_mark(block.scan, [&](Size point, Size column) {
    const Size i = block.first_query + column, row = block.first_row + point;
    if (search.admits(first_query_ + i, row)) shortlists_[i].add(range(block, point, column), row);
  });
  narrow_grown(block.first_query, count);
}

// The kernel's test has the same form from either side, once biases and floors change places.
void Filter::shortlist_mirrored(const Block& block, const CodedRows& points, Filter& later) {
  const Size row = first_query_ + block.first_query;
  const std::vector<float> biases = negated(later.floors_.data(), later.count_);
  const std::vector<float> floors = negated(&points.biases[row], kernels_.panel);
  simd::PanelScan scan = block.scan;
  scan.biases = biases.data(), scan.floors = floors.data();
  scan.errors = later.error_weights_.data(), scan.error_weights = &points.errors[row];
  scan.lengths = later.length_weights_.data(), scan.length_weights = &points.lengths[row];
  kernels_.mark_pairs(scan);
  for_each_mark(scan, [&](Size i, Size column) {
    if (!setting_.search.admits(later.first_query_ + i, row + column)) return;
    later.shortlists_[i].add(range(block, i, column), row + column);
  });
  later.narrow_grown(0, later.count_);
}

void Filter::narrow_grown(Size first, Size count) {
  Size listed = 0;
  for (Size i = first; i < first + count; ++i) {
    if (shortlists_[i].has_grown()) {
      shortlists_[i].narrow(setting_.coder);
      update_threshold(i);
    }
    listed += shortlists_[i].size();
  }
  // Points that the code cannot tell apart, such as duplicates, must not pile up.
  if (listed <= count * (8 * setting_.search.rows.columns + setting_.spare)) return;
  refine(setting_, first_query_ + first, &shortlists_[first], count);
  for (Size i = first; i < first + count; ++i) update_threshold(i);
}

void Filter::absorb(Filter& other, Size first, Size count) {
  for (Size i = first; i < first + count; ++i) shortlists_[i].append(other.shortlists_[i]);
}

void Filter::finish(Size first, Size count) {
  refine(setting_, first_query_ + first, &shortlists_[first], count);
  for (Size i = first; i < first + count; ++i) {
    shortlists_[i].write_result(setting_.search, first_query_ + i);
  }
}

double Filter::undecided_share(const CodedRows& points) {
  const Size rows = points.words.rows(), queries = std::min(count_, kernels_.panel);
  const Block block = multiply(0, points, 0, rows, 0);
  std::vector<Range> ranges(rows);
  Size undecided = 0;
  for (Size column = 0; column < queries; ++column) {
    for (Size point = 0; point < rows; ++point) ranges[point] = range(block, point, column);
    const Range nearest = *std::min_element(ranges.begin(), ranges.end(),
                                            [](Range a, Range b) { return a.high < b.high; });
    for (const Range other : ranges) undecided += other.low <= (nearest.low + nearest.high) / 2;
  }
  return double(undecided - queries) / (queries * rows);
}

Filter::Block Filter::multiply(Size panel, const CodedRows& points, Size first, Size count,
                               Size row) {
  setting_.workers.checkpoint();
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
  setting_.code.scan_panel(scan);
  return {scan, begin, row};
}

inline Range Filter::range(const Block& block, Size point, Size column) const {
  const simd::PanelScan& scan = block.scan;
  return setting_.coder.range(scan.products[point * scan.columns + column],
                              roundings_[block.first_query + column],
                              {scan.lengths[point], scan.errors[point]});
}

void Filter::update_threshold(Size i) {
  const Threshold threshold = setting_.coder.threshold(roundings_[i], shortlists_[i].reach());
  error_weights_[i] = threshold.error_weight;
  length_weights_[i] = threshold.length_weight;
  floors_[i] = threshold.floor;
}

}  // namespace nearclass
