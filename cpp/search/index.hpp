// Exact k-nearest-neighbour search, and the choice of its engine.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/view.hpp"
#include "common/workers.hpp"

namespace nearclass {

struct Search {
  Points queries;
  // Both or neither: a query never finds a reference point of its own group.
  const Size* query_groups = nullptr;
  const Size* reference_groups = nullptr;
  // If given, each query finds only points within this squared distance, which saves work.
  const float* limits = nullptr;
  // Out, queries x k, nearest first. Ties go to the lower row; a missing neighbour is row -1.
  View<float> distances;
  View<Size> rows;
};

// Borrows its reference points, and may be searched from many threads at once.
class Index {
 public:
  virtual ~Index() = default;
  virtual void search(const Search& search, Workers& workers) const = 0;
  virtual std::string describe() const = 0;
};

enum class Method { kAuto, kKdTree, kScan };

// What an index will be asked, which decides how much is worth building.
struct Workload {
  Size queries;
  Size k;
  std::optional<Points> examples = {};  // of the queries, where they are known
};

// Throws std::invalid_argument naming the first row whose distances would not be finite doubles.
// Every engine counts on its points having passed.
void require_searchable(Points points, const std::string& name, Workers& workers);

std::unique_ptr<Index> build_index(Points reference, Method method, Workload workload,
                                   Workers& workers);

// The engines. `build_index` chooses among them.
std::unique_ptr<Index> build_kd_tree(Points reference, Workers& workers);
std::unique_ptr<Index> build_direct_scan(Points reference);
std::unique_ptr<Index> build_pruned_scan(Points reference, Workload workload, Workers& workers);

}  // namespace nearclass
