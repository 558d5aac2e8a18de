// A convolution as an implicit GEMM of the filters with the im2col matrix, which has a row for each window.

#include <algorithm>

#include "ops/convolution/kernels.h"
#include "ops/convolution/strip.h"

namespace frcnn::cpu {
namespace {

constexpr int kBlock = 256;  // A square of so many words stays in the second cache.

// The rows are read in place where the input holds them, and otherwise gathered.
template <typename T, int kPerWord>
struct Im2col {
  const Maps& input;
  Window window;
  const Maps& output;
  int run = window.side * input.channels;  // of a window's row
  int length = window.side * run;
  bool are_cells = window.side == 1 && window.stride == 1 && window.padding == 0;

  // The elements from `begin` to `end` of `count` rows. Zeros fill a last word.
  Rows rows(int64_t first, int count, int begin, int end, T* room) const {
    const int64_t step = round_up(end - begin, kPerWord);
    const bool has_whole_words = input.channels % kPerWord == 0;
    if (are_cells && has_whole_words)
      return {input.type, input.cell<T>(0, 0, 0) + first * length + begin, length, count, end - begin};
    auto x = static_cast<int>(first % output.width),
         y = static_cast<int>(first / output.width % output.height),
         image = static_cast<int>(first / output.width / output.height);
    const int line = y * window.stride - window.padding + begin / run,
              left = x * window.stride - window.padding;
    if (has_whole_words && begin / run == (end - 1) / run && line >= 0 && line < input.height && left >= 0 &&
        left + (count - 1) * window.stride + window.side <= input.width) {
      return {input.type, input.cell<T>(image, line, left) + begin % run,
              int64_t{window.stride} * input.channels, count, end - begin};
    }
    for (T* to = room; to != room + count * step; to += step) {
      to[step - 1] = T{};
      gather(image, y * window.stride - window.padding, x * window.stride - window.padding, begin, end, to);
      if (++x == output.width) x = 0, ++y;
      if (y == output.height) y = 0, ++image;
    }
    return {input.type, room, step, count, end - begin};
  }

  void gather(int image, int top, int left, int begin, int end, T* to) const {
    const int before = std::max(-left, 0) * input.channels,
              after = std::min(input.width - left, window.side) * input.channels;
    if (top < 0 || top + window.side > input.height || before > 0 || after < run)
      std::fill_n(to, end - begin, T{});
    for (int row = std::max(-top, 0); row < std::min(input.height - top, window.side); ++row) {
      const int from = std::max(row * run + before, begin), until = std::min(row * run + after, end);
      if (from < until)
        memcpy(to + (from - begin), input.cell<T>(image, top + row, left) + (from - row * run),
               (until - from) * sizeof(T));
    }
  }
};

// Where the cells of a tile go, and what is added to them.
template <typename T>
struct Destinations {
  Destinations(const EpilogueJob& epilogue, int64_t first, int count) : job(epilogue), rows(count) {
    for (int row = 0; row < rows; ++row)
      values[row] = static_cast<T*>(job.values) + (first + row) * job.channels;
    if (job.residual == nullptr) return;
    auto y = static_cast<int>(first / job.width), x = static_cast<int>(first % job.width);
    for (int row = 0; row < rows; ++row) {
      residuals[row] = static_cast<const T*>(job.residual) + job.offset(y, x, job.residual_shift);
      if (++x == job.width) x = 0, ++y;
    }
  }

  // The next tile's, which arrive while this one is multiplied.
  void prefetch(int column, int count) const {
    const int next = kTileRows * job.channels + column;
    for (int row = 0; row < rows; ++row) {
      for (int at = next; at < next + count; at += kLineWords * sizeof(float) / sizeof(T)) {
        prefetch_to_l2(values[row] + at);
        if (job.residual != nullptr) prefetch_to_l2(residuals[row] + at);
      }
    }
  }

  template <typename L>
  void finish(const float* sums, int64_t step, int column, int count) const {
    const auto* bias = static_cast<const T*>(job.bias);
    const EpilogueJob own = job;
    for (int row = 0; row < rows; ++row) {
      const float* from = sums + row * step - column;
      const T* residual = residuals[row];
      T* to = values[row];
      int at = column;
      for (; at + L::kCount <= column + count; at += L::kCount) {
        auto sum = L::load(from + at);
        if (bias != nullptr) sum += L::load(bias + at);
        if (residual != nullptr) sum += L::load(residual + at);
        L::store(to + at, own.activate(sum));
      }
      if (const int rest = column + count - at; rest > 0) {
        auto sum = L::load(from + at);
        if (bias != nullptr) sum += L::load_first(bias + at, rest);
        if (residual != nullptr) sum += L::load_first(residual + at, rest);
        L::store_first(to + at, own.activate(sum), rest);
      }
    }
  }

  const EpilogueJob& job;
  int rows;
  std::array<T*, kTileRows> values{};
  std::array<const T*, kTileRows> residuals{};
};

// Bf16 as floats, for a processor that does not multiply it.
Rows widened(const Rows rows, float* room) {
  vectorized([&] {
    for (int row = 0; row < rows.count; ++row) {
      const BFloat16* from = static_cast<const BFloat16*>(rows.data) + row * rows.step;
      for (int i = 0; i < rows.length; ++i) room[row * rows.length + i] = widen(from[i]);
    }
  });
  return {ElementType::kFloat32, room, rows.length, rows.count, rows.length};
}

template <typename T, int kPerWord>
void convolve(const Im2col<T, kPerWord>& windows, const Panels& filters, const EpilogueJob& epilogue) {
  constexpr bool kWidens = kPerWord * sizeof(T) < sizeof(float);
  constexpr int kColumns = 64, kLeastSteps = 96, kMostSteps = 1024;
  const int64_t cells = windows.output.cells();
  const auto depth = static_cast<int>(filters.depth);
  // Parts that divide a window's row can be read in place.
  const bool by_runs = windows.run >= kLeastSteps * kPerWord && windows.run % kPerWord == 0;
  const int span = by_runs ? windows.run / kPerWord : depth;
  const int steps = span <= kMostSteps ? span : kMostSteps / 2;
  const int group =
      std::min<int>(round_up(epilogue.channels, kColumns), kBlock * kBlock / steps / kColumns * kColumns);
  const int64_t groups = divide_up(epilogue.channels, group);
  const int64_t height = std::clamp<int64_t>(round_up(cells * groups / (8 * thread_count()), kTileRows),
                                             4 * kTileRows, 32 * kTileRows);
  run_tasks(divide_up(cells, height) * groups, [&](int64_t task) {
    const int64_t first = task / groups * height, last = std::min(first + height, cells);
    const int begin = static_cast<int>(task % groups) * group,
              end = std::min(begin + group, epilogue.channels);
    const int64_t panels = kColumns / filters.width, turns = divide_up(last - first, kTileRows * panels);
    // Only sums that wait for further steps need a place of their own.
    const Scratch sums(steps < depth ? height * group : kTileRows * kColumns),
        room(int64_t{kTileRows} * steps), wide_room(kWidens ? int64_t{kTileRows} * steps : 0);
    for (int step = 0; step < depth; step += steps) {
      const bool finishes = step + steps >= depth;
      for (int64_t cell = first; cell < last; cell += kTileRows) {
        Rows rows = windows.rows(cell, std::min<int64_t>(kTileRows, last - cell), step * kPerWord,
                                 std::min((step + steps) * kPerWord, windows.length),
                                 reinterpret_cast<T*>(room.data()));
        if (kWidens) rows = widened(rows, wide_room.data());
        const Destinations<T> destinations(epilogue, cell, finishes ? rows.count : 0);
        for (int column = begin; column < end; column += kColumns) {
          // The tiles take turns at the panels that these columns need for the next steps.
          const int64_t tile = (cell - first) / kTileRows;
          const float* next = filters.data + (column + tile % panels * filters.width) * depth;
          const Upcoming upcoming{next + std::min(step + steps, depth) * filters.width,
                                  next + std::min(step + 2 * steps, depth) * filters.width};
          const Product product{
              .rows = rows.count,
              .columns = std::min(kColumns, end - column),
              .depth = std::min(steps, depth - step),
              .left = static_cast<const float*>(rows.data),
              .row_step = rows.step / kPerWord,
              .right = filters.from(step, column),
              .out =
                  sums.data() + (steps < depth ? (column - begin) * height + (cell - first) * kColumns : 0),
              .out_step = kColumns,
              .adds = step > 0,
              .has_pairs = kPerWord == 2,
              .upcoming = finishes ? Upcoming{} : upcoming.part(tile / panels, turns)};
          destinations.prefetch(column, product.columns);
          gemm(product);
          if (finishes)
            with_lanes([&]<typename L>(L) {
              destinations.template finish<L>(product.out, kColumns, column, product.columns);
            });
        }
      }
    }
  });
}

// Each task sums a square of the weights over a share of the cells.
template <typename T, int kPerWord>
void weight_gradient(const Im2col<T, kPerWord>& windows, T* of_weight) {
  constexpr int kSteps = 128, kCells = kSteps * kPerWord, kStep = kBlock + kLineWords;
  constexpr int kSquare = kBlock * kStep, kEnoughTasks = 32, kLeastShare = 2048;
  const Maps& gradient = windows.output;
  const int64_t across = divide_up(windows.length, kBlock),
                squares = across * divide_up(gradient.channels, kBlock);
  const int64_t share =
      round_up(std::max<int64_t>(gradient.cells() * squares / kEnoughTasks, kLeastShare), kCells);
  const int64_t shares = divide_up(gradient.cells(), share);
  struct Square {
    int filter, filters, element, elements;
  };
  const auto square_at = [&](int64_t index) {
    const int filter = static_cast<int>(index / across) * kBlock,
              element = static_cast<int>(index % across) * kBlock;
    return Square{filter, std::min(kBlock, gradient.channels - filter), element,
                  std::min(kBlock, windows.length - element)};
  };
  const auto finish = [&](Square square, float* sums) {
    vectorized([&] {
      for (int row = 0; row < square.filters; ++row) {
        float* own = sums + row * kStep;
        for (int64_t other = 1; other < shares; ++other) {
          for (int at = 0; at < square.elements; ++at) own[at] += own[other * kSquare + at];
        }
        std::transform(own, own + square.elements,
                       of_weight + int64_t{square.filter + row} * windows.length + square.element, narrow<T>);
      }
    });
  };
  const Scratch parts(shares > 1 ? squares * shares * kSquare : 0);
  run_tasks(squares * shares, [&](int64_t task) {
    const Square square = square_at(task % squares);
    const Scratch left(kSteps * kBlock), right(kSteps * kBlock), room(kSteps * kBlock),
        whole(shares > 1 ? 0 : kSquare);
    float* sums =
        shares > 1 ? parts.data() + (task % squares * shares + task / squares) * kSquare : whole.data();
    const Panels filters{left.data(), kSteps}, elements{right.data(), kSteps};
    const int64_t first = task / squares * share, last = std::min(first + share, gradient.cells());
    for (int64_t cell = first; cell < last; cell += kCells) {
      const auto count = static_cast<int>(std::min<int64_t>(kCells, last - cell));
      pack_as_steps({gradient.type, gradient.cell<T>(0, 0, 0) + cell * gradient.channels + square.filter,
                     gradient.channels, count, square.filters},
                    kPerWord == 2, filters);
      pack_as_steps(windows.rows(cell, count, square.element, square.element + square.elements,
                                 reinterpret_cast<T*>(room.data())),
                    kPerWord == 2, elements);
      for (int row = 0; row < square.filters; row += filters.width) {
        gemm({.rows = std::min(filters.width, square.filters - row),
              .columns = square.elements,
              .depth = static_cast<int>(divide_up(count, kPerWord)),
              .left = filters.at(0, row),
              .row_step = 1,
              .depth_step = filters.width,
              .right = elements.from(),
              .out = sums + row * kStep,
              .out_step = kStep,
              .adds = cell > first,
              .has_pairs = kPerWord == 2});
      }
    }
    if (shares == 1) finish(square, sums);
  });
  if (shares > 1)
    run_tasks(squares,
              [&](int64_t index) { finish(square_at(index), parts.data() + index * shares * kSquare); });
}

}  // namespace

void convolve_directly(const Maps& input, Window window, const Panels& filters, const Maps& output,
                       const EpilogueJob& epilogue) {
  with_strip_types(input.type, [&]<typename T, typename Element>(T, Element) {
    convolve(Im2col<T, Strip<Element>::kPerWord>{input, window, output}, filters, epilogue);
  });
}

void direct_weight_gradient(const Maps& input, Window window, const Maps& gradient, void* of_weight) {
  with_strip_types(input.type, [&]<typename T, typename Element>(T, Element) {
    weight_gradient(Im2col<T, Strip<Element>::kPerWord>{input, window, gradient}, static_cast<T*>(of_weight));
  });
}

}  // namespace frcnn::cpu
