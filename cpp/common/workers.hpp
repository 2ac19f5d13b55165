// The tasks of one call, shared among threads, and the way to stop them.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "common/view.hpp"

namespace nearclass {

class Workers {
 public:
  // `check_interrupt` runs now and then on the calling thread, and throws to stop the work.
  explicit Workers(int n_jobs, std::function<void()> check_interrupt = [] {});

  int threads() const { return threads_; }

  // Runs task(0) to task(count - 1) in any order, then rethrows the first exception, if any.
  void for_each(Size count, const std::function<void(Size)>& task);

  // Runs task(first, count) over consecutive runs of at most `run` items.
  void for_each_run(Size items, Size run, const std::function<void(Size, Size)>& task);

  // Throws once the work has been interrupted or has failed. Long tasks call it as they go.
  void checkpoint();

 private:
  using Clock = std::chrono::steady_clock;

  void attempt(const std::function<void()>& work) noexcept;

  int threads_;
  std::function<void()> check_interrupt_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point last_check_ = Clock::now();
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  std::mutex failure_mutex_;
};

}  // namespace nearclass
