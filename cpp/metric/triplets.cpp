#include "metric/triplets.hpp"

#include <algorithm>
#include <vector>

#include "common/buffer.hpp"
#include "simd/kernels.hpp"

namespace nearclass {
namespace {

// Packs W so that its dot product with a packed scatter S is trace(W S).
void pack_metric(const float* metric, Size width, float* packed) {
  for (Size i = 0; i < width; ++i) {
    *packed++ = metric[i * width + i];
    for (Size j = i + 1; j < width; ++j) *packed++ = metric[i * width + j] + metric[j * width + i];
  }
}

void unpack_symmetric(const float* packed, Size width, float* matrix) {
  for (Size i = 0; i < width; ++i) {
    for (Size j = i; j < width; ++j) matrix[i * width + j] = matrix[j * width + i] = *packed++;
  }
}

// Adds one image's share while its scatters are still in cache, so that each is fetched once.
void add_image(const TripletProblem& problem, Size image, const Buffer& metrics, float* distances,
               TripletLoss& loss, Buffer& gradient) {
  const simd::Kernels& kernels = simd::kernels();
  const Size classes = metrics.rows(), length = metrics.columns(), own = problem.labels[image];
  const View<const float> scatters = problem.scatters.slice(image * classes, classes);
  const double pull = problem.pulls[image], push = problem.pushes[image];

  distances[own] = kernels.dot(metrics[own], scatters[own], length);
  loss.value += pull * distances[own];
  double own_weight = pull;
  for (Size rival = 0; rival < classes; ++rival) {
    if (rival == own) continue;
    distances[rival] = kernels.dot(metrics[rival], scatters[rival], length);
    const double violation = 1.0 + distances[own] - distances[rival];
    if (violation <= 0 || push == 0) continue;
    loss.value += push * violation;
    ++loss.active;
    own_weight += push;
    kernels.add_scaled(scatters[rival], float(-push), length, gradient[rival]);
  }
  kernels.add_scaled(scatters[own], float(own_weight), length, gradient[own]);
}

}  // namespace

TripletLoss triplet_loss(const TripletProblem& problem, View<const float> metrics,
                         View<float> distances, View<float> gradient, Workers& workers) {
  const Size images = distances.rows, classes = metrics.rows, length = problem.scatters.columns;
  Buffer packed(classes, length);
  workers.for_each(classes, [&](Size c) { pack_metric(metrics[c], problem.width, packed[c]); });

  // The parts depend on the images alone, so the sums round alike on any number of threads.
  const Size parts = std::clamp<Size>(images / 100 * 2, 2, 32);
  std::vector<TripletLoss> losses(parts);
  std::vector<Buffer> gradients(parts);
  workers.for_each(parts, [&](Size part) {
    TripletLoss loss;
    gradients[part] = Buffer(classes, length);
    for (Size image = part * images / parts; image < (part + 1) * images / parts; ++image) {
      add_image(problem, image, packed, distances[image], loss, gradients[part]);
    }
    losses[part] = loss;
  });

  workers.for_each(classes, [&](Size c) {
    for (Size part = 1; part < parts; ++part) {
      simd::kernels().add_scaled(gradients[part][c], 1, length, gradients[0][c]);
    }
    unpack_symmetric(gradients[0][c], problem.width, gradient[c]);
  });
  TripletLoss total;
  for (const TripletLoss& loss : losses)
    total = {total.value + loss.value, total.active + loss.active};
  return total;
}

}  // namespace nearclass
