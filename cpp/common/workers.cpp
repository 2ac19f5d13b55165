#include "common/workers.hpp"

#include <algorithm>

#ifdef _OPENMP
#include <omp.h>
#ifndef _WIN32
#include <unistd.h>
#endif
#endif

namespace nearclass {

using namespace std::chrono_literals;

#ifdef _OPENMP
namespace {

#ifdef _WIN32
bool is_forked_child() { return false; }
#else
const pid_t loading_process = getpid();
bool is_forked_child() { return getpid() != loading_process; }
#endif

}  // namespace

int thread_count(int n_jobs) {
  // A forked child inherits libgomp's pool without its threads, and would wait for them forever.
  if (is_forked_child()) return 1;
  if (n_jobs == 0) return omp_get_max_threads();
  // OpenMP ends the process when it cannot start a thread, so absurd requests are capped.
  const int cores = omp_get_num_procs();
  return std::clamp(n_jobs > 0 ? n_jobs : cores + 1 + n_jobs, 1, 4 * cores);
}
#else
int thread_count(int) { return 1; }
#endif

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

#ifdef _OPENMP
#pragma omp parallel num_threads(threads_)
#endif
  attempt([&] {
    take_tasks();
    // Only the caller hears interrupts, so it listens until the other threads are done too.
    const auto idle_since = Clock::now();
    while (std::this_thread::get_id() == caller_ && finished < count) {
      checkpoint();
      if (Clock::now() - idle_since > 2ms) std::this_thread::sleep_for(100us);
    }
  });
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

// Keeps the first exception for later: none may leave an OpenMP region.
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
