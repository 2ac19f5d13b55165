// Points sorted into the cells of a kd-tree, on all threads.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "search/kd_columns.hpp"

namespace nearclass {

constexpr Size kKdLeafSize = 64;  // vectors make a point far cheaper than a node

// A run of places. One that is cut along an axis has two children, side by side.
struct KdCell {
  Size first, count, depth;
  Size axis = -1, child = 0;
  bool is_one_point = false;  // a leaf of any number of copies, whose rows ascend

  bool is_leaf() const { return axis < 0; }
};

template <class T>
class KdCells {
 public:
  // Each round cuts the large cells once, and the others down to their leaves. Rounds are few,
  // since on a busy machine each waits for every thread to get a turn.
  KdCells(Points points, Workers& workers) : points_(points, workers) {
    const Size large = points_.count() / workers.threads() * 5 / 4 + 4096;
    tree_ = {{{0, points_.count(), 0}}, std::vector<Interval<T>>(points_.width())};
    for (std::vector<Size> unvisited{0}; !unvisited.empty();) {
      const std::vector<Size> roots = std::exchange(unvisited, {});
      std::vector<Tree> subtrees(roots.size());
      workers.for_each(roots.size(), [&](Size i) {
        const KdCell& root = tree_.cells[roots[i]];
        subtrees[i] = grow(root, root.count > large, workers);
      });
      for (std::size_t i = 0; i < roots.size(); ++i) graft(subtrees[i], roots[i], unvisited);
    }
  }

  const KdColumns<T>& points() const { return points_; }
  Size size() const { return tree_.cells.size(); }
  const KdCell& operator[](Size cell) const { return tree_.cells[cell]; }
  const Interval<T>* box(Size cell) const { return &tree_.boxes[cell * points_.width()]; }

 private:
  struct Tree {
    std::vector<KdCell> cells;       // the root first
    std::vector<Interval<T>> boxes;  // of those that have been visited
  };

  Tree grow(KdCell root, bool only_the_root, Workers& workers) {
    Tree tree{{root}, {}};
    BufferOf<Size> strays(1, root.count, kUnfilled);
    for (Size i = 0; i < (only_the_root ? 1 : Size(tree.cells.size())); ++i) {
      if (tree.cells[i].count > 1024) workers.checkpoint();
      visit(tree, i, strays[0]);
    }
    return tree;
  }

  // Finds a cell's box and, unless it is a leaf, cuts its longest side in half.
  void visit(Tree& tree, Size index, Size* strays) {
    KdCell& cell = tree.cells[index];
    const Size first = cell.first, count = cell.count, depth = cell.depth;
    for (Size axis = 0; axis < points_.width(); ++axis) {
      tree.boxes.push_back(points_.range(axis, first, count));
    }
    // Copies get a leaf of their own, of which a query takes only the first k.
    if (count <= kKdLeafSize && points_.copies_of_the_first(first, count) < 4) return;
    const auto box = tree.boxes.end() - points_.width();
    const auto is_shorter = [](auto a, auto b) { return a.high - a.low < b.high - b.low; };
    const Size axis = std::max_element(box, tree.boxes.end(), is_shorter) - box;
    const auto [low, high] = box[axis];
    if (low == high) {
      cell.is_one_point = true;
      return points_.sort_equal_points(first, count);
    }

    // Halving may peel off one point at a time, so deep cells are cut at a point, as in quicksort.
    const T cut = depth < 64 ? low / 2 + high / 2 : points_.column(axis)[first + count / 2];
    const Size below =
        points_.partition(axis, low < cut && cut < high ? cut : high, first, count, strays);
    cell.axis = axis;
    cell.child = tree.cells.size();
    tree.cells.push_back({first, below, depth + 1});
    tree.cells.push_back({first + below, count - below, depth + 1});
  }

  // Puts a subtree in place of its root, and lists its cells that have yet to be visited.
  void graft(const Tree& subtree, Size root, std::vector<Size>& unvisited) {
    const Size width = points_.width(), shift = size() - 1, count = subtree.cells.size();
    tree_.cells.resize(shift + count);
    tree_.boxes.resize(size() * width);
    for (Size i = 0; i < count; ++i) {
      const Size index = i == 0 ? root : shift + i;
      tree_.cells[index] = subtree.cells[i];
      tree_.cells[index].child += shift;
      if (i * width < Size(subtree.boxes.size())) {
        std::copy_n(&subtree.boxes[i * width], width, &tree_.boxes[index * width]);
      } else {
        unvisited.push_back(index);
      }
    }
  }

  KdColumns<T> points_;
  Tree tree_;
};

}  // namespace nearclass
