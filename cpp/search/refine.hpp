// The end of the coded scan: measuring what the shortlists hold.
#pragma once

#include "search/shortlist.hpp"

namespace nearclass {

// What all the batches of one search share.
struct ScanSetting {
  const Search& search;
  Points reference;
  const Coder& coder;
  const simd::Code& code;
  Size spare;  // candidates that a query may hold, beyond a multiple of k
  Workers& workers;
};

// Measures or rules out every candidate of `count` queries, from `first_query` on.
void refine(const ScanSetting& setting, Size first_query, Shortlist* shortlists, Size count);

}  // namespace nearclass
