#include "search/copies.hpp"

#include <functional>
#include <string_view>

namespace nearclass {

Copies::Copies(Points reference, Workers& workers) {
  const auto find = [&](auto view) {
    const auto bytes = [&](Size row) {
      return std::string_view(reinterpret_cast<const char*>(view[row]),
                              view.columns * sizeof *view.data);
    };
    // An open hash table of each distinct point's latest row.
    std::size_t slots = 1;
    while (Size(slots) < 2 * view.rows) slots *= 2;
    std::vector<Size> latest(slots, -1);
    for (Size row = 0; row < view.rows; ++row) {
      if (row % 65536 == 65535) workers.checkpoint();
      std::size_t slot = std::hash<std::string_view>()(bytes(row)) & (slots - 1);
      while (latest[slot] >= 0 && bytes(latest[slot]) != bytes(row))
        slot = (slot + 1) & (slots - 1);
      if (latest[slot] < 0) {
        firsts_.push_back(row);
      } else {
        nexts_.resize(view.rows, -1);
        nexts_[latest[slot]] = row;
      }
      latest[slot] = row;
    }
  };
  std::visit(find, reference);
}

}  // namespace nearclass
