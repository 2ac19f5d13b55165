// nanoflann's kd-tree, for points of few dimensions.
#include <nanoflann.hpp>
#include <numeric>
#include <vector>

#include "search/copies.hpp"
#include "search/index.hpp"
#include "search/measure.hpp"
#include "search/neighbours.hpp"

namespace nearclass {
namespace {

// The reference as nanoflann reads it. Doubles make the tree exact at any scale or offset.
//
// nanoflann 1.5.5 reads out of bounds when it splits a box too thin for doubles. So each point gets
// one more coordinate, all its own but so small that its square is zero.
template <class T>
struct Cloud {
  View<const T> points;
  Workers* builders;  // null once the tree is built

  std::size_t kdtree_get_point_count() const { return points.rows; }

  double kdtree_get_pt(std::size_t row, std::size_t axis) const {
    // The build has no hook for interrupts, but it reads every point at every level.
    if (row % 16384 == 0 && builders) builders->checkpoint();
    return Size(axis) < points.columns ? points[row][axis] : row * 0x1p-700;
  }

  template <class Box>
  bool kdtree_get_bbox(Box&) const {
    return false;
  }
};

template <class T, int Width>
struct SquaredEuclidean {
  using ElementType = double;
  using DistanceType = double;
  View<const T> points;

  explicit SquaredEuclidean(const Cloud<T>& cloud) : points(cloud.points) {}

  double evalMetric(const double* query, Size row, Size) const {
    const Size width = Width > 0 ? Width : points.columns;
    double total = 0;
    for (Size axis = 0; axis < width; ++axis) {
      total += accum_dist(query[axis], points.data[row * width + axis], axis);
    }
    return total;
  }

  double accum_dist(double a, double b, Size) const { return (a - b) * (a - b); }
};

// nanoflann only proposes points. They are measured as in the other engines, to the last bit.
struct ResultSet {
  Nearest nearest;
  Size query;
  const Measure& measure;
  const Copies& copies;
  double slack;

  double worstDist() const { return nearest.worst() * slack + std::numeric_limits<double>::min(); }
  bool addPoint(double, Size point) {
    Neighbour copy{measure(query, point), copies.first(point)};
    for (; copy.row >= 0 && nearest.is_near_enough(copy); copy.row = copies.next(copy.row)) {
      nearest.offer(copy);
    }
    return true;
  }
  bool full() const { return true; }
  void sort() const {}
};

// Holds each distinct point once, as a T: a tree cannot prune among equal ones.
// Width is the number of dimensions, or -1 where only the run knows it.
template <class T, int Width>
class KdTree : public Index {
 public:
  KdTree(Points reference, Workers& workers)
      : copies_(reference, workers),
        distinct_(copies_.distinct_points<T>(reference)),
        cloud_{distinct_, &workers},
        tree_(distinct_.columns() + 1, cloud_,
              {kLeafSize, nanoflann::KDTreeSingleIndexAdaptorFlags::None,
               distinct_.rows() < 10'000 ? 1u : unsigned(workers.threads())}) {
    cloud_.builders = nullptr;
  }

  void search(const Search& search, Workers& workers) const override {
    const Measure measure(Metric::kEuclidean, search.queries, cloud_.points);
    const double slack = 1 + (distinct_.columns() + 8) * 0x1p-23;
    const auto search_all = [&](auto queries) {
      const std::vector<Size> order = grid_order(queries);
      workers.for_each_run(queries.rows, 256, [&](Size first, Size count) {
        std::vector<Neighbour> heap(search.rows.columns);
        std::vector<double> point(queries.columns + 1);
        for (Size turn = first; turn < first + count; ++turn) {
          if (Width < 0 || turn % 16 == 0) workers.checkpoint();
          const Size query = order[turn];
          std::copy_n(queries[query], queries.columns, point.begin());
          ResultSet found{Nearest(search, query, heap.data()), query, measure, copies_, slack};
          tree_.findNeighbors(found, point.data());
          found.nearest.write_result();
        }
      });
    };
    std::visit(search_all, search.queries);
  }

  std::string describe() const override { return "kd-tree"; }

 private:
  static constexpr std::size_t kLeafSize = 16;
  static constexpr int kTreeWidth = Width > 0 ? Width + 1 : -1;

  // Queries by their cell of a coarse grid. Neighbours then walk the tree alike, one after the
  // other, and find it in cache.
  template <class Query>
  std::vector<Size> grid_order(View<const Query> queries) const {
    const Size axes = std::min<Size>(queries.columns, 3);
    const Size side = std::clamp<Size>(std::cbrt(queries.rows / 4), 1, 64);
    const auto cell_of = [&](Size query) {
      Size cell = 0;
      for (Size axis = 0; axis < axes; ++axis) {
        const auto [low, high] = tree_.root_bbox_[axis];
        const double share = high > low ? (queries[query][axis] - low) / (high - low) : 0;
        cell = cell * side + static_cast<Size>(std::clamp(share, 0.0, 0.999) * side);
      }
      return cell;
    };
    std::vector<Size> starts(side * side * side + 1), order(queries.rows);
    for (Size query = 0; query < queries.rows; ++query) ++starts[cell_of(query) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Size query = 0; query < queries.rows; ++query) order[starts[cell_of(query)]++] = query;
    return order;
  }

  Copies copies_;
  BufferOf<T> distinct_;
  Cloud<T> cloud_;
  nanoflann::KDTreeSingleIndexAdaptor<SquaredEuclidean<T, Width>, Cloud<T>, kTreeWidth, Size> tree_;
};

template <class T>
std::unique_ptr<Index> build(Points reference, Workers& workers) {
  if (width_of(reference) == 2) return std::make_unique<KdTree<T, 2>>(reference, workers);
  if (width_of(reference) == 3) return std::make_unique<KdTree<T, 3>>(reference, workers);
  return std::make_unique<KdTree<T, -1>>(reference, workers);
}

}  // namespace

std::unique_ptr<Index> build_kd_tree(Points reference, Workers& workers) {
  require_searchable(reference, "reference", workers);
  return std::holds_alternative<View<const double>>(reference) ? build<double>(reference, workers)
                                                               : build<float>(reference, workers);
}

}  // namespace nearclass
