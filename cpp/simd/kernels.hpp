// The SIMD kernels: one table of entry points per instruction set.
//
// Only pointers and plain structs cross this boundary. An inline function shared with a file built
// for AVX could be the copy that the linker keeps, and then crash on a processor without AVX.
#pragma once

#include <cstdint>

namespace nearclass::simd {

using Size = std::int64_t;

constexpr Size kPadding = 16;  // A "padded" length is a multiple of this, the widest vector.
constexpr Size kBlock = 64;    // Reference points scanned together: one bit each of a mask.

// Element (i, j) lies at data[i * row_step + j * column_step], so a transpose costs nothing.
struct Strided {
  const float* data;
  Size row_step;
  Size column_step;
};

// out = left * right, where left is rows x depth and right is depth x columns (padded).
struct Product {
  Strided left;
  const float* right;
  Size right_step;
  float* out;
  Size out_step;
  Size rows, depth, columns;
};

// The scans read points as words. A word is two or four integer coordinates, which are counted in
// steps of a size that each point has to itself; or one float, where that is faster.
using Word = std::int32_t;

// What a sketch's words need beside them. A query's products start at `first_sum`.
struct SketchHeader {
  float step;
  Word first_sum;
};

struct BlockQuery {
  SketchHeader header;
  float allowance, floor;
};

// Scores up to 64 chosen queries against one block of points:
//   score = query . point + the point's bias + the query's allowance * the point's step.
struct BlockScan {
  const Word* points;           // transposed: `words` rows of kBlock
  const float *steps, *biases;  // by point
  Size words;
  const Word* query_words;  // `words` each
  const BlockQuery* queries;
  const int* chosen;  // `count` query numbers
  Size count;
  float* scores;  // out: count x kBlock
};

// Picks the queries whose squared distance to a box is at most their reach.
struct BoxTest {
  const float* low;
  const float* high;
  Size width;
  const float* queries;  // transposed: `width` rows of `count` (padded)
  const float* reaches;  // by query
  Size count;
  int* chosen;  // out
};

// A point in a code is a row of words. It is cut into segments, and each is counted in steps of
// its own size, so that a few large coordinates cost the others little precision.
constexpr Size kSegment = 256;
constexpr Size kCodePadding = 64;  // a point to encode has zeros up to a multiple of this

// Of the point that a row of words stands for, and of what the rounding took off the real one.
struct SquaredLengths {
  float kept, lost;
};

// Multiplies points by a panel of queries. The pairs to mark are those for which
//   product + bias + error * error_weight + length * length_weight > floor.
struct PanelScan {
  const Word* points;                      // `count` rows
  const float *biases, *errors, *lengths;  // by point
  Size count;
  const Word* queries;  // transposed, in `columns` columns: whole vectors, and at most a panel
  const float *error_weights, *length_weights, *floors;  // by query
  Size columns;
  Size width;            // of a point, padded
  float* products;       // out: count x columns
  std::uint64_t* masks;  // out: for each point, its marked queries
};

// Deals a scan's points out to `groups` in turn, and finds in each the point whose product + bias
// is highest, for each query.
struct GroupWinners {
  Size groups;
  std::int32_t* points;  // out: groups x columns
};

struct Encoding {
  const float* point;
  Size width;  // padded
  bool is_query;
  Word* out;
  std::uintptr_t upcoming;  // the address of floats to fetch meanwhile, which may be invalid
};

struct Code {
  Size per_word;     // coordinates
  float most_steps;  // of a coordinate
  Size (*words_for)(Size padded_width);
  SquaredLengths (*encode)(const Encoding&);
  void (*scan_panel)(const PanelScan&);  // only multiplies
  // For the pruned scan. This rounds `sketch` too, which has zeros up to a whole word.
  SketchHeader (*encode_sketch)(float* sketch, Size width, bool is_query, Word* out);
  std::uint64_t (*scan_block)(const BlockScan&);  // marks the chosen with a score above their floor
};

// Pairs of points whose length is a multiple of kStride.
constexpr Size kStride = 64;
struct FourPairs {
  const float *a[4], *b[4];
};

struct Products {  // of two points a and b
  double ab, aa, bb;
};

struct Kernels {
  const char* name;
  Size lanes, panel;  // the queries in one vector, and in a whole panel
  Code coarse, fine;  // bytes where the processor multiplies those; 16 bits or floats
  Size (*mark_pairs)(const PanelScan&);  // from the products; returns how many
  void (*find_winners)(const PanelScan&, const GroupWinners&);
  // Returns a bound that k of the values do not exceed, and few more; infinity if there are fewer.
  float (*bound_of_lowest)(const float* values, Size count, Size k);
  // Writes how many of the values are lower than each. Both arrays are padded.
  void (*count_lower)(const float* values, Size count, std::int32_t* out);
  void (*multiply)(const Product&);
  std::uint64_t (*block_mask)(const float* scores, float floor);  // of kBlock scores
  float (*block_maximum)(const float* scores);
  Size (*test_box)(const BoxTest&);  // returns how many were chosen
  float (*squared_distance)(const float* a, const float* b, Size length);
  void (*four_squared_distances)(const FourPairs&, Size length, float* out);  // to the same bits
  // From `a` to each of `count` consecutive points. It sums in another order than the above.
  void (*squared_distances)(const float* a, const float* points, Size count, Size length,
                            float* out);
  float (*dot)(const float* a, const float* b, Size length);
  double (*squared_distance_of_doubles)(const double* a, const double* b, Size length);
  Products (*products)(const float* a, const float* b, Size length);
  Products (*products_of_doubles)(const double* a, const double* b, Size length);
  void (*widen_halves)(const std::uint16_t* halves, Size length, float* out);
  void (*scale_and_shift)(const float* values, float scale, const float* shifts, Size length,
                          float* out);
  void (*subtract)(const float* a, const float* b, Size length, float* out);
  void (*add_scaled)(const float* values, float weight, Size length, float* total);
  float (*power_sum)(const float* values, Size padded_length, int power);
};

// The best table that this processor runs, or the one that NEARCLASS_SIMD names.
const Kernels& kernels();

}  // namespace nearclass::simd
