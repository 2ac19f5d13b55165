#include "common/threads.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif
#ifndef _WIN32
#include <unistd.h>
#endif

namespace nearclass {
namespace {

#ifdef _OPENMP

int core_count() { return omp_get_num_procs(); }
int default_count() { return omp_get_max_threads(); }

#ifdef _WIN32
bool is_forked_child() { return false; }
#else
// Linux flags a process that has forked and not called exec, even before this library is loaded.
bool has_forked_without_exec() {
  constexpr unsigned kForkNoExec = 0x40;
  unsigned flags = 0;
  if (std::FILE* status = std::fopen("/proc/self/stat", "r")) {
    if (std::fscanf(status, "%*d (%*[^)]) %*c %*d %*d %*d %*d %*d %u", &flags) != 1) flags = 0;
    std::fclose(status);
  }
  return flags & kForkNoExec;
}

const pid_t loading_process = getpid();
const bool loaded_after_fork = has_forked_without_exec();

bool is_forked_child() { return loaded_after_fork || getpid() != loading_process; }
#endif

#else

int core_count() { return std::max(1u, std::thread::hardware_concurrency()); }

int default_count() {
  const char* variable = std::getenv("OMP_NUM_THREADS");
  return variable && std::atoi(variable) > 0 ? std::atoi(variable) : core_count();
}

#endif

}  // namespace

int thread_count(int n_jobs) {
  if (n_jobs == 0) return default_count();
  // OpenMP ends the process when it cannot start a thread, so absurd requests are capped.
  const int cores = core_count();
  return std::clamp(n_jobs > 0 ? n_jobs : cores + 1 + n_jobs, 1, 4 * cores);
}

void run_on_threads(int count, const std::function<void()>& work) {
#ifdef _OPENMP
  // A forked child inherits libgomp's pool without its threads, and would wait for them forever.
  if (!is_forked_child()) {
#pragma omp parallel num_threads(count)
    work();
    return;
  }
#endif
  std::vector<std::thread> others;
  try {
    while (static_cast<int>(others.size()) < count - 1) others.emplace_back(work);
  } catch (const std::exception&) {
    // The threads that did start share the work.
  }
  work();
  for (std::thread& other : others) other.join();
}

}  // namespace nearclass
