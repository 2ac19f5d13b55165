#include "common/workers.hpp"

#include <algorithm>

#include "common/threads.hpp"

namespace nearclass {

using namespace std::chrono_literals;

Workers::Workers(int n_jobs, std::function<void()> check_interrupt)
    : threads_(thread_count(n_jobs)), check_interrupt_(std::move(check_interrupt)) {}

void Workers::for_each(Size count, const std::function<void(Size)>& task) {
  std::atomic<Size> next{0}, finished{0};
  const auto take_tasks = [&] {
    for (Size index = next++; index < count; index = next++, ++finished) {
      checkpoint();
      task(index);
    }
  };
  if (threads_ == 1 || count <= 1) return take_tasks();

  const auto work = [&] {
    take_tasks();
    // Only the caller hears interrupts, so it listens until the other threads are done too.
    const auto idle_since = Clock::now();
    while (std::this_thread::get_id() == caller_ && finished < count) {
      checkpoint();
      if (Clock::now() - idle_since > 2ms) std::this_thread::sleep_for(100us);
    }
  };
  run_on_threads(threads_, [&] { attempt(work); });
  if (failed_) std::rethrow_exception(failure_);
}

void Workers::for_each_run(Size items, Size run, const std::function<void(Size, Size)>& task) {
  for_each(divide_up(items, run),
           [&](Size index) { task(index * run, std::min(run, items - index * run)); });
}

void Workers::checkpoint() {
  if (!failed_ && std::this_thread::get_id() == caller_ && Clock::now() - last_check_ > 100ms) {
    attempt(check_interrupt_);
    last_check_ = Clock::now();
  }
  if (failed_) std::rethrow_exception(failure_);
}

// Keeps the first exception for later: none may leave its thread.
void Workers::attempt(const std::function<void()>& work) noexcept {
  try {
    work();
  } catch (...) {
    const std::lock_guard lock(failure_mutex_);
    if (!failed_) failure_ = std::current_exception();
    failed_ = true;
  }
}

}  // namespace nearclass
