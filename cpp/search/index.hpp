// Exact k-nearest-neighbour search, and the choice of its engine.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/view.hpp"
#include "common/workers.hpp"

namespace nearclass {

// What a pair of points costs: their squared distance, or minus their inner product or cosine.
enum class Metric { kEuclidean, kInnerProduct, kCosine };

struct Search {
  Points queries;
  // Both or neither: a query never finds a reference point of its own group.
  const Size* query_groups = nullptr;
  const Size* reference_groups = nullptr;
  // If given, each query finds only points that cost no more than this, which saves work.
  const double* limits = nullptr;
  // Out, queries x k, cheapest first. Ties go to the lower row; a missing neighbour is row -1.
  std::variant<View<float>, View<double>> costs;
  View<Size> rows;

  bool admits(Size query, Size row) const {
    return !query_groups || query_groups[query] != reference_groups[row];
  }

  // The same search, without the queries before `first`.
  Search from(Size first) const {
    Search rest = *this;
    const auto shorten = [&](auto& view) { view = view.slice(first, view.rows - first); };
    std::visit(shorten, rest.queries);
    std::visit(shorten, rest.costs);
    shorten(rest.rows);
    if (query_groups) rest.query_groups += first;
    if (limits) rest.limits += first;
    return rest;
  }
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

// Whether these are the same points in the same precision, in one array or in two.
bool are_same(Points queries, Points reference);

// These throw std::invalid_argument naming the first row whose costs would not be finite doubles.
// Queries must have passed. An engine checks the reference, by its first search at the latest.
void require_searchable(Points points, const std::string& name, Workers& workers);
void require_searchable_up_to(Points reference, Size row);

std::unique_ptr<Index> build_index(Points reference, Metric metric, Method method,
                                   Workload workload, Workers& workers);

// The engines. `build_index` chooses among them. The last two are Euclidean, and the pruned scan
// is null where its sketches would not pay.
std::unique_ptr<Index> build_direct_scan(Points reference, Metric metric);
std::unique_ptr<Index> build_coded_scan(Points reference, Metric metric, Workload workload,
                                        Workers& workers);
std::unique_ptr<Index> build_pruned_scan(Points reference, Workload workload, Workers& workers);
std::unique_ptr<Index> build_kd_tree(Points reference, Workers& workers);

}  // namespace nearclass
