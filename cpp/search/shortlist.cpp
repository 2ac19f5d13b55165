#include "search/shortlist.hpp"

namespace nearclass {
namespace {

// Ranks the costs as floats by counting, which has no branch to mispredict. Insertion then orders
// those that floats cannot tell apart.
void sort_by_ranks(Neighbour* points, Size count) {
  constexpr Size kMost = 256;  // counting takes quadratic time
  if (count > kMost) {
    sort_by_ranks(points, count / 2);
    sort_by_ranks(points + count / 2, count - count / 2);
    return std::inplace_merge(points, points + count / 2, points + count);
  }
  float costs[kMost];
  std::int32_t ranks[kMost];
  for (Size i = 0; i < count; ++i) costs[i] = static_cast<float>(points[i].cost);
  std::fill(costs + count, costs + round_up(count, simd::kPadding), 0.0f);
  simd::kernels().count_lower(costs, count, ranks);
  std::uint16_t ties[kMost] = {};
  const std::vector<Neighbour> given(points, points + count);
  for (Size i = 0; i < count; ++i) points[ranks[i] + ties[ranks[i]]++] = given[i];
  for (Size next = 1; next < count; ++next) {
    for (Size i = next; i > 0 && points[i] < points[i - 1]; --i)
      std::swap(points[i], points[i - 1]);
  }
}

}  // namespace

Shortlist::Shortlist(Size k, Neighbour limit, float reach)
    : k_(k), limit_(limit), reach_(reach), narrowed_size_(k) {
  candidates_.reserve(3 * k + 32);
}

void Shortlist::append(Shortlist& other) {
  candidates_.insert(candidates_.end(), other.candidates_.begin(), other.candidates_.end());
  keep_best(other.measured_.data(), other.measured_.data() + other.measured_.size());
  reach_ = std::min(reach_, other.reach_);
}

template <class Key>
float Shortlist::bound_of_lowest(Key key) const {
  thread_local std::vector<float> keys;
  keys.resize(std::max(keys.size(), candidates_.size()));
  std::transform(candidates_.begin(), candidates_.end(), keys.begin(),
                 [&](const Candidate& candidate) { return key(candidate.range); });
  return simd::kernels().bound_of_lowest(keys.data(), size(), k_);
}

void Shortlist::narrow(const Coder& coder) {
  narrow_to(coder.reach_of_range(bound_of_lowest([](Range range) { return range.high; })));
}

void Shortlist::narrow_to(float reach) {
  reach_ = reach = std::min(reach_, reach);
  Candidate* kept = candidates_.data();
  for (const Candidate candidate : candidates_) {
    *kept = candidate;
    kept += candidate.range.low <= reach;
  }
  candidates_.resize(kept - candidates_.data());
  narrowed_size_ = size();
}

float Shortlist::likely_reach() const {
  const auto middle = [](Range range) { return (std::max(range.low, -1e37f) + range.high) / 2; };
  return std::min(reach_, bound_of_lowest(middle));
}

Neighbour* Shortlist::take(float reach, Neighbour* out) {
  Candidate* kept = candidates_.data();
  for (const Candidate candidate : candidates_) {
    const bool is_taken = candidate.range.low <= reach;
    out->row = candidate.row, *kept = candidate;
    out += is_taken, kept += !is_taken;
  }
  candidates_.resize(kept - candidates_.data());
  if (candidates_.empty()) candidates_.shrink_to_fit();  // duplicates may have swollen it
  return out;
}

double Shortlist::keep_best(Neighbour* first, Neighbour* last) {
  last = std::remove_if(first, last, [&](Neighbour point) { return !(point < limit_); });
  if (first == last) return limit_.cost;
  sort_by_ranks(first, last - first);
  const auto added =
      measured_.insert(measured_.end(), first, first + std::min<Size>(k_, last - first));
  std::inplace_merge(measured_.begin(), added, measured_.end());
  measured_.resize(std::min<Size>(k_, measured_.size()));
  if (Size(measured_.size()) == k_) limit_ = measured_.back();
  return limit_.cost;
}

}  // namespace nearclass
