#include <cstdio>
#include <utility>

#include "simd/kernels.hpp"
#include "testing.hpp"

int main() {
  using namespace nearclass::testing;
  const std::pair<const char*, void (*)()> tests[] = {
      {"engines", test_engines},
      {"pruning", test_pruning},
      {"coded scan", test_coded_scan},
      {"self scan", test_self_scan},
      {"measuring by fours", test_measuring_by_fours},
      {"selection", test_selection},
      {"sketch codes", test_sketch_codes},
      {"codes", test_codes},
      {"float16", test_halves},
      {"failures cross threads", test_failures_cross_threads},
      {"residuals", test_residuals},
      {"triplet loss", test_triplet_loss},
      {"PSD projection", test_project_psd},
      {"match kernel", test_match_kernel},
  };
  int passed = 0, failed = 0;
  for (const auto& [name, test] : tests) {
    try {
      test();
      ++passed;
    } catch (const std::exception& error) {
      std::printf("FAILED %s: %s\n", name, error.what());
      ++failed;
    }
  }
  std::printf("%s: %d passed, %d failed\n", nearclass::simd::kernels().name, passed, failed);
  return failed > 0;
}
