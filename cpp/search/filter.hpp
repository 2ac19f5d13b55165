// Filter and refine, for one batch of queries: products of codes rule out most points, and only the
// shortlisted ones are measured.
#pragma once

#include <vector>

#include "search/refine.hpp"

namespace nearclass {

class Filter {
 public:
  Filter(const ScanSetting& setting, Size first_query, Size count);

  // Shortlists the `count` points from place `first` of `points`, which is the reference's `row`.
  void pass(const CodedRows& points, Size first, Size count, Size row);

  // Where the queries are the points: shortlists a later filter's queries for these, and these for
  // them, from the same products. This filter must hold whole panels.
  void pass_mutually(const CodedRows& points, Filter& later);

  // Takes on what a filter of other rows found for `count` of the queries.
  void absorb(Filter& other, Size first, Size count);

  // Measures the candidates of `count` of the queries, and writes their results.
  void finish(Size first, Size count);

  // Returns the share of `points` that lie too close to a query's nearest for the code to tell.
  double undecided_share(const CodedRows& points);

 private:
  // One panel's products with some points.
  struct Block {
    simd::PanelScan scan;
    Size first_query;  // of this filter's
    Size first_row;    // of the reference
  };

  Block multiply(Size panel, const CodedRows& points, Size first, Size count, Size row);
  Range range(const Block& block, Size point, Size column) const;
  void shorten_reaches(const Block& block, Size groups);
  void shortlist(const Block& block);
  void shortlist_mirrored(const Block& block, const CodedRows& points, Filter& later);
  void narrow_grown(Size first, Size count);
  void update_threshold(Size query);

  const ScanSetting& setting_;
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
