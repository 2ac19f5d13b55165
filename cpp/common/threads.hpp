// Starting threads: OpenMP's where that is safe, and else plain ones.
#pragma once

#include <functional>

namespace nearclass {

// `n_jobs` counts as in joblib, except that 0 means whatever OpenMP is set to.
int thread_count(int n_jobs);

// Runs `work`, which must not throw, on this thread and on up to `count - 1` others.
void run_on_threads(int count, const std::function<void()>& work);

}  // namespace nearclass
