#include "tests/ops/emulator/emulator.h"

#include <link.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "ops/kernels.h"

namespace frcnn::emulator {
namespace {

constexpr size_t kStackBytes = size_t{64} << 10;

enum class Stop { kReturned, kAtWarp, kAtBlock };

// Unlike swapcontext, the compiler's own jumps make no system call.
using JumpBuffer = std::array<void*, 5>;

struct Fiber {
  std::unique_ptr<char[]> stack;  // null until its first turn
  JumpBuffer resume;
  Stop stop;
  int line;
  uint64_t value;
};

struct Machine {
  std::vector<Fiber> fibers;
  JumpBuffer scheduler;
  const std::function<void()>* body = nullptr;
  int current = 0;
  bool all_voted = false;
  std::array<uint64_t, kWarpSize> lane_values;
  RandomStream random{0};
};
Machine machine;

__attribute__((noinline, no_sanitize("address"))) void jump(JumpBuffer& to) {
  __builtin_longjmp(to.data(), 1);
}

__attribute__((noinline, no_sanitize("address"))) void pause(Stop stop, int line, uint64_t value) {
  Fiber& fiber = machine.fibers[machine.current];
  fiber.stop = stop;
  fiber.line = line;
  fiber.value = value;
  if (__builtin_setjmp(fiber.resume.data()) == 0) jump(machine.scheduler);
}

void serve_blocks() {
  while (true) {
    (*machine.body)();
    pause(Stop::kReturned, 0, 0);
  }
}

__attribute__((noinline, no_sanitize("address"))) void start(Fiber& fiber) {
  static ucontext_t context;
  fiber.stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack.get();
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, serve_blocks, 0);
  setcontext(&context);
}

__attribute__((noinline, no_sanitize("address"))) void give_turn(int thread) {
  machine.current = thread;
  if (__builtin_setjmp(machine.scheduler.data()) != 0) return;
  Fiber& fiber = machine.fibers[machine.current];
  fiber.stack ? jump(fiber.resume) : start(fiber);
}

Stop common_stop(std::span<const Fiber> fibers) {
  for (const Fiber& fiber : fibers) {
    if (fiber.stop == fibers[0].stop && fiber.line == fibers[0].line) continue;
    const std::string lines = std::to_string(fibers[0].line) + " and " + std::to_string(fiber.line);
    machine.fibers.clear();
    throw std::logic_error("threads wait at different lines (0 is the kernel's end): " + lines);
  }
  return fibers[0].stop;
}

void run_warp(int warp) {
  const std::span<const Fiber> lanes = std::span(machine.fibers).subspan(size_t{kWarpSize} * warp, kWarpSize);
  const std::vector<int> order = shuffled(kWarpSize);
  do {
    for (const int lane : order) give_turn(warp * kWarpSize + lane);
    std::ranges::transform(lanes, machine.lane_values.begin(), &Fiber::value);
  } while (common_stop(lanes) == Stop::kAtWarp);
}

}  // namespace

std::vector<int> shuffled(int count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  machine.random.choose(order.data(), count, count);
  return order;
}

void poison_shared_memory() {
  static thread_local char landmark;
  static std::span<char> storage;
  if (!std::less()(&landmark, storage.data()) && std::less()(&landmark, storage.data() + storage.size())) {
    std::ranges::fill(storage, -1);
    return;
  }
  // Finds the thread-local block that holds the landmark.
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* wanted) {
        for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
          auto* begin = static_cast<char*>(library->dlpi_tls_data);
          if (segment.p_type == PT_TLS && begin != nullptr && wanted >= begin &&
              wanted < begin + segment.p_memsz)
            storage = {begin, segment.p_memsz};
        }
        return 0;
      },
      &landmark);
  std::ranges::fill(storage, -1);
}

void run_block(int threads, const std::function<void()>& body) {
  if (threads % kWarpSize != 0) throw std::logic_error("a block must be whole warps");
  if (std::ssize(machine.fibers) < threads) machine.fibers.resize(threads);
  machine.body = &body;
  const std::span<const Fiber> block(machine.fibers.data(), threads);
  do {
    for (const int warp : shuffled(threads / kWarpSize)) run_warp(warp);
    machine.all_voted = std::ranges::all_of(block, [](const Fiber& fiber) { return fiber.value != 0; });
  } while (common_stop(block) == Stop::kAtBlock);
}

unsigned thread_index() { return machine.current; }

bool meet_block(bool vote, int line) {
  pause(Stop::kAtBlock, line, vote ? 1 : 0);
  return machine.all_voted;
}

const std::array<uint64_t, kWarpSize>& meet_warp(uint64_t value, int line) {
  pause(Stop::kAtWarp, line, value);
  return machine.lane_values;
}

const Kernels& kernels() { return gpu::kKernels; }

}  // namespace frcnn::emulator
