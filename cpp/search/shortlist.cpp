#include "search/shortlist.hpp"

namespace nearclass {
namespace {

// Integers that are in the order of the floats whose bits they are; and back again.
std::int32_t flipped(std::int32_t bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

std::int64_t rank_of(float value) {
  std::int32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return flipped(bits);
}

float value_at(std::int64_t rank) {
  const std::int32_t bits = flipped(static_cast<std::int32_t>(rank));
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace

// Bisection only counts, which vectorises and has no branch to mispredict.
float bound_of_lowest(const float* values, Size count, Size k) {
  if (count < k) return INFINITY;
  std::int32_t least = INT32_MAX, most = INT32_MIN;
  for (Size i = 0; i < count; ++i) {
    const auto rank = static_cast<std::int32_t>(rank_of(values[i]));
    least = std::min(least, rank), most = std::max(most, rank);
  }
  std::int64_t low = least, high = most;
  for (Size within = count; within > k + k / 8 && low < high;) {
    const std::int64_t middle = low + (high - low) / 2;
    const float bound = value_at(middle);
    int below = 0;
    for (Size i = 0; i < count; ++i) below += values[i] <= bound;
    if (below >= k) {
      high = middle, within = below;
    } else {
      low = middle + 1;
    }
  }
  return value_at(high);
}

Shortlist::Shortlist(Size k, Neighbour limit, float reach)
    : k_(k), limit_(limit), reach_(reach), narrowed_size_(k) {
  candidates_.reserve(3 * k + 32);
  measured_.reserve(2 * k + 4);
}

void Shortlist::append(const Shortlist& later) {
  candidates_.insert(candidates_.end(), later.candidates_.begin(), later.candidates_.end());
  measured_.insert(measured_.end(), later.measured_.begin(), later.measured_.end());
  reach_ = std::min(reach_, later.reach_);
}

void Shortlist::narrow(const Coder& coder) {
  thread_local std::vector<float> highs;
  highs.resize(std::max(highs.size(), candidates_.size()));
  std::transform(candidates_.begin(), candidates_.end(), highs.begin(),
                 [](const Candidate& candidate) { return candidate.range.high; });
  narrow_to(coder.reach_of_range(bound_of_lowest(highs.data(), candidates_.size(), k_)));
}

void Shortlist::narrow_to(float reach) {
  reach_ = reach = std::min(reach_, reach);
  Candidate* kept = candidates_.data();
  for (const Candidate candidate : candidates_) {
    *kept = candidate;
    kept += candidate.range.low <= reach;
  }
  candidates_.resize(kept - candidates_.data());
  narrowed_size_ = candidates_.size();
}

double Shortlist::keep_best() {
  if (Size(measured_.size()) >= k_) {
    std::nth_element(measured_.begin(), measured_.begin() + (k_ - 1), measured_.end());
    measured_.resize(k_);
    limit_ = measured_.back();
  }
  return limit_.cost;
}

}  // namespace nearclass
