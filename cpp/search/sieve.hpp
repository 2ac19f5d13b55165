// The coded scan's search for one batch of queries. Products of codes rule out most points, and
// only the shortlisted ones are measured.
#pragma once

#include <vector>

#include "search/settle.hpp"

namespace nearclass {

class Sieve {
 public:
  Sieve(const SieveSetting& setting, Size first_query, Size count);

  // Shortlists the `count` points from place `first` of `points`, which is the reference's `row`.
  void sift(const CodedRows& points, Size first, Size count, Size row);

  // Where the queries are the points: shortlists a later sieve's queries for these, and these for
  // them, from the same products. This sieve must hold whole panels.
  void sift_mutually(const CodedRows& points, Sieve& later);

  // Takes on what a sieve of other rows found for `count` of the queries.
  void absorb(Sieve& other, Size first, Size count);

  // Measures the candidates of `count` of the queries, and writes their results.
  void finish(Size first, Size count);

  // Returns the share of `points` that lie too close to a query's nearest for the code to tell.
  double share_in_doubt(const CodedRows& points);

 private:
  // One panel's products with some points.
  struct Block {
    simd::PanelScan scan;
    Size first_query;  // of this sieve's
    Size first_row;    // of the reference
  };

  Block multiply(Size panel, const CodedRows& points, Size first, Size count, Size row);
  Range range(const Block& block, Size point, Size column) const;
  void shorten_reaches(const Block& block, Size groups);
  void shortlist(const Block& block);
  void shortlist_mirrored(const Block& block, const CodedRows& points, Sieve& later);
  void narrow_grown(Size first, Size count);
  void update_threshold(Size query);

  const SieveSetting& setting_;
  const simd::Kernels& kernels_ = simd::kernels();
  Size first_query_, count_;
  BufferOf<simd::Word> panels_;  // a row for each
  std::vector<Rounding> roundings_;
  std::vector<float> error_weights_, length_weights_, floors_;
  std::vector<Shortlist> shortlists_;
  Buffer products_;
  std::vector<std::uint64_t> masks_;
};

}  // namespace nearclass
