#include <algorithm>

#include "ops/convolution/gemm.h"
#include "ops/convolution/lanes.h"

namespace frcnn::cpu {
namespace {

// What `load` makes of `Count` elements, of which only `count` exist; the others are zeros.
template <int Count, typename T, typename Load>
auto load_some(const T* from, int count, const Load& load) {
  if (count >= Count) return load(from);
  T some[Count] = {};
  std::copy_n(from, std::max(count, 0), some);
  return load(some);
}

// From a list of elements, GCC would move them one by one.
template <int kFirst, typename Floats, int... I>
Floats interleave(Floats even, Floats odd, std::integer_sequence<int, I...> /*lanes*/) {
  return __builtin_shufflevector(even, odd, (I % 2 * sizeof...(I) + kFirst + I / 2)...);
}

// Interleaving its halves as often as N has halvings transposes a square.
template <int N, typename Floats>
void transpose(std::array<Floats, N>& square) {
  unrolled<std::countr_zero(unsigned{N})>([&](auto) {
    const std::array<Floats, N> before = square;
    unrolled<N / 2>([&](int row) {
      constexpr std::make_integer_sequence<int, N> kLanes;
      square[2 * row] = interleave<0>(before[row], before[row + N / 2], kLanes);
      square[2 * row + 1] = interleave<N / 2>(before[row], before[row + N / 2], kLanes);
    });
  });
}

template <typename L, typename T, int kPerWord>
void copy_steps(const Rows rows, const Panels panels) {
  for (int row = 0; row < rows.count; row += kPerWord) {
    for (int column = 0; column < rows.length; column += L::kCount) {
      const T* from = static_cast<const T*>(rows.data) + row * rows.step + column;
      float* to = Panels{panels.data, panels.depth, L::kPanelWidth}.at(row / kPerWord, column);
      const int count = rows.length - column;
      prefetch_to_l2(from + 8 * rows.step);
      if constexpr (kPerWord == 2) {
        const auto first = load_some<L::kCount>(from, count, L::load_bits);
        const auto second =
            load_some<L::kCount>(from + rows.step, row + 1 < rows.count ? count : 0, L::load_bits);
        L::store(to, std::bit_cast<typename L::Floats>(first | second << 16));
      } else {
        L::store(to, load_some<L::kCount>(from, count, [](const T* some) { return L::load(some); }));
      }
    }
  }
}

template <typename L, typename T, int kPerWord>
void copy_columns(const Rows rows, const Panels panels) {
  constexpr int kSide = L::kCount;
  using Word = std::conditional_t<kPerWord == 2, float, T>;
  const auto load = [](const T* some) { return L::load(reinterpret_cast<const Word*>(some)); };
  for (int first = 0; first < rows.count; first += kSide) {
    for (int start = 0; start < rows.length; start += kSide * kPerWord) {
      std::array<typename L::Floats, kSide> square;
      unrolled<kSide>([&](int row) {
        const T* from = static_cast<const T*>(rows.data) + (first + row) * rows.step + start;
        prefetch_to_l2(from + 4 * kSide * kPerWord);
        square[row] =
            load_some<kSide * kPerWord>(from, first + row < rows.count ? rows.length - start : 0, load);
      });
      transpose<kSide>(square);
      float* to = Panels{panels.data, panels.depth, L::kPanelWidth}.at(start / kPerWord, first);
      unrolled<kSide>([&](int step) {
        prefetch_to_l2(to + (2 * kSide + step) * L::kPanelWidth);
        if (start + step * kPerWord < rows.length) L::store(to + step * L::kPanelWidth, square[step]);
      });
    }
  }
}

}  // namespace

void pack_as_steps(const Rows& rows, bool pairs, const Panels& panels) {
  with_lanes([&]<typename L>(L) {
    if (rows.type == ElementType::kFloat32) return copy_steps<L, float, 1>(rows, panels);
    return pairs ? copy_steps<L, BFloat16, 2>(rows, panels) : copy_steps<L, BFloat16, 1>(rows, panels);
  });
}

void pack_as_columns(const Rows& rows, bool pairs, const Panels& panels) {
  with_lanes([&]<typename L>(L) {
    if (rows.type == ElementType::kFloat32) return copy_columns<L, float, 1>(rows, panels);
    return pairs ? copy_columns<L, BFloat16, 2>(rows, panels) : copy_columns<L, BFloat16, 1>(rows, panels);
  });
}

}  // namespace frcnn::cpu
