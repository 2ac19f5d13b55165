// A kd-tree, for points of few dimensions: our cells, as nodes for nanoflann to search.
#include <nanoflann.hpp>
#include <numeric>
#include <type_traits>
#include <vector>

#include "search/index.hpp"
#include "search/kd_cells.hpp"
#include "search/kd_query.hpp"

namespace nearclass {
namespace {

// nanoflann's data set and metric. Each of its "points" is a whole leaf, as far away as its box.
// Doubles keep the walk exact at any scale or offset, and cost no more one at a time.
template <class T>
struct Leaves {
  using ElementType = double;
  using DistanceType = double;
  const KdCells<T>& cells;

  double evalMetric(const double* query, Size leaf, Size width) const {
    const auto* box = cells.box(leaf);
    double total = 0;
    for (Size axis = 0; axis < width; ++axis) {
      const double low = box[axis].low, high = box[axis].high;
      total += accum_dist(query[axis], std::min(std::max(query[axis], low), high), axis);
    }
    return total;
  }

  double accum_dist(double a, double b, Size) const { return (a - b) * (a - b); }

  // Only nanoflann's own build, which is skipped, would read these.
  std::size_t kdtree_get_point_count() const { return 0; }
  double kdtree_get_pt(Size, Size) const { return 0; }
  template <class Box>
  bool kdtree_get_bbox(Box&) const {
    return false;
  }
};

template <class T>
class KdTree : public Index {
 public:
  KdTree(Points reference, Workers& workers)
      : reference_(reference),
        cells_(reference, workers),
        nodes_(cells_.size()),
        tree_(width_of(reference_), leaves_,
              {1, nanoflann::KDTreeSingleIndexAdaptorFlags::SkipInitialBuildIndex}) {
    for (Size cell = 0; cell < cells_.size(); ++cell) link(cell);
    tree_.vAcc_.resize(cells_.size());
    std::iota(tree_.vAcc_.begin(), tree_.vAcc_.end(), 0);
    for (Size axis = 0; axis < width_of(reference_); ++axis) {
      tree_.root_bbox_.push_back({cells_.box(0)[axis].low, cells_.box(0)[axis].high});
    }
    tree_.root_node_ = nodes_.data();
  }

  void search(const Search& search, Workers& workers) const override {
    if (count_of(search.queries) == 0) return;
    if (are_same(search.queries, reference_)) {
      search_in_order(cells_.points(), search, workers);
    } else if (std::holds_alternative<View<const double>>(search.queries)) {
      search_in_order(KdCells<double>(search.queries, workers).points(), search, workers);
    } else {
      search_in_order(KdCells<float>(search.queries, workers).points(), search, workers);
    }
  }

  std::string describe() const override { return "kd-tree"; }

 private:
  using Tree = nanoflann::KDTreeSingleIndexAdaptor<Leaves<T>, Leaves<T>, -1, Size>;

  void link(Size index) {
    const KdCell& cell = cells_[index];
    auto& node = nodes_[index];
    if (cell.is_leaf()) {
      node.node_type.lr = {std::size_t(index), std::size_t(index + 1)};
    } else {
      node.node_type.sub = {int(cell.axis), cells_.box(cell.child)[cell.axis].high,
                            cells_.box(cell.child + 1)[cell.axis].low};
      node.child1 = &nodes_[cell.child], node.child2 = &nodes_[cell.child + 1];
    }
  }

  // The lowest node that holds every point within `radius`.
  auto* node_around(const double* point, double radius) const {
    auto* node = tree_.root_node_;
    while (node->child1) {
      const auto [axis, left_end, right_start] = node->node_type.sub;
      if (right_start - point[axis] > radius) {
        node = node->child1;
      } else if (point[axis] - left_end > radius) {
        node = node->child2;
      } else {
        break;
      }
    }
    return node;
  }

  // nanoflann's findNeighbors, less its allocation and the levels where there is no choice.
  template <class ResultSet>
  void walk(ResultSet& found, const double* point, std::vector<double>& gaps) const {
    std::fill(gaps.begin(), gaps.end(), 0);
    const double gap = tree_.computeInitialDistances(tree_, point, gaps);
    auto* start = node_around(point, std::sqrt(found.worstDist()));
    tree_.searchLevel(found, point, start, gap, gaps, 1);
  }

  // Queries sorted into cells walk the tree alike, one after the other, and find it in cache.
  template <class Query>
  void search_in_order(const KdColumns<Query>& queries, const Search& search,
                       Workers& workers) const {
    const Size width = width_of(reference_);
    workers.for_each_run(search.rows.rows, 256, [&](Size first, Size count) {
      KdQuery<T, std::common_type_t<T, Query>> nearest(cells_, search);
      std::vector<double> point(width), gaps(width);
      for (Size place = first; place < first + count; ++place) {
        if (width > 3 || place % 16 == 0) workers.checkpoint();
        const Size query = queries.row(place);
        search.rows.prefetch(query);
        std::visit([&](auto costs) { costs.prefetch(query); }, search.costs);
        queries.copy_point(place, point.data());
        nearest.answer(query, point.data(), [&] { walk(nearest, point.data(), gaps); });
      }
    });
  }

  Points reference_;
  KdCells<T> cells_;
  Leaves<T> leaves_{cells_};
  std::vector<typename Tree::Node> nodes_;  // one for each cell
  Tree tree_;
};

}  // namespace

std::unique_ptr<Index> build_kd_tree(Points reference, Workers& workers) {
  require_searchable(reference, "reference", workers);
  if (std::holds_alternative<View<const double>>(reference)) {
    return std::make_unique<KdTree<double>>(reference, workers);
  }
  return std::make_unique<KdTree<float>>(reference, workers);
}

}  // namespace nearclass
