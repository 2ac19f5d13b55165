// Every distance in turn. With a handful of queries, building anything would cost more.
#include <vector>

#include "search/index.hpp"
#include "search/neighbours.hpp"

namespace nearclass {
namespace {

class DirectScan : public Index {
 public:
  explicit DirectScan(Points reference) : reference_(reference) {}

  void search(const Search& search, Workers& workers) const override {
    const auto scan = [&](auto queries, auto reference) {
      const simd::Kernels& kernels = simd::kernels();
      const Size run = divide_up(1 << 16, reference.rows * reference.columns);
      workers.for_each_run(queries.rows, run, [&](Size first, Size count) {
        std::vector<Neighbour> heap(search.rows.columns);
        for (Size query = first; query < first + count; ++query) {
          Nearest nearest(search, query, heap.data());
          for (Size row = 0; row < reference.rows; ++row) {
            if (row % 4096 == 4095) workers.checkpoint();
            nearest.offer(
                {exact_distance(kernels, queries[query], reference[row], reference.columns), row});
          }
          nearest.write_result();
        }
      });
    };
    std::visit(scan, search.queries, reference_);
  }

  std::string describe() const override { return "direct scan"; }

 private:
  Points reference_;
};

}  // namespace

std::unique_ptr<Index> build_direct_scan(Points reference) {
  return std::make_unique<DirectScan>(reference);
}

}  // namespace nearclass
