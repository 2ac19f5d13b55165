// One query's candidates: the points whose range leaves them a chance of being among its nearest.
//
// Points are appended in the order of their rows, and thinned now and then by a threshold. That
// costs less than a heap, and the more so the larger k is.
#pragma once

#include <vector>

#include "search/encoded.hpp"
#include "search/neighbours.hpp"

namespace nearclass {

// Returns a bound that k of the values do not exceed, and few more; infinity if there are fewer.
float bound_of_lowest(const float* values, Size count, Size k);

class Shortlist {
 public:
  struct Candidate {
    Range range;
    Size row;
  };

  Shortlist(Size k, Neighbour limit, float reach);

  float reach() const { return reach_; }  // no point beyond it can be among the nearest
  const std::vector<Candidate>& candidates() const { return candidates_; }

  void add(Candidate candidate) { candidates_.push_back(candidate); }
  bool has_grown() const { return Size(candidates_.size()) > 2 * narrowed_size_ + k_; }

  // Takes on another's candidates, whose rows come after these, and what it has measured.
  void append(const Shortlist& later);

  // Shortens the reach to about the k-th lowest end of a range, and drops what starts beyond it.
  void narrow(const Coder& coder);
  void narrow_to(float reach);

  // Moves a candidate to the measured points. It leaves the list at the next narrowing.
  void settle(Size place, double cost) {
    const Neighbour point{cost, candidates_[place].row};
    if (point < limit_) measured_.push_back(point);
    candidates_[place].range.low = NAN;
  }

  // Keeps the k best measured points, and returns the cost that others must not exceed.
  double keep_best();

  void write_result(const Search& search, Size query) {
    nearclass::write_result(search, query, measured_.data(), measured_.size());
  }

 private:
  Size k_;
  Neighbour limit_;
  float reach_;
  Size narrowed_size_;
  std::vector<Candidate> candidates_;
  std::vector<Neighbour> measured_;
};

}  // namespace nearclass
