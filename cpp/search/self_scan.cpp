#include "search/self_scan.hpp"

#include <mutex>
#include <optional>

#include "search/filter.hpp"

namespace nearclass {

// The rows are cut into bands. Each searches itself, which shortens its reaches, and then meets
// every other band once.
void scan_itself(const ScanSetting& setting, const CodedRows& points) {
  Workers& workers = setting.workers;
  const Size rows = count_of(setting.reference), fewest_bands = std::max(8, 4 * workers.threads());
  const Size length =
      round_up(std::min<Size>(divide_up(rows, fewest_bands), 512), simd::kernels().panel);
  struct Band {
    std::optional<Filter> filter;
    std::mutex mutex;
  };
  const Size count = divide_up(rows, length);
  std::vector<Band> bands(count);
  workers.for_each_run(rows, length, [&](Size first, Size size) {
    bands[first / length].filter.emplace(setting, first, size).pass(points, first, size, first);
  });

  // In a round each band has one partner, so threads seldom wait. Nearby bands meet first, as
  // their rows are often alike.
  Size rounds = 1;
  while (rounds < count) rounds *= 2;
  workers.for_each(rounds * count, [&](Size meeting) {
    const Size earlier = meeting % count, later = earlier ^ (meeting / count);
    if (later <= earlier || later >= count) return;
    const std::scoped_lock lock(bands[earlier].mutex, bands[later].mutex);
    bands[earlier].filter->pass_mutually(points, *bands[later].filter);
  });

  workers.for_each_run(rows, length, [&](Size first, Size size) {
    bands[first / length].filter->finish(0, size);
    bands[first / length].filter.reset();
  });
}

}  // namespace nearclass
