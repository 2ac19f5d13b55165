// One query's candidates: the points whose range leaves them a chance of being among its nearest.
//
// Points are appended as they come, and thinned now and then by a threshold. That costs less than
// a heap, and the more so the larger k is.
#pragma once

#include <vector>

#include "search/encoded.hpp"
#include "search/neighbours.hpp"

namespace nearclass {

class Shortlist {
 public:
  Shortlist(Size k, Neighbour limit, float reach);

  float reach() const { return reach_; }  // no point beyond it can be among the nearest
  Size size() const { return candidates_.size(); }

  // Field by field: copying a candidate that was just written in parts would stall.
  void add(Range range, Size row) {
    Candidate& added = candidates_.emplace_back();
    added.range = range, added.row = row;
  }
  bool has_grown() const { return size() > 2 * narrowed_size_ + k_; }

  // Takes on another's candidates, and what it has measured.
  void append(Shortlist& other);

  // Shortens the reach to about the k-th lowest end of a range, and drops what starts beyond it.
  void narrow(const Coder& coder);
  void narrow_to(float reach);

  // About where the k-th nearest lies. Rounding errors mostly cancel, so a point is usually near
  // the middle of its range.
  float likely_reach() const;

  // Moves the candidates that start within `reach` to `out`, and returns the end of that.
  Neighbour* take(float reach, Neighbour* out);

  // Keeps the k best of these and the earlier measured points. Returns the cost that others must
  // not exceed.
  double keep_best(Neighbour* first, Neighbour* last);

  void write_result(const Search& search, Size query) const {
    write_sorted(search, query, measured_.data(), measured_.size());
  }

 private:
  struct Candidate {
    Range range;
    Size row;
  };

  template <class Key>
  float bound_of_lowest(Key key) const;

  Size k_;
  Neighbour limit_;
  float reach_;
  Size narrowed_size_;
  std::vector<Candidate> candidates_;
  std::vector<Neighbour> measured_;
};

}  // namespace nearclass
