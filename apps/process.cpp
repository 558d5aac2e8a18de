#include "apps/process.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <malloc.h>

#include <cstdlib>

#include "apps/commands.h"
#include "detection/device/device.h"
#include "detection/doctor/first_use.h"

namespace frcnn {

void tune_process(int cores) {
  // LibTorch counts the machine's cores, not those of a container or an affinity mask.
  if (std::getenv("OMP_NUM_THREADS") == nullptr) at::set_num_threads(std::min(at::get_num_threads(), cores));
  // fp32 is chosen for its precision. NVIDIA's containers ask LibTorch for TF32 through the environment, and
  // NVIDIA's libraries have a variable of their own.
  at::globalContext().setAllowTF32CuDNN(false);
  at::globalContext().setAllowTF32CuBLAS(false);
  setenv("NVIDIA_TF32_OVERRIDE", "0", /*replace=*/1);
  yield_to_busy_neighbours(at::get_num_threads());
#ifdef __GLIBC__
  // By default each large tensor is mapped afresh, and every step pays again for the page faults.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

void prefer_huge_pages() { setenv("THP_MEM_ALLOC_ENABLE", "1", /*replace=*/0); }

DeviceContext check_device(const std::string& name) {
  DeviceContext context = open_for_training(name, /*owns_process=*/true);
  if (context.device().is_cuda()) free_library_workspaces(context.device());
  return context;
}

}  // namespace frcnn
