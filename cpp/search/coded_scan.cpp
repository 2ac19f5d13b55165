// The engine for embeddings and small batches: a blocked product of points that are rounded to
// bytes, or to a finer code where bytes cannot tell the neighbours apart.
#include <optional>

#include "search/filter.hpp"
#include "search/index.hpp"
#include "search/self_scan.hpp"

namespace nearclass {
namespace {

class CodedScan : public Index {
 public:
  CodedScan(Points reference, Metric metric, Workload workload, Workers& workers)
      : reference_(reference),
        metric_(metric),
        coder_(reference, metric),
        is_for_itself_(workload.examples && is_mutual(*workload.examples, workload.k)) {
    if (!workload.examples) coarse_ = encode_all(coder_, simd::kernels().coarse, workers);
  }

  void search(const Search& search, Workers& workers) const override {
    const Size queries = count_of(search.queries), rows = count_of(reference_);
    if (queries * rows * width_of(reference_) < kLeastWork) {
      return build_direct_scan(reference_, metric_)->search(search, workers);
    }
    if (is_mutual(search.queries, search.rows.columns) && search_itself(search, workers)) return;
    const simd::Code& code = choose_code(search, coder_, workers);
    const ScanSetting setting{search, reference_, coder_, code, kSpare, workers};
    const auto points = coarse_ ? kept_in(code, workers) : nullptr;
    if (queries <= batch_size(search) && rows >= 4 * queries) {
      search_by_slices(setting, points.get());
    } else {
      search_by_batches(setting, *(points ? points : encode_all(coder_, code, workers)));
    }
  }

  std::string describe() const override {
    return is_for_itself_ ? "coded scan of each pair once" : "coded scan";
  }

 private:
  using Coded = std::shared_ptr<const CodedRows>;

  static constexpr Size kLeastWork = 1 << 19;  // coordinates below which coding does not pay
  static constexpr Size kLeastPerNeighbour = 1 << 14;  // coordinates, for a mutual scan to pay
  static constexpr Size kSpare = 1024;
  static constexpr Size kTrialRows = 96;
  // The fine code takes twice as long, and measuring a point as long as scanning ten.
  static constexpr double kMostUndecided = 0.1;

  // A mutual scan saves half the product, but shortlists more: its reaches shorten band by band.
  bool is_mutual(Points queries, Size k) const {
    const Size coordinates = count_of(reference_) * width_of(reference_);
    return coordinates >= kLeastPerNeighbour * k && are_same(queries, reference_);
  }

  // Returns false for inner products so far from the origin that bytes need them centred.
  bool search_itself(const Search& search, Workers& workers) const {
    const Coder coder(reference_, metric_, true);
    const simd::Code& code = choose_code(search, coder, workers);
    if (metric_ == Metric::kInnerProduct && &code != &simd::kernels().coarse) return false;
    // All the shortlists are held at once, so each has less room.
    scan_itself({search, reference_, coder, code, kSpare / 8, workers},
                *encode_all(coder, code, workers));
    return true;
  }

  const simd::Code& choose_code(const Search& search, const Coder& coder, Workers& workers) const {
    const Size rows = count_of(reference_);
    const simd::Code& coarse = simd::kernels().coarse;
    if (rows < 8 * kTrialRows) return coarse;
    CodedRows sample(coder, coarse, kTrialRows);
    std::vector<float> scratch(coder.padded_width());
    for (Size i = 0; i < kTrialRows; ++i) {
      sample.set(i, coder, reference_, sampled_row(i, kTrialRows, rows), scratch.data());
    }
    const ScanSetting setting{search, reference_, coder, coarse, 0, workers};
    Filter filter(setting, 0, std::min<Size>(count_of(search.queries), 16));
    return filter.undecided_share(sample) > kMostUndecided ? simd::kernels().fine : coarse;
  }

  // With few queries the threads share the reference, and code it as they go if it is not yet.
  void search_by_slices(const ScanSetting& setting, const CodedRows* points) const {
    Workers& workers = setting.workers;
    const Size queries = count_of(setting.search.queries), rows = count_of(reference_);
    const Size run = rows_within(1 << 19, setting.code);
    const Size slices =
        std::clamp<Size>(rows / rows_within(1 << 17, setting.code), 1, workers.threads());
    std::vector<std::optional<Filter>> filters(slices);
    workers.for_each(slices, [&](Size slice) {
      Filter& filter = filters[slice].emplace(setting, 0, queries);
      CodedRows fresh(coder_, setting.code, points ? 0 : run);
      std::vector<float> scratch(coder_.padded_width());
      const Size end = (slice + 1) * rows / slices;
      for (Size row = slice * rows / slices; row < end; row += run) {
        const Size count = std::min(run, end - row);
        for (Size i = 0; i < count && !points; ++i) {
          fresh.set(i, coder_, reference_, row + i, scratch.data());
        }
        filter.pass(points ? *points : fresh, points ? row : 0, count, row);
      }
    });
    workers.for_each_run(queries, divide_up(queries, slices), [&](Size first, Size count) {
      for (Size slice = 1; slice < slices; ++slice)
        filters[0]->absorb(*filters[slice], first, count);
      filters[0]->finish(first, count);
    });
  }

  void search_by_batches(const ScanSetting& setting, const CodedRows& points) const {
    Workers& workers = setting.workers;
    const Size queries = count_of(setting.search.queries), rows = count_of(reference_);
    const Size batches =
        round_up(divide_up(queries, batch_size(setting.search)), workers.threads());
    const Size run = divide_up(rows, divide_up(rows, rows_within(1 << 22, setting.code)));
    const Size batch = round_up(divide_up(queries, batches), simd::kernels().lanes);
    workers.for_each_run(queries, batch, [&](Size first, Size count) {
      Filter filter(setting, first, count);
      for (Size row = 0; row < rows; row += run) {
        filter.pass(points, row, std::min(run, rows - row), row);
      }
      filter.finish(0, count);
    });
  }

  // The fine code is made when a search first needs it. Two that race only repeat the work.
  Coded kept_in(const simd::Code& code, Workers& workers) const {
    if (&code == coarse_->code) return coarse_;
    if (!std::atomic_load(&fine_)) std::atomic_store(&fine_, encode_all(coder_, code, workers));
    return std::atomic_load(&fine_);
  }

  Coded encode_all(const Coder& coder, const simd::Code& code, Workers& workers) const {
    const auto points = std::make_shared<CodedRows>(coder, code, count_of(reference_));
    workers.for_each_run(count_of(reference_), rows_within(1 << 17, code),
                         [&](Size first, Size count) {
                           std::vector<float> scratch(coder.padded_width());
                           for (Size row = first; row < first + count; ++row) {
                             points->set(row, coder, reference_, row, scratch.data());
                           }
                         });
    return points;
  }

  // Coded points that stay in the second-level cache while the panels pass over them.
  Size rows_within(Size budget, const simd::Code& code) const {
    const Size bytes = code.words_for(coder_.padded_width()) * sizeof(simd::Word);
    return std::min<Size>(4608, round_up(divide_up(budget, bytes), 24));
  }

  // Queries whose shortlists stay within a few megabytes.
  static Size batch_size(const Search& search) {
    return std::clamp<Size>((1 << 16) / search.rows.columns, 16, 512);
  }

  Points reference_;
  Metric metric_;
  Coder coder_;
  bool is_for_itself_;
  Coded coarse_;  // only where more searches may come
  mutable Coded fine_;
};

}  // namespace

std::unique_ptr<Index> build_coded_scan(Points reference, Metric metric, Workload workload,
                                        Workers& workers) {
  return std::make_unique<CodedScan>(reference, metric, workload, workers);
}

}  // namespace nearclass
